"""Several calls on one machine, from the command line, the console and Python."""

import json

import numpy as np
import pytest

import irscope as api
from irscope.vm.hal.device import open_device

COUNTER = """
util.global private mutable @total = dense<100.0> : tensor<4xf32>
func.func @add(%x: tensor<4xf32>) -> tensor<4xf32> {
  %old = util.global.load @total : tensor<4xf32>
  %new = arith.addf %old, %x : tensor<4xf32>
  util.global.store %new, @total : tensor<4xf32>
  return %new : tensor<4xf32>
}
func.func @pick(%at: index) -> f32 {
  %total = util.global.load @total : tensor<4xf32>
  %one = tensor.extract %total[%at] : tensor<4xf32>
  return %one : f32
}
func.func @root() -> tensor<4xf32> {
  %total = util.global.load @total : tensor<4xf32>
  %root = math.sqrt %total : tensor<4xf32>
  return %root : tensor<4xf32>
}
"""
HISTORY = """
util.global private mutable @history : tensor<?xf32>
util.initializer {
  %none = arith.constant dense<0.0> : tensor<1xf32>
  %any = tensor.cast %none : tensor<1xf32> to tensor<?xf32>
  util.global.store %any, @history : tensor<?xf32>
  util.return
}
func.func @append(%x: tensor<256xf32>) {
  %old = util.global.load @history : tensor<?xf32>
  %new = tensor.concat dim(0) %old, %x : (tensor<?xf32>, tensor<256xf32>) -> tensor<?xf32>
  util.global.store %new, @history : tensor<?xf32>
  return
}
"""
OUTER = """
func.func @main(%x: tensor<?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%n, %n) : tensor<?x?xf32>
  %rows = linalg.broadcast ins(%x : tensor<?xf32>) outs(%empty : tensor<?x?xf32>) dimensions = [0]
  return %rows : tensor<?x?xf32>
}
"""
THREE = "--call=add 4xf32=[1 2 3 4]", "--call=add call1.result0", "--call=pick 3"
TOTALS = np.float32([101, 102, 103, 104]), np.float32([202, 204, 206, 208])


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in ("counter", COUNTER), ("history", HISTORY), ("outer", OUTER):
        (tmp_path / f"{name}.mlir").write_text(text)


def document(irscope, *words):
    return json.loads(irscope(*words, "--json").out)


@pytest.mark.parametrize("compiler", ["irscope", "iree"])
def test_run_gives_every_result_in_order(irscope, compiler):
    done = irscope("run", "counter.mlir", *THREE, "--compiler", compiler, "--output=@first.npy")
    assert done.out.splitlines() == ["4xf32=202 204 206 208", "f32=208"]
    np.testing.assert_array_equal(np.load("first.npy"), TOTALS[0])


def test_a_failure_names_its_call_and_keeps_the_earlier_results(irscope):
    calls = "--call=add 4xf32=1", "--call=pick 4", "--call=pick 0"
    done = irscope("run", "counter.mlir", *calls)
    assert (done.status, done.out) == (1, "4xf32=101 101 101 101\n")
    assert "in call 2, of @pick" in done.err
    (finding,) = document(irscope, "check", "counter.mlir", *calls)["findings"]
    assert (finding["rule"], finding["call"]) == ("out-of-bounds", 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("add call2.result0", "call2 is not an earlier call"),
        ("add call1.result1", "has 1 result"),
        ("add call1.result0 1", "takes 1 input, and is given 2"),
        ("subtract", "call 2: the module has no function"),
        ("4xf32=1", "cannot read the call"),
    ],
)
def test_a_mistake_is_refused_before_any_call(irscope, call, message):
    done = irscope("run", "counter.mlir", "--call=add 4xf32=1", f"--call={call}")
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_an_input_of_a_call_is_not_written_over(irscope):
    np.save("x.npy", TOTALS[0])
    assert irscope("run", "counter.mlir", "--call=add @x.npy", "--output=@x.npy").status == 2
    np.testing.assert_array_equal(np.load("x.npy"), TOTALS[0])


def test_reports_and_findings_of_one_call(irscope):
    calls = "--call=root", "--call=add 4xf32=-200", "--call=root"
    irscope("record", "counter.mlir", *calls, "--values", "-o", "c.irscope")
    listed = document(irscope, "report", "calls", "c.irscope")["calls"]
    assert [(c["index"], c["function"], c["status"], c["dispatches"]) for c in listed] == [
        (1, "root", "returned", 1),
        (2, "add", "returned", 1),
        (3, "root", "returned", 1),
    ]
    for call in listed:
        memory = document(irscope, "report", "memory", "c.irscope", "--at-call", call["index"])
        assert (
            memory["peak_bytes"] == call["peak_bytes"] == sum(memory["peak_by_category"].values())
        )
    (launch,) = document(irscope, "report", "dispatches", "c.irscope", "--at-call=3")["dispatches"]
    assert launch["index"] == 2
    (finding,) = document(irscope, "check", "c.irscope")["findings"]
    assert (finding["rule"], finding["call"]) == ("nan-origin", 3)
    assert document(irscope, "check", "c.irscope", "--at-call=1")["findings"] == []
    limited = document(irscope, "check", "c.irscope", "--memory=20")["findings"]
    assert "memory-over-capacity" in [finding["rule"] for finding in limited]
    assert irscope("report", "fences", "c.irscope", "--at-call=4").status == 2


def test_compare_sees_a_fault_that_only_the_state_carries(irscope, tmp_path):
    (tmp_path / "other.mlir").write_text(COUNTER.replace("store %new", "store %x"))
    assert document(irscope, "compare", "counter.mlir", *THREE)["equal"] is True
    both = "compare", "counter.mlir", "other.mlir", *THREE
    assert document(irscope, *both, "--at-call=1")["equal"] is True
    assert document(irscope, *both)["equal"] is False


def test_extract_takes_the_inputs_of_a_later_call(irscope):
    irscope("extract", "counter.mlir", *THREE, "--at-call=2", "--dispatch=0", "-o", "out")
    np.testing.assert_array_equal(np.load("out/output0.npy"), TOTALS[1])


def test_memory_that_grows_names_its_buffer(irscope):
    calls = ["--call=append 256xf32=1"] * 4
    (finding,) = document(irscope, "check", "history.mlir", *calls, "--quick")["findings"]
    assert (finding["rule"], finding["call"]) == ("memory-growth", 4)
    assert finding["location"].startswith("history.mlir:11:")
    steady = document(irscope, "check", "counter.mlir", *["--call=add 4xf32=1"] * 4, "--quick")
    assert steady["findings"] == [] and "growth between calls" in steady["checked"]


def test_the_largest_size_that_is_said_to_fit_does(irscope):
    def findings(size):
        words = "check", "outer.mlir", f"--input={size}xf32=1", "--device=sim", "--memory=1GiB"
        return document(irscope, *words)["findings"]

    largest = max(n for n in range(20_000) if 4 * (n * n + n) <= 2**30)
    (finding,) = findings(50_000)
    assert finding["rule"] == "memory-over-capacity"
    assert f"arg0.dim0 = {largest} " in finding["message"]
    assert (len(findings(largest)), len(findings(largest + 1))) == (0, 1)


def test_buffers_that_each_fit_but_together_fill_the_device(irscope, tmp_path):
    total = open_device("vulkan").target.memory_bytes
    type = f"tensor<{total // 4 * 3}xi8>"
    (path := tmp_path / "two.mlir").write_text(
        "".join(
            f"""util.global private mutable @{name} : tensor<?xi8>
            func.func @keep_{name}() {{
              %all = tensor.empty() : {type}
              %any = tensor.cast %all : {type} to tensor<?xi8>
              util.global.store %any, @{name} : tensor<?xi8>
              return
            }}\n"""
            for name in "ab"
        )
    )
    words = "check", str(path), "--quick", "--device=vulkan", "--call=keep_a", "--call=keep_b"
    refused, over = document(irscope, *words)["findings"]
    assert (over["rule"], refused["rule"]) == ("memory-over-capacity", "allocation-over-limit")
    assert over["call"] == 2 and f"which is over {total} bytes" in over["message"]


BOUNDED = """func.func @main(%x: !torch.vtensor<[2,?],f32>) -> !torch.vtensor<[2,?],f32> {
  %n = torch.symbolic_int "s0" {min_val = 2, max_val = 1000} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (2, s0)> : !torch.vtensor<[2,?],f32>
  %r = torch.aten.exp %x : !torch.vtensor<[2,?],f32> -> !torch.vtensor<[2,?],f32>
  return %r : !torch.vtensor<[2,?],f32>
}"""


@pytest.mark.parametrize(
    "limit, largest", [(16 * 512, "512 (it is 8)"), (2**20, "1000, the most that the program")]
)
def test_a_run_that_fits_says_how_far_it_could_grow(irscope, tmp_path, limit, largest):
    (path := tmp_path / "bounded.mlir").write_text(BOUNDED)
    done = irscope("check", str(path), "--input=2x8xf32=1", "--device=sim", f"--memory={limit}")
    assert done.status == 0
    assert "is 128 bytes, which is within" in done.out
    assert f"the largest that fits is arg0.dim1 = {largest}" in done.out


def test_calls_are_added_to_a_session_and_time_travel_crosses_them():
    with api.open("counter.mlir") as debugger:
        assert debugger.call("add", np.float32([1, 2, 3, 4])) == "finished"
        with pytest.raises(api.UsageError):
            debugger.call("add", "3xf32=1")
        debugger.break_at("call:2")
        assert debugger.call("add", "call1.result0") == "breakpoint"
        assert (debugger["call"], debugger["function"]) == (2, "add")
        np.testing.assert_array_equal(debugger["input0"], TOTALS[0])
        assert debugger.resume() == "finished"
        assert "208" in debugger.execute("call pick 3")
        assert debugger.results == [208]
        assert debugger.resume(reverse=True) == "breakpoint"
        np.testing.assert_array_equal(debugger["@total"], TOTALS[0])
        debugger.execute("goto call 1")
        np.testing.assert_array_equal(debugger["call2.result0"], TOTALS[1])
        assert debugger["input0"].tolist() == [1, 2, 3, 4]
        assert "@pick" in debugger.execute("info calls")
        assert len(debugger.report("calls")["calls"]) == 3


def test_advice_names_the_flag_file_of_a_long_list_of_calls(irscope, tmp_path):
    flags = ["--call=add 4xf32=-10"] * 11 + ["--call root"]
    (tmp_path / "calls.flags").write_text("\n".join(flags))
    done = irscope("check", "counter.mlir", "--flagfile=calls.flags")
    assert "--flagfile=calls.flags`" in done.out and "--call=" not in done.out
