"""Prints attributes. Weights are printed by name, and listed for whoever wants their data."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from irscope.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DialectAttribute,
    Dictionary,
    Number,
    SymbolRef,
    Unit,
)
from irscope.ir.elements import Elements
from irscope.ir.numbers import bits_of
from irscope.ir.types import F64, I1, Complex, Integer, Scalar

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")


def quoted(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in found[0].encode(errors="replace"))

    return f'"{_NEEDS_ESCAPE.sub(escape, text)}"'


def bare_or_quoted(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quoted(name)


def number_text(value: Any, type: Scalar) -> str:
    if isinstance(type, Complex):
        return f"({number_text(value.real, type.part)},{number_text(value.imag, type.part)})"
    if isinstance(type, Integer):
        return ("true" if value else "false") if type is I1 else str(int(value))
    value = float(value)
    if not math.isfinite(value):
        return f"0x{bits_of(value, type):0{2 * type.bytes}X}"
    # The fewest digits that read back the same; MLIR wants a point in every float.
    mantissa, e, exponent = (repr(value) if type is F64 else str(np.float32(value))).partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}{e}{exponent}"


class AttributePrinter:
    def __init__(self) -> None:
        self.resources: dict[Elements, str] = {}
        self._resource_names: dict[str, int] = {}

    def symbol(self, name: str) -> str:
        return "@" + bare_or_quoted(name)

    def attribute(self, value: Attribute) -> str:
        match value:
            case bool():
                return "true" if value else "false"
            case str():
                return quoted(value)
            case Number():
                text = number_text(value.value, value.type)
                return text if value.type is I1 else f"{text} : {value.type}"
            case Elements():
                return f"{self._elements(value)} : {value.type}"
            case DenseArray(element, values):
                items = ", ".join(number_text(item, element) for item in values)
                return f"array<{element}: {items}>" if items else f"array<{element}>"
            case tuple():
                return f"[{', '.join(map(self.attribute, value))}]"
            case Dictionary():
                return self.dictionary(value.items())
            case SymbolRef(name, nested):
                return "::".join(map(self.symbol, (name, *nested)))
            case DialectAttribute(name, parameters, type):
                text = f"#{name}" if parameters is None else f"#{name}<{parameters}>"
                return f"{text} : {type}" if type else text
            case Unit():
                return "unit"
        return str(value)

    def dictionary(self, entries: Iterable[tuple[str, Attribute]]) -> str:
        texts = (
            bare_or_quoted(key) + ("" if value is UNIT else f" = {self.attribute(value)}")
            for key, value in sorted(entries, key=lambda entry: entry[0])
        )
        return f"{{{', '.join(texts)}}}"

    def _elements(self, value: Elements) -> str:
        if value.is_weights:
            return f"dense_resource<{self.resource_name(value)}>"
        element = value.type.element

        def nested(array: Any) -> str:
            if array.ndim == 0:
                return number_text(array[()], element)
            return f"[{', '.join(nested(array[row, ...]) for row in range(len(array)))}]"

        if not value.type.count:
            return "dense<>"
        value = Elements.of(value.type, value.array)  # equal elements read back as a splat
        if value.is_splat:
            return f"dense<{number_text(value.array[(0,) * value.type.rank], element)}>"
        return f"dense<{nested(value.array)}>"

    def resource_name(self, value: Elements) -> str:
        if value not in self.resources:
            stem = name = value.name or "constant"
            while name in self._resource_names:
                self._resource_names[stem] += 1
                name = f"{stem}_{self._resource_names[stem]}"
            self._resource_names[name] = 0
            self.resources[value] = bare_or_quoted(name)
        return self.resources[value]
