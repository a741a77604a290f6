"""Reads `loc(...)` into the short text that an origin keeps."""

import re

from irscope.ir.text.scanner import Scanner
from irscope.support.origin import MAX_FRAMES

_DEFINITION = re.compile(r"^[ \t]*+(#[\w$.-]+)\s*=\s*loc(?=\()", re.MULTILINE)
_ALIAS = re.compile(r"#[\w$.-]+")
_QUOTED = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
_POSITION = re.compile(r":\d+(?::\d+)?(?: to (?:\d+)?:\d+)?")


class LocationParser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        # Aliases are used before they are defined, at the end of the file.
        self._definitions = {found[1]: found.end() for found in _DEFINITION.finditer(scanner.text)}
        self._aliases: dict[str, list[str]] = {}

    def parse(self) -> str:
        """Parse the `loc(...)` that is next, if there is one."""
        if not self._scanner.peek("loc("):
            return ""
        self._scanner.expect("loc")
        return _call_stack(self._parenthesized())

    def _parenthesized(self) -> list[str]:
        self._scanner.expect("(")
        frames = self._frames()
        self._scanner.expect(")")
        return frames

    def _frames(self) -> list[str]:
        """Parse the location as a call stack, innermost first."""
        scanner = self._scanner
        if alias := scanner.match(_ALIAS):
            return self._alias(alias[0])
        if scanner.accept("unknown"):
            return []
        with scanner.nested():
            if scanner.accept("callsite"):
                return self._call_site()
            if scanner.accept("fused"):
                return self._fused()
            name = scanner.require(_QUOTED, "a location")[0]
            if position := scanner.match(_POSITION):
                return [name + position[0]]
            child = self._parenthesized() if scanner.peek("(") else []
            return [f"{name}({child[0]})", *child[1:]] if child else [name]

    def _call_site(self) -> list[str]:
        self._scanner.expect("(")
        callee = self._frames()
        self._scanner.expect("at")
        callers = self._frames()
        self._scanner.expect(")")
        return (callee + callers)[:MAX_FRAMES]

    def _fused(self) -> list[str]:
        if self._scanner.peek("<"):
            self._scanner.bracketed()
        members = [frames for frames in self._scanner.delimited("[", "]", self._frames) if frames]
        if len(members) <= 1:
            return members[0] if members else []
        innermost = dict.fromkeys(frames[0] for frames in members)
        text = f"fused[{', '.join(list(innermost)[:MAX_FRAMES])}]"
        return [text] if len(text) < 1000 else members[0]

    def _alias(self, name: str) -> list[str]:
        if name not in self._aliases:
            # An alias that is missing, as in an excerpt, or that refers to itself says nothing.
            self._aliases[name] = []
            if name in self._definitions:
                scanner, resume = self._scanner, self._scanner.position
                scanner.seek(self._definitions[name])
                with scanner.nested():
                    self._aliases[name] = self._parenthesized()
                scanner.seek(resume)
        return self._aliases[name]

    def resolve_aliases(self) -> None:
        """Resolve location aliases in the file's order, where each needs only earlier ones, so
        depth stays small.
        """
        for name in self._definitions:
            self._alias(name)


def _call_stack(frames: list[str]) -> str:
    if len(frames) <= 1:
        return "".join(frames)
    return f"callsite({frames[0]} at {_call_stack(frames[1:])})"
