"""Reads `dense<...>` and `dense_resource<...>`, leaving the decoding of weights until needed."""

import binascii
import re
from collections.abc import Callable

import numpy as np

from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import canonical, float_from_bits, numpy_type
from irscope.ir.text.source import BLOB_MARK
from irscope.ir.text.type_parser import TypeParser
from irscope.ir.types import I1, Complex, Integer, Scalar, Shaped, Type

NUMBER = re.compile(r"true|false|-?0x[0-9A-Fa-f]+|-?[0-9]{1,400}(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?")

_NOT_A_NUMBER = re.compile(rf"(?:{NUMBER.pattern}|[\s,\[\]()])*+")
_RESOURCE_NAME = r'"[^"\n]*"|[\w$.-]+'
_RESOURCE = re.compile(rf'({_RESOURCE_NAME})\s*:\s*"(0x[^"]*)"')
_ALIGNMENT_BYTES = 4  # each resource begins with the alignment that it wants


def read_number(parser: TypeParser, literal: str, type: Scalar, position: int) -> int | float:
    is_hex = "x" in literal
    if literal in ("true", "false"):
        return int(literal == "true")
    if not isinstance(type, Integer):
        return float_from_bits(int(literal, 16), type) if is_hex else float(literal)
    if not is_hex and not literal.lstrip("-").isdigit():
        parser.fail(f"{literal} is not an integer, as {type} needs", position)
    value = int(literal, 16 if is_hex else 10)
    if not -(1 << type.bits - 1) <= value < 1 << type.bits:
        parser.fail(f"{literal} does not fit {type}", position)
    return canonical(value, type)


class ElementsParser:
    def __init__(self, parser: TypeParser) -> None:
        self._parser = parser
        start = parser.text.rfind("{-#")
        found = _RESOURCE.finditer(parser.text, start) if start >= 0 else ()
        self._resources = {entry[1].strip('"'): entry[2] for entry in found}
        self._named: dict[tuple[str, Shaped], Elements] = {}

    def parse(self, keyword: str, known: Type | None = None) -> Elements:
        """Parse what follows `dense` or `dense_resource`, with its type unless that is known."""
        parser, start = self._parser, self._parser.position
        stop = parser.text.find(">", start)
        if not parser.peek("<") or stop < 0:
            parser.expected(f"'<...>' after {keyword}")
        body = parser.text[start + 1 : stop].strip()
        parser.seek(stop + 1)
        if known is None:
            parser.expect(":")
        type = known or parser.type()
        if not isinstance(type, Shaped) or not type.is_static:
            parser.fail(f"a dense constant needs a type of static shape, not {type}", start)
        if keyword == "dense_resource":
            return self._resource(body.strip('"'), type, start)
        if body.startswith('"0x'):
            return Elements(type, self._hex(body.strip('"'), type, 0, start))
        return Elements.of(type, self._literal(body, type, start))

    def _resource(self, name: str, type: Shaped, start: int) -> Elements:
        if (name, type) not in self._named:
            text = self._resources.get(name)
            data = self._hex(text, type, _ALIGNMENT_BYTES, start) if text else None
            self._named[name, type] = Elements(type, data, name)
        return self._named[name, type]

    def _literal(self, body: str, type: Shaped, start: int) -> Array:
        parser = self._parser
        good = _NOT_A_NUMBER.match(body)
        if good and good.end() < len(body):
            parser.fail(f"expected a number, but found {body[good.end() :][:20]!r}", start)
        scalar = type.element.part if isinstance(type.element, Complex) else type.element
        numbers = [read_number(parser, text, scalar, start) for text in NUMBER.findall(body)]
        with np.errstate(all="ignore"):
            wide = np.array(numbers, None if isinstance(scalar, Integer) else np.float64)
            exact = isinstance(scalar, Integer) and scalar.bits == 64
            array = np.array(numbers, numpy_type(scalar)) if exact else wide
            array = array.astype(numpy_type(scalar))
        if scalar is not type.element and len(array) % 2 == 0:
            array = array.view(numpy_type(type.element))
        if len(array) != type.count and (len(array) != 1 or body.startswith("[")):
            parser.fail(f"{type} needs {type.count} elements, not {len(array)}", start)
        return array

    def _hex(
        self, text: str, type: Shaped, skipped: int, start: int
    ) -> Array | Callable[[], Array]:
        source = self._parser.source
        blob = text.removeprefix(BLOB_MARK)
        if blob.isdigit() and int(blob) < len(source.blobs):
            data, (first, stop) = source.data, source.blobs[int(blob)]
        else:
            data, first, stop = text.encode(), 2, len(text)
        first += 2 * skipped
        size, width = (stop - first) // 2, type.element.bytes
        nibbles = bool(skipped) and type.element.bits == 4 and size == -(-type.count // 2)
        packed = type.element is I1 and size == -(-type.count // 8) and size != type.count
        if size not in (width, width * type.count) and not (packed or nibbles):
            wanted = width * type.count
            self._parser.fail(f"{type} needs {wanted} bytes of data, not {size}", start)

        def decode() -> Array:
            try:
                with memoryview(data) as view:
                    raw = np.frombuffer(binascii.unhexlify(view[first:stop]), np.uint8)
            except binascii.Error:
                self._parser.fail("this constant's data is not hexadecimal", start)
            if data is source.data:
                source.release(first, stop)
            if nibbles:
                return _unpack_nibbles(raw, type)
            if packed:
                return np.unpackbits(raw, count=type.count, bitorder="little").view(np.bool_)
            return raw != 0 if type.element is I1 else raw.view(numpy_type(type.element))

        return decode() if size <= 64 else decode


def _unpack_nibbles(raw: Array, type: Shaped) -> Array:
    """Unpack 4-bit numbers.

    ONNX's importer leaves 4-bit numbers two in a byte, the low one first.
    """
    dtype = numpy_type(type.element)
    high_in_byte = np.stack([raw << 4, raw], -1).reshape(-1)[: type.count]
    return (high_in_byte.view(np.int8 if dtype.kind == "i" else np.uint8) >> 4).view(dtype)
