"""How a register came by its value: the tree of instructions behind it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from irscope.analysis.host_reads import LOAD, InputElement, input_element
from irscope.capture.reader import Capture
from irscope.capture.records import Instruction
from irscope.capture.registers import Reading, Register
from irscope.capture.steps import Step
from irscope.capture.writer import CHECKPOINT_INTERVAL
from irscope.support.formulas import Dimension, Operation, Term

MAX_NODES = 60
MAX_STEPS = 200_000
"""How far back to look."""

_OPERATORS = {
    "mul": "*",
    "div": "/",
    "rem": "%",
    "add": "+",
    "sub": "-",
    "shl": "<<",
    "shr": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "lte": "<=",
    "min": "min",
    "max": "max",
}
"""Those with two operands, by a word of the mnemonic."""
_TRANSPARENT = ("vm.ext.", "vm.trunc.", "vm.global.", "vm.assign.", "vm.cast.any")


class Derivation(Struct, eq=False):
    reading: Reading
    step: int | None = None
    instruction: Instruction | None = None
    """What wrote it; None for an argument, and where the search gave up."""
    argument: int | None = None
    """Its position, if it is an argument of the entry point."""
    inputs: list["Derivation"] = []
    """One for each operand of the instruction."""
    element: InputElement | None = None
    """The element of an input that it is, if the host read it from a buffer."""

    @property
    def operation(self) -> str:
        """`add` for `vm.add.i64`, `lt` for `vm.cmp.lt.i32.s`; an import's whole name."""
        if self.instruction is None:
            return ""
        words = self.instruction.op.replace("cmp.", "").split(".")
        return self.instruction.callee or words[min(1, len(words) - 1)]

    @property
    def source(self) -> "Derivation":
        """The same value, before it was widened, narrowed or passed through a global."""
        node = self
        while node.instruction and node.instruction.op.startswith(_TRANSPARENT) and node.inputs:
            if node.element or node.inputs[0].reading.value is None:
                break
            node = node.inputs[0]
        return node

    @property
    def element_text(self) -> str:
        assert self.element
        if kernel := self.element.kernel:
            return f"{self.reading.text} equals {self.element}, and came through {kernel.name}"
        return f"{self.reading.text} is {self.element}"

    def walk(self) -> Iterator["Derivation"]:
        yield self
        for node in self.inputs:
            yield from node.walk()

    def formula(self) -> str:
        """Return the text of `term`, such as `(arg0.dim0 - 5) * 4`."""
        return str(self.term())

    def lines(self, indent: str = "") -> list[str]:
        """Return the tree as text, with one instruction on each line."""
        if self.instruction:
            place = f"  at {self.instruction.origins[0]}" if self.instruction.origins else ""
            how = f"step {self.step}: {self.instruction.text}{place}"
        elif self.argument is not None:
            how = f"is input{self.argument}"
        else:
            how = "comes from further back"
        line = f"{indent}{self.reading.register} = {self.reading.text}  {how}"
        if self.element:
            return [line, f"{indent}  {self.element_text}"]
        return [line, *(text for node in self.inputs for text in node.lines(indent + "  "))]

    def term(self) -> Term:
        """Return the arithmetic behind the value. What is no arithmetic appears as its value."""
        node = self.source
        if node.argument is not None:
            return f"arg{node.argument}"
        if node.element and node.element.kernel is None:
            return f"arg{node.element.input}[{node.element.element}]"
        match node.operation, [operand.term() for operand in node.inputs]:
            case "hal.buffer_view.dim", [tensor, _]:
                if isinstance(axis := node.inputs[1].reading.value, int):
                    return Dimension(str(tensor), axis)
            case "select", [condition, chosen, other]:
                return Operation("?", (condition, chosen, other))
            case "abs", [operand]:
                return Operation("abs", (operand,))
            case name, [left, right] if name in _OPERATORS:
                return Operation(_OPERATORS[name], (left, right))
        return node.reading.text


class _Wanted(Struct):
    node: Derivation
    register: Register
    depth: int


def derive(capture: Capture, step: int, register: Register) -> Derivation:
    """Explain what a register holds just before `step`."""
    state = capture.state(step)
    root = Derivation(Reading(register, state.read(register)))
    depth = len(state.frames) or 1
    wanted, nodes = [_Wanted(root, register, depth)], 1
    entry = state.frames[0].entered_at if state.frames else -1
    for earlier in _backwards(capture, step):
        for want in list(wanted):
            if _follow(want, earlier):
                wanted.remove(want)
                want.node.step, want.node.instruction = earlier.number, earlier.instruction
                if earlier.instruction.callee == LOAD:
                    continue  # What was in the buffer explains the value; its address does not.
                if nodes < MAX_NODES:
                    want.node.inputs = [Derivation(operand) for operand in earlier.operands]
                    nodes += len(want.node.inputs)
                    wanted += (
                        _Wanted(n, n.reading.register, earlier.depth) for n in want.node.inputs
                    )
        if earlier.number == entry + 1:
            wanted = _claim_arguments(capture, entry + 1, wanted)
        if not wanted:
            break
    if step == entry + 1:
        _claim_arguments(capture, entry + 1, wanted)
    _follow_loads(capture, root)
    return root


def _follow_loads(capture: Capture, node: Derivation) -> None:
    """Make each integer that the host read from a buffer a leaf, with its element if it has one."""
    if (load := _load_of(capture, node)) and isinstance(node.reading.value, int):
        node.element = input_element(capture, *load, node.reading.value)
        node.inputs = []
    for operand in node.inputs:
        _follow_loads(capture, operand)


def _load_of(capture: Capture, node: Derivation) -> tuple[int, int] | None:
    """Return the step that loads a value's first byte, and its width in bytes.

    A load gives one word, so a 64-bit value is `low | high << 32`.
    """
    if node.operation == LOAD and node.step is not None and (call := capture.call(node.step)):
        width = call.arguments[2].value
        return (node.step, width) if isinstance(width, int) else None
    halves = sorted((each.source for each in node.inputs), key=lambda half: half.operation != LOAD)
    if node.operation != "or" or [half.operation for half in halves] != [LOAD, "shl"]:
        return None
    low, shifted = halves
    is_pair = [each.source.operation for each in shifted.inputs][:1] == [LOAD]
    return (low.step, 8) if is_pair and low.step is not None else None


def _backwards(capture: Capture, before: int) -> Iterator[Step]:
    stop = min(before, capture.step_count)
    while stop > max(0, before - MAX_STEPS):
        start = (stop - 1) // CHECKPOINT_INTERVAL * CHECKPOINT_INTERVAL
        yield from reversed(list(capture.steps(start, stop)))
        stop = start


def _follow(want: _Wanted, step: Step) -> bool:
    """Return whether `step` computed the value. If it only passed it on, want its source."""
    instruction = step.instruction
    depth_written = step.depth
    if instruction.callee is not None and not instruction.is_import:
        depth_written += 1
    elif instruction.op == "vm.return":
        depth_written -= 1
    if depth_written != want.depth and not want.register.is_global:
        return False
    for source, destination in reversed(step.moves):
        if destination.overlaps(want.register) and destination.number == want.register.number:
            want.register = want.register._replace(number=source.number)
    for position, written in enumerate(step.writes):
        is_ref = written.register.view == "ref"
        if written.register.overlaps(want.register) and not (
            is_ref and written.value != want.node.reading.value
        ):
            if depth_written == step.depth:
                return True
            if source_register := _passed(step.operands, position, written):
                want.register, want.depth = source_register, step.depth
                return False
            return True
    return False


def _passed(operands: Sequence[Reading], position: int, written: Reading) -> Register | None:
    """Return the operand of a call or a return that became `written` in the other frame."""
    candidates = [*operands[position : position + 1], *operands]
    return next((o.register for o in candidates if o.value == written.value), None)


def _claim_arguments(capture: Capture, step: int, wanted: list[_Wanted]) -> list[_Wanted]:
    """At the start of the entry point, what is still wanted is an argument, or a global."""
    positions: dict[tuple[bool, int], int] = {}
    refs = words = 0
    for position, tensor in enumerate(capture.inputs(capture.call_at(step))):
        if tensor.buffer is not None:
            positions[True, refs] = position
            refs += 1
        else:
            width = 2 if tensor.type in ("i64", "f64", "index") else 1
            words += words % width  # a pair of registers starts at an even one
            positions[False, words] = position
            words += width
    for want in wanted:
        is_ref = want.register.view == "ref"
        if not want.register.is_global:
            # A trace log has no signature, so there only the tensors are counted.
            counted = want.register.number if is_ref and not positions else None
            want.node.argument = positions.get((is_ref, want.register.number), counted)
    return [want for want in wanted if want.register.is_global]
