"""Wherever the cursor goes, it shows what a fresh run stopped there holds."""

import random
import struct

import pytest

from irscope.capture.registers import Register
from irscope.capture.writer import CHECKPOINT_INTERVAL
from irscope.console import Console
from irscope.debugger.session import Session
from irscope.vm import vmfb
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine
from irscope.vm.observer import Observer
from tests.debugger.modules import random_program


class Arrived(Exception):
    pass


class StopAt(Observer):
    """Knows nothing of captures. `edits` maps a step to a word and its new value."""

    def __init__(self, target, edits):
        self.target, self.edits, self.count = target, edits, 0

    def step(self, frame, instruction):
        for number, value in self.edits.get(self.count, ()):
            frame.words[number] = value
        if self.count == self.target:
            raise Arrived
        self.count += 1


def fresh_run(module, step, edits):
    with Machine(module, [open_device("sim", None)], observer=StopAt(step, edits)) as machine:
        with pytest.raises(Arrived):
            machine.call("main")
        frames = [
            (f.site, f.words.tolist(), [each.name if each else "null" for each in f.refs])
            for f in machine.frames
        ]
        return frames, machine.globals()


def assert_same(session, module, edits):
    frames, variables = fresh_run(module, session.cursor, edits)
    state = session.state().vm
    assert len(state.frames) == len(frames)
    for shown, (site, words, refs) in zip(state.frames, frames):
        instruction = session.capture.instruction(shown.instruction)
        assert (instruction.function, instruction.offset) == site
        read = [shown.read(Register("i32", n)) or 0 for n in range(len(words))]
        assert read == list(struct.unpack(f"{len(words)}i", struct.pack(f"{len(words)}I", *words)))
        assert [str(shown.read(Register("ref", n))) for n in range(len(refs))] == refs
    assert {str(r.register): r.value for r in state.global_registers()} == variables


def walk(session, module, chance, moves, *, may_edit):
    console, edits, furthest = Console(session), {}, 0
    console.execute("start")
    console.execute("break hal.fence.create")
    commands = ["step", "next", "finish", "continue", "step 7"]
    commands += [f"reverse-{name}" for name in ("step", "next", "finish", "continue", "step 7")]
    for turn in range(moves):
        console.execute(chance.choice([*commands, *[f"goto {chance.randrange(1500)}"] * 3]))
        if session.stop.is_final:
            console.execute("reverse-step")
        if may_edit and turn % 40 == 20:
            number, value = chance.randrange(2, 12), chance.getrandbits(31)
            console.execute(f"set %i{number} as i32 = {value}")
            edits = {step: made for step, made in edits.items() if step <= session.cursor}
            edits.setdefault(session.cursor, []).append((number, value))
        assert_same(session, module, edits)
        furthest = max(furthest, session.cursor)
    assert furthest > CHECKPOINT_INTERVAL


@pytest.mark.parametrize("seed", range(3))
def test_a_live_run_with_edits(tmp_path, seed):
    path = random_program(tmp_path, seed)
    with Session(path) as session:
        walk(session, vmfb.read(path), random.Random(seed), 80, may_edit=True)


@pytest.mark.parametrize("seed", range(3, 5))
def test_a_saved_capture(tmp_path, seed):
    path = random_program(tmp_path, seed)
    with Session(path, output=tmp_path / "run.irscope") as session:
        assert session.run_to_end().reason == "finished"
    with Session(tmp_path / "run.irscope") as session:
        walk(session, vmfb.read(path), random.Random(seed), 80, may_edit=False)
