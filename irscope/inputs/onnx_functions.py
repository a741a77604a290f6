"""What IREE's importer does not tell of an ONNX model: its functions, and its files of weights."""

import importlib
import os
import re
from pathlib import Path
from typing import BinaryIO

from irscope.support.mapping import map_file

_FUNCTIONS = 25
"""The number of that field of a ModelProto."""
_LENGTH_DELIMITED = 2
# A ModelProto begins with its ir_version, and goes on with another of its fields.
MODEL_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])")
"""The entry of a tensor's `external_data` that names its file, up to the name's length."""


def external_data(path: Path) -> set[Path]:
    """Return the files that hold the weights of a model, and nothing for any other file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return set()
    if not MODEL_START.match(data := map_file(path)):
        return set()
    names = (data[each.end() :][: each[1][0]] for each in _LOCATION.finditer(data))
    return {path.parent / os.fsdecode(bytes(name)) for name in names}


def without_functions(path: Path, folder: Path) -> Path:
    """Return a copy with the functions inlined, since IREE's importer would drop their bodies.

    A model that has none is returned itself, as is one that cannot be read: the importer says why.
    """
    if not _has_functions(path):
        return path
    try:
        onnx, inliner = map(importlib.import_module, ("onnx", "onnx.inliner"))
        onnx.save(inliner.inline_local_functions(onnx.load(path)), folder / "inlined.onnx")
    except Exception:
        return path
    return folder / "inlined.onnx"


def _has_functions(path: Path) -> bool:
    """Return whether the model has functions, skipping over its weights by their lengths."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while tag := _number(file):
            if tag >> 3 == _FUNCTIONS:
                return True
            value = _number(file)
            if tag & 7 == _LENGTH_DELIMITED:
                file.seek(min(value, size), os.SEEK_CUR)
    return False


def _number(file: BinaryIO) -> int:
    """Return the next varint, or 0 at the end."""
    number = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1) or b"\0"
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number
