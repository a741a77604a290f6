"""IREE's modules in our VM, against the frameworks, IREE's replay files and its trace logs."""

import json
import re
import struct

import numpy as np
import pytest

from irscope.vm.status import Trap
from irscope.vm.values import format_value, parse_values
from tests.support import LOGS, cases, run_tool, slow_unless
from tests.vm.building import Log, fixture, machine_on

FLAGS = {
    "cpu": ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"],
    "vulkan": ["--iree-hal-target-device=vulkan"],
}
NEEDED_FLAGS = {"phi_tiny": ["--iree-dispatch-creation-enable-early-trunc-fusion"]}
# On lavapipe, IREE's own runtime gets the same wrong numbers from its module of phi_tiny.
RUNS = [
    slow_unless(case.name == "bert_tiny", case, device)
    for case in cases("linalg")
    for device in FLAGS
    if (case.name, device) != ("phi_tiny", "vulkan")
]


@pytest.mark.parametrize(("case", "device"), RUNS, ids=lambda each: getattr(each, "name", each))
def test_a_model_gives_its_frameworks_outputs(case, device, tmp_path):
    flags = [*FLAGS[device], *NEEDED_FLAGS.get(case.name, ())]
    run_tool("iree-compile", case.path("linalg"), *flags, "-o", tmp_path / "model.vmfb")
    for observer in (None, Log()):
        with machine_on(device, tmp_path / "model.vmfb", observer=observer) as machine:
            for inputs, outputs in case.data_sets():
                results = machine.call(case.description["function"], [*map(np.load, inputs)])
                case.assert_matches(results, outputs)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("huge_allocation", ["1xf32=7"]),
        ("carried_state", ["4xf32=1", "3"]),
        ("shape_assert", ["4xf32=1", "3xf32=1"]),
    ],
)
def test_a_run_follows_irees_trace(name, inputs):
    trace = (LOGS / f"{name}.iree-3.4.trace.log").read_text()
    with machine_on("cpu", LOGS / f"{name}.iree-3.4.vmfb", observer=(log := Log())) as machine:
        try:
            results = machine.call(None, parse_values(inputs))
        except Trap as trap:
            assert f"{trap.status.name}; {trap.message};" in trace
            results = []
    lines = re.findall(r"^(?:\[module\.(?!.*<block>)|<<disassembly failed).*", trace, re.M)
    for (site, mnemonic), line in zip(log.of("step"), lines, strict=True):
        if line != "<<disassembly failed>>":
            assert line.startswith(f"[module.{site.function}+{site.offset:08X}]")
            assert re.search(r"vm\.[\w.]+", line)[0].replace("varadic", "variadic") == mnemonic
    assert [*map(format_value, results)] == re.findall(r"^\w+xf32=.*", trace, re.M)
    peak, total = re.search(r"DEVICE_LOCAL: +(\d+)B peak / +(\d+)B allocated", trace).groups()
    assert machine.peak_bytes == int(peak)
    assert machine.runtime.devices[0].allocated_bytes == int(total)


def replayed_calls(path):
    """What the program asked of IREE's HAL, in the terms of `our_calls`. It omits `dealloca`."""
    data = path.read_bytes()

    def contents(place):
        return data[place["offset"] :][: place["length"]]

    def place(entry):
        return entry["buffer_slot"], entry["offset"], entry["length"]

    for line in run_tool("iree-dump-replay", "--format=jsonl", path).splitlines():
        record = json.loads(line)
        payload = record.get("payload")
        match record.get("operation"):
            case "device.queue_alloca":
                yield "alloca", payload["allocation_size"], payload["type"], payload["usage"]
            case "device.queue_execute" if payload["command_buffer_id"]:
                yield "execute", [(each["offset"], each["length"]) for each in payload["bindings"]]
            case "command_buffer.dispatch":
                words = struct.iter_unpack("<I", contents(payload["constants_range"]))
                launch = payload["function_ordinal"], payload["workgroup_count"]
                bound = struct.iter_unpack("<8xQQI4x", contents(payload["bindings_range"]))
                ranges = [(slot, offset, length) for offset, length, slot in bound]
                yield "dispatch", *launch, [word for (word,) in words], ranges
            case "command_buffer.copy_buffer":
                yield "copy", place(payload["source"]), place(payload["target"])
            case "command_buffer.fill_buffer":
                pattern = int.from_bytes(contents(payload["pattern_range"]), "little")
                yield "fill", place(payload["target"]), pattern


def our_calls(log):
    for call in log.of("import_called"):
        given = {argument.name: argument.value for argument in call.arguments}

        def some(*names, given=given):
            return tuple(given[name] for name in names)

        def each(pattern, given=given):
            return [value for name, value in given.items() if re.fullmatch(pattern, name)]

        ranges = [each(rf"bindings.*\.{field}") for field in ("slot", "offset", "length")]
        match call.callee.removeprefix("hal."):
            case "device.queue.alloca":
                yield "alloca", *some("size", "memory_type", "usage")
            case "device.queue.execute" | "device.queue.execute.indirect":
                yield "execute", list(zip(*ranges[1:]))
            case "command_buffer.dispatch":
                launch = given["function"], list(some("x", "y", "z"))
                yield "dispatch", *launch, each("constants.*"), list(zip(*ranges))
            case "command_buffer.copy_buffer":
                sides = ("source", "target")
                yield "copy", *(some(f"{s}_slot", f"{s}_offset", "length") for s in sides)
            case "command_buffer.fill_buffer":
                yield "fill", some("slot", "offset", "length"), given["pattern"]


@pytest.mark.parametrize(
    ("function", "inputs"), [("layers", ["2x4xf32=1"]), ("doubling", ["300xf32=1", "2"])]
)
def test_hal_calls_agree_with_irees_replay(function, inputs, tmp_path):
    module, replay = tmp_path / "tour.vmfb", tmp_path / "run.ireereplay"
    module.write_bytes(fixture("tour.cpu.3.14.0"))
    options = [f"--module={module}", f"--function={function}", f"--device_replay_output={replay}"]
    run_tool("iree-run-module", "--device=local-sync", *options, *(f"--input={i}" for i in inputs))
    with machine_on("cpu", module, observer=(log := Log())) as machine:
        machine.call(function, parse_values(inputs))
    ours, theirs = list(our_calls(log)), list(replayed_calls(replay))
    assert ours == theirs[: len(ours)]
    # The rest is the tool's own copy of the result to the host.
    assert [call[0] for call in theirs[len(ours) :]] == ["copy", "execute"]
