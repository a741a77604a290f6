"""`irscope profile` on each kind of file. No test here depends on how long anything takes."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from irscope.driver.options import Options, parse_call
from irscope.inputs.files import InputFile
from irscope.triage.profiling import peaks, probes
from irscope.triage.profiling.profiler import time_rounds
from irscope.triage.profiling.report import ProfileResult
from irscope.triage.profiling.sides import open_side
from tests.support import require_device, run_tool

PROGRAM = Path(__file__).with_name("work.mlir")
CALLS = (
    *("--call", "matmul 64x32xf32=1 32x24xf32=1"),
    *("--call", "gather 1000x16xf32=1 5xi32=3"),
    *("--call", "matmul 8x32xf32=1 32x24xf32=1"),
)
MATMUL_FLOPS = 2 * (64 + 8) * 32 * 24


@pytest.fixture(autouse=True)
def quick_peaks(monkeypatch):
    monkeypatch.setattr(peaks, "PROBE_SECONDS", 0)
    monkeypatch.setattr(probes, "MAX_STREAM_BYTES", 1 << 20)


@pytest.fixture
def profile(irscope):
    def run(*words):
        status, out, err = irscope("profile", *words, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def flops_of(document):
    return sum(row["flops"] for row in document["kernels"])


@pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda"])
def test_the_parts_of_a_round_and_their_roofs(device, tmp_path):
    """It runs in this process, since the fork of one that has opened a GPU cannot use it."""
    require_device(device)
    options = Options(calls=tuple(map(parse_call, CALLS[1::2])), devices=(device,))
    with closing(
        open_side(InputFile("work.mlir", PROGRAM, "mlir"), options, tmp_path, print)
    ) as side:
        time_rounds([side], 3)
        found = ProfileResult(side.profile()).document()
    rows = found["kernels"]
    assert (found["basis"], found["calls"], found["caveats"][1:]) == ("measured", 3, [])
    assert sorted((row["launches"], row["flops"], row["layers"]) for row in rows) == [
        (1, 0, ["embed"]),
        (2, MATMUL_FLOPS, ["block.0.linear"]),
    ]
    assert rows[0]["total_ms"] >= rows[1]["total_ms"] > 0
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert {row["bound"] for row in rows} <= {"compute", "memory", "latency"}
    assert found["peaks"]["flops_per_second"] > 0 < found["peaks"]["bytes_per_second"]
    assert min(found["initializer_ms"], found["transfers_ms"]) > 0 <= found["host_ms"]


def test_rows_by_launch_have_the_numbers_of_the_dispatches(irscope, profile):
    listed = json.loads(irscope("report", "dispatches", PROGRAM, *CALLS, "--json").out)
    rows = profile(PROGRAM, *CALLS, "--by=launch", "--at-call=3", "--calls=1")["kernels"]
    last = listed["dispatches"][-1]
    assert [(row["name"], row["dispatches"]) for row in rows] == [(last["name"], [last["index"]])]
    assert rows[0]["flops"] == 2 * 8 * 32 * 24


def test_a_capture_and_a_module_of_ours_tell_the_same_work(irscope, profile, tmp_path):
    irscope("record", PROGRAM, *CALLS, "-o", capture := tmp_path / "run.irscope")
    irscope("compile", PROGRAM, "-o", module := tmp_path / "work.vmfb")
    recorded = profile(capture, "--by=op")
    assert (recorded["basis"], recorded["host_ms"]) == ("recorded", None)
    assert {row["name"].split()[1] for row in recorded["kernels"]} == {
        "linalg.matmul",
        "linalg.generic",
    }
    assert flops_of(recorded) == flops_of(profile(module, *CALLS, "--calls=1")) == MATMUL_FLOPS


def test_sim_gives_the_data_sheets_lower_bound_and_what_may_miss_it(irscope, profile, tmp_path):
    (path := tmp_path / "sum.mlir").write_text("""
    func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = arith.addf %x, %x : tensor<?xf32> loc("net.block.0.add")
      return %y : tensor<?xf32>
    }""")
    words = path, "--device=sim", "--target=sm_80", "--input=1000xf32=1"
    found = profile(*words)
    (row,) = found["kernels"]
    assert (found["basis"], found["host_ms"], row["bound"]) == ("estimated", None, "memory")
    assert found["total_ms"] == row["total_ms"] == pytest.approx(8000 / 2039e9 * 1e3)
    assert [cause["kind"] for cause in row["causes"]] == ["few-workgroups"]
    text = irscope("profile", *words, "--by=layer").out
    assert "a lower bound" in text and "A100" in text and "\nnet.block.0.add  " in text


def test_the_perfetto_trace_has_the_profiles_times(profile, tmp_path):
    path = tmp_path / "round.pftrace"
    found = profile(PROGRAM, *CALLS, "--calls=2", "--by=launch", "--perfetto", path)
    marks = [each for each in Trace.FromString(path.read_bytes()).packet if each.track_event.type]
    assert {each.track_event.type for each in marks[::2]} == {TrackEvent.TYPE_SLICE_BEGIN}
    *kernels, whole = [
        (begin.timestamp, end.timestamp) for begin, end in zip(marks[::2], marks[1::2])
    ]
    rows = sorted(found["kernels"], key=lambda row: row["dispatches"])
    # The trace has whole nanoseconds, and a median of two may end in a half.
    nanoseconds = pytest.approx([row["total_ms"] * 1e6 for row in rows], abs=0.5001)
    assert [end - begin for begin, end in kernels] == nanoseconds
    assert whole[0] < kernels[0][0] <= kernels[0][1] <= kernels[1][0] < kernels[2][1] <= whole[1]


def test_a_program_that_cannot_be_repeated_keeps_its_first_round(profile, tmp_path):
    (path := tmp_path / "once.mlir").write_text("""
    util.global private mutable @is_fresh = true
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %is_fresh = util.global.load @is_fresh : i1
      cf.assert %is_fresh, "the cache is full"
      %no = arith.constant false
      util.global.store %no, @is_fresh : i1
      %y = arith.negf %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    found = profile(path)
    assert found["calls"] == 1 and flops_of(found) == 4
    assert "cold" in found["caveats"][0] and "the cache is full" in found["caveats"][0]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--at-call=4",), "there is no call 4"),
        (("--calls=0",), "--calls"),
        (("--perfetto", PROGRAM), "would be overwritten"),
        (("--break=hal.fence.await",), "breakpoints"),
    ],
)
def test_wrong_usage(irscope, words, said):
    status, _, err = irscope("profile", PROGRAM, *CALLS, *words)
    assert status == 2 and said in err


INPUTS = "--function=matmul", "--input=64x32xf32=1", "--input=32x24xf32=1"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("iree")
    source, module, times = (folder / name for name in ("m.mlir", "m.vmfb", "m.ireeprof"))
    source.write_text(PROGRAM.read_text().partition("func.func @quantized")[0])
    backend = "--iree-hal-local-target-device-backends=llvm-cpu"
    run_tool("iree-compile", source, "--iree-hal-target-device=local", backend, "-o", module)
    run_tool(
        *("iree-benchmark-module", f"--module={module}", *INPUTS, "--device=local-sync"),
        *("--benchmark_min_time=4x", "--device_profiling_mode=host-execution"),
        f"--device_profiling_output={times}",
    )
    return source, module, times


def test_a_bare_module_has_times_and_no_made_up_work(profile, files):
    found = profile(files[1], *INPUTS, "--calls=1")
    (row,) = found["kernels"]
    assert row["total_ms"] > 0 and (row["flops"], row["bytes"], row["bound"]) == (None,) * 3
    assert "--source" in found["caveats"][-1]


def test_an_ireeprof_file_reads_as_in_irees_own_tool(irscope, profile, files):
    source, _, times = files
    theirs = run_tool("iree-profile", "dispatch", times)
    name, total = re.search(r"groups:\n\s*(\S+).*?total=(\d+)", theirs, re.S).groups()
    listed = json.loads(irscope("report", "dispatches", times, "--json").out)["dispatches"]
    assert [each["name"] for each in listed] == [name] * 4
    assert sum(each["seconds"] for each in listed) == pytest.approx(int(total) / 1e9)
    found = profile(times, "--source", source, *INPUTS)
    assert found["calls"] == 4 and found["peaks"]["flops_per_second"] is None
    assert [(row["name"], row["flops"]) for row in found["kernels"]] == [(name, 2 * 64 * 32 * 24)]


def test_a_damaged_ireeprof_file_is_read_as_far_as_it_goes(irscope, files, tmp_path):
    data, path = files[2].read_bytes(), tmp_path / "cut.ireeprof"
    path.write_bytes(data[:-20])
    assert "cut short" in irscope("profile", path).out
    path.write_bytes(data[:300])
    status, _, err = irscope("profile", path)
    assert status == 2 and "holds no times" in err
    path.write_bytes(data[:4] + b"\x09" + data[5:])
    assert "version 9" in irscope("profile", path).err
