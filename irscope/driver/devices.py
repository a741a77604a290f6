"""Choosing the target to compile for and the devices to run on."""

from collections.abc import Sequence
from functools import cached_property

from irscope.driver import requirements
from irscope.driver.options import Note, Options, ignore
from irscope.support.errors import IrscopeError, UsageError
from irscope.targets import Target, find_target
from irscope.vm.hal.device import Device, device_name, open_device
from irscope.vm.module import Module


class Hardware:
    """The target and the devices. Each defaults from the other, and is found only when needed."""

    def __init__(self, options: Options, note: Note = ignore) -> None:
        self._spellings, self.note = options.devices, note
        self._names = [device_name(spelling) for spelling in options.devices]
        self._named = find_target(options.target) if options.target else None
        self._opened: list[Device] = []
        """The devices that were opened to learn the target, until a machine takes them over."""
        for name in self._names:
            if self._named and name not in (self._named.backend, "sim"):
                raise UsageError(
                    f"the device {name} cannot run code for the target {self._named.name}",
                    hint=f"use --device {self._named.backend}, or --device sim",
                )

    @cached_property
    def target(self) -> Target:
        if self._named or not self._names or self._names[0] == "cpu":
            return self._named or find_target("host")
        self._opened = self._open_given()
        return self._opened[0].target

    def open_devices(self, module: Module, *, may_simulate: bool = False) -> list[Device]:
        """Return the devices for one machine, which will close them.

        With `may_simulate`, `sim` stands in for a device that is only implied, and is not here.
        """
        if self._names not in ([], ["sim"]):
            if len(set(self._names)) > 1 and requirements.runs_on_one_device(module):
                self.note(f"the program runs on only one of the devices {', '.join(self._names)}")
            return self._open_given()
        first = self._simulator(module) if self._names else self._implied(module, may_simulate)
        # Any number of these can be had, unlike GPUs.
        count = requirements.device_count(module) if first.name in ("cpu", "sim") else 1
        return [first, *(open_device(first.name, first.target) for _ in range(1, count))]

    def _open_given(self) -> list[Device]:
        opened, self._opened = self._opened, []
        return opened or [open_device(spelling, self._named) for spelling in self._spellings]

    def _simulator(self, module: Module) -> Device:
        return open_device("sim", self._named or requirements.gpu(module))

    def _implied(self, module: Module, may_simulate: bool) -> Device:
        backend = self._named.backend if self._named else requirements.backend(module)
        try:
            device = open_device(backend, self._named)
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


def device_names(devices: Sequence[Device]) -> list[str]:
    """Return a name for each device: `cpu`, and for a second of that kind `cpu:1`."""
    kinds = [device.name for device in devices]
    return [f"{kind}:{kinds[:n].count(kind)}".removesuffix(":0") for n, kind in enumerate(kinds)]
