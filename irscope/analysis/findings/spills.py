"""Kernels that need more registers than a thread has."""

from collections.abc import Iterator

from irscope.analysis.code_usage import unlaunched_kernels, with_code_usage
from irscope.analysis.dispatches import Launch, launches
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.findings.kernels import MAX_KERNELS, may_be_for_gpu
from irscope.analysis.wording import occupancy_text, registers_text, spills_text
from irscope.capture.reader import Capture
from irscope.importers.dialects.iree_kernels import tile_of
from irscope.support.text import count


def _kernels(capture: Capture) -> list[Launch]:
    launched = launches(capture, only_first=True)
    return [*launched, *unlaunched_kernels(capture, launched)]


def _has_countable_registers(capture: Capture) -> bool:
    if not may_be_for_gpu(capture):
        return False
    return any(each.usage.has_countable_registers for each in _kernels(capture))


@rule("register-spill", subject="register spills", applies=_has_countable_registers)
def register_spill(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report each kernel that spills registers, the one that spills most first."""
    kernels: dict[tuple[str, str | None], Launch] = {}
    for launch in with_code_usage(capture, _kernels(capture)):
        kernels.setdefault((launch.name, launch.usage.target_name), launch)
    reasons = [launch.usage.why_spills_are_unknown for launch in kernels.values()]
    for reason in dict.fromkeys(filter(None, reasons)):
        part = f"register spills of {count(reasons.count(reason), 'kernel')}"
        yield NotChecked(reason, part if reasons.count(reason) < len(kernels) else None)
    spilling = [launch for launch in kernels.values() if launch.usage.spills]
    spilling.sort(key=lambda launch: launch.usage.spills or 0, reverse=True)
    for number, launch in enumerate(spilling):
        usage = launch.usage
        assert usage.register_usage
        evidence = [f"registers: {registers_text(usage.register_usage)}"]
        if occupancy := occupancy_text(usage):
            evidence.append(f"occupancy: {occupancy}")
        if number < MAX_KERNELS and (tile := tile_of(capture, usage)):
            evidence.append(f"the kernel's tile is {tile.text}")
        yield Finding(
            "register-spill",
            "warning",
            f"on {usage.target_name}, {launch.name} spills registers: "
            f"{spills_text(usage.register_usage)}",
            tuple(evidence),
            _advice(capture, launch),
            launch.origins,
            panel="dispatches",
            step=launch.step,
            dispatch=None if launch.step is None else launch.index,
            kernel=launch.name,
        )


def _advice(capture: Capture, launch: Launch) -> str:
    if capture.program.kind == "mlir" and capture.program.compiler == "irscope":
        return f"try a smaller tile with --tile '{launch.name}=SIZES', and time both"
    return "give each thread less to hold: a smaller tile in its lowering_config, or less fusion"
