"""Loops that outlast several checkpoints of their recording."""

import pytest

from irscope.capture.registers import Register
from irscope.console import Console
from irscope.debugger.session import Session
from irscope.vm import vmfb
from irscope.vm.machine import Machine
from irscope.vm.status import Trap
from tests.debugger.modules import counted_loop, save
from tests.vm.building import op, pair, word

ROUNDS = 800


def test_a_trap_in_a_long_loop_names_its_instruction(tmp_path):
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
        assert session.state().vm.read(Register("i32", 0)) == 100
        add = session.capture.code("main")[4]
        Console(session).execute(f"break main+{add.offset:X} if %i0 == 50")
        assert session.resume().position.step == late + 4 * 50 - 1
        assert session.run_to_end().reason == "finished"
        sums = [step.writes[0].value for step in session.capture.steps(among={add.id})]
        assert sums == [sum(range(low, ROUNDS + 1)) for low in range(ROUNDS, 0, -1)]
