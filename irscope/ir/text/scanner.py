"""A cursor over MLIR text. It reads tokens on demand, so whole types can be looked up by text."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar, cast

from irscope.ir.text.source import Source
from irscope.support.errors import CompileError
from irscope.support.origin import Origin

T = TypeVar("T")

MAX_NESTING = 100
"""How deep regions, attributes and types may lie within one another."""

SPACE = re.compile(r"\s*(?://[^\n]*\s*)*")
_WORD = re.compile(r"[A-Za-z_][\w$.]*")
_WORD_CHARACTER = re.compile(r"[\w$.]")
_INTEGER = re.compile(r"-?(?:0x[0-9A-Fa-f]+|[0-9]{1,400})")
_STRING = re.compile(r'"([^"\\\n]*(?:\\.[^"\\\n]*)*)"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_SYMBOL = re.compile(r"[\w$.-]+")
_BRACKET = re.compile(rf"{_STRING.pattern}|->|>=|[<>\[\](){{}}]")
_NEXT_TOKEN = re.compile(r"[%@#!^]?[\w$.]{1,40}|\S")

_skip = cast(Callable[[str, int], re.Match[str]], SPACE.match)
"""It always matches."""


class Scanner:
    """Between calls, `position` is at the start of a token."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.position = 0
        self._depth = 0
        self.seek(0)

    def seek(self, position: int) -> None:
        self.position = _skip(self.text, position).end()

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def peek(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def accept(self, token: str) -> bool:
        """Pass over punctuation or a whole keyword, if it is next."""
        if not self.text.startswith(token, self.position):
            return False
        stop = self.position + len(token)
        if token[-1].isalnum() and _WORD_CHARACTER.match(self.text, stop):
            return False
        self.position = _skip(self.text, stop).end()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                self.expected(f"'{token}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.position = _skip(self.text, found.end()).end()
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        return self.match(pattern) or self.expected(what)

    def word(self) -> str:
        return self.require(_WORD, "a name")[0]

    def peek_word(self) -> str:
        found = _WORD.match(self.text, self.position)
        return found[0] if found else ""

    def integer(self) -> int:
        digits = self.require(_INTEGER, "an integer")[0]
        return int(digits, 16 if "x" in digits else 10)

    def string(self) -> str:
        body = self.require(_STRING, "a string in double quotes")[1]
        if "\\" not in body:
            return body
        return _ESCAPE.sub(_unescape, body.encode()).decode(errors="replace")

    def symbol(self) -> str:
        self.expect("@")
        return self.string() if self.peek('"') else self.require(_SYMBOL, "a symbol's name")[0]

    def bracketed(self) -> str:
        """Read the text between the bracket that is next and its partner, as it stands."""
        start, depth = self.position, 0
        for found in _BRACKET.finditer(self.text, start):
            if found[0] in ("<", "[", "(", "{"):
                depth += 1
            elif found[0] in (">", "]", ")", "}"):
                depth -= 1
                if not depth:
                    self.seek(found.end())
                    return self.text[start + 1 : found.start()]
        self.fail(f"this '{self.text[start : start + 1]}' is never closed", start)

    def separated(self, item: Callable[[], T]) -> list[T]:
        """Parse one or more items, with commas between."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def delimited(self, opener: str, closer: str, item: Callable[[], T]) -> list[T]:
        self.expect(opener)
        if self.accept(closer):
            return []
        with self.nested():
            items = self.separated(item)
        if not self.accept(closer):
            self.expected(f"',' or '{closer}'")
        return items

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            self.fail(f"this is nested more than {MAX_NESTING} deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def origin(self, position: int, loc: str = "") -> Origin:
        return Origin(self.source.path, *self.source.line_and_column(position), loc)

    def expected(self, what: str) -> NoReturn:
        token = _NEXT_TOKEN.match(self.text, self.position)
        if token is None:
            self.fail(f"expected {what}, but the file ends", hint="is the file cut short?")
        self.fail(f"expected {what}, but found {token[0]!r}")

    def fail(self, message: str, position: int | None = None, hint: str | None = None) -> NoReturn:
        at = self.origin(self.position if position is None else position)
        raise CompileError(message, at=at, hint=hint)


def _unescape(escape: re.Match[bytes]) -> bytes:
    if len(escape[1]) == 2:
        return bytes([int(escape[1], 16)])
    return {b"n": b"\n", b"t": b"\t"}.get(escape[1], escape[1])
