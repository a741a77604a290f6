"""Modules that IREE's compiler made, from many releases and for many back ends."""

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.support.errors import UsageError
from irscope.vm import isa, vmfb
from irscope.vm.status import Status, Trap
from irscope.vm.values import Opaque
from tests.vm.building import MODULES, RELEASES, Log, fixture, machine_on, observed_or_not, to_bytes

X = np.arange(8, dtype="f4").reshape(2, 4)
W = np.array([[1, 2, 3, 4], [0, 1, 0, -1], [2, 0, 1, 0.5], [-1, 0, 0, 3]], "f4")
SIM_NOTE = "the sim device runs no kernel"

every_release = pytest.mark.parametrize("release", RELEASES)


def extras(release, devices="cpu cpu", **options):
    parameters = [("model", MODULES / "extras.irpa")]
    return machine_on(devices, fixture(f"extras.cpu.{release}"), parameters=parameters, **options)


@observed_or_not
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@every_release
def test_a_module_gives_the_right_results(release, device, observer):
    with machine_on(device, fixture(f"tour.{device}.{release}"), observer=observer()) as machine:
        for turn in range(1, 4):  # The same commands are bound to other buffers each time.
            np.testing.assert_array_equal(machine.call("layers", [X * turn])[0], X * turn @ W @ W)
            np.testing.assert_array_equal(machine.call("later", [X[1]])[0], X[1] ** 2)
            np.testing.assert_array_equal(machine.call("accumulate", [X[1]])[0], X[1] * turn)
            vector = np.arange(3, 3 + 50 * turn, dtype="f4")
            padded, first = machine.call("doubling", [vector, turn - 1])
            np.testing.assert_array_equal(padded, [9, *vector * 2 ** (turn - 1)])
            assert first == 3 * 2 ** (turn - 1)


@every_release
def test_calls_leave_no_memory_behind(release):
    with machine_on("cpu", fixture(f"tour.cpu.{release}")) as machine:
        machine.initialize()
        (device,) = machine.runtime.devices
        before = device.live_bytes, set(machine.objects)
        machine.call("layers", [X])
        machine.call("doubling", [X[0], 3])
        machine.call("later", [X[0]])
        assert (device.live_bytes, set(machine.objects)) == before


@every_release
def test_work_crosses_two_devices(release):
    with extras(release, observer=(log := Log())) as machine:
        assert machine.call("across", [X[0] + 1])[0].tolist() == [4, 16, 36, 64]
    assert [event.device for event in log.of("dispatch_started")] == [0, 1]


def test_one_device_is_too_few_for_two():
    with extras("3.14.0", "cpu") as machine, pytest.raises(Trap) as caught:
        machine.initialize()
    assert "--device once for each" in caught.value.hint


@every_release
def test_lists_go_in_and_come_out(release):
    with extras(release) as machine:
        ((number, array),) = machine.call("listed", [[X, 7]])
    assert (number, array.tolist()) == (7, X.tolist())


@every_release
def test_checks_pass_and_fail(release):
    reals, integers = np.array([1, 2.00001], "f4"), np.array([3, 4], "i4")
    with extras(release) as machine:
        assert machine.call("checked", [reals, integers, 1]) == []
        for arguments, message in (
            ([reals + 1, integers, 1], r"expect_almost_eq failed: 2 of 2 .* \[0\] is 2.0, not 1.0"),
            ([reals, integers.clip(0, 3), 1], r"expect_eq failed: 1 of 2 .* \[1\] is 3, not 4"),
            ([reals, integers, 0], "expect_true failed"),
        ):
            with pytest.raises(Trap, match=message):
                machine.call("checked", arguments)


@pytest.mark.parametrize("backend", ["arm", "cuda", "hip", "metal", "vmvx", "vulkan", "cpu"])
def test_any_back_end_runs_on_sim(backend):
    with machine_on("sim", fixture(f"tour.{backend}.3.14.0"), observer=(log := Log())) as machine:
        assert machine.call("layers", [X]) == [Opaque("2x4xf32=(not computed)")]
        names = [event.export.name for event in log.of("dispatch_started")]
        assert len(names) == 2 and all(name.startswith("layers_dispatch") for name in names)
        with pytest.raises(Trap, match=SIM_NOTE):
            machine.call("doubling", [X[0], 1])


@pytest.mark.parametrize("backend", ["arm", "hip", "metal", "vmvx"])
def test_the_cpu_refuses_a_foreign_back_end_and_points_to_sim(backend):
    with machine_on("cpu", fixture(f"tour.{backend}.3.14.0")) as machine:
        with pytest.raises(Trap) as caught:
            machine.call("layers", [X])
        assert caught.value.status != Status.OK and "--device sim" in caught.value.hint


def test_an_older_module_of_bytecode_15_is_disassembled_but_not_run():
    module = vmfb.read(fixture("square.cpu.20231113.707"))
    code = [isa.text(each, module) for f in module.functions for each in isa.decode(module, f)]
    assert any("@hal.command_buffer.push_descriptor_set(" in line for line in code)
    with pytest.raises(UsageError, match=r"(?s)is for HAL 0.*push_descriptor_set"):
        machine_on("sim", module)


def test_other_bytecode_is_refused_by_its_version():
    with pytest.raises(UsageError, match=r"bytecode version 13\.0"):
        vmfb.read(fixture("square.cpu.20230209.425"))
    future = replace(vmfb.read(fixture("tour.cpu.3.14.0")), bytecode_version=(18, 0))
    with pytest.raises(UsageError, match=r"bytecode version 18\.0"):
        vmfb.read(to_bytes(future))


@pytest.mark.parametrize("release", RELEASES[:5])
def test_a_failure_names_its_source_line(release):
    with extras(release) as machine, pytest.raises(Trap) as caught:
        machine.call("checked", [np.array([1, 2], "f4"), np.array([3, 4], "i4"), 0])
    assert (caught.value.at.file, caught.value.at.line) == ("extras.mlir", 38)
