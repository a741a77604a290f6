"""A function's instructions, and the registers, arguments and frames at one step."""

import re
from collections.abc import Callable, Collection, Sequence

from irscope.capture.records import Argument, Buffer, Fence, Instruction, Object, Tensor
from irscope.capture.registers import Reading, Ref, Register, encode
from irscope.debugger.program_state import ProgramState
from irscope.support.origin import Origins
from irscope.support.text import format_bytes
from irscope.ui.models import cells
from irscope.ui.models.fences import STATE_ROLES
from irscope.ui.models.listing import highlighted
from irscope.ui.models.rows import Notes, Row, Rows
from irscope.ui.models.spans import Line, marked, plain
from irscope.ui.models.table import Column, Table

_LOOKS_LIKE_A_SIZE = range(1 << 20, 1 << 44)
_ROOMY = 60
_PAIR = re.compile(r"%i\d+:\d+")


def _brief(op: str) -> str:
    """Return an op's name for a narrow pane, where the callee matters more than `vm.call`."""
    return "call" if op.startswith("vm.call") else op.removeprefix("vm.")


def _with_whole_pairs(text: str) -> Line:
    """Return a coloured line in which `%i12:13` is one value; MLIR's lexer sees a number."""
    line = highlighted(text)
    return marked(line, _PAIR.finditer(plain(line)), "value")


class Code(Rows):
    def __init__(
        self, instructions: Sequence[Instruction], marks: Callable[[Instruction], Row]
    ) -> None:
        """List the instructions. `marks` gives the gutter and tint, which change at each step."""
        self.instructions, self._marks = instructions, marks
        self.row_of = {instruction.id: row for row, instruction in enumerate(instructions)}

    def __len__(self) -> int:
        return len(self.instructions)

    def row(self, index: int, width: int) -> Row:
        instruction = self.instructions[index]
        marks = self._marks(instruction)
        offset = ("faint", f"{instruction.offset:04X} ")
        line = _with_whole_pairs(instruction.text)
        if width < _ROOMY:
            line = [(role, _brief(text) if role == "op" else text) for role, text in line]
        return Row(line, [*marks.gutter, offset], marks.tint)

    def text(self, index: int) -> str:
        return f"{self.instructions[index].offset:04X} {self.instructions[index].text}"

    def origins(self, index: int) -> Origins:
        return self.instructions[index].origins


def argument_table(arguments: Sequence[Argument]) -> Table[Argument]:
    def width(texts: Collection[str]) -> int:
        return min(20, max(map(len, texts), default=1))

    def value(argument: Argument) -> Line:
        return [("symbol" if isinstance(argument.value, str) else "number", argument.text)]

    columns: list[Column[Argument]] = [
        Column("", width([a.name for a in arguments]), lambda argument: argument.name),
        Column(
            "",
            width([a.register for a in arguments]),
            lambda a: [("muted", a.register)],
            optional=1,
        ),
        Column("", 22, value, grow=1),
    ]
    return Table(columns, arguments)


def result_notes(results: Sequence[Tensor]) -> Notes:
    return Notes(cells.field(it.name, [("number", it.text)], width=9) for it in results)


def register_table(
    state: ProgramState, written: Collection[Register], halves: bool
) -> Table[Reading]:
    """Return the chosen frame's registers, then the globals. The last step wrote `written`."""
    readings = [*state.vm.registers(-1 - state.frame), *state.vm.global_registers()]
    read = state.instruction.reads if state.instruction else ()

    def name(reading: Reading) -> Line:
        is_read = any(map(reading.register.overlaps, read))
        return [("key" if is_read else "", state.name_of(reading.register))]

    def value(reading: Reading) -> Line:
        held, register = reading.value, reading.register
        if held is None:
            return [("faint", "unknown")]
        if isinstance(held, Ref):
            return _describe(held, state)
        if halves:
            bits = encode(register.view, held)
            if register.is_pair:
                words = f"high {bits >> 32}, low {bits & 0xFFFFFFFF}"
                return [("number", words), ("muted", f"  0x{bits:016X}")]
            return [("number", f"0x{bits:08X}"), ("muted", f"  {reading.text}")]
        is_size = register.view == "i64" and held in _LOOKS_LIKE_A_SIZE
        return [
            ("number", reading.text),
            ("muted", f"  {format_bytes(int(held))}" if is_size else ""),
        ]

    def tint(reading: Reading) -> str:
        return "current" if any(map(reading.register.overlaps, written)) else ""

    columns: list[Column[Reading]] = [
        Column("", max((len(str(r.register)) for r in readings), default=1), name),
        Column("", 3, lambda reading: [("type", reading.register.view)], optional=1),
        Column("", 20, value, grow=1),
    ]
    return Table(columns, readings, tint=tint)


def _describe(ref: Ref, state: ProgramState) -> Line:
    capture, detail = state.capture, ("muted", "")
    if ref.kind == "null":
        return [("faint", "null")]
    if ref.kind == "fence" and (fence := capture.get(Fence, ref.number)):
        status = state.fence_state(fence) or "future"
        detail = STATE_ROLES[status], status
    elif known := capture.get(Object, str(ref)):
        detail = "muted", known.text.removeprefix(str(ref)).strip()
    elif ref.kind == "buffer" and (buffer := capture.get(Buffer, ref.number)):
        detail = "muted", cells.size(buffer.bytes)[0][1]
    return [("symbol", f"{ref} "), detail]


def stack_table(frames: Sequence[Instruction], chosen: int) -> Table[tuple[int, Instruction]]:
    def name(frame: tuple[int, Instruction]) -> Line:
        number, at = frame
        function = ("symbol strong" if number == chosen else "symbol", f"@{at.function}")
        return [("faint", f"#{number} "), function, ("muted", f"+0x{at.offset:X}")]

    columns: list[Column[tuple[int, Instruction]]] = [
        Column("", 20, name, grow=1),
        Column("", 20, lambda frame: cells.place(frame[1].origins), grow=1, optional=1),
    ]
    return Table(columns, list(enumerate(frames)), origins=lambda frame: frame[1].origins)
