"""Bytecode: the instructions, with the arguments, registers and call stack at the cursor."""

from textual import on
from textual.app import ComposeResult

from irscope.capture.records import Instruction
from irscope.ui.keys import bindings
from irscope.ui.models import cells
from irscope.ui.models.bytecode import (
    Code,
    argument_table,
    register_table,
    result_notes,
    stack_table,
)
from irscope.ui.models.rows import Notes, Row, Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.table import Column, Table
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.boxes import Vertical
from irscope.ui.widgets.dialogs import Picker
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Bytecode(Panel[dict[str, Code]]):
    BINDINGS = bindings("Bytecode")
    READS = ("code",)
    ENTER = {"code": "run to", "arguments": "why", "registers": "why", "stack": "frame"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._code = Pane("Bytecode", id="code", empty=lambda: self.why_empty("bytecode"))
        self._arguments = Pane("Operands", id="arguments", marks_cursor=False)
        self._registers = Pane("Registers", id="registers", marks_cursor=False)
        self._stack = Pane("Call stack", id="stack", marks_cursor=False)
        self._functions: dict[str, Code] = {}
        self._halves = False

    def compose(self) -> ComposeResult:
        yield self._code
        yield Vertical(self._arguments, self._registers, self._stack, id="state")

    def read(self) -> dict[str, Code]:
        capture = self.workspace.capture
        return {name: Code(capture.code(name), self._marks) for name in capture.functions()}

    def fill(self, data: dict[str, Code]) -> None:
        self._functions = data
        self._code.show(Rows())
        if data:
            self._open(self.workspace.capture.program.function or "", 0)
            self.follow(self.workspace.selection)

    def _marks(self, instruction: Instruction) -> Row:
        point, here = self.workspace.break_sites.get(instruction.id), self.workspace.instruction
        is_current = here is not None and here.id == instruction.id
        stop = ("error", " " if point is None else "●" if point.enabled else "○")
        arrow, tint = ("▶", "current") if is_current else (" ", "")
        return Row((), [stop, ("warning", arrow)], tint)

    def _open(self, function: str, row: int) -> None:
        function = function if function in self._functions else next(iter(self._functions))
        self._code.retitle(f"Bytecode @{function}")
        self._code.show(self._functions[function], row)

    def _reveal(self, instruction: Instruction) -> None:
        if code := self._functions.get(instruction.function):
            self._open(instruction.function, code.row_of.get(instruction.id, 0))

    def show_state(self) -> None:
        state, capture = self.workspace.state, self.workspace.capture
        if state is None or state.capture is not capture:
            for pane in (self._arguments, self._registers, self._stack):
                pane.empty = ""
                pane.show(Rows())
            return
        instruction, before = state.instruction, capture.step(state.position.step - 1)
        call = None if state.frame else capture.call(state.position.step)
        arguments = () if state.frame or not instruction else capture.arguments(state.vm)
        self._arguments.retitle(call.callee if call else "Operands" if instruction else "Results")
        self._arguments.empty = "None."
        self._arguments.show(
            argument_table(arguments) if instruction else result_notes(capture.results(state.call))
        )
        written = [reading.register for reading in before.writes] if before else []
        written += [destination for _, destination in before.moves] if before else []
        registers = register_table(state, written if not state.frame else (), self._halves)
        changed = registers.find(lambda reading: reading.register in written)
        self._registers.show(registers, None if self._registers.has_focus else changed)
        frames = capture.backtrace(state.vm)
        self._stack.empty = "The program has returned."
        self._stack.show(stack_table(frames, state.frame), state.frame)
        self._stack.set_class(len(frames) > 1, "-deep")

    def follow(self, selection: Selection) -> None:
        workspace = self.workspace
        if selection is workspace.arrival and workspace.instruction:
            self._reveal(workspace.instruction)
            return
        # Past the end of the run, the last instruction is the nearest.
        last = workspace.capture.step_count - 1
        if selection.step is not None and (
            step := workspace.capture.step(min(selection.step, last))
        ):
            self._reveal(step.instruction)
            return
        shown = self._code.rows
        for name, code in sorted(self._functions.items(), key=lambda item: item[1] is not shown):
            row = selection.best_row(code, self._code.cursor if code is shown else None)
            if row is not None:
                self._open(name, row)
                return

    def obstacle(self, action: str) -> str | None:
        if action != "functions" and len(self._code.rows) and self.workspace.state is None:
            return self.why_empty("registers")
        pane = self._registers if self._registers.has_focus else self._arguments
        if action == "why" and len(self._code.rows) and not len(pane.rows):
            return "This instruction has no operands. Choose one of the registers."
        return self.obstacle_if_empty()

    def _instruction(self) -> Instruction | None:
        code = self._code.rows
        return code.instructions[self._code.cursor] if isinstance(code, Code) else None

    def toggle_breakpoint(self, pane: Pane) -> None:
        if at := self._instruction():
            existing = self.workspace.break_sites.get(at.id)
            self.workspace.toggle_breakpoint(f"{at.function}+0x{at.offset:X}", existing)

    @on(Pane.Moved, "#code")
    def _instruction_picked(self) -> None:
        self.select_row(self._code)

    @on(Pane.Chosen, "#code")
    def _run_to_here(self) -> None:
        if at := self._instruction():
            self.workspace.submit(f"tbreak {at.function}+0x{at.offset:X}")
            self.workspace.submit("continue")

    @on(Pane.Chosen, "#stack")
    def _frame_chosen(self) -> None:
        if len(self._stack.rows):
            self.workspace.submit(f"frame {self._stack.cursor}")

    @on(Pane.Chosen, "#arguments, #registers")
    def action_why(self) -> None:
        pane = self._registers if self._registers.has_focus else self._arguments
        if isinstance(pane.rows, Table) and (item := pane.rows.at(pane.cursor)):
            self.workspace.submit(f"why {item.register}")
            self.call_later(self.app.run_action, "prompt('')")
        elif isinstance(pane.rows, Notes):
            self.post_message(Select(self.workspace.selection, "Values"))

    def action_halves(self) -> None:
        self._halves = not self._halves
        self.show_state()

    def action_functions(self) -> None:
        columns: list[Column[str]] = [
            Column("function", 30, lambda name: [("symbol", f"@{name}")], grow=1),
            Column(
                "instructions", 12, lambda n: cells.integer(len(self._functions[n])), right=True
            ),
        ]
        names = list(self._functions)
        self.app.push_screen(Picker("Functions", columns, names, lambda name: self._open(name, 0)))
