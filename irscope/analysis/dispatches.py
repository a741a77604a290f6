"""The dispatches in the order of execution, each with its kernel's resource usage."""

from collections.abc import Callable, Hashable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, DispatchValues, FunctionCall, Snapshot
from irscope.importers.dialects.iree_kernels import kernels_in_snapshots
from irscope.importers.dialects.triton import triton_kernels
from irscope.importers.formats.mlir_scopes import dispatch_of
from irscope.importers.plans import planned_activity
from irscope.importers.resource_usage import ResourceUsage, shared_memory_limit
from irscope.support.origin import Origins
from irscope.vm.executables import RegisterUsage

_FIRST_OF_EACH = """WHERE "index" IN
    (SELECT min("index") FROM dispatches GROUP BY name, device, executable) ORDER BY 1"""


class Binding(Struct, frozen=True):
    buffer: int
    offset: int
    length: int | None
    writes: bool | None
    type: str | None


class Flow(Struct, frozen=True):
    """What a binding holds, where that came from and where it goes. Dispatches are by index."""

    name: str | None = None
    origins: Origins = ()
    reads: bool = True
    """False if the dispatch only writes it. One that is updated in place is read and written."""
    written_by: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    """What else made its bytes: `input0`, `constant`, `global`, `fill`, `host` or `scratch`.

    `nothing` means that some were never written.
    """
    read_by: tuple[int, ...] = ()
    """Those that read what this dispatch writes to it."""
    result: str | None = None
    is_complete: bool = False
    """False if it may have other writers or readers, whose bindings the file does not narrow."""

    @property
    def is_weight(self) -> bool:
        return "constant" in self.sources or (self.name or "").startswith("@")


class Launch(Struct, frozen=True):
    """One launch; or a kernel that was never launched, as when the compile failed."""

    index: int
    name: str
    usage: ResourceUsage
    origins: Origins
    site: str | None = None
    """The instruction that recorded it, as `main+0x2F`: equal kernels share a name, not a site."""
    step: int | None = None
    """When it ran."""
    recorded_at: int | None = None
    device: str | None = None
    workgroup_count: tuple[int | None, int | None, int | None] | None = None
    seconds: float | None = None
    bindings: tuple[Binding, ...] = ()
    constants: tuple[int | None, ...] = ()
    values: DispatchValues | None = None
    """If the run had `--values`."""
    flows: tuple[Flow, ...] = ()
    """One for each binding, once `with_dataflow` has added them."""


def kernel_usages(capture: Capture) -> dict[str, ResourceUsage]:
    """Return the usage of each kernel by name; of one with several targets, for the first."""
    return _first_by_name(_usages(capture))


def _first_by_name(every: list[ResourceUsage]) -> dict[str, ResourceUsage]:
    usages: dict[str, ResourceUsage] = {}
    for usage in every:
        usages.setdefault(usage.kernel, usage)
    return usages


def _usages(capture: Capture) -> list[ResourceUsage]:
    """Return one for each kernel and target, as our compiler told them or as the IR shows them."""
    if kernels := capture.kernels():
        return [ResourceUsage.of(kernel, capture.program.target) for kernel in kernels.values()]
    usages = [kernel.usage for kernel in kernels_in_snapshots(capture)]
    # Without `--mlir-print-debuginfo`, only the error says where its kernel came from.
    failed = capture.select(Snapshot, "WHERE failed ORDER BY 1 LIMIT 1")
    for position, usage in enumerate(usages) if failed else ():
        if dispatch_of(usage.kernel) == failed[0].scope.partition("/")[0] and capture.failure:
            usages[position] = replace(usage, origins=usage.origins or capture.failure.origins)
    return [*usages, *triton_kernels(capture)]


def launches(
    capture: Capture, call: FunctionCall | None = None, *, only_first: bool = False
) -> Sequence[Launch]:
    """Return the launches. With `only_first`, a kernel's later ones on a device may be left out."""
    # The capture may be growing, so its kernels are read only once.
    every = _usages(capture)
    usages = _first_by_name(every)
    plan = planned_activity(capture)
    targets = {device.name: device.target for device in capture.devices()}
    completed: dict[tuple[str, str | None, int | None], ResourceUsage] = {}
    clause = _FIRST_OF_EACH if only_first else "ORDER BY 1"
    dispatches = plan.dispatches if plan else capture.select(Dispatch, clause)
    if call:
        dispatches = [each for each in dispatches if call.holds(each.ran_at)]
    sites = {} if plan else _sites(capture, dispatches)
    values = {row.dispatch: row for row in capture.select(DispatchValues)}
    at_sites: dict[Hashable, ResourceUsage] = {}
    result = []
    for dispatch in dispatches:
        key = (dispatch.name, dispatch.device, dispatch.executable)
        if key not in completed:
            usage = usages.get(dispatch.name, ResourceUsage(dispatch.name))
            target = usage.target or targets.get(dispatch.device or "")
            if target and not target.is_gpu and dispatch.workgroup_size not in (None, (1, 1, 1)):
                target = None  # `sim` was told no target, and the kernel is some GPU's.
            exported, registers = dispatch.shared_memory_bytes, dispatch.registers
            completed[key] = replace(
                usage,
                target=target,
                register_usage=RegisterUsage(registers) if registers else None,
                workgroup_size=dispatch.workgroup_size or usage.workgroup_size,
                shared_memory_bytes=exported or _known(usage.shared_memory_bytes, exported),
                shared_memory_limit=_known(usage.shared_memory_limit, shared_memory_limit(target)),
            )
        if (at_site := at_sites.get((key, dispatch.origins))) is None:
            at_site = at_sites[key, dispatch.origins] = completed[key].at_site(dispatch.origins)
        result.append(
            Launch(
                index=dispatch.index,
                name=dispatch.name,
                usage=at_site,
                origins=dispatch.origins or completed[key].origins,
                site=sites.get(dispatch.recorded_at),
                step=None if plan else dispatch.ran_at,
                recorded_at=None if plan else dispatch.recorded_at,
                device=dispatch.device,
                workgroup_count=dispatch.workgroup_count,
                seconds=dispatch.seconds,
                bindings=_bindings(dispatch),
                constants=dispatch.constants,
                values=values.get(dispatch.index),
            )
        )
    if plan or not (result or call):
        launched = {launch.name for launch in result}
        for usage in every:
            if usage.kernel not in launched or usage != usages[usage.kernel]:
                result.append(Launch(len(result), usage.kernel, usage, usage.origins))
    return result


def own_origins(rows: Sequence[Launch]) -> Callable[[Launch], Origins]:
    """Return a function that gives a launch's origins, without the chief ops of the others.

    Two layers that share one constant have each other's ops among their origins.
    """
    chiefs = {launch.origins[0] for launch in rows if launch.origins}
    return lambda it: (*it.origins[:1], *(each for each in it.origins[1:] if each not in chiefs))


def _known(value: int | None, otherwise: int | None) -> int | None:
    return otherwise if value is None else value


def _sites(capture: Capture, dispatches: Sequence[Dispatch]) -> dict[int | None, str]:
    steps = {each.recorded_at for each in dispatches if each.recorded_at is not None}
    sites: dict[int | None, str] = {}
    for state in capture.step_log.states(min(steps)) if steps else ():
        if state.step in steps and state.frames:
            instruction = capture.instruction(state.frames[-1].instruction)
            sites[state.step] = f"{instruction.function}+0x{instruction.offset:X}"
            if len(sites) == len(steps):
                break
    return sites


def _bindings(dispatch: Dispatch) -> tuple[Binding, ...]:
    types = [tensor.type for tensor in dispatch.info.bindings] if dispatch.info else []
    return tuple(
        Binding(*access[:4], (types[index] or None) if index < len(types) else None)
        for index, access in enumerate(dispatch.bindings)
    )
