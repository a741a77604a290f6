"""Breakpoints and watchpoints: what they are, how they are written, and where they fall."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Literal

from msgspec import Struct

from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, Instruction
from irscope.debugger.expressions import syntax
from irscope.debugger.expressions.regions import Region
from irscope.debugger.expressions.syntax import Expression
from irscope.debugger.stops import Hit
from irscope.support.errors import UsageError
from irscope.support.origin import Origins, layers_of
from irscope.support.text import did_you_mean
from irscope.vm.debug_info import VARIANT_MARK

Kind = Literal[
    "name", "offset", "line", "dispatch", "layer", "call", "pass", "failure", "watch", "ir"
]
BARRIER = "barrier"
"""A breakpoint of this name also stops at the barriers of any kernel that is entered."""

_FORMS: dict[Kind, re.Pattern[str]] = {
    "failure": re.compile(r"(fail(?:ure)?)()"),
    "dispatch": re.compile(r"dispatch:(\S+)()"),
    "layer": re.compile(r"layer:\s*(.+)()"),
    "call": re.compile(r"call:(\S+)()"),
    "pass": re.compile(r"pass[: ]\s*(\S+)()"),
    "ir": re.compile(r"(ir):(\d{1,9})"),
    "offset": re.compile(r"@?(\S+)\+((?:0[xX])?[0-9a-fA-F]{1,16})"),
    "line": re.compile(r"(?:(.+?):)?(\d{1,9})(?::\d+)?"),
    "name": re.compile(r"@?([^\s:+]+)()"),
}
SPEC_HINT = (
    "give an import, a function or an op (or a glob of them), function+PC, file:line, "
    "dispatch:GLOB, layer:GLOB, call:N, pass:GLOB or failure"
)


class Breakpoint(Struct):
    number: int
    place: str
    """As the user wrote it, without the condition."""
    kind: Kind
    pattern: str = ""
    """A glob, a function or a file."""
    position: str = ""
    """The PC or the line."""
    watched: Expression | Region | None = None
    watched_frame: tuple[int, int] | None = None
    """The depth and the `entered_at` of the one frame whose registers a watchpoint means."""
    condition_text: str = ""
    condition: Expression | None = None
    enabled: bool = True
    temporary: bool = False
    log_only: bool = False
    ignore: int = 0
    """How many more hits to pass over."""
    hits: int = 0
    kernel: str | None = None
    """The kernel within which it holds, and then nowhere else."""

    @property
    def spec(self) -> str:
        return self.place + (f" if {self.condition_text}" if self.condition_text else "")

    @property
    def is_glob(self) -> bool:
        return any(character in self.pattern for character in "*?[")

    def set_condition(self, text: str) -> None:
        self.condition = syntax.parse(text) if text.strip() else None
        self.condition_text = text.strip()

    def instruction_ids(self, capture: Capture) -> set[int]:
        if self.kernel:
            return set()
        if self.kind == "name":
            return set(self._named(capture))
        if self.kind == "call":
            return {capture.code(function)[0].id for function in capture.functions()}
        if self.kind == "offset":
            return set(self._at_offset(capture))
        return set(self._on_line(capture)) if self.kind == "line" else set()

    def complaint(self, capture: Capture) -> str | None:
        """Return why the breakpoint can never be hit, if that is so."""
        if self.kernel or self.place == BARRIER:
            return None
        if self.kind == "pass":
            known = [snapshot.name for snapshot in capture.snapshots()]
            if any(map(self.covers_pass, known)):
                return None
        elif self.kind == "layer":
            known = known_layers(capture)
            if any(map(self._covers_layer, known)):
                return None
        elif self.kind == "call" and self.pattern[:1].isalpha():
            known = capture.functions()
            if any(fnmatchcase(name, self.pattern) for name in known):
                return None
        elif self.kind not in ("name", "offset", "line") or self.instruction_ids(capture):
            return None
        else:
            known = [*capture.import_counts(), *capture.functions()] if self.kind == "name" else []
        suggestion = did_you_mean(self.pattern, known)
        complaint = f"breakpoint {self.number}: nothing in this program matches '{self.place}'"
        return f"{complaint}; {suggestion}" if suggestion else complaint

    def covers_dispatch(self, dispatch: Dispatch) -> bool:
        if self.kind == "line":
            return self.covers_line(dispatch.origins)
        if self.kind == "layer":
            return any(map(self._covers_layer, layers_of(dispatch.origins)))
        names = (dispatch.name, dispatch.name.rsplit(VARIANT_MARK, 1)[0], str(dispatch.index))
        return self.kind == "dispatch" and any(fnmatchcase(n, self.pattern) for n in names)

    def covers_step(self, capture: Capture, step: int) -> bool:
        """Return whether it holds at a step that runs one of its `instruction_ids`."""
        if self.kind != "call":
            return True
        call = capture.function_call(capture.call_number(step))
        if call is None or call.first_step != step:
            return False
        return any(fnmatchcase(name, self.pattern) for name in (str(call.index), call.function))

    def covers_pass(self, name: str) -> bool:
        return self.kind == "pass" and fnmatchcase(name, self.pattern)

    def _covers_layer(self, layer: str) -> bool:
        """Return whether the pattern matches a layer, or a module or a scope that holds it."""
        paths = [layer[: end.start()] for end in re.finditer(r"[./]|$", layer)]
        return any(path == self.pattern or fnmatchcase(path, self.pattern) for path in paths)

    def _named(self, capture: Capture) -> Iterator[int]:
        entered = set()
        sql = (
            "SELECT id, function, op, callee, is_import FROM instructions ORDER BY function, offset"
        )
        for id, function, op, callee, is_import in capture.query(sql):
            names = [callee, callee.partition(".")[2]] if is_import and callee else []
            if self.pattern.startswith("vm."):
                names.append(op)
            if function not in entered:
                names.append(function)
                entered.add(function)
            if any(fnmatchcase(name, self.pattern) for name in names):
                yield id

    def _at_offset(self, capture: Capture) -> list[int]:
        # A trace puts the module's name before the function's.
        code = capture.code(self.pattern) or capture.code(self.pattern.partition(".")[2])
        ids = {instruction.offset: instruction.id for instruction in code}
        # Listings show a PC in hex with leading zeros, and JSON shows it in decimal.
        decimal = self.position.isdecimal() and not self.position.startswith("0")
        offsets = [int(self.position, base) for base in ((10, 16) if decimal else (16,))]
        return [ids[offset] for offset in offsets if offset in ids][:1]

    def _on_line(self, capture: Capture) -> Iterator[int]:
        """Yield one stop in each function: the line's first call, else its first real work."""

        def rank(instruction: Instruction) -> tuple[bool, bool]:
            return instruction.callee is None, instruction.op.startswith("vm.const")

        for function in capture.functions():
            if code := [i for i in capture.code(function) if self.covers_line(i.origins)]:
                yield min(code, key=rank).id

    def covers_line(self, origins: Origins) -> bool:
        if self.kind != "line":
            return False
        parts = PurePath(self.pattern).parts
        for origin in origins:
            theirs = PurePath(origin.file).parts if origin.line == int(self.position) else None
            if theirs is not None and all(a == b for a, b in zip(parts[::-1], theirs[::-1])):
                return True
        return False


class Breakpoints:
    """Numbered from 1; a number is never used again."""

    def __init__(self) -> None:
        self._by_number: dict[int, Breakpoint] = {}
        self._last_number = 0

    def __iter__(self) -> Iterator[Breakpoint]:
        return iter(list(self._by_number.values()))

    def __getitem__(self, number: int) -> Breakpoint:
        if number not in self._by_number:
            raise UsageError(f"there is no breakpoint {number}", hint="see `info breakpoints`")
        return self._by_number[number]

    def add(self, spec: str, *, temporary: bool = False, log_only: bool = False) -> Breakpoint:
        place, condition = split_condition(spec)
        for kind, form in _FORMS.items():
            if match := form.fullmatch(place):
                point = Breakpoint(0, place, kind, match[1] or "", match[2])
                point.temporary, point.log_only = temporary, log_only
                if condition and kind == "pass":
                    raise UsageError("a breakpoint on a pass takes no condition")
                return self._register(point, condition)
        raise UsageError(f"cannot break on '{place}'", hint=SPEC_HINT)

    def watch(
        self,
        spec: str,
        watched: Expression | Region,
        frame: tuple[int, int] | None,
    ) -> Breakpoint:
        place, condition = split_condition(spec)
        point = Breakpoint(0, place, "watch", watched=watched, watched_frame=frame)
        return self._register(point, condition)

    def delete(self, number: int) -> None:
        del self._by_number[self[number].number]

    def enabled(self) -> tuple[Breakpoint, ...]:
        """Return those that can stop the program outside a kernel."""
        return tuple(point for point in self if point.enabled and not point.kernel)

    def count_hit(
        self, point: Breakpoint, hit: Hit, on_hit: Callable[[Breakpoint, Hit], bool]
    ) -> bool:
        """Count a hit, and return whether it is to stop the program."""
        point.hits += 1
        if point.ignore:
            point.ignore -= 1
            return False
        stops = not point.number or (on_hit(point, hit) and not point.log_only)
        if stops and point.temporary:
            self.delete(point.number)
        return stops

    def _register(self, point: Breakpoint, condition: str) -> Breakpoint:
        point.set_condition(condition)
        point.number = self._last_number = self._last_number + 1
        self._by_number[point.number] = point
        return point


def known_layers(capture: Capture) -> list[str]:
    return layers_of(capture.origins([id for (id,) in capture.query("SELECT id FROM origins")]))


def split_condition(spec: str) -> tuple[str, str]:
    place, *condition = re.split(r"(?:^|\s)if\b", spec, maxsplit=1)
    if condition and not condition[0].strip():
        raise UsageError(f"a condition is missing after 'if' in '{spec}'")
    return place.strip(), "".join(condition).strip()
