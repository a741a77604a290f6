"""The lines of a trace log, in each spelling that IREE has had."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from irscope.capture.registers import Register, View
from irscope.importers.trace.wrapping import unwrapped
from irscope.support.origin import Origin, Origins

_GAP = "<<disassembly failed>>"
_LINE = re.compile(r"\[([\w$-]+)(?:\.([^\s\]]+)|(@\d+))\+([0-9A-F]{8})\] +(\S.*)")
_PLACE = re.compile(r"(\S+):(\d{1,9}):(\d{1,9}) +$")
_REGISTER = r"%(?:[rR]\d{1,5}|i\d{1,5}(?::\d{1,5})?)"
_GLOBAL = r"\.(?:refs|rwdata)\[\d{1,9}\]"
_OPERAND = re.compile(rf"({_REGISTER}|{_GLOBAL})(?:\(([^()]*)\))?(?:->({_REGISTER}))?")
_VALUE = re.compile(rf"({_REGISTER}|\])\([^()]*\)")
_OP = re.compile(rf"(?:((?:{_REGISTER}(?:, )?)+) = )?(vm\.[\w.]+)(.*)")
_CALLEE = re.compile(r" @([^\s(]+)(?: segments\[([\d, ]*)\])?")
_TARGET = re.compile(r"\^([0-9A-F]{8})")
_RESUMES = re.compile(r" -> \^[0-9A-F]{8}\((.*)\)")


class Operand(NamedTuple):
    register: Register
    moved: bool = False
    """A reference that the instruction empties. Logs say so from 3.10."""
    target: int | None = None
    destination: Register | None = None
    """For a branch's move: the block that it goes to, and the register there."""


class Code(Struct, frozen=True, eq=False):
    """What is the same each time that an instruction runs."""

    module: str
    function: str
    offset: int
    op: str
    text: str
    """Without values."""
    results: tuple[Register, ...]
    operands: tuple[Operand, ...]
    callee: str | None
    segments: tuple[int, ...] | None
    origins: Origins


class Line(NamedTuple):
    number: int
    """From 1."""
    code: Code
    printed: list[str]
    """For each operand, its value; empty if none is shown."""
    starts_function: bool
    gaps: tuple[int, ...] = ()
    """The lines just before it that stand for an instruction too long to print."""


class Log:
    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self._codes: dict[tuple[str, ...], Code | None] = {}
        self.ending: list[str] = []
        """What was printed after the last instruction so far."""
        self.gaps: list[int] = []
        """As `Line.gaps`, after the last instruction so far."""

    def __iter__(self) -> Iterator[Line]:
        entered = False
        previous = None
        for number, text in unwrapped(self._lines, _begins):
            match = _LINE.search(text)
            if _GAP in text:
                self.gaps.append(number)
                continue
            if match is None:
                if len(self.ending) < 10_000:
                    self.ending.append(text.strip()[:2000])
                continue
            body = match[5].rstrip()
            entered = entered or not int(match[4], 16)
            if body.startswith("<"):
                continue
            key = (*match.groups("")[:4], body.partition("(")[0][:40].partition("//")[0])
            printed = [found[1] for found in _OPERAND.findall(_operand_text(body))]
            code = self._codes.get(key) or self._codes.setdefault(key, _code(match, text))
            # A line that was cut, or garbled by another thread's output, tells nothing reliable.
            if code is None or len(printed) != len(code.operands):
                continue
            if code is not previous or not code.op.endswith("yieldable"):
                self.ending.clear()
                gaps, self.gaps = tuple(self.gaps), []
                yield Line(number, code, printed, entered, gaps)
            entered, previous = False, code


def _begins(text: str) -> bool:
    return _GAP in text or _LINE.search(text) is not None


def parse_code(text: str) -> Code | None:
    match = _LINE.search(text)
    return _code(match, text) if match else None


def _operand_text(body: str) -> str:
    rest = body[body.find("vm.") :]
    if rest.startswith(("vm.print", "vm.trace")):
        return rest.rpartition('"')[2]
    return rest.partition('"')[0].partition("//")[0].partition(" -> ^")[0]


def _code(match: re.Match[str], whole: str) -> Code | None:
    body = match[5].rstrip()
    parts = _OP.match(body)
    if parts is None or _operand_text(body).count("(") != _operand_text(body).count(")"):
        return None
    op = parts[2].replace("varadic", "variadic")
    resumes = _RESUMES.search(body) if op.endswith("yieldable") else None
    names = re.findall(_REGISTER, resumes[1] if resumes else parts[1] or "")
    text = _operand_text(body)
    targets = [(found.start(), int(found[1], 16)) for found in _TARGET.finditer(text)]
    operands = []
    for found in _OPERAND.finditer(text):
        before = [target for start, target in targets if start < found.start()]
        destination = _register(found[3], op) if found[3] and before else None
        target = before[-1] if destination else None
        operands.append(Operand(_register(found[1], op), found[1][1] == "R", target, destination))
    callee = _CALLEE.match(parts[3]) if op.startswith("vm.call") else None
    if op.startswith("vm.call") and (callee is None or "(" not in text):
        return None
    listed = callee[2] if callee else None
    place = _PLACE.search(whole[: match.start()][-1000:])
    shown = _VALUE.sub(r"\1", body).replace("varadic", "variadic", 1)
    return Code(
        module=match[1],
        function=match[2] or match[3],
        offset=int(match[4], 16),
        op=op,
        text=re.sub(r"// (?:0x)?(?:0x)?[0-9A-Fa-f]+ (\d+b)$", r"// \1", shown),
        results=tuple(_register(name, op) for name in names),
        operands=tuple(operands),
        callee=callee[1] if callee else None,
        segments=None if listed is None else tuple(map(int, re.findall(r"\d{1,5}", listed))),
        origins=(Origin(place[1], int(place[2]), int(place[3])),) if place else (),
    )


def _register(name: str, op: str) -> Register:
    number = int(re.findall(r"\d+", name)[0])
    if name.startswith(".refs"):
        return Register("ref", number, is_global=True)
    if name.startswith(".rwdata"):
        view: View = "i64" if op.endswith("64") else "i32"
        return Register(view, number // 4, is_global=True)
    return Register("ref" if name[1] in "rR" else "i64" if ":" in name else "i32", number)
