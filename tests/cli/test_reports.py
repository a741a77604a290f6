"""`report`, `check`, `passes` and `trace --format perfetto`, against the documented shapes."""

import json
import re
from collections import Counter

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from irscope.debugger.session import Session
from irscope.driver.options import Options
from tests.support import FAULTS, LOGS, ROOT, run_tool

SLICE_LOG = LOGS / "slice_to_end.iree-3.14.passes.log.xz"
FIELDS = {
    "memory": ("allocations", "id bytes category device allocated_at freed_at location tensors"),
    "fences": ("fences", "id device state waits_on signalled_by location"),
    "dispatches": (
        "dispatches",
        "index name location workgroup_count workgroup_size shared_memory_bytes "
        "shared_memory_limit stack_bytes buffers",
    ),
}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("reports") / "two_devices.irscope"
    options = Options(inputs=("4xf32=1",), devices=("cpu", "cpu"))
    with Session(FAULTS / "two_devices.mlir", options, output=path) as session:
        session.resume()
    return path


@pytest.mark.parametrize("subject", FIELDS)
def test_a_report_has_its_fields_and_a_row_for_each_entry(irscope, capture, subject):
    key, fields = FIELDS[subject]
    entries = json.loads(irscope("report", subject, capture, "--json").out)[key]
    assert entries
    assert all(set(fields.split()) <= entry.keys() for entry in entries)
    table = irscope("report", subject, capture).out
    for entry in entries:
        assert (entry["location"] or "").rpartition("/")[2] in table


def test_the_dot_graph_has_an_edge_for_each_wait(irscope, capture):
    fences = json.loads(irscope("report", "fences", capture, "--json").out)["fences"]
    signaller = {fence["id"]: fence["signalled_by"] for fence in fences}
    waits = {(signaller[id], f["signalled_by"]) for f in fences for id in f["waits_on"]}
    dot = irscope("report", "fences", capture, "--format", "dot").out
    assert set() < waits <= set(re.findall(r'"(.+)" -> "(.+)";', dot))
    assert dot.count("subgraph") == 3


def test_a_bill_is_held_against_another_target(irscope):
    log = LOGS / "big_tiles.iree-20230404.passes.log.xz"
    assert "of 65536  OVER" in irscope("report", "dispatches", log, "--limits-of", "rdna2").out


def test_perfetto_gets_whole_slices_forward_arrows_and_the_peak(irscope, capture, tmp_path):
    assert irscope("trace", capture, "--format=perfetto", "-o", tmp_path / "trace").status == 0
    packets = Trace.FromString((tmp_path / "trace").read_bytes()).packet
    tracks = {p.track_descriptor.uuid: p.track_descriptor.name for p in packets}
    events = [(p.timestamp, p.track_event) for p in packets if p.HasField("track_event")]
    kinds = Counter(event.type for _, event in events)
    assert kinds[TrackEvent.TYPE_SLICE_BEGIN] == kinds[TrackEvent.TYPE_SLICE_END]
    assert {"compiler", "host", "cpu kernels", "cpu:1 queue"} <= set(tracks.values())
    starts = {id: time for time, event in events for id in event.flow_ids}
    ends = {id: time for time, event in events for id in event.terminating_flow_ids}
    assert len(starts) == irscope("report", "fences", capture, "--format=dot").out.count("->")
    assert all(starts[id] < ends[id] for id in starts)
    for device in json.loads(irscope("report", "memory", capture, "--json").out)["devices"]:
        counter = f"{device['name']} live bytes"
        levels = [e.counter_value for _, e in events if tracks[e.track_uuid] == counter]
        assert max(levels) == device["peak_bytes"]


def test_the_memory_report_sums_up_weights_and_shows_a_pool_at_its_fullest(irscope, tmp_path):
    type = "tensor<64x64xf32>"
    weights = [
        f'util.global private @w{n} = #flow.parameter.named<"w{n}"> : {type}' for n in range(9)
    ]
    body = [f"%zero = arith.constant dense<0.0> : {type}"]
    for n in range(9):
        body += [
            f"%w{n} = util.global.load @w{n} : {type}",
            f"%x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {type}, {type})",
            f"    outs(%zero : {type}) -> {type}",
        ]
    function = [f"func.func @main(%x0: {type}) -> {type} {{", *body, f"return %x9 : {type}", "}"]
    (path := tmp_path / "chain.mlir").write_text("\n".join([*weights, *function]))
    saved = tmp_path / "chain.irscope"
    assert irscope("record", path, "--device=sim", "--target=sm_80", "-o", saved).status == 0
    table, peak = irscope("report", "memory", saved).out.split("\n\n")
    assert "@w3" not in table and f"9 constants of {9 * 64 * 64 * 4} bytes" in table
    assert "@w3" in irscope("report", "memory", saved, "--all").out.split("\n\n")[0]
    (pool,) = json.loads(irscope("report", "memory", saved, "--json").out)["pools_at_peak"]
    assert [each["name"] for each in pool["in_use"]] == ["%x1", "%x2"]
    assert "fullest at dispatch 1, with 32.00 KiB in use" in peak and "%x5" not in peak


def test_only_check_fails_on_a_log_that_holds_a_fault(irscope):
    log = LOGS / "shape_assert.iree-3.4.trace.log"
    assert irscope("report", "memory", log).status == 0
    status, out, _ = irscope("check", log, "--json")
    (finding,) = json.loads(out)["findings"]
    assert {"rule", "severity", "message", "location", "pass", "step", "dispatch"} <= finding.keys()
    assert (status, finding["rule"]) == (1, "assertion-failed")


def test_passes_lists_searches_and_diffs(irscope):
    passes = json.loads(irscope("passes", SLICE_LOG, "--json").out)["passes"]
    assert [entry["index"] for entry in passes] == list(range(1, len(passes) + 1))
    assert (passes[0]["changed"], passes[0]["ops"]) == (True, None)
    assert len(irscope("passes", SLICE_LOG).out.splitlines()) == len(passes) + 1
    index, name, *_ = irscope("passes", SLICE_LOG, "--grep", "constant -1 : i32").out.split()
    assert name == passes[int(index) - 1]["name"] == "iree-input-conversion-demote-i64-to-i32"
    diff = irscope("passes", SLICE_LOG, "--diff", index).out
    assert re.search(r"^-.*9223372036854775807", diff, re.M)
    assert re.search(r"^\+.*constant -1 : i32", diff, re.M)
    assert irscope("passes", SLICE_LOG, "--show", 100_000).status == 2
    assert irscope("passes", SLICE_LOG, "--diff", name).out == diff
    assert "numbers 9, 10, 11" in irscope("passes", SLICE_LOG, "--diff", "canonicalize").err


@pytest.mark.parametrize("backend", ["hip", "metal", "vmvx"])
def test_a_module_that_nothing_here_can_launch_is_simulated(irscope, backend):
    module = ROOT / f"tests/data/modules/tour.{backend}.3.14.0.vmfb.xz"
    status, out, err = irscope("check", module, "--function=layers")
    assert status == 0 and out.startswith("no findings\n") and "using the device sim" in err


def test_a_hip_module_shows_the_shared_memory_that_its_assembly_declares(irscope, tmp_path):
    flags = ("--iree-hal-target-backends=rocm", "--iree-rocm-target=gfx942")
    dump, module = f"--iree-hal-dump-executable-intermediates-to={tmp_path}", tmp_path / "m.vmfb"
    run_tool("iree-compile", FAULTS / "layer_norm.mlir", *flags, dump, "-o", module)
    assembly = "".join(path.read_text() for path in tmp_path.glob("*asm"))
    declared = re.findall(r"amdhsa_kernel (\S+)\s+.amdhsa_group_segment_fixed_size (\d+)", assembly)
    rows = json.loads(irscope("report", "dispatches", module, "--json").out)["dispatches"]
    assert {(row["name"], str(row["shared_memory_bytes"])) for row in rows} == set(declared)
    assert any(row["shared_memory_bytes"] and row["workgroup_size"] for row in rows)


@pytest.mark.parametrize(("target", "limit"), [("sm_86", 101376), ("rdna2", 65536)])
def test_sim_takes_its_limits_from_the_module(irscope, tmp_path, target, limit):
    irscope("compile", FAULTS / "shape_assert.mlir", "--target", target, "-o", tmp_path / "m")
    irscope("record", tmp_path / "m", "--device=sim", "-o", tmp_path / "m.irscope")
    with Session(tmp_path / "m.irscope") as session:
        assert session.capture.devices()[0].target.max_shared_memory_bytes == limit


@pytest.mark.parametrize("device", [(), ("--device=sim",)])
def test_as_many_devices_are_opened_as_the_program_has(irscope, tmp_path, device):
    two = [f"--iree-hal-target-device={name}=local[{n}]" for n, name in enumerate("ab")]
    cpu = ("--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
    run_tool("iree-compile", FAULTS / "two_devices.mlir", *two, *cpu, "-o", tmp_path / "m")
    for file in FAULTS / "two_devices.mlir", tmp_path / "m":
        status, out, _ = irscope("report", "fences", file, "--json", *device)
        used = {fence["device"] for fence in json.loads(out)["fences"]}
        assert status == 0 and len(used - {None}) == 2


def test_check_keeps_what_the_compile_showed_when_the_inputs_are_wrong(irscope):
    status, out, err = irscope("check", FAULTS / "slice_to_end.mlir", "--i64=truncate", "--input=1")
    assert status == 2 and "[lossy-demotion]" in out and "must be tensor<1x?xi64>" in err


def test_grep_names_the_pass_that_ran_before_a_dump_of_what_the_next_is_given(irscope):
    dump = "// -----// IR Dump Before {0} ({0}) //----- //\nmodule {{\n  {1}\n}}\n\n"
    log = (dump.format("maker", "a.old") + dump.format("heir", "a.new")).encode()
    assert irscope("passes", "-", "--grep=a.new", stdin=log).out.startswith("1  maker\n")
    assert irscope("passes", "-", "--grep=a.old", stdin=log).out.startswith("1  before maker\n")


def test_a_wait_taken_out_of_our_stream_dump_is_found(irscope):
    dump = irscope("compile", FAULTS / "two_devices.mlir", "--compile-to=stream").out
    edited = re.sub(r"(alloca) await\(%\w+\)", r"\1", dump, count=1)
    status, out, _ = irscope("check", "-", stdin=edited.encode())
    assert edited != dump and status == 1 and "[unordered-access]" in out


def test_a_kernel_of_metal_is_listed(irscope):
    module = ROOT / "tests/data/modules/tour.metal.3.14.0.vmfb.xz"
    assert "kernel void" in irscope("disasm", module, "--kernel=layers_dispatch_0").out
