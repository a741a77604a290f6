"""Memory: live bytes over time on each device, the allocations, and the tensors inside them."""

from textual import on
from textual.app import ComposeResult

from irscope.analysis import memory as analysis
from irscope.analysis.memory import Allocation
from irscope.analysis.pools import pool_of
from irscope.capture.records import Buffer
from irscope.support.text import count
from irscope.ui.keys import bindings
from irscope.ui.models.contents import Contents
from irscope.ui.models.memory import Plot, allocation_table, plots
from irscope.ui.models.pool import PoolPlot
from irscope.ui.models.rows import Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Table
from irscope.ui.panels.panel import Panel
from irscope.ui.widgets.boxes import Container, Horizontal
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

MIN_PLOT_LINES = 3
MAX_POOLS_TRIED = 4


class Memory(Panel[tuple[analysis.Memory, list[Plot]]]):
    BINDINGS = bindings("Memory")
    SHOWS_ONE_CALL = True
    ENTER = {"allocations": "go there"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._memory: analysis.Memory | None = None
        self._plots: list[Plot] = []
        self._table: Table[Allocation] = Table([])
        self._plot = Drawing(self._draw, self._plot_clicked, id="plot")
        self._pool: PoolPlot | None = None
        self._pool_plot = Drawing(self._draw_pool, self._pool_clicked, id="pool")
        self._pools = Loader(self)
        self._tried: list[Allocation] | None = None
        self._both_plots = Horizontal(self._plot, self._pool_plot, id="plots")
        self._list = Pane("Allocations", id="allocations", empty=self._why_none)
        self._inside = Pane("Inside", id="inside", wrap=True, marks_cursor=False)
        self._opened: Allocation | None = None
        self._only_live = False
        self._chosen: int | None = None
        """The allocation that the user went to, which the cursor stays on as the list changes."""
        self._at_peak: set[int] = set()

    def compose(self) -> ComposeResult:
        yield self._both_plots
        yield Container(self._list, self._inside, classes="split")

    def read(self) -> tuple[analysis.Memory, list[Plot]]:
        memory = self.workspace.analysis_of_call(analysis.memory)
        return memory, plots(memory)

    def fill(self, data: tuple[analysis.Memory, list[Plot]]) -> None:
        first = not len(self._table)
        self._memory, self._plots = data
        self._at_peak = {allocation.id for allocation in self._memory.total.at_peak}
        earlier, self._table = self._table, allocation_table(self._memory, self._is_live)
        self._table.sort_by_title("bytes" if first else earlier.sorted_title)
        self._both_plots.display = bool(self._memory.total.samples)
        self._tried = None
        self._both_plots.styles.min_height = max(5, MIN_PLOT_LINES * min(len(self._plots), 4))
        self._list_allocations()

    def _why_none(self) -> str:
        if self._memory and self._memory.allocations:
            return f"Nothing is live here. Press {self.workspace.key('live')} for all."
        return self.why_empty("allocations")

    @property
    def _step(self) -> int | None:
        """Return the cursor's step; for a plan read from IR, which has no cursor, its peak's."""
        if self._memory and self._memory.snapshot is not None:
            return self._memory.total.peak_step
        return self.workspace.state.position.step if self.workspace.state else None

    def _is_live(self, allocation: Allocation) -> bool:
        if self._memory is None or (step := self._step) is None:
            return False
        state = self.workspace.state
        if state and state.dispatch and step in (allocation.allocated_at, allocation.freed_at):
            buffer = state.capture.get(Buffer, allocation.id)
            return buffer is not None and state.is_live(buffer)
        if step == self._memory.total.peak_step:
            return allocation.id in self._at_peak
        return allocation.is_live(step)

    def _draw(self, width: int, height: int) -> list[Line]:
        unit = "step" if self._memory is None or self._memory.snapshot is None else "line"
        state = self.workspace.state
        order = state.dispatch.order if state and state.dispatch else None
        each = max(MIN_PLOT_LINES, height // max(1, len(self._plots)))
        return [
            line for plot in self._plots for line in plot.draw(width, each, self._step, order, unit)
        ]

    def _plot_clicked(self, x: int, width: int) -> None:
        step = self._plots[0].step_at(x, width) if self._plots else None
        if step is not None and self._memory and self._memory.snapshot is None:
            self.workspace.submit(f"goto {step}")

    def _draw_pool(self, width: int, height: int) -> list[Line]:
        selection = self.workspace.selection
        if self._pool is None:
            return []
        return self._pool.draw(width, height, selection.dispatch, selection.touches)

    def _pool_clicked(self, x: int, width: int) -> None:
        if self._pool and (index := self._pool.dispatch_at(x, width)) is not None:
            self.workspace.submit(f"goto dispatch {index}")

    def _transients(self) -> list[Allocation]:
        """Return those that may be pools, the likeliest to be wanted first."""
        if self._memory is None or self._memory.snapshot is not None:
            return []
        step = self._step or 0
        found = [each for each in self._memory.allocations if each.category == "transient"]
        return sorted(found, key=lambda each: (not each.is_live(step), -(each.bytes or 0)))

    def _find_pool(self) -> None:
        """Draw the pool under the cursor, or else the one that is live or largest."""
        picked, capture = self._table.at(self._list.cursor), self.workspace.capture
        tried = [picked] if picked and picked.category == "transient" else []
        tried += self._transients()[:MAX_POOLS_TRIED]

        def read() -> PoolPlot | None:
            pools = (pool_of(capture, allocation) for allocation in tried)
            return next((PoolPlot(pool) for pool in pools if pool), None)

        def show(plot: PoolPlot | None) -> None:
            self._pool, here = plot, self._table.at(self._list.cursor)
            self._both_plots.set_class(plot is not None, "-has-pool")
            is_picked = plot is not None and here is not None and here.id == plot.pool.buffer
            self._both_plots.set_class(is_picked, "-pool-picked")
            self._pool_plot.redraw()

        if tried != self._tried and self._memory and self._memory.snapshot is None:
            self._tried = tried
            self._pools.request(read, show)

    def _list_allocations(self) -> None:
        if (memory := self._memory) is None:
            return
        listed = memory.allocations
        if self._only_live:
            listed = list(filter(self._is_live, listed))
        self._table.fill(listed)
        self._list.show(self._table, self._table.find(lambda it: it.id == self._chosen))
        remarks = [
            self.workspace.scope,
            f"{len(listed):,} live" if self._only_live else f"{len(listed):,}",
            count(len(memory.leaks), "leak") if memory.leaks else "",
            f"{memory.unknown_sizes} of unknown size" if memory.unknown_sizes else "",
            f"planned in pass {memory.snapshot}, not run" if memory.snapshot else "",
        ]
        self._list.retitle("Allocations", " · ".join(filter(None, remarks)))
        self._show_inside()

    def _show_inside(self) -> None:
        allocation = self._table.at(self._list.cursor)
        self._inside.retitle(f"Inside buffer#{allocation.id}" if allocation else "Inside")
        if allocation is not self._opened:
            self._opened = allocation
            self._inside.show(Contents(allocation) if allocation else Rows())
        selection = self.workspace.selection
        self._inside.go_to(0 if selection.buffer else selection.best_row(self._inside.rows) or 0)
        self._find_pool()

    def show_state(self) -> None:
        if self._only_live:
            self._list_allocations()
        self._find_pool()

    def follow(self, selection: Selection) -> None:
        row = self._table.find(lambda allocation: allocation.id == selection.buffer)
        if row is None and (
            selection is not self.workspace.arrival or selection.dispatch is not None
        ):
            row = selection.best_row(self._table, self._list.cursor)
        if row is not None:
            self._chosen = self._table.items[row].id
            self._list.go_to(row)
            self._show_inside()

    def obstacle(self, action: str) -> str | None:
        if not (self._memory and self._memory.allocations):
            return self.obstacle_if_empty()
        if action == "pool" and not any(it.category == "transient" for it in self._table.items):
            return "No transient buffer is listed."
        if action == "peak" and self._memory.total.peak_step is None:
            return "No size is known, so there is no peak."
        return None

    @on(Pane.Moved, "#allocations")
    def _allocation_picked(self) -> None:
        if allocation := self._table.at(self._list.cursor):
            self._chosen, step = allocation.id, self._table.step(self._list.cursor)
            self.select(Selection(allocation.origins, step, buffer=allocation.id))
        self._show_inside()

    @on(Pane.Moved, "#inside")
    def _tensor_picked(self) -> None:
        self.select_row(self._inside)

    @on(Pane.Chosen, "#allocations")
    def _allocation_chosen(self) -> None:
        self.go_to_step_of(self._list)

    def action_live(self) -> None:
        self._only_live = not self._only_live
        self._list_allocations()

    def action_pool(self) -> None:
        items, cursor = self._table.items, self._list.cursor
        rows = [*range(cursor + 1, len(items)), *range(min(cursor + 1, len(items)))]
        pools = (row for row in rows if items[row].category == "transient")
        self._list.move_to(next(pools, cursor))

    def action_peak(self) -> None:
        self.when_current(self._go_to_peak)

    def _go_to_peak(self) -> None:
        if self._memory and (step := self._memory.total.peak_step) is not None:
            self._only_live, self._chosen = True, None
            self._list.go_to(0)
            self._list_allocations()
            if self._memory.snapshot is None:
                self.workspace.submit(f"goto {step}")
