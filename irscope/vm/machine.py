"""A loaded module with its devices: what a caller runs, and a debugger looks into."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from irscope.support.errors import UsageError
from irscope.vm import imports, transfer
from irscope.vm.assertions import FailedAssertion
from irscope.vm.convention import Register
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.frame import Frame
from irscope.vm.hal.device import Device
from irscope.vm.hal.runtime import Runtime
from irscope.vm.interpreter import Interpreter
from irscope.vm.isa import Instruction
from irscope.vm.module import HAL_VERSION, Module, origins_of
from irscope.vm.objects import Object
from irscope.vm.observer import Observer, Plain
from irscope.vm.parameters import Parameters, Path
from irscope.vm.releases import RELEASES
from irscope.vm.signature import INITIALIZER, Signature, entry_point
from irscope.vm.state import State, global_name, plain
from irscope.vm.status import Status, Trap, VersionMismatch


class Machine:
    """It takes over its devices, and closes them when it is closed."""

    def __init__(
        self,
        module: Module,
        devices: Sequence[Device] = (),
        *,
        parameters: Iterable[tuple[str, Path]] = (),
        observer: Observer | None = None,
        decoded: Sequence[list[Instruction]] = (),
    ) -> None:
        """`parameters` are pairs of a scope, which may be empty, and a file.

        `decoded` is the code of each function, if the caller has decoded it already.
        """
        _check_imports(module)
        self.module = module
        self.devices = devices
        self._state = State(module, observer)
        is_simulated = all(device.name == "sim" for device in devices)
        self.runtime = Runtime(self._state, devices, Parameters(parameters, pretend=is_simulated))
        self._interpreter = Interpreter(self.runtime, decoded)
        self._signatures: dict[str | None, Signature] = {}
        self._is_initialized = False

    def initialize(self) -> None:
        """Run the module's initializer, if that has not been done."""
        if not self._is_initialized and INITIALIZER in self.module.exports:
            with self._running():
                self._interpreter.run(self.module.exports[INITIALIZER], [])
                self.runtime.queue.run_ready()
            for handle in self.runtime.devices:
                handle.end_start_up()
        self._is_initialized = True

    def call(
        self, name: str | None = None, arguments: Sequence[Any] = (), read_back: Sequence[int] = ()
    ) -> list[Any]:
        """Call an export with arrays and numbers, and wait for its results.

        They are followed by the arguments at the positions `read_back`, as the call left them.
        """
        if name not in self._signatures:
            self._signatures[name] = entry_point(self.module, name)
        signature = self._signatures[name]
        checked = signature.check(arguments)
        self.initialize()
        runtime = self.runtime
        with self._running():
            self._state.site = None
            values = [
                transfer.to_machine(runtime, value, declared)
                for value, declared in zip(checked, signature.arguments)
            ]
            done = runtime.queue.create_fence(runtime.devices[0]) if signature.is_async else None
            values += [None, done] if done else []
            kept = [(checked[position], values[position]) for position in read_back]
            results = self._interpreter.run(self.module.exports[signature.name], values)
            self._state.site = None
            if done and (status := runtime.queue.wait([done])):
                raise Trap(status, f"@{signature.name} failed its fence with {status.name}")
            runtime.queue.run_ready()
            left = [transfer.read_back(given, value) for given, value in kept]
            return [*(transfer.to_host(runtime, result) for result in results), *left]

    def abandon_call(self) -> None:
        """Drop the frames and the queued work of a call that an observer has cut short."""
        self._interpreter.unwind()
        self.runtime.queue.drop_ready()

    @property
    def frames(self) -> Sequence[Frame]:
        """The stack, outermost frame first.

        After a failure it stays as it was, until the next call.
        """
        return self._interpreter.frames

    @property
    def objects(self) -> Mapping[str, Object]:
        """The HAL objects that are alive, by name."""
        return self._state.registry

    @property
    def peak_bytes(self) -> int:
        """The sum of each device's peak. `runtime.devices` has the accounts in full."""
        return sum(handle.peak_bytes for handle in self.runtime.devices)

    def globals(self) -> dict[str, Plain]:
        return {
            name: plain(self._state.load_global(view, index))
            for name, (view, index) in self._global_places().items()
        }

    def set_global(self, name: str, value: Any) -> None:
        place = self._global_places().get(name)
        if place is None:
            raise UsageError(f"there is no global called {name!r}")
        self._state.store_global(*place, value)

    def close(self) -> None:
        self._state.observer = None
        self._interpreter.unwind()
        self._state.global_refs.clear()
        for handle in self.runtime.devices:
            if handle.is_open:
                handle.is_open = False
                handle.device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _global_places(self) -> dict[str, tuple[str, int]]:
        views = self._interpreter.global_views()
        places = [(view, offset) for offset, view in sorted(views.items())]
        places += [("ref", index) for index in range(self.module.global_refs)]
        return {global_name(*place): place for place in places}

    @contextmanager
    def _running(self) -> Iterator[None]:
        self._interpreter.unwind()
        try:
            yield
        except Trap as trap:
            self._explain(trap)
            raise

    def _explain(self, trap: Trap) -> None:
        trap.backtrace = tuple(frame.site for frame in reversed(self.frames))
        locations = {function.name: function.locations for function in self.module.functions}
        sites: list[Site] = [*filter(None, [trap.cause]), *trap.backtrace]
        origins = (origins_of(locations[site.function].get(site.offset)) for site in sites)
        known = (origin for each in origins for origin in each if origin.line)
        trap.at = trap.at or next(known, None)
        if trap.rule == "assertion-failed" and not trap.cause:
            self._explain_assertion(trap)
        no_device = trap.status in (Status.INCOMPATIBLE, Status.UNAVAILABLE, Status.NOT_FOUND)
        if no_device and not self._is_initialized and trap.rule in (None, "assertion-failed"):
            _explain_device(trap, self.runtime)

    def _explain_assertion(self, trap: Trap) -> None:
        """Add an assertion's kind and values to its trap.

        A `vm.fail` has a fixed message, but our compiler notes its kind and its values.
        """
        info = DebugInfo.of(self.module)
        if not (info and trap.site and (site := info.assertions.get(trap.site))):
            return
        compared = None
        registers = (Register.parse(text) for text in (site.left, site.right) if text)
        with suppress(IndexError, ValueError):  # There may be none, and the note comes from a file.
            left, right = (self.frames[-1].read(each) for each in registers if each)
            compared = left, site.sign or "", right
        launch = 0
        with suppress(IndexError):
            if register := Register.parse(site.launch or ""):
                launch = self.frames[-1].read(register)
        FailedAssertion(site.check, site.kernel, compared, launch).explain(trap)


def _explain_device(trap: Trap, runtime: Runtime) -> None:
    """Say what a module asked for, when its initializer gave up for want of a device."""
    if not runtime.refused:
        trap.hint = trap.hint or "a module for several devices needs --device once for each"
        return
    devices = [handle.device for handle in runtime.devices]
    present = ", ".join(f"{each.name} ({each.target.name})" for each in devices)
    trap.rule = "device-mismatch"
    trap.evidence |= {"needs": list(runtime.refused), "device": present}
    trap.message += f"\nthe module asks for {', '.join(runtime.refused)}; it was given {present}"
    trap.hint = "pass a --device that fits, or compile it for this one; --device sim takes any"


def _check_imports(module: Module) -> None:
    missing = [
        f"{name} ({convention})"
        for name, convention, optional in module.imports
        if not optional and imports.find(name, convention) is None
    ]
    hal = next((version for name, version, _ in module.dependencies if name == "hal"), HAL_VERSION)
    if missing and not RELEASES[0].hal <= hal <= HAL_VERSION:
        raise VersionMismatch(
            f"the module cannot be run, since it is for HAL {hal}, and irscope has versions "
            f"{RELEASES[0].hal} to {HAL_VERSION}\nirscope has no import {', '.join(missing)}",
            hint="compile it again with irscope, or with an IREE from 20241104.1068 to 3.14; "
            "`irscope disasm` still reads this one",
        )
    if missing:
        raise UsageError(
            f"the module cannot be run, since irscope has no import {', '.join(missing)}",
            hint="if another .vmfb exports it, add that with --link; collectives, the inline HAL "
            "and native modules cannot run, but `irscope disasm` still reads this module",
        )
