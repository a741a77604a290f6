"""Provenance: where in the input file something came from, and from which layer of the model."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from irscope.support.string_literals import unquote

_STRING = r'"(?:[^"\\]|\\.)+"'
_NAME = re.compile(rf"(?:callsite\(|fused\[)*({_STRING})(?!:)")
_STRING_OR_FRAME = re.compile(rf"({_STRING})(?::(\d{{1,9}}))?")
_FRAMEWORK_FILE = re.compile(r"(?:^|-packages/)(?:torch|jax|flax|iree)/")
_PART = re.compile(r"[./]*[^./]+(?:\.(?:py:)?\d+(?![^./]))*")
"""A number stays with the name before it: `layers.0` is one level, and so is `bert.py:194`."""
MAX_FRAMES = 3
"""How many frames of a call stack or a fused location are kept. The source has the rest."""
MAX_LOC_LENGTH = 100


class Origin(NamedTuple):
    """The position of one op in the input, which is its identity through every pass."""

    file: str
    line: int
    column: int
    loc: str = ""
    """What the op's `loc(...)` holds, as MLIR text with aliases resolved; empty if it has none."""
    inferred_layer: str = ""
    """For an op with no name, where the names of the weights place it in the model."""

    @property
    def layer(self) -> str | None:
        """The name that the front end gave the op, such as `layers.1.fc/linear_1`."""
        return _name_in(self.loc)

    @property
    def in_full(self) -> str:
        """Return the position with the whole of its `loc(...)`, as JSON has it."""
        position = f"{self.file}:{self.line}:{self.column}"
        return f"{position} loc({self.loc})" if self.loc else position

    def __str__(self) -> str:
        """Return it for people. A call stack, which would fill a screen, loses its folders."""
        frames = frames_of(self.loc) if len(self.loc) > MAX_LOC_LENGTH else ()
        if not frames:
            return self.in_full
        name = _NAME.match(self.loc)
        stack = " < ".join(f"{PurePath(file).name}:{line}" for file, line in frames)
        return f"{self._replace(loc=name[1] if name else '').in_full} from {stack}"


Origins = tuple[Origin, ...]
"""All that went into one op, the most telling first. Empty for what the compiler made up."""


def moved_to_site(origins: Origins, kernel: Origins, site: Origins) -> Origins:
    """Return the origins of a part of a kernel, as they are in the launch that `site` is of.

    Equal kernels are merged into one, which keeps only the origins of the first, as `kernel`.
    """
    if not site or not kernel or site[0][:3] in (each[:3] for each in kernel):
        return origins
    # Equal kernels come from the same ops in the same order, if their counts agree.
    own = dict(zip(kernel, site)) if len(site) == len(kernel) else {}
    return tuple(dict.fromkeys(own.get(each, site[0]) for each in origins))


def layers_of(origins: Iterable[Origin]) -> list[str]:
    """Return the layer of each op as far as it is known, the most telling first.

    It is the op's name, or else what the weights' names tell, or else its line of Python.
    """
    layers = (each.layer or each.inferred_layer or python_line(each.loc) for each in origins)
    return list(dict.fromkeys(filter(None, layers)))


def layer_of(origins: Iterable[Origin]) -> str | None:
    return next((layer for each in origins for layer in layers_of([each])), None)


def modules_around(layer: str) -> list[str]:
    """Return the modules that hold a layer, the outermost first, and then the layer itself."""
    ends = [part.end() for part in _PART.finditer(layer)][:-1]
    return [*(layer[:end] for end in ends), layer] if layer else []


@lru_cache(maxsize=4096)
def _name_in(loc: str) -> str | None:
    found = _NAME.match(loc)
    return unquote(found[1]) if found else None


@lru_cache(maxsize=4096)
def frames_of(loc: str) -> tuple[tuple[str, int], ...]:
    """Return the file and the line of each frame of a location, the innermost first."""
    found = _STRING_OR_FRAME.findall(loc)
    return tuple((unquote(file), int(line)) for file, line in found if line)[:MAX_FRAMES]


def python_line(loc: str) -> str | None:
    """Return the innermost line of the model's own code, as `modeling_bert.py:194`."""
    for file, line in frames_of(loc):
        if file.endswith(".py") and not _FRAMEWORK_FILE.search(file):
            return f"{PurePath(file).name}:{line}"
    return None
