"""Choosing the target to compile for and the devices to run on."""

from collections.abc import Sequence
from functools import cached_property

from irscope.driver import requirements
from irscope.driver.device_uris import DeviceUri
from irscope.driver.options import Note, Options, ignore
from irscope.support.errors import IrscopeError, UsageError
from irscope.targets import GPU_TARGETS, Target, find_target
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import Device, open_device
from irscope.vm.module import Module
from irscope.vm.status import Status, Trap

_USUAL_TARGETS = {"cuda": "sm_80", "vulkan": "vulkan-baseline"}
"""For a GPU that is not here to be asked."""


class Hardware:
    """The target and the devices. Each defaults from the other, and is found only when needed."""

    def __init__(self, options: Options, note: Note = ignore) -> None:
        self._options, self.note = options, note
        self._uris = [DeviceUri.parse(text) for text in options.devices]
        self._names = [uri.kind for uri in self._uris]
        self._may_be_elsewhere = any(uri.may_be_elsewhere for uri in self._uris)
        self._named = find_target(options.target) if options.target else None
        self._opened: list[Device] = []
        """The devices that were opened to learn the target, until a machine takes them over."""
        for name in self._names:
            if self._named and name not in (self._named.backend, "sim", "emulate"):
                raise UsageError(
                    f"the device {name} cannot run code for the target {self._named.name}",
                    hint=f"use --device {self._named.backend}, emulate or sim",
                )
        self.is_emulated = "emulate" in self._names
        if self.is_emulated and set(self._names) != {"emulate"}:
            raise UsageError("the device emulate cannot be used together with another kind")

    @cached_property
    def target(self) -> Target:
        if self._named or not self._names or self._names[0] == "cpu":
            return self._named or find_target("host")
        if self.is_emulated:
            return find_target(_USUAL_TARGETS["cuda"])
        try:
            self._opened = self._open_given()
        except IrscopeError:
            if not self._may_be_elsewhere:
                raise
            target = find_target(_USUAL_TARGETS.get(self._names[0], "host"))
            if self._options.compiler == "irscope":
                self.note(f"{self._uris[0].text} is not here, so the target is {target.name}")
            return target
        return self._opened[0].target

    def open_devices(self, module: Module, *, may_simulate: bool = False) -> list[Device]:
        """Return the devices for one machine, which will close them.

        With `may_simulate`, `sim` stands in for a device that is not here, if it is only implied
        or is given as a URI.
        """
        if self.is_emulated:
            return self._emulators(module)
        if self._names not in ([], ["sim"]):
            if len(set(self._names)) > 1 and requirements.runs_on_one_device(module):
                self.note(f"the program runs on only one of the devices {', '.join(self._names)}")
            if may_simulate and self._may_be_elsewhere:
                return self._given_or_simulated(module)
            return self._open_given()
        first = self._simulator(module) if self._names else self._implied(module, may_simulate)
        # Any number of these can be had, unlike GPUs.
        count = requirements.device_count(module) if first.name in ("cpu", "sim") else 1
        return [first, *(open_device(first.name, first.target) for _ in range(1, count))]

    def _emulators(self, module: Module) -> list[Device]:
        from irscope.driver.kernels import kernels_in_module
        from irscope.emulator.device import EmulatedDevice

        if (kernels := kernels_in_module(module)) is None:
            raise UsageError(
                "the device emulate runs the IR of kernels, which this module does not hold",
                hint="give its source, or make it with `irscope compile --device emulate`",
            )
        named = (kernels[0].architecture if kernels else None) or self.target.name
        self.note(f"emulating the kernels for {named} on the CPU, which is slow")
        target = GPU_TARGETS.get(named, self.target)
        count = max(len(self._uris), requirements.device_count(module))
        return [EmulatedDevice(target, kernels) for _ in range(count)]

    def _open_given(self) -> list[Device]:
        opened, self._opened = self._opened, []
        return opened or [open_device(uri.spelling(), self._named) for uri in self._uris]

    def _given_or_simulated(self, module: Module) -> list[Device]:
        formats = requirements.formats(module)
        suited = [each for each in formats if any(uri.could_load(each) for uri in self._uris)]
        try:
            devices = self._open_given()
        except IrscopeError as error:
            is_ours = self._options.compiler == "irscope" and DebugInfo.of(module)
            if formats and not suited and not is_ours:
                # `sim` takes any kernel, and would hide that the real device does not.
                raise _mismatch(formats, self._uris[0]) from None
            reason = error.message
        else:
            is_accepted = any(device.accepts_format(each) for device in devices for each in suited)
            if is_accepted or not suited:
                return devices
            for device in devices:
                device.close()
            reason = f"the module's kernels are {' or '.join(suited)}"
        self.note(f"using the device sim, which runs no kernel, because {reason}")
        count = max(len(self._uris), requirements.device_count(module))
        return [self._simulator(module) for _ in range(count)]

    def _simulator(self, module: Module) -> Device:
        return open_device("sim", self._named or requirements.gpu(module))

    def _implied(self, module: Module, may_simulate: bool) -> Device:
        backend = self._named.backend if self._named else requirements.backend(module)
        try:
            device = open_device(DeviceUri.parse(backend).spelling(), self._named)
        except IrscopeError as error:
            if not may_simulate or backend == "cpu":
                raise
            reason = error.message
        else:
            formats = requirements.formats(module) if may_simulate else []
            if not formats or any(map(device.accepts_format, formats)):
                return device
            device.close()
            reason = f"the module's kernels are {' or '.join(formats)}"
        self.note(f"using the device sim, which runs no kernel, because {reason}")
        return self._simulator(module)


def _mismatch(formats: list[str], uri: DeviceUri) -> Trap:
    return Trap(
        Status.INCOMPATIBLE,
        f"the module's kernels are {' or '.join(formats)}, which {uri.text} cannot load",
        rule="device-mismatch",
        hint="pass a --device that fits, or compile it for this one",
        needs=formats,
        device=uri.text,
    )


def device_names(devices: Sequence[Device]) -> list[str]:
    """Return a name for each device: `cpu`, and for a second of that kind `cpu:1`."""
    kinds = [device.name for device in devices]
    return [f"{kind}:{kinds[:n].count(kind)}".removesuffix(":0") for n, kind in enumerate(kinds)]
