"""A journal's values, as the arrays and numbers that a machine takes and gives."""

import hashlib
from math import prod
from typing import Any

import numpy as np

from irscope.capture import journal
from irscope.capture.reader import Capture
from irscope.capture.schema import DamagedCapture
from irscope.support import dtypes
from irscope.support.errors import UsageError
from irscope.vm.packed import PACKED, unpack

_PACKED = {each.code: each for each in PACKED.values()}


def to_host(capture: Capture, value: journal.Value) -> Any:
    with capture.reading():
        match value:
            case journal.Null():
                return None
            case journal.Number(text):
                return int(text) if text.lstrip("-").isdecimal() else float(text)
            case journal.List(items):
                return [to_host(capture, item) for item in items]
            case journal.Bytes(digest):
                return np.frombuffer(_stored(capture, digest), np.uint8)
            case journal.Elements(digest):
                return as_array(value, _stored(capture, digest))
    raise UsageError("an input is an object that irscope has no counterpart of")


def as_array(value: journal.Elements, data: bytes) -> np.ndarray[Any, Any]:
    if packed := _PACKED.get(value.element or 0):
        is_signed = packed.kind != dtypes.Kind.UNSIGNED
        elements = unpack(data, prod(value.shape), packed.bits, signed=is_signed)
        return np.reshape(elements.astype(packed.dtype), value.shape)
    element = dtypes.BY_NAME["ui8"] if value.element is None else dtypes.BY_CODE.get(value.element)
    if element is None:
        raise UsageError(f"a tensor has the unknown element type {value.element:#x}")
    return np.frombuffer(data, element.dtype).reshape(value.shape)


def digest_of(array: np.ndarray[Any, Any]) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()


def _stored(capture: Capture, digest: str) -> bytes:
    if (data := capture.blob(journal.blob_name(digest))) is None:
        raise DamagedCapture(capture.path, "it lacks a tensor of the application's")
    return data
