"""Walking the edges between dispatches, and the pane that lists dispatches or draws their graph."""

from collections.abc import Sequence
from typing import Any

from irscope.analysis.dataflow import WHY_UNKNOWN
from irscope.analysis.dispatch_folds import Fold
from irscope.analysis.reports.dataflow import writers
from irscope.capture.records import Dispatch
from irscope.support.origin import layer_of
from irscope.support.text import some
from irscope.ui.models import cells
from irscope.ui.models.dataflow import DispatchGraph, Use
from irscope.ui.models.selection import Selection
from irscope.ui.models.table import Column, Table
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.dialogs import Picker
from irscope.ui.widgets.pane import Pane

MAX_CHOICES = 500

_Edge = tuple[Dispatch, str]
"""The dispatch at its other end, and the tensors that it stands for."""

_EDGE_COLUMNS: list[Column[_Edge]] = [
    Column("tensor", 14, lambda edge: [("strong", edge[1])], grow=1, keeps_end=True),
    Column("#", 6, lambda edge: cells.integer(edge[0].index, "faint"), right=True),
    Column(
        "layer", 20, lambda it: [("accent", layer_of(it[0].origins) or "")], grow=2, keeps_end=True
    ),
    Column(
        "kernel", 20, lambda it: [("symbol", cells.kernel_name(it[0].name))], grow=1, keeps_end=True
    ),
]


class DispatchPane(Pane):
    @property
    def graph(self) -> DispatchGraph | None:
        return self.rows if isinstance(self.rows, DispatchGraph) else None

    @property
    def fold(self) -> Fold | None:
        """What the cursor is on. In the table, that is always a single dispatch."""
        if self.graph is not None:
            return self.graph.at(self.cursor)
        launch = self.rows.at(self.cursor) if isinstance(self.rows, Table) else None
        return Fold("", [launch]) if launch else None

    def toggle(self, *, close: bool = False) -> None:
        if graph := self.graph:
            row = graph.toggle(self.cursor, close=close)
            self.show(graph)
            self.move_to(row)

    def action_sideways(self, direction: int) -> None:
        """As in a file manager, right opens a fold, and left closes the one around the cursor."""
        if self.graph is None:
            super().action_sideways(direction)
        elif (fold := self.fold) and (direction < 0 or not fold.is_single):
            self.toggle(close=direction < 0)


def edges(uses: Sequence[Use], within: Fold, direction: int) -> dict[int, list[str]]:
    """Return the dispatches outside a fold that its bindings lead to, each with those tensors."""
    found: dict[int, list[str]] = {}
    for use in uses:
        for index in use.neighbours(direction):
            if not within.holds(index):
                found.setdefault(index, []).append(use.name)
    return found


def why_no_edges(uses: Sequence[Use], direction: int) -> str:
    if not uses:
        return "Only a dispatch that has run has edges."
    if not all(use.flow.is_complete for use in uses):
        return f"Its edges are unknown: {WHY_UNKNOWN}."
    if direction < 0:
        sources = list(dict.fromkeys(name for use in uses for name in writers(use.flow)))
        if not sources:
            return "It is written here, and not read."
        return f"No dispatch wrote it. It comes from: {some(sources)}."
    if results := [use.flow.result for use in uses if use.flow.result]:
        return f"No dispatch reads it. It is {some(results)}."
    if any(use.binding.writes for use in uses):
        return "No dispatch has read it."
    return "It is only read here. Its writer lists all its readers."


def walk(panel: Panel[Any], found: dict[int, list[str]], direction: int) -> None:
    """Go along an edge. If there are several, ask which, with the nearest under the cursor."""

    def go(edge: _Edge) -> None:
        dispatch, _ = edge
        selection = Selection(dispatch.origins, dispatch.recorded_at, dispatch=dispatch.index)
        panel.post_message(Select(selection, "Dispatches"))

    nearest = sorted(found, reverse=direction < 0)[:MAX_CHOICES]
    ends = ((panel.workspace.capture.get(Dispatch, index), found[index]) for index in nearest)
    choices = [(dispatch, ", ".join(dict.fromkeys(names))) for dispatch, names in ends if dispatch]
    if len(choices) == 1:
        go(choices[0])
    else:
        title = "Written by" if direction < 0 else "Read by"
        panel.app.push_screen(Picker(title, _EDGE_COLUMNS, choices, go))
