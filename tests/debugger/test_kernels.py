"""Stepping inside a kernel."""

import shlex
import shutil
import signal

import numpy as np
import pytest

import irscope
from irscope.cli.main import invoke
from irscope.debugger.kernels import workgroup
from tests.emulator.emulating import kernel_text
from tests.emulator.test_hazards import (
    BARRIER,
    COPY,
    SHARED,
    START,
    WAIT,
    in_the_first_half,
    read,
    twice,
    write,
)

KERNELS = {
    "rounds": [
        twice(write("across"), BARRIER, read("t"), BARRIER),
        "%last = arith.addi %t, %c1 : index",
    ],
    "half": [in_the_first_half(write()), BARRIER],
    "copy": [COPY, WAIT, BARRIER],
    "racy": [twice(write(), BARRIER, read("across"))],
    "strided": [
        "%lane = arith.andi %t, %c1 : index",
        "%far = arith.muli %lane, %c32 : index",
        write("far"),
    ],
    "counting": [
        write(),
        f"%old = memref.atomic_rmw addf %own, %shared[%t] : (f32, {SHARED}) -> f32",
    ],
    "endless": ["cf.br ^again\n^again:\ncf.br ^again\n^end:"],
}


def log_of(folder, *names):
    texts = (
        kernel_text("\n".join([START, *KERNELS[name]]), type="f32").replace("@kernel", f"@{name}")
        for name in names
    )
    path = folder / "passes.log"
    path.write_text("".join(f"// -----// IR Dump After P (p) //----- //{text}\n" for text in texts))
    return path


@pytest.fixture(scope="module")
def opened_log(tmp_path_factory):
    with irscope.open(log_of(tmp_path_factory.mktemp("log"), *KERNELS)) as debugger:
        yield debugger


@pytest.fixture
def log(opened_log):
    opened_log.execute("delete")
    return opened_log


def current_op(debugger):
    return next(line for line in debugger.execute("list").split("\n") if line.startswith("=>"))


def test_a_barrier_stops_in_both_directions(log):
    log.enter(kernel="rounds")
    log.break_at("barrier")
    places = [log.position for _ in iter(log.resume, "finished")]
    assert len(places) == 4
    assert [log.position for _ in iter(lambda: log.resume(reverse=True), "beginning")] == places[
        ::-1
    ]
    assert log.position == 0


def test_going_back_undoes_writes(log):
    log.enter(kernel="rounds")
    log.execute("until memref.store")
    assert np.isnan(log["shared0"]).all()
    log.step()
    assert np.array_equal(log["shared0"][np.arange(64) ^ 32], log["%own"])
    log.step(-1)
    assert np.isnan(log["shared0"]).all()


def test_next_goes_over_a_loop_and_back(log):
    log.enter(kernel="rounds")
    log.execute("until scf.for")
    before = log.position
    assert "%last" in log.execute("next")
    log.execute("reverse-next")
    assert log.position == before


def test_a_value_is_of_all_threads_or_of_the_chosen_one(log):
    log.enter(kernel="rounds")
    with pytest.raises(irscope.UsageError, match="not been computed"):
        log["%across"]
    log.resume()
    assert log["%across"].tolist() == [thread ^ 32 for thread in range(64)]
    assert log.execute("print %c32") == "%c32 = 32 in every thread"
    log.thread = 5
    assert (log["%across"], log["shared0[%across]"]) == (37, log["%own"])


def test_a_watchpoint_stops_at_each_write_and_names_the_thread(log):
    log.enter(kernel="rounds")
    log.execute("watch shared0[3]")
    assert "thread 35 " in log.execute("continue")
    assert "thread 35," in log.execute("why shared0[3]")
    first = log.position
    assert log.resume() == "breakpoint", "the second round writes the same value"
    assert (log.resume(reverse=True), log.position) == ("breakpoint", first)


def test_a_condition_holds_if_it_does_in_an_active_thread(log):
    log.enter(kernel="half")
    log.break_at("memref.store if thread == 40")
    assert log.resume() == "finished"
    log.goto(0)
    log.break_at("memref.store if thread == 31")
    assert log.resume() == "breakpoint"
    assert log["active"].tolist() == [True] * 32 + [False] * 32
    assert log.execute("info threads").split()[3:] == ["0", "0-31", "writing", "1", "32-63", "idle"]
    log.resume()
    assert "32 of 64" in log.execute("info shared")
    assert log.execute("why shared0[40]") == "Nothing has written shared0[40]."


def test_an_asynchronous_copy_is_written_by_its_wait(log):
    log.enter(kernel="copy")
    log.execute("watch shared0[7]")
    log.resume()
    assert BARRIER in current_op(log) and log["shared0[7]"] == log["%own[7]"]


def test_showing_an_access_does_not_make_it(log):
    log.enter(kernel="counting")
    assert "updates shared0" in log.execute("until memref.atomic_rmw")
    log.resume()
    assert np.array_equal(log["shared0"], 2 * log["%own"])


def test_two_words_of_one_bank_are_a_conflict(log):
    log.enter(kernel="strided")
    assert "estimate: 2-way bank conflict" in log.execute("until memref.store")
    assert "100% coalesced" in log.execute("info accesses")


def test_an_endless_kernel_stops_at_its_budget_or_at_an_interrupt(log, monkeypatch):
    monkeypatch.setattr(workgroup, "MAX_OPS", 500)
    log.enter(kernel="endless")
    log.break_at("cf.br if place == 100", lambda _: signal.raise_signal(signal.SIGINT))
    assert (log.resume(), log.position) == ("interrupted", 100)
    assert log.resume() == "failed" and "500 ops" in log.failure
    assert (log.step(-1), log.failure) == ("arrived", None)


@pytest.mark.parametrize(
    "command, complaint",
    [
        ("enter *", "which kernel"),
        ("enter round", "rounds"),
        ("enter 0,1", "no workgroup 0,1,0"),
        ("enter 1,2,3,4", "usage"),
        ("thread 64", "0 to 63"),
        ("break 9999", "no op begins"),
        ("print %absent", "kernel has no"),
        ("goto hazard", "no hazard"),
        ("set shared0[0] = 1", "nothing can be set"),
    ],
)
def test_what_cannot_be_done_is_refused(log, command, complaint):
    log.enter(kernel="rounds")
    with pytest.raises(irscope.UsageError) as refusal:
        log.execute(command)
    assert complaint in str(refusal.value)


def test_a_race_advises_the_commands_that_lead_to_its_op(tmp_path, capfd):
    with irscope.open(log_of(tmp_path, "racy"), kernels=True) as debugger:
        (finding,) = debugger.check()["findings"]
    advice = shlex.split(finding["message"].split("`")[-2])
    assert invoke([*advice[1:], "--batch", "-ex", "print %round"]) == 0
    *_, op, access, value = capfd.readouterr().out.splitlines()
    assert "memref.store" in op and "writes shared0" in access and value == "%round = 1"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target": "sm_80", "device": "emulate"},
        pytest.param(
            {"compiler": "iree"},
            marks=pytest.mark.skipif(not shutil.which("iree-compile"), reason="it needs IREE"),
        ),
    ],
    ids=["cpu", "sm_80", "iree"],
)
def test_a_dispatch_is_entered_with_its_real_inputs(options, tmp_path):
    """The second product reads the first, which lies within a pool."""
    square = "tensor<24x24xf32>"
    (path := tmp_path / "cube.mlir").write_text(f"""
func.func @cube(%a: {square}) -> {square} {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : {square}
  %z = linalg.fill ins(%zero : f32) outs(%empty : {square}) -> {square}
  %b = linalg.matmul ins(%a, %a : {square}, {square}) outs(%z : {square}) -> {square}
  %c = linalg.matmul ins(%b, %a : {square}, {square}) outs(%z : {square}) -> {square}
  return %c : {square}
}}""")
    a = np.random.default_rng(0).integers(1, 9, (24, 24)).astype(np.float32)
    with irscope.open(path, [a], **options) as debugger:
        debugger.run()
        last = debugger.report("dispatches")["dispatches"][-1]["index"]
        debugger.execute(f"goto dispatch {last}")
        count = len(debugger.execute("info args").split("\n")) - 1
        debugger.enter()
        before = debugger[output := f"binding{count - 1}"]
        assert debugger.resume() == "finished"
        is_new = debugger[output] != before
        assert is_new.any() and np.array_equal(debugger[output][is_new], (a @ a @ a)[is_new])
        debugger.finish()
        assert np.array_equal(debugger[output], a @ a @ a)
        with pytest.raises(irscope.UsageError, match="not in a kernel"):
            debugger.thread = 0
