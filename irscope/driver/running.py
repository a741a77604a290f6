"""Running a program that has been built."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from irscope.driver.building import CompiledProgram
from irscope.driver.options import Options, parse_parameters
from irscope.driver.requests import RequestedCall
from irscope.support.dtypes import BY_NAME
from irscope.support.errors import IrscopeError
from irscope.vm.convention import VIEWS
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import Device
from irscope.vm.isa import Instruction
from irscope.vm.machine import Machine
from irscope.vm.observer import Observer
from irscope.vm.signature import Declared
from irscope.vm.status import Trap


class Run:
    """A sequence of calls on one machine, whose globals last from call to call."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def call(
        self, function: str | None, arguments: Sequence[Any] = (), read_back: Sequence[int] = ()
    ) -> list[Any]:
        """Return the function's results. A trap gets the place that its op's `loc` names."""
        try:
            return self.machine.call(function, arguments, read_back)
        except Trap as trap:
            # IREE's debug database has only the position, and our own attribute has the rest.
            if trap.site and (info := DebugInfo.of(self.machine.module)):
                known = info.instructions.get(trap.site, ())
                same = (each for each in known if not trap.at or each[:3] == trap.at[:3])
                trap.at = next(same, trap.at)
            raise

    def make(self, calls: Sequence[RequestedCall]) -> Iterator[list[Any]]:
        """Make the calls in turn, and yield the results of each, with numbers as typed arrays."""
        results: list[list[Any]] = []
        for call in calls:
            try:
                arguments = call.arguments(results)
                results.append(self.call(call.signature.name, arguments, call.read_back))
            except IrscopeError as error:
                if len(calls) > 1:
                    error.message += f" (in call {len(results) + 1}, of @{call.signature.name})"
                raise
            yield with_types(results[-1], call.signature.results)

    def close(self) -> None:
        self.machine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def run(
    program: CompiledProgram,
    observer: Observer | None = None,
    *,
    devices: Sequence[Device] = (),
    decoded: Sequence[list[Instruction]] = (),
) -> Run:
    """Return a new run, which is ready for its first call.

    A caller that has opened the devices or decoded the functions already may pass them.
    """
    module, parameters = program.module, parameter_files(program.options)
    devices = devices or program.hardware.open_devices(module)
    return Run(Machine(module, devices, parameters=parameters, observer=observer, decoded=decoded))


def parameter_files(options: Options) -> list[tuple[str, Path]]:
    return [parse_parameters(text) for text in options.parameters]


def with_types(values: Sequence[Any], declared: Sequence[Declared]) -> list[Any]:
    """Return the values with plain numbers as arrays of rank 0, so that they print as `i32=3`."""
    with np.errstate(over="ignore"):
        return [
            value if each.code == "r" else np.array(value).astype(BY_NAME[VIEWS[each.code]].dtype)
            for value, each in zip(values, declared)
        ]
