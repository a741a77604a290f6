"""Fences: submissions, joins and host waits as a graph, with a lane for each device."""

from bisect import bisect_right
from typing import NamedTuple

from textual import on
from textual.app import ComposeResult

from irscope.analysis import fence_layout
from irscope.analysis.fence_folds import Fold, find_folds
from irscope.analysis.fence_layout import Drawing
from irscope.analysis.fences import FenceGraph, fence_graph
from irscope.capture.records import Submission
from irscope.support.text import count
from irscope.ui.keys import bindings
from irscope.ui.models.fences import Graph, Work, details, launched, work_by_node
from irscope.ui.models.rows import Note, Notes
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line
from irscope.ui.panels.panel import Panel
from irscope.ui.widgets.boxes import Container
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Laid(NamedTuple):
    graph: FenceGraph
    folds: list[Fold]
    drawing: Drawing
    work: dict[str, Work]


class Fences(Panel[Laid]):
    BINDINGS = bindings("Fences")
    READS = ("passes", "calls")
    SHOWS_ONE_CALL = True
    ENTER = {"graph": "go there", "node": "go there"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._laid: Laid | None = None
        self._opened: frozenset[str] = frozenset()
        self._graph = Pane("Fences", id="graph", empty=lambda: self.why_empty("fences"))
        self._details = Pane("Node", id="node", wrap=True, marks_cursor=False)
        self._layouts = Loader(self)

    def compose(self) -> ComposeResult:
        yield Container(self._graph, self._details, classes="split")

    def read(self) -> Laid:
        graph = self.workspace.analysis_of_call(fence_graph)
        folds = find_folds(graph)
        drawing = fence_layout.draw(graph, self._opened, folds)
        return Laid(graph, folds, drawing, work_by_node(self.workspace.capture))

    def fill(self, data: Laid) -> None:
        here, self._laid, graph = self._row(), data, data.graph
        remarks = [f"{len(graph.fences):,}", f"widest join {graph.max_join_width}"]
        if self.workspace.scope:
            remarks.insert(0, self.workspace.scope)
        if data.folds:
            remarks.append(count(len(data.folds), "fold"))
        if graph.snapshot:
            remarks.append(f"planned in pass {graph.snapshot}, not run")
        self._graph.retitle("Fences", " · ".join(remarks) if graph.nodes else "")
        row = data.drawing.row_of.get(here.node.key) if here else None
        self._graph.show(Graph(data.drawing, data.work, lambda: self.workspace.state), row)
        self.show_state()

    def _row(self) -> fence_layout.Row | None:
        rows = self._laid.drawing.rows if self._laid else ()
        return rows[self._graph.cursor] if rows else None

    def show_state(self) -> None:
        row = self._row()
        self._details.retitle(row.node.key if row else "Node")
        notes: list[Note | Line] = []
        if row and (laid := self._laid):
            notes += details(laid.graph, row.node, self.workspace.state)
            if work := laid.work.get(row.node.key):
                notes += launched(self.workspace.capture, work)
        self._details.show(Notes(notes), 0)

    def follow(self, selection: Selection) -> None:
        if self._laid is None:
            return
        graph, drawing = self._laid.graph, self._laid.drawing
        fence = self._fence_of(selection)
        node = None if fence is None else graph.node_of.get(fence)
        if node is None and selection.step is not None and graph.snapshot is None:
            made = bisect_right(graph.nodes, selection.step, key=lambda node: node.step)
            node = graph.nodes[made - 1] if made else None
            if node and node.step != selection.step and selection is not self.workspace.arrival:
                node = None
        row = (
            drawing.row_of[node.key]
            if node
            else selection.best_row(self._graph.rows, self._graph.cursor)
        )
        if row is not None:
            self._graph.go_to(row)
            self.show_state()

    def _fence_of(self, selection: Selection) -> int | None:
        """Return the selected fence, or else the one that the selected dispatch's work signals."""
        dispatch = self.workspace.dispatch_of(selection)
        if selection.fence is not None or dispatch is None or dispatch.submission is None:
            return selection.fence
        submission = self.workspace.capture.get(Submission, dispatch.submission)
        return next(iter(submission.signals), None) if submission else None

    def obstacle(self, action: str) -> str | None:
        if (row := self._row()) is None:
            return self.obstacle_if_empty()
        if action == "fold" and not row.fold:
            return "No fold holds this row."
        if action == "cause" and not row.inputs:
            return "This waits on nothing."
        if action == "effect" and not row.outputs:
            return "Nothing waits on this."
        return None

    @on(Pane.Moved, "#graph")
    def _node_picked(self) -> None:
        self.show_state()
        if row := self._row():
            self.select(Selection(row.node.origins, self._graph.rows.step(self._graph.cursor)))

    @on(Pane.Moved, "#node")
    def _input_picked(self) -> None:
        self.select_row(self._details)

    @on(Pane.Chosen)
    def _chosen(self, event: Pane.Chosen) -> None:
        if event.pane is self._graph and (row := self._row()) and row.folded:
            self.action_fold()
        else:
            self.go_to_step_of(event.pane)

    def action_fold(self) -> None:
        if (laid := self._laid) and (row := self._row()) and row.fold:
            opened = self._opened = self._opened ^ {row.fold.key}
            self._layouts.request(
                lambda: laid._replace(drawing=fence_layout.draw(laid.graph, opened, laid.folds)),
                self.fill,
            )

    def action_walk(self, direction: int) -> None:
        if row := self._row():
            nearest = row.outputs[:1] if direction > 0 else row.inputs[-1:]
            if nearest:
                self.workspace.trail.note()
                self._graph.move_to(nearest[0])
