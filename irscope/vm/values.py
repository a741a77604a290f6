"""Inputs and results as text, in IREE's spelling: `2x2xf32=[1 2][3 4]`, `3`, `@x.npy`."""

import re
from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from irscope.support import dtypes
from irscope.support.errors import UsageError
from irscope.vm.numbers import NUMBER, parse_number, to_elements
from irscope.vm.packed import PACKED, packed_size, packed_type_of, unpack
from irscope.vm.tensor_files import TensorFile

_SPELLINGS = "write it as 2x3xf32=1, 4xi32=1,2,3,4, a plain number, or @file.npy"
_ALIASES = {"cf32": "complex<f32>", "cf64": "complex<f64>"}
_HEX_BYTE = re.compile(r"[0-9A-Fa-f]{2}")
_FILE = re.compile(r"(?:[^=@+*]*=\s*[\"']?)?(?P<mode>[@+*])(?P<path>.*)", re.S)


class Opaque(NamedTuple):
    """A result whose contents cannot be had."""

    text: str


class ValueReader:
    """Reads the specs of one call in order, since `+F` goes on where the last read of F ended."""

    def __init__(self) -> None:
        self._files: dict[str, TensorFile] = {}

    def read(self, spec: str, *, as_number: bool = False) -> list[Any]:
        """Return arrays, a Python number if it has no type, or None for `(null)`.

        `as_number` says that a scalar is due, so that `0xf32` is no empty tensor.
        """
        try:
            return self._read(_unquoted(spec), as_number)
        except (ValueError, OverflowError) as error:
            shown = spec if len(spec) <= 60 else spec[:57] + "..."
            raise UsageError(f"cannot read the value {shown!r}: {error}", hint=_SPELLINGS) from None

    def finish(self) -> None:
        """Refuse a raw file with bytes to spare, which probably holds another type or shape."""
        for path, file in self._files.items():
            if not (file.is_npy or file.is_at_end):
                raise UsageError(
                    f"what is read from {path} needs {file.furthest} bytes; "
                    f"the file has {len(file.data)}",
                    hint="check the shape and the element type",
                )

    def _read(self, text: str, as_number: bool) -> list[Any]:
        if text in ("(null)", "(ignored)"):
            return [0 if as_number else None]
        head, equals, body = text.removeprefix("&").partition("=")
        is_empty_tensor = head.startswith("0x") and head[2:] in dtypes.BY_NAME
        if not equals and NUMBER.fullmatch(head) and (as_number or not is_empty_tensor):
            return [parse_number(head)]
        if text.startswith(("@", "+", "*")):
            file = self._open(text)
            arrays = [file.next_array()]
            while text[0] == "*" and file.position < len(file.data):
                arrays.append(file.next_array())
            return arrays
        if not equals and head.endswith(".npy"):
            raise ValueError(f"a file needs an @ before its name, as in @{head}")
        shape, element = _parse_type(re.sub(r"^tensor<(.*)>$", r"\1", head.strip()))
        if not file_named_in(text):
            return [_parse_elements(_unquoted(body), shape, element)]
        file = self._open(_unquoted(body))
        if not file.is_npy and element.name in PACKED:
            size = packed_size(prod(shape), element.bits)
            return [_unpacked(file.next_raw((size,), dtypes.BY_NAME["ui8"]), shape, element)]
        if not file.is_npy:
            return [file.next_raw(shape, element)]
        array = with_element_type(file.next_array(), element)
        if (array.shape, array.dtype) != (shape, element.dtype):
            raise ValueError(f"the file holds {type_text(array)}")
        return [array]

    def _open(self, text: str) -> TensorFile:
        path = _unquoted(text[1:])
        if path not in self._files:
            self._files[path] = TensorFile(path)
        if text[0] == "@":
            self._files[path].position = 0
        return self._files[path]


def parse_values(specs: Iterable[str], codes: str = "") -> list[Any]:
    """Return the values of one call. `codes` is its calling convention, if that is known."""
    reader, values = ValueReader(), list[Any]()
    for spec in specs:
        values += reader.read(spec, as_number=codes[len(values) :][:1] not in ("", "r"))
    reader.finish()
    return values


def file_named_in(spec: str) -> str | None:
    """Return the file that a spec reads, if any. A plus sign may also begin a number."""
    match = _FILE.fullmatch(_unquoted(spec))
    if match is None or (match["mode"] == "+" and NUMBER.fullmatch(_first_word(match["path"]))):
        return None
    return _unquoted(match["path"])


def with_element_type(array: Any, element: dtypes.ElementType) -> Any:
    """Return the array's bytes as that type where they mean the same, or else the array itself."""
    given = element_type_of(array)
    if array.dtype == element.dtype or array.itemsize != element.size:
        return array
    if given and (given.name in PACKED or element.name in PACKED):
        # Results and .npy files hold packed integers as bytes.
        both_integer = given.is_integer and element.is_integer
        converted = array.astype("i2").astype(element.dtype) if both_integer else array
        return converted if (converted.astype("f4") == array.astype("f4")).all() else array
    if given is None:
        # An .npy file cannot name bf16 or an 8-bit float, so it holds them as opaque bytes.
        is_opaque = array.dtype.type is np.void and not array.dtype.names
        fits = is_opaque and element.dtype.type.__module__ != "numpy"
    elif element.kind == dtypes.Kind.BOOLEAN:
        fits = given.is_integer and array.view(np.uint8).max(initial=0) <= 1
    elif element.kind == dtypes.Kind.SIGNED:
        fits = given.is_integer and int(array.max(initial=0)) < 1 << element.bits - 1
    else:
        fits = given.is_integer and element.is_integer
    return array.view(element.dtype) if fits else array


def format_value(value: Any, limit: int = 1024) -> str:
    """Return a value as IREE prints a result.

    Elements past `limit` are left out, and `...` says so.
    """
    if isinstance(value, Opaque):
        return value.text
    if isinstance(value, list):
        return f"[{', '.join(format_value(item, limit) for item in value)}]"
    if value is None:
        return "(null)"
    if not isinstance(value, np.ndarray | np.generic):
        return _element_text(value)
    shown = [_element_text(element) for element in np.asarray(value).flat[:limit].tolist()]
    body = _nested(shown, value.shape) if value.size else ""
    ellipsis = "..." if value.size > limit else ""
    return f"{type_text(value)}={body}{ellipsis}"


def element_type_of(array: Any) -> dtypes.ElementType | None:
    return dtypes.BY_NUMPY_NAME.get(array.dtype.name) or packed_type_of(array)


def type_text(array: Any) -> str:
    return "x".join(map(str, [*array.shape, element_type_of(array) or array.dtype.name]))


def _unquoted(text: str) -> str:
    """Remove the quotes around a value.

    Quotes stay on when a command is copied into a flag file or a prompt.
    """
    return text.strip().strip("\"'").strip()


def _element_text(value: complex) -> str:
    if isinstance(value, complex):
        return f"({value.real:G},{value.imag:G})"
    return f"{value:G}" if isinstance(value, float) else str(int(value))


def _nested(elements: list[str], shape: tuple[int, ...]) -> str:
    if len(shape) <= 1:
        return " ".join(elements)
    stride = prod(shape[1:])
    starts = range(0, len(elements), stride)
    return "".join(f"[{_nested(elements[at : at + stride], shape[1:])}]" for at in starts)


def _first_word(text: str) -> str:
    return re.split(r"[][,\s]", text, maxsplit=1)[0]


def _parse_type(text: str) -> tuple[tuple[int, ...], dtypes.ElementType]:
    extents, name = re.fullmatch(r"((?:[0-9]+x)*)(.*)", text, re.S).groups()  # type: ignore[union-attr]
    element = dtypes.BY_NAME.get(_ALIASES.get(name, name)) or PACKED.get(name)
    if "?" in name:
        raise ValueError("it needs a number for each dimension, also a dynamic one")
    if element is None:
        raise ValueError(f"{name!r} is not an element type")
    return tuple(map(int, extents.split("x")[:-1])), element


def _parse_elements(text: str, shape: tuple[int, ...], element: dtypes.ElementType) -> Any:
    count, words = prod(shape), re.findall(r"[^][(),\s]+", text)
    if element.name in PACKED and words and all(map(_HEX_BYTE.fullmatch, words)):
        return _parse_packed_bytes(words, shape, element)
    numbers = [parse_number(word, element) for word in words] or [0]
    values = to_elements(numbers, element)
    if element.kind == dtypes.Kind.COMPLEX and ("(" in text or len(values) not in (1, count)):
        if len(values) % 2 or text.count("(") not in (0, len(values) // 2):
            raise ValueError("a complex number is a pair, as in (1,2)")
        values = values.real.copy().view(element.dtype)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), shape)
    if len(values) != count:
        raise ValueError(f"it has {len(values)} elements, and its shape needs {count}, or one")
    return values.reshape(shape)


def _parse_packed_bytes(
    words: list[str], shape: tuple[int, ...], element: dtypes.ElementType
) -> Any:
    """IREE takes one byte for all, and prints as many as there are elements, the spare ones 0."""
    size = packed_size(prod(shape), element.bits)
    data = bytes.fromhex("".join(words * size if len(words) == 1 else words))
    if len(data) < size or any(data[size:]):
        raise ValueError(f"pairs of digits are packed bytes in hex, and its shape needs {size}")
    return _unpacked(data, shape, element)


def _unpacked(data: Any, shape: tuple[int, ...], element: dtypes.ElementType) -> Any:
    values = unpack(data, prod(shape), element.bits, signed=element.kind != dtypes.Kind.UNSIGNED)
    return values.astype(element.dtype).reshape(shape)
