"""Weights kept outside a module, in `.irpa`, `.safetensors` or `.gguf` files, which are mapped."""

import json
import os
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from irscope.support import dtypes
from irscope.support.errors import UsageError
from irscope.support.mapping import map_file
from irscope.vm.status import Status, Trap

Path = str | os.PathLike[str]

_ARCHIVE = struct.Struct("<4sH2x8xQ8xQ6Q")
"""Magic, version, next header, entry count, and the ranges of entries, metadata and storage."""
_ENTRY = struct.Struct("<QI8xQQ24x")
"""Size, kind, and the range of its name."""
_SPLAT, _DATA, _EXTERNAL = 1, 2, 3
_SAFETENSORS_TYPES = {
    "BOOL": "i1",
    "F8_E4M3": "f8E4M3FN",
    "F8_E5M2": "f8E5M2",
    **{f"U{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
}


class Parameter(NamedTuple):
    size: int
    data: memoryview
    """For a splat, the pattern that repeats."""
    is_splat: bool = False
    type: str | None = None
    """Such as `4x8xf32`, if the file says."""

    def __str__(self) -> str:
        return f"{self.size} bytes" + (f" ({self.type})" if self.type else "")


class Request(NamedTuple):
    key: str
    offset: int
    length: int


class Parameters:
    def __init__(self, files: Iterable[tuple[str, Path]] = (), *, pretend: bool = False) -> None:
        """With `pretend` and no files, every request is served, with no particular bytes."""
        self.scopes: dict[str, dict[str, Parameter]] = {}
        self.shadowed: list[tuple[Path, list[str]]] = []
        """Each file with the keys that an earlier one of its scope has. As in IREE, that wins."""
        for scope, path in files:
            held, entries = self.scopes.setdefault(scope, {}), read_parameters(path)
            if repeated := [key for key in entries if key in held]:
                self.shadowed.append((path, repeated))
            held.update((key, entry) for key, entry in entries.items() if key not in held)
        self.requested: dict[tuple[str, str], int] = {}
        """By scope and key, the end of the furthest range that has been served."""
        self._pretend = pretend and not self.scopes

    def find(self, scope: str, requests: Sequence[Request]) -> list[Parameter]:
        """Return the parameter for each request.

        One failure names all that are missing or too small.
        """
        if self._pretend:
            blank = memoryview(b"\0")
            return [Parameter(each.offset + each.length, blank, True) for each in requests]
        if scope not in self.scopes:
            named = ", ".join(repr(each) if each else "no scope" for each in self.scopes)
            problem = (
                f"no parameter file has the scope {scope!r}"
                if scope
                else "no parameter file is without a scope"
            )
            raise _mismatch(
                f"{problem} (those given have {named})" if named else "no parameter file is given",
                scope,
                requests,
                hint=f"pass --parameters {scope and scope + '='}FILE",
            )
        held = self.scopes[scope]
        problems = {each: _problem(each, held) for each in requests}
        if wrong := [each for each in requests if problems[each]]:
            raise _mismatch("; ".join(problems[each] for each in wrong[:8]), scope, wrong)
        for key, offset, length in requests:
            self.requested[scope, key] = max(offset + length, self.requested.get((scope, key), 0))
        return [held[each.key] for each in requests]


def _problem(request: Request, held: Mapping[str, Parameter]) -> str:
    key, offset, length = request
    if key not in held:
        close = get_close_matches(key, held, n=1)
        return f"{key!r} is missing" + (f" (the file has {close[0]!r})" if close else "")
    if offset + length > held[key].size:
        return f"{key!r} must have {offset + length} bytes, and the file holds {held[key]}"
    return ""


def some_keys(keys: Sequence[str]) -> str:
    return ", ".join(map(repr, keys[:3])) + (f" and {len(keys) - 3} more" if keys[3:] else "")


def _mismatch(problem: str, scope: str, wrong: Sequence[Request], hint: str | None = None) -> Trap:
    keys = [each.key for each in wrong]
    return Trap(
        Status.NOT_FOUND,
        f"cannot load the parameters {some_keys(keys)}: {problem}",
        rule="parameter-mismatch",
        hint=hint,
        scope=scope,
        keys=keys,
    )


def read_parameters(path: Path) -> dict[str, Parameter]:
    data = map_file(path)
    try:
        if bytes(data[:4]) == b"IRPA":
            entries: dict[str, Parameter] = {}
            for key, entry in _archive(data):
                entries.setdefault(key, entry)
            return entries
        if bytes(data[:4]) == b"GGUF":
            return dict(_gguf(path, data))
        if bytes(data[8:9]) == b"{":
            return dict(_safetensors(data))
    except (struct.error, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{os.fspath(path)} is cut or corrupt: {error}") from None
    raise UsageError(f"{os.fspath(path)} is not an .irpa, .safetensors or .gguf file")


def _slice(data: memoryview, start: int, length: int) -> memoryview:
    if not 0 <= start <= start + length <= len(data):
        raise ValueError(f"{length} bytes at offset {start} lie outside its {len(data)}")
    return data[start : start + length]


def _archive(data: memoryview) -> Iterator[tuple[str, Parameter]]:
    """Yield the parameters of an `.irpa` file.

    An archive may be followed by others, and counts its offsets from its own header.
    """
    base = 0
    while True:
        magic, version, following, count, *ranges = _ARCHIVE.unpack_from(data, base)
        if magic != b"IRPA" or version:
            raise ValueError(f"there is no header of version 0 at offset {base}")
        position, metadata, storage = (base + start for start in ranges[::2])
        for _ in range(count):
            size, kind, name_start, name_length = _ENTRY.unpack_from(data, position)
            name = str(_slice(data, metadata + name_start, name_length), "utf-8", "replace")
            if kind == _DATA:
                start, length = struct.unpack_from("<QQ", data, position + _ENTRY.size)
                yield name, Parameter(length, _slice(data, storage + start, length))
            elif kind == _SPLAT:
                length, pattern, used = struct.unpack_from("<Q16sB", data, position + _ENTRY.size)
                yield name, Parameter(length, memoryview(pattern[: used or 1]), is_splat=True)
            elif kind == _EXTERNAL or size < _ENTRY.size:
                raise ValueError(f"the entry at offset {position} cannot be read")
            position += max(size + -size % 16, _ENTRY.size)
        if not following:
            return
        base += following


def _safetensors(data: memoryview) -> Iterator[tuple[str, Parameter]]:
    (header_size,) = struct.unpack_from("<Q", data)
    for name, entry in json.loads(bytes(_slice(data, 8, header_size))).items():
        if name != "__metadata__":
            start, end = entry["data_offsets"]
            element = _SAFETENSORS_TYPES.get(entry["dtype"], entry["dtype"].lower())
            known = element in dtypes.BY_NAME
            type_text = "x".join([*map(str, entry["shape"]), element]) if known else None
            contents = _slice(data, 8 + header_size + start, end - start)
            yield name, Parameter(end - start, contents, type=type_text)


def _gguf(path: Path, data: memoryview) -> Iterator[tuple[str, Parameter]]:
    """As in IREE, a quantized tensor is its blocks' bytes, which the program must decode."""
    from gguf import GGUFReader

    reader = GGUFReader(path)
    if reader.byte_order != "I":
        raise ValueError("it is big-endian")
    for tensor in reader.tensors:
        element = tensor.tensor_type.name.lower()
        shape = reversed(tensor.shape.tolist())
        type_text = "x".join(map(str, [*shape, element])) if element in dtypes.BY_NAME else None
        contents = _slice(data, tensor.data_offset, tensor.n_bytes)
        yield tensor.name, Parameter(tensor.n_bytes, contents, type=type_text)
