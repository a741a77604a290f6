"""Leaving large constants out of MLIR text, however they are spelt, so that it holds no weights."""

import math
import re

from irscope.support.mapping import Text, find

MAX_ELEMENTS = 64
MAX_SCALAR_DIGITS = 16
"""A hex string no longer than this may be one element, which a constant repeats."""

_ELIDED = b"__elided__"
"""As MLIR's own printer has it."""
_NUMBER = rb"(?:[-+]?\d[\w.+-]*+|true|false)(?:\s*+:\s*+\w++)?"
_GAP = rb"(?:[\s,()\[\]]++|//[^\n]*+)*+"
_START = re.compile(
    rb'<(?<=dense<)(?!\s*"0x)|<(?<=sparse<)|<(?<=array<)|"0x'
    rb"|\[(?=(?:%b%b){%d})" % (_GAP, _NUMBER, MAX_ELEMENTS + 1)
)
_BODY = re.compile(rb'(?:[^>"/]++|"(?:[^"\\\n]++|\\.)*+"?|//[^\n]*+|/)*+')
_MANY_ITEMS = re.compile(rb'(?:[^,]*+,){%d}|[^"]*+"0x' % MAX_ELEMENTS)
_NUMBERS = re.compile(rb"(?:%b%b)*+" % (_GAP, _NUMBER))
_WRAPPED_DIGITS = re.compile(rb"[0-9A-Fa-f]*+(?:\s*\n\s*[0-9A-Fa-f]++(?=[\"\r\n]|\Z))*+")
_SHAPE = re.compile(rb'"\s*>\s*:\s*(?:tensor|vector)<((?:\d{1,19}x){0,32})[a-z]')
_RESOURCE = re.compile(rb"dense_resource<([^>\n]*+)> : tensor<((?:\d{1,19}x){0,32})[a-z]")
_NEWLINE = re.compile(rb"\n")


def without_large_constants(data: Text, *, keeps_small_resources: bool = False) -> bytes:
    """Return the text with no constant of over `MAX_ELEMENTS`. Each line keeps its number.

    A resource's type is given at its uses, so only a whole module can keep its small ones.
    """
    kept = _small_resources(data) if keeps_small_resources else ()
    pieces = []
    copied = position = 0
    while match := _START.search(data, position):
        start = position = match.end()
        if match[0] == b'"0x':
            position = _end_of_digits(data, start)
            is_kept = any(data[start - len(head) : start] == head for head in kept)
            is_large, marker = not is_kept and _is_large_blob(data, start, position), _ELIDED
        elif match[0] == b"[":
            position = _end(_NUMBERS, data, start)
            # The brackets that close inner lists follow the last number, and stay.
            items = data[start:position]
            is_large, marker = True, b"[" * (items.count(b"[") - items.count(b"]")) + _ELIDED
        else:
            position = _end(_BODY, data, start)
            is_large, marker = bool(_MANY_ITEMS.match(data, start, position)), _ELIDED
            if is_large and data[start - len(b"dense<") : start] == b"dense<":
                start, marker = match.start(), b"_resource<" + _ELIDED
        if is_large:
            has_lines = find(data, b"\n", start, position) >= 0
            newlines = _NEWLINE.findall(data, start, position) if has_lines else []
            pieces += [data[copied:start], marker, *newlines]
            copied = position
    return b"".join([*pieces, data[copied:]])


def _small_resources(data: Text) -> set[bytes]:
    """Return the text before the digits of each resource that is used as a small tensor."""
    uses = _RESOURCE.findall(data)
    return {b' %b: "0x' % name for name, shape in uses if _count(shape) <= MAX_ELEMENTS}


def _count(shape: bytes) -> int:
    return math.prod(map(int, shape.split(b"x")[:-1]))


def _end(pattern: re.Pattern[bytes], data: Text, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


def _end_of_digits(data: Text, start: int) -> int:
    """Return where a hex string ends: at its quote, unless it was cut or wrapped."""
    quote = find(data, b'"', start, len(data))
    if quote >= 0 and find(data, b"\n", start, quote) < 0:
        return quote
    return _end(_WRAPPED_DIGITS, data, start)


def _is_large_blob(data: Text, start: int, stop: int) -> bool:
    """Return True also for a resource, whose type is given elsewhere."""
    if stop - start <= MAX_SCALAR_DIGITS:
        return False
    shape = _SHAPE.match(data, stop)
    return not shape or _count(shape[1]) > MAX_ELEMENTS
