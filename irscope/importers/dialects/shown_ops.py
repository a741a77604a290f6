"""Single ops of any dialect, as a dump or an error shows them, to be told apart between dumps.

Only the lines of the ops that are asked for are read, since a function may have 100,000 others.
"""

import re
from collections.abc import Iterator
from math import prod

from msgspec import Struct

from irscope.importers.dialects.functions import OpText, functions
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import OP_START, STRING, TokenKind, closing, tokenize
from irscope.support.origin import Origins

MAX_LINE_LENGTH = 20_000

_RENAMED = (TokenKind.VALUE, TokenKind.BLOCK, TokenKind.LOCATION, TokenKind.COMMENT)
_SHAPED = re.compile(r"(?<![\w.])(?:tensor|memref|vector|!torch\.v?tensor)<")
_SHAPE = re.compile(r"(?:tensor|memref|vector)<((?:(?:\d{1,18}|\?)x)+)")
_VECTOR = re.compile(r"\bvector<((?:\[?\d{1,18}\]?x)+)")
_WRAPPED = {
    "torch.operator": re.compile(r'^\s*"([^"]+)"|\bname = "([^"]+)"'),
    "stablehlo.custom_call": re.compile(r'^\s*@"?([^\s("]+)|\bcall_target_name = "([^"]+)"'),
}
"""These ops stand for one of another language, whose name they hold."""
_PART = re.compile(rf"{STRING}| : |[(\[{{<]")
_CALL = re.compile(r'\bcall(?: @|"\()')


class ShownOp(Struct, frozen=True):
    name: str
    text: str
    """All that follows the name but for regions and the location, with aliases spelt out."""
    result: str
    """The type of its last result; empty if it has none."""
    origins: Origins
    function: str = ""
    """The one that holds it, if any."""
    line: int = 0
    """Within the snapshot, from 0."""

    @property
    def source_name(self) -> str:
        """The name that its author knows: `onnx.Gemm`, for a `torch.operator` of that name."""
        match = _WRAPPED[self.name].search(self.text) if self.name in _WRAPPED else None
        if match is None:
            return self.name
        inner = match[1] or match[2]
        return inner if self.name == "torch.operator" else f"{self.name} @{inner}"

    @property
    def is_container(self) -> bool:
        return self.name.endswith(("func", "module", "executable", "variant"))

    @property
    def types(self) -> str:
        """All that follows the colon, or else its shaped types."""
        colon = next((start for start, part in _parts(self.text) if part == " : "), None)
        return ", ".join(self.shaped_types) if colon is None else self.text[colon + 3 :].strip()

    @property
    def attributes(self) -> str:
        """Its dictionary of attributes, without the properties of the generic form."""
        return next((part for _, part in _parts(self.text) if part[0] == "{" and part[2:]), "")

    @property
    def shaped_types(self) -> list[str]:
        starts = _SHAPED.finditer(self.text)
        return [self.text[each.start() : closing(self.text, each.end() - 1)] for each in starts]

    @property
    def shapes(self) -> set[str]:
        return set(_SHAPE.findall(self.text))

    @property
    def largest_vector(self) -> int:
        """In elements; 0 if it has no vector."""
        return _largest_vector(self.text)

    @property
    def structure(self) -> str:
        """Its name and text without the names of values, which any pass may renumber."""
        return self.name + structure_of(self.text)

    def __str__(self) -> str:
        return f"{self.source_name} : {self.types}" if self.types else self.source_name


def structure_of(line: str) -> str:
    tokens = tokenize(line, MAX_LINE_LENGTH)
    return "".join(token.text for token in tokens if token.kind not in _RENAMED).strip()


def quoted_op(line: str) -> ShownOp | None:
    """Return the op that starts a line, if any."""
    skeleton = Skeleton([line[:MAX_LINE_LENGTH]])
    return _shown(skeleton, skeleton.ops[0]) if skeleton.ops else None


def holders(text: str) -> list[OpText]:
    """Return the functions of a snapshot, and then, with no name, all that lies outside them."""
    found = list(functions(text))
    rest, position = [], 0
    for function in found:
        rest += [text[position : function.start], "\n" * function.text.count("\n")]
        position = function.start + len(function.text)
    return [*found, OpText("", "", "".join([*rest, text[position:]]), 0, text, 0)]


def makes_calls(function: OpText) -> bool:
    return bool(_CALL.search(function.text))


def is_in_generic_form(function: OpText) -> bool:
    return function.text.lstrip().startswith('"')


def body_of(function: OpText) -> list[str]:
    """Return the structure of each line, which is the same wherever the function is printed."""
    lines = function.text.strip().split("\n")[1:]
    return [structure_of(function.expand(line[:MAX_LINE_LENGTH])) for line in lines]


def ops_in(function: OpText, name: str = "") -> Iterator[ShownOp]:
    """Yield the ops of a function, or only those of one name."""
    if name in function.text:
        lines = function.text.split("\n")
        ops = _ops_on(function, lines, [n for n, line in enumerate(lines) if name in line])
        yield from (op for op in ops if name in ("", op.name))


def ops_with_vectors(function: OpText, elements: int) -> Iterator[ShownOp]:
    """Yield the ops that make or use a vector of at least so many elements."""
    lines = function.text.split("\n")
    wanted = [n for n, line in enumerate(lines) if _largest_vector(line) >= elements]
    return _ops_on(function, lines, wanted)


def _ops_on(function: OpText, lines: list[str], numbers: list[int]) -> Iterator[ShownOp]:
    for number in numbers:
        if start := OP_START.match(first := lines[number]):
            own = [first]
            if first.rstrip().endswith("{"):
                own += _last_line(lines, number, first[: len(start[0]) - len(start[0].lstrip())])
            skeleton = function.skeleton_of([line[:MAX_LINE_LENGTH] for line in own])
            yield _shown(skeleton, skeleton.ops[0], function.name, function.first_line + number)


def _last_line(lines: list[str], first: int, margin: str) -> list[str]:
    """Return the line that closes an op's last region, which has its types and its location."""
    for number in range(first + 1, len(lines)):
        if lines[number].startswith(margin + "}") and not lines[number].rstrip().endswith("{"):
            return [lines[number]]
    return []


def _shown(skeleton: Skeleton, op: Op, function: str = "", line: int = 0) -> ShownOp:
    result = skeleton.expand("".join(op.result_types[-1:]))
    text = skeleton.expand(op.bare_text)
    return ShownOp(op.name, text, result, skeleton.origins(op), function, line)


def _parts(text: str) -> Iterator[tuple[int, str]]:
    """Yield each outermost string, colon and bracketed part, with where it starts."""
    position = 0
    while match := _PART.search(text, position):
        position = closing(text, match.start()) if match[0] in "([{<" else match.end()
        yield match.start(), text[match.start() : position]


def _largest_vector(text: str) -> int:
    shapes = (re.findall(r"\d+", shape) for shape in _VECTOR.findall(text))
    return max((prod(map(int, shape)) for shape in shapes), default=0)
