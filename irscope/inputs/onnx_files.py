"""Recognizing an ONNX model and its files of weights, without the package onnx."""

import os
import re
from pathlib import Path

from irscope.support.mapping import map_file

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
