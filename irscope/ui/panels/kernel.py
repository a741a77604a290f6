"""Kernel: one workgroup on the emulator, with its IR, its threads and its shared memory."""

from textual import on
from textual.app import ComposeResult

from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.kernels.state import KernelState
from irscope.support.errors import UsageError
from irscope.ui.keys import bindings
from irscope.ui.models.kernel import KernelListing, ThreadGrid, op_notes, thread_summary
from irscope.ui.models.local_buffers import BufferMaps
from irscope.ui.models.rows import Notes, Rows
from irscope.ui.panels.panel import Panel
from irscope.ui.widgets.boxes import Container, Vertical
from irscope.ui.widgets.dialogs import Question
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Kernel(Panel[None]):
    BINDINGS = bindings("Kernel")
    READS = ()
    ENTER = {"kernel-ir": "run to", "threads": "thread"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._ir = Pane("Kernel", id="kernel-ir", empty=self._how_to_enter)
        self._threads = Pane("Threads", id="threads", marks_cursor=False)
        self._op = Pane("Op", id="op", wrap=True, marks_cursor=False)
        self._maps = Pane("Shared memory", id="shared", empty="It has none.", marks_cursor=False)
        self._beside = Container(
            Vertical(self._threads, self._op, id="lanes"), self._maps, id="workgroup"
        )
        self._shown: KernelState | None = None

    def compose(self) -> ComposeResult:
        self._beside.display = False
        yield self._ir
        yield self._beside

    def read(self) -> None:
        """Read nothing, since the workspace holds the kernel's state."""

    def fill(self, data: None) -> None:
        pass

    def sync(self) -> None:
        super().sync()
        if (state := self.workspace.kernel) is self._shown:
            return
        earlier, self._shown = self._shown, state
        self._beside.display = state is not None
        if state is None:
            self._ir.retitle("Kernel")
            self._ir.show(Rows())
            return
        self._show_ir(state, has_moved=earlier is None or earlier.place != state.place)
        self._threads.retitle("Threads", thread_summary(state))
        self._threads.show(grid := ThreadGrid(state))
        self._threads.go_to((state.thread or 0) // grid.across)
        self.call_after_refresh(self._fit_threads)
        self._op.retitle(f"Op {state.place}")
        self._op.show(Notes(op_notes(state, self.workspace.key("finish"))), 0)
        self._maps.retitle("Shared memory" if len(state.activities) > 1 else "Local buffers")
        self._maps.show(maps := BufferMaps(state.buffers))
        self._maps.go_to(maps.touched_row, above=0)

    def _show_ir(self, state: KernelState, *, has_moved: bool) -> None:
        listing = self._ir.rows
        if not isinstance(listing, KernelListing) or listing.ir is not state.ir:
            listing, has_moved = KernelListing(state.ir, self._has_breakpoint), True
        listing.state, listing.has_header = state, self.screen.has_class("-tall")
        made_up = " · made-up data" if state.is_made_up else ""
        self._ir.retitle(f"Workgroup {','.join(map(str, state.workgroup))}{made_up}", state.ir.name)
        self._ir.show(listing, (state.line or len(listing)) - 1 if has_moved else None)

    def on_resize(self) -> None:
        self.call_after_refresh(self._fit_threads)

    def _fit_threads(self) -> None:
        self._threads.rows.fit(self._threads.size.width - 2, 0)
        self._threads.styles.height = len(self._threads.rows) + 1

    def _how_to_enter(self) -> str:
        key = self.workspace.key
        return (
            f"Press {key('enter-kernel')} on a row of Dispatches ({key('dispatches')}) to step "
            "through one of its workgroups, with its threads and its shared memory."
        )

    def obstacle(self, action: str) -> str | None:
        return None if self._shown else self._how_to_enter()

    def _breakpoint_at(self, line: int) -> Breakpoint | None:
        name = self._shown.ir.name if self._shown else None
        points = (each for each in self.workspace.session.breakpoints if each.kernel == name)
        return next((each for each in points if each.place == f"ir:{line}"), None)

    def _has_breakpoint(self, line: int) -> bool:
        return self._breakpoint_at(line) is not None

    def toggle_breakpoint(self, pane: Pane) -> None:
        if self._shown:
            line = self._ir.cursor + 1
            point = self._breakpoint_at(line)
            self.workspace.submit(f"delete {point.number}" if point else f"break ir:{line}")

    @on(Pane.Moved, "#kernel-ir")
    def _line_picked(self) -> None:
        self.select_row(self._ir)

    @on(Pane.Chosen, "#kernel-ir")
    def _run_to_here(self) -> None:
        if self._shown:
            self.workspace.submit(f"until ir:{self._ir.cursor + 1}")

    @on(Pane.Chosen, "#threads")
    def _subgroup_chosen(self) -> None:
        if isinstance(grid := self._threads.rows, ThreadGrid):
            self.workspace.submit(f"thread {self._threads.cursor * grid.across}")

    def _entered(self) -> KernelState:
        if self._shown is None:
            raise UsageError(self._how_to_enter())
        return self._shown

    def action_go(self, command: str) -> None:
        self._entered()
        self.workspace.submit(command)

    def action_neighbour(self, direction: int) -> None:
        state = self._entered()
        thread = 0 if state.thread is None else (state.thread + direction) % len(state.activities)
        self.workspace.submit(f"thread {thread}")

    def action_thread(self) -> None:
        advice = f"From 0 to {len(self._entered().activities) - 1}, or nothing for all of them."
        self._ask("Thread", advice, "thread", "all")

    def action_workgroup(self) -> None:
        advice = f"X,Y,Z in a grid of {'x'.join(map(str, self._entered().grid))}."
        self._ask("Workgroup", advice, "enter", "0,0,0")

    def _ask(self, title: str, advice: str, command: str, default: str) -> None:
        def answer(text: str) -> None:
            self.workspace.submit(f"{command} {text.strip() or default}")

        self.app.push_screen(Question(title, advice, answer, ""))
