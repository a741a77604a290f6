"""The breadcrumb: the selection's source line, layer, dispatch, buffer and instruction."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, Instruction
from irscope.support.origin import layer_of
from irscope.ui.models import cells
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, tail, width_of

SEPARATOR = ("faint", " › ")
MIN_NAME_LENGTH = 10

_FIRST_OF_EACH = """WHERE "index" IN
    (SELECT min("index") FROM dispatches GROUP BY origins) ORDER BY 1"""

FirstDispatches = dict[tuple[str, int], Dispatch]


class Crumb(NamedTuple):
    line: Line
    panel: str
    selection: Selection
    """What a click on it selects in that panel."""
    is_name: bool = False
    """It loses its start where there is no room."""


def first_dispatches(capture: Capture) -> FirstDispatches:
    """Return the first dispatch of each source line, preferring one whose chief op that is."""
    dispatches = capture.select(Dispatch, _FIRST_OF_EACH)[::-1]
    fused = {origin[:2]: each for each in dispatches for origin in each.origins}
    return fused | {origin[:2]: each for each in dispatches for origin in each.origins[:1]}


def crumbs(
    capture: Capture, selection: Selection, firsts: FirstDispatches, running: Instruction | None
) -> Iterator[Crumb]:
    """Yield as many as are known. `running` is given if the selection is where the program is."""
    dispatch = None
    if selection.dispatch is not None:
        dispatch = capture.get(Dispatch, selection.dispatch)
    elif selection.origins and not running:
        dispatch = firsts.get(selection.origins[0][:2])
    origins = selection.origins or (dispatch.origins if dispatch else ())
    for origin in origins[:1]:
        place = f"{PurePath(origin.file).name}:{origin.line}"
        yield Crumb([("", place)], "Passes", Selection(origins), is_name=True)
    if layer := layer_of(origins):
        yield Crumb([("accent", layer)], "Layers", Selection(origins), is_name=True)
    buffer, offset, step = selection.buffer, 0, selection.step
    if dispatch:
        if step is None or selection.dispatch is not None:
            step, running = dispatch.recorded_at, None
        selection = replace(selection, dispatch=dispatch.index)
        yield Crumb([("strong", f"#{dispatch.index}")], "Dispatches", selection)
        name = [("symbol", cells.kernel_name(dispatch.name))]
        yield Crumb(name, "Dispatches", selection, is_name=True)
        if selection.binding is not None:
            buffer, offset, *_ = dispatch.bindings[selection.binding]
        elif buffer is None and (output := next((b for b in dispatch.bindings if b.writes), None)):
            buffer, offset, *_ = output
    if buffer is not None:
        place = f"buffer#{buffer}+{offset}" if offset else f"buffer#{buffer}"
        yield Crumb([("type", place)], "Memory", replace(selection, buffer=buffer))
    if running is None and step is not None:
        running = capture.step_log.instruction_at(step)
    if running:
        site = [("muted", f"{running.function}+0x{running.offset:X}")]
        yield Crumb(site, "Bytecode", replace(selection, step=step), is_name=True)


def fitted_crumbs(whole: Sequence[Crumb], width: int) -> list[Crumb]:
    """Return the crumbs with their separators, with the longest names cut until all fit."""

    def cut_to(length: int, shown: Sequence[Crumb]) -> list[Crumb]:
        made: list[Crumb] = []
        for crumb in shown:
            is_same = bool(made) and made[-1].panel == crumb.panel
            lead = ("", " ") if is_same or not made else SEPARATOR
            line = tail(crumb.line, length) if crumb.is_name else crumb.line
            made.append(crumb._replace(line=[lead, *line]))
        return made

    without_kernel = [it for it in whole if not (it.is_name and it.panel == "Dispatches")]
    longest = max((width_of(crumb.line) for crumb in whole), default=0)
    trials = [(longest, whole), *((n, without_kernel) for n in range(longest, MIN_NAME_LENGTH, -2))]
    for length, shown in trials:
        made = cut_to(length, shown)
        if sum(width_of(crumb.line) for crumb in made) <= width:
            return made
    return cut_to(MIN_NAME_LENGTH, without_kernel)
