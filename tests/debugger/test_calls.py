"""A run is a list of calls on one machine."""

import numpy as np
import pytest

from irscope.debugger.session import Session
from irscope.driver.options import CallSpec, Options

COUNTER = """
util.global private mutable @total = dense<100> : tensor<4xi32>
func.func @add(%x: tensor<4xi32>) -> tensor<4xi32> {
  %old = util.global.load @total : tensor<4xi32>
  %new = arith.addi %old, %x : tensor<4xi32>
  util.global.store %new, @total : tensor<4xi32>
  return %new : tensor<4xi32>
}
func.func @scaled(%by: tensor<4xi32>, %allowed: i32) -> tensor<4xi32> {
  %zero = arith.constant 0 : i32
  %ok = arith.cmpi ne, %allowed, %zero : i32
  cf.assert %ok, "not allowed"
  %total = util.global.load @total : tensor<4xi32>
  %product = arith.muli %total, %by : tensor<4xi32>
  return %product : tensor<4xi32>
}
"""


@pytest.fixture
def session_of(tmp_path):
    (source := tmp_path / "counter.mlir").write_text(COUNTER)

    def make(*later):
        return Session(source, Options(function="add", inputs=("4xi32=1",), calls=later))

    return make


def elements(rows):
    return [np.frombuffer(row.data, np.int32).tolist() for row in rows]


def test_calls_share_their_globals_and_each_has_its_own_steps_and_tensors(session_of):
    later = CallSpec("add", ("4xi32=1,2,3,4",)), CallSpec("scaled", ("4xi32=2", "1"))
    with session_of(*later) as session:
        assert session.start().position.call == 0
        assert session.run_to_end().reason == "finished"
        capture = session.capture
        calls = capture.function_calls()
        assert [(call.index, call.function, call.status) for call in calls] == [
            (1, "add", "returned"),
            (2, "add", "returned"),
            (3, "scaled", "returned"),
        ]
        assert [elements(capture.results(call.index)) for call in calls] == [
            [[101, 101, 101, 101]],
            [[102, 103, 104, 105]],
            [[204, 206, 208, 210]],
        ]
        assert elements(capture.inputs(2)) == [[1, 2, 3, 4]]
        assert len({capture.inputs(call.index)[0].buffer for call in calls} - {None}) == 3

        start_up = capture.steps(0, calls[0].first_step)
        assert {step.instruction.function for step in start_up if step.depth == 1} == {"__init"}
        starts = [call.first_step for call in calls]
        assert [call.last_step + 1 for call in calls] == [*starts[1:], capture.step_count]
        for call in calls:
            assert session.goto(call.first_step).position.call == call.index
            assert session.state().instruction.function == call.function
            assert session.reverse_step().position.call == call.index - 1


def test_a_tensor_of_an_earlier_call_is_reached_by_running_the_calls_again(session_of):
    with session_of(CallSpec("add", ("4xi32=5",)), CallSpec("add", ("4xi32=7",))) as session:
        session.run_to_end()
        capture = session.capture
        (second, *_) = (d for d in capture.dispatches() if capture.call_number(d.ran_at) == 2)
        position = session.goto_dispatch(second.index, done=True).position
        assert str(position).startswith("call 2, step ")
        (written,) = second.info.written
        array, rerun_to, _ = session.read_tensor(f"binding{written}")
        assert (array.tolist(), rerun_to) == ([106] * 4, position)


def test_a_call_that_fails_ends_the_run(session_of):
    later = CallSpec("scaled", ("4xi32=2", "0")), CallSpec("add", ("4xi32=1",))
    with session_of(*later) as session:
        stop = session.run_to_end()
        assert (stop.position.call, stop.failure.rule) == (2, "assertion-failed")
        first, second = session.capture.function_calls()
        assert (first.status, second.status) == ("returned", "failed")
        assert second.last_step == stop.failure.step
        assert session.capture.results(2) == []


def test_a_mistake_in_a_later_call_is_found_before_anything_runs(session_of):
    with session_of(CallSpec("subtract")) as session:
        failure = session.run_to_end().failure
        assert failure.stage == "usage" and "subtract" in failure.message
        assert session.capture.step_count == 0
