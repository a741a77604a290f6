"""A paused workgroup: its IR with each access's cost, its threads, and the op about to run."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from irscope.debugger.kernels.state import AccessCost, Activity, KernelState
from irscope.ui.models import cells
from irscope.ui.models.listing import Listing, split_lines
from irscope.ui.models.rows import Note, Row, Rows
from irscope.ui.models.spans import Line, Span, joined

if TYPE_CHECKING:
    from irscope.emulator import KernelIr

_LOOKS: dict[Activity, Span] = {
    "idle": ("faint", "·"),
    "active": ("past", "■"),
    "reading": ("good", "▲"),
    "writing": ("related", "▼"),
    "outside": ("error", "✗"),
}
"""Each has a shape of its own, for the theme without colour."""
_COST_WIDTH = 5


class KernelListing(Listing):
    """Before each line stand its marks, its number, its source line and its access's estimate."""

    def __init__(self, ir: "KernelIr", has_breakpoint: Callable[[int], bool]) -> None:
        super().__init__(split_lines(ir.text), ir.origins)
        self.ir, self._has_breakpoint = ir, has_breakpoint
        self.state: KernelState | None = None
        self._source_width = max(
            (len(f":{each[0].line}") for each in ir.origins if each), default=0
        )

    def row(self, index: int, width: int) -> Row:
        return super().row(index, width)._replace(tint=self._tint(index))

    def brief_row(self, index: int, width: int) -> Row:
        return super().brief_row(index, width)._replace(tint=self._tint(index))

    def header(self, width: int) -> Line:
        return [("faint", "line, source line, estimate of bank conflicts (×) or coalescing (%)")]

    def _tint(self, index: int) -> str:
        return "current" if self.state and self.state.line == index + 1 else ""

    def _gutter(self, index: int) -> Line:
        origins, costs = self.origins(index), self.state.costs(index + 1) if self.state else ()
        source = f":{origins[0].line}" if origins else ""
        worst = max(costs, key=lambda cost: cost.is_wasteful, default=None)
        role, cost = _badge(worst) if worst else ("", "")
        return [
            ("error", "●" if self._has_breakpoint(index + 1) else " "),
            ("warning", "▶" if self._tint(index) else " "),
            self.number(index),
            ("past", source.ljust(self._source_width)),
            (role, cost.rjust(_COST_WIDTH)),
        ]


def _badge(cost: AccessCost) -> Span:
    role = "warning" if cost.is_wasteful else "good"
    if cost.banks:
        return role, f"{cost.banks.ways}×"
    return role, f"{cost.coalescing.efficiency:.0%}" if cost.coalescing else ""


class ThreadGrid(Rows):
    """A row for each subgroup, or for part of one where that does not fit."""

    def __init__(self, state: KernelState) -> None:
        self._state = state
        self._digits = len(str(len(state.activities) - 1))
        self.across, self._is_spaced = state.ir.subgroup_size, False

    def fit(self, width: int, height: int) -> None:
        room, self.across = width - self._digits - 1, self._state.ir.subgroup_size
        while self.across > max(room, 1):
            self.across //= 2
        self._is_spaced = 2 * self.across <= room

    def __len__(self) -> int:
        return -(-len(self._state.activities) // self.across)

    def row(self, index: int, width: int) -> Row:
        first, body = index * self.across, list[Span]()
        for thread, activity in enumerate(self._state.activities[first:][: self.across], first):
            role, glyph = _LOOKS[activity]
            body.append(("match" if thread == self._state.thread else role, glyph))
            if self._is_spaced:
                body.append(("", " "))
        return Row(body, [("muted", f"{first:>{self._digits}} ")])


def thread_summary(state: KernelState) -> str:
    """Return the chosen thread, and how many have each activity, which is the grid's legend."""
    counts = {activity: state.activities.count(activity) for activity in _LOOKS}
    legend = [f"{_LOOKS[name][1]} {n} {name}" for name, n in counts.items() if n]
    chosen = [] if state.thread is None else [f"thread {state.thread}"]
    return " · ".join([*chosen, *legend])


def op_notes(state: KernelState, finish_key: str) -> Iterator[Note]:
    if state.line is None:
        yield Note([("muted", f"The workgroup has ended. Press {finish_key} to leave the kernel.")])
        return
    for cost in state.costs(state.line):
        role = _LOOKS["reading" if cost.kind == "read" else "writing"][0]
        yield Note([(role, str(cost))])
        if cost.estimate:
            verdict = [("warning" if cost.is_wasteful else "", cost.estimate)]
            yield Note([("muted", "estimate: "), *verdict])
    operands: list[Line] = [[("strong", name), ("", f" {value}")] for name, value in state.operands]
    if operands:
        yield Note(joined(operands, ("faint", " · ")))
    if state.origins:
        yield Note([("muted", "from "), *cells.place(state.origins)])
