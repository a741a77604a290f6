"""A hot loop runs fused, and neither its results nor its recording can tell."""

import random

import pytest

from irscope.capture.registers import Register
from irscope.capture.state import (
    ENTER,
    F64,
    GLOBAL,
    I32,
    I64,
    LEAVE,
    MOVE,
    MOVE_REF,
    REF,
    STEP,
    Frame,
    State,
)
from irscope.debugger.console import Console
from irscope.debugger.session import Session
from irscope.vm import fusing, vmfb
from irscope.vm.isa.fields import Immediate, RegisterField
from irscope.vm.isa.instruction import Instruction
from irscope.vm.isa.table import BY_MNEMONIC
from irscope.vm.machine import Machine
from irscope.vm.status import Trap
from tests.debugger.modules import counted_loop, save
from tests.vm.building import op, pair, word

ROUNDS = fusing.HOT_ROUNDS + 300
SIMPLE = [row for row in BY_MNEMONIC.values() if fusing._is_simple(Instruction(0, row, {}))]


def every_row(folder, seed):
    """Each simple row once, on random registers, with all that it gives summed into %i2:3."""
    chance = random.Random(seed)

    def operand(field):
        if isinstance(field, Immediate):
            return chance.getrandbits(31) - 2**30
        assert isinstance(field, RegisterField)
        return (pair if field.view == "i64" else word)(chance.choice([4, 6, 8]))

    body = [op("ext.i32.i64.s", word(0), pair(number)) for number in (4, 6)]
    for row in chance.sample(SIMPLE, len(SIMPLE)):
        *sources, result = map(operand, row.fields.values())
        body += [op(row.mnemonic.removeprefix("vm."), *sources, result)]
        body += [op("add.i64", pair(2), pair(result.number), pair(2))]
        body += [op("mul.i64", pair(2), pair(10), pair(chance.choice([4, 6, 8])))]
    setup = [op("const.i64", chance.getrandbits(63) | 1, pair(10))]
    return save(folder, counted_loop("main", "0v_I", 20, setup, body, pair(2)))


@pytest.mark.parametrize("seed", range(3))
def test_each_row_gives_the_same_when_fused(tmp_path, monkeypatch, seed):
    module = vmfb.read(every_row(tmp_path, seed))
    (unfused,) = Machine(module).call()
    monkeypatch.setattr(fusing, "HOT_ROUNDS", 2)
    assert len(SIMPLE) > 50 and unfused and Machine(module).call() == [unfused]


def test_a_trap_in_a_hot_loop_names_its_instruction(tmp_path):
    body = [op("sub.i32", word(0), word(1), word(2)), op("add.i32", word(2), word(2), word(3))]
    body += [op("div.i32.s", word(1), word(3), word(2))]
    machine = Machine(
        vmfb.read(save(tmp_path, counted_loop("main", "0v_i", ROUNDS, [], body, word(2))))
    )
    with pytest.raises(Trap, match="division by zero"):
        machine.call()
    assert machine.frames[-1].instruction.mnemonic == "vm.div.i32.s"


def test_each_step_is_recorded_and_can_be_stopped_at(tmp_path):
    body = [op("ext.i32.i64.s", word(0), pair(2)), op("add.i64", pair(4), pair(2), pair(4))]
    with Session(
        save(tmp_path, counted_loop("main", "0v_I", ROUNDS, [], body, pair(4)))
    ) as session:
        late = 3 + 4 * (ROUNDS - 100) + 2
        assert session.goto(late).position.step == session.capture.step_count - 1 == late
        assert session.moment().state.read(Register("i32", 0)) == 100
        add = session.capture.code("main")[4]
        Console(session).execute(f"break main+{add.offset:X} if %i0 == 50")
        assert session.resume().position.step == late + 4 * 50 - 1
        assert session.run_to_end().reason == "finished"
        sums = [step.writes[0].value for step in session.capture.steps(among={add.id})]
        assert sums == [sum(range(low, ROUNDS + 1)) for low in range(ROUNDS, 0, -1)]


@pytest.mark.parametrize("seed", range(40))
def test_catching_up_with_a_loop_is_the_same_as_applying_each_event(seed):
    chance = random.Random(seed)
    kinds = [I32, I64, F64, REF, MOVE, MOVE, MOVE_REF, I64 | GLOBAL]
    body = [
        (chance.randrange(6) << 8 | chance.choice(kinds), chance.randrange(6)) for _ in range(6)
    ]
    events = []
    for _ in range(100):
        for code, source in body:
            is_move = code & 0xFF in (MOVE, MOVE_REF)
            events += [(STEP, source), (code, source if is_move else chance.getrandbits(64))]
    for change in (None, LEAVE, ENTER, LEAVE):
        if change:
            events.insert(chance.randrange(len(events)), (change, 0))
        quick, slow = (State(frames=[Frame(), Frame(), Frame()]) for _ in range(2))
        quick.catch_up([word for event in events for word in event])
        slow.apply(events)
        assert quick == slow
