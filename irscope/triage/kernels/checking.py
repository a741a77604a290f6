"""`check --kernels`: a search for hazards in each distinct kernel of a capture."""

import math
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, KernelCheck, Snapshot
from irscope.driver.kernels import kernels_of
from irscope.emulator import (
    Fault,
    Kernel,
    KernelIr,
    Launch,
    OutOfSteps,
    UnevaluableError,
    made_up_launch,
)
from irscope.emulator.kernel import Triple
from irscope.importers.dialects.last_kernels import Dump, kernels_in_dumps
from irscope.importers.snapshots import backwards
from irscope.support.text import count
from irscope.triage.kernels.hazards import MAX_OPS, HazardSearch

MAX_VERSIONS = 30
"""The earlier forms of a kernel that are run, to find the pass that brought its race in."""
_THREAD_IDS = ("gpu.thread_id", "gpu.lane_id", "gpu.subgroup_id")

Poll = Callable[[], bool]
"""Returns whether the user has interrupted."""


def check_kernels(capture: Capture, poll: Poll) -> Iterator[KernelCheck]:
    """Yield the result for each kernel that has none yet, or whose race has no pass yet."""
    known = {check.index: check for check in capture.select(KernelCheck)}
    for index, ir in enumerate(kernels_of(capture)):
        if index not in known or (known[index].has_race and known[index].snapshot is None):
            yield _check(capture, index, ir, poll)


def chosen_workgroups(grid: Triple) -> list[Triple]:
    """Return the first workgroup, the last, and one that is last on only its longest axis."""
    if 0 in grid:
        return []
    x, y, z = last = [count - 1 for count in grid]
    edge = [0, 0, 0]
    edge[last.index(max(last))] = max(last)
    return list(dict.fromkeys([(0, 0, 0), (edge[0], edge[1], edge[2]), (x, y, z)]))


def _check(capture: Capture, index: int, ir: KernelIr, poll: Poll) -> KernelCheck:
    check = KernelCheck(index, ir.name, math.prod(ir.workgroup_size))
    try:
        kernel = Kernel(ir)
        dispatch = first_launch(capture, ir.name)
        launch = launch_of(dispatch) or made_up_launch(kernel)
        workgroups = chosen_workgroups(launch.grid)
        search = HazardSearch(kernel, launch, workgroups)
    except UnevaluableError as error:
        return replace(check, omission=error.message)
    omission = _run(search, poll)
    hazards = search.hazards
    # A size that is made up, or zero for want of a run, says nothing about bounds.
    if launch.constants is None and "hal.interface.constant.load" in ir.text:
        omission = omission or "no launch gives its constants, so they were taken as zero"
        hazards = {kind: each for kind, each in hazards.items() if kind != "outside"}
    check = replace(
        check,
        dispatch=dispatch.index if dispatch else None,
        workgroups=tuple(workgroups),
        hazards=tuple(hazards.values()),
        omission=omission,
    )
    maker = _maker_of_race(capture, ir, launch, workgroups, poll) if check.has_race else None
    return replace(check, snapshot=maker.index) if maker else check


def _run(search: HazardSearch, poll: Poll) -> str | None:
    """Run the search, and return why some of the kernel was left out, if any was."""
    try:
        search.run(poll)
    except OutOfSteps:
        return f"only its first {MAX_OPS:,} ops were run, which is the budget"
    except UnevaluableError as error:
        return error.message
    except Fault as fault:
        return f"it stopped on made-up data: {fault.message}"
    if not search.has_error and (unreached := search.unreached()):
        return f"no thread that was run reached {count(unreached, 'op')} on shared memory"
    return None


def first_launch(capture: Capture, name: str) -> Dispatch | None:
    launches = capture.select(Dispatch, "WHERE name = ? ORDER BY 1 LIMIT 1", name)
    return launches[0] if launches else None


def launch_of(dispatch: Dispatch | None) -> Launch | None:
    """Return a launch with the real sizes, on made-up data; None if it is unknown or empty."""
    if dispatch is None or dispatch.workgroup_count is None:
        return None
    x, y, z = dispatch.workgroup_count
    constants = [each for each in dispatch.constants if each is not None]
    if not (x and y and z) or len(constants) < len(dispatch.constants):
        return None
    return Launch((x, y, z), constants, None)


def _maker_of_race(
    capture: Capture, ir: KernelIr, launch: Launch, workgroups: list[Triple], poll: Poll
) -> Snapshot | None:
    """Return the pass before which the kernel has no race, if every form since then can be run."""
    first, seen = None, set[str]()
    for snapshot, version in _versions(capture, ir):
        if version.text not in seen:
            seen.add(version.text)
            has_race = _has_race(version, launch, workgroups, poll)
            if has_race is None or len(seen) > MAX_VERSIONS:
                return None
            if not has_race:
                return pass_that_made(capture, first, snapshot.scope) if first else None
        first = snapshot
    return None


def _versions(capture: Capture, ir: KernelIr) -> Iterator[tuple[Snapshot, KernelIr]]:
    """Yield the kernel as each snapshot shows it, latest first."""
    for snapshot in backwards(capture):
        text = capture.snapshot_text(snapshot.index)
        for version in kernels_in_dumps([Dump(text)]) if ir.name in text else ():
            if version.name == ir.name and version.architecture in (None, ir.architecture):
                yield snapshot, replace(ir, text=version.text, origins=())


def _has_race(ir: KernelIr, launch: Launch, workgroups: list[Triple], poll: Poll) -> bool | None:
    try:
        kernel = Kernel(ir)
        if not any(op.known_as in _THREAD_IDS for op in kernel.lines):
            return False
        search = HazardSearch(kernel, launch, workgroups)
        search.run(poll)
    except OutOfSteps:
        return False
    except (UnevaluableError, Fault):
        return None
    if any(hazard.is_race for hazard in search.hazards.values()):
        return True
    return None if search.has_error else False
