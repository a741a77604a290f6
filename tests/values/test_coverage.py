"""What `check` looks at by default, and what its verdict says that it did not look at."""

import json
import lzma

import pytest

import irscope as api
from tests.support import FAULTS, LOGS, ROOT, tool
from tests.ui.driver import using

WRONG = ROOT / "tests/data/wrong"
ACCUMULATOR = FAULTS / "uninitialised_accumulator.mlir"
NEED_KERNELS = {"values", "uninitialised memory", "bounds", "capacity"}
OTHER_LOG = """\
// -----// IR Dump After Canonicalizer (canonicalize) //----- //
module {
  acme.func public @kernel(%arg0: !acme.ptr<f32>) {
    %0 = acme.load %arg0 : !acme.ptr<f32>
    acme.return
  }
}
"""


@pytest.fixture
def check(irscope, monkeypatch):
    """Return the rules that fired, the subjects that were left out, and the exit status."""
    monkeypatch.chdir(WRONG)

    def check(*words):
        status, out, _ = irscope("check", "--json", *words)
        verdict = json.loads(out)
        omitted = {each["subject"] for each in verdict["not_checked"]}
        assert not omitted & set(verdict["checked"])
        return [each["rule"] for each in verdict["findings"]], omitted, status

    return check


def test_fresh_memory_is_poisoned_unless_the_check_is_quick(check):
    assert check(ACCUMULATOR, "--input=8x8xf32=1") == (["uninitialised-read"], set(), 1)
    omitted = {"values", "uninitialised memory"}
    assert check(ACCUMULATOR, "--input=8x8xf32=1", "--quick") == ([], omitted, 0)


@pytest.mark.parametrize("compiler", ["irscope", "iree"])
def test_a_hidden_nan_is_found_at_any_size(check, compiler):
    if compiler == "iree":
        tool("iree-compile")
    words = "hidden_nan.mlir", f"--compiler={compiler}"
    assert check(*words, "--input=2000000xf32=-1") == (["nan-origin"], set(), 1)
    assert check(*words, "--input=2000000xf32=1") == ([], set(), 0)


def test_functions_not_run_and_made_up_inputs_are_named(check):
    assert check("two_functions.mlir", *["--input=16xf32=1"] * 2) == ([], {"@decode"}, 0)
    assert check("two_functions.mlir") == ([], {"@decode", "real inputs"}, 0)


def test_the_order_of_our_own_kernels_writes_is_checked(check):
    inputs = "--input=8x8xf32=1", "--input=8x8xf32=0.05", "--input=3"
    assert check("loop.mlir", *inputs) == ([], set(), 0)


def test_a_simulated_device_runs_no_kernel(check):
    words = "--input=100000000000xf32=1", "--target=sm_86", "--device=sim"
    assert check("square.mlir", *words) == ([], NEED_KERNELS | {"races"}, 0)


def test_nothing_is_said_of_values_if_the_run_ends_before_its_first_kernel(check):
    rules, omitted, _ = check(FAULTS / "negative_dim_alloc.mlir", "--input=3xf32=1")
    assert rules == ["allocation-over-limit"]
    assert omitted == {"the rest of the run", "values", "uninitialised memory", "bounds"}


def test_a_log_that_no_rule_reads_has_no_verdict(check, tmp_path):
    (log := tmp_path / "other.log").write_text(OTHER_LOG)
    rules, omitted, status = check(log)
    assert (rules, status) == ([], 2) and "dialect acme" in omitted


def test_a_log_that_is_cut_short(check, tmp_path):
    with lzma.open(LOGS / "slice_to_end.iree-3.14.passes.log.xz") as whole:
        (log := tmp_path / "passes.log").write_bytes(whole.read(20_000))
    assert "later passes" in check(log)[1]
    trace = LOGS / "carried_state.iree-3.4.trace.log"
    assert "the rest of the run" not in check(trace)[1]
    log.write_text("".join(trace.read_text().splitlines(keepends=True)[:700]))
    assert "the rest of the run" in check(log)[1]


def test_a_capture_that_is_cut_short_or_did_not_look(check, tmp_path):
    with api.open(ACCUMULATOR, inputs=["8x8xf32=1"]) as debugger:
        debugger.step()
        debugger.save(capture := tmp_path / "part.irscope")
    assert check(capture)[1] >= {"the rest of the run", "values", "uninitialised memory"}


def test_the_api_the_console_and_the_screen_check_in_full(irscope):
    with api.open(ACCUMULATOR, inputs=["8x8xf32=1"]) as debugger:
        assert [each["rule"] for each in debugger.check()["findings"]] == ["uninitialised-read"]
    console = irscope("debug", ACCUMULATOR, "--input=8x8xf32=1", stdin=b"check\n")
    assert "error[uninitialised-read]" in console.out
    with using(ACCUMULATOR, (120, 40), inputs=("8x8xf32=1",)) as user:
        user.press("c", "7")
        assert "values" in user.text("coverage").partition("not checked")[2]
        user.press("V")
        assert "uninitialised-read" in user.text("findings")
        assert "values" not in user.text("coverage").partition("not checked")[2]
