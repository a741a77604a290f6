"""Annotations for the arguments that many of the HAL's imports share."""

from enum import IntFlag
from functools import partial
from typing import Annotated

from irscope.support.text import format_bytes
from irscope.vm.hal import flags
from irscope.vm.imports.native import Later, Scalar
from irscope.vm.status import Status


def _affinity_text(mask: int) -> str:
    return "any" if mask == -1 else hex(mask)


def _size_text(size: int) -> str:
    return f"{size} ({format_bytes(size)})" if size >= 1024 else str(size)


def _named(kind: type[IntFlag]) -> Scalar:
    return Scalar("i", partial(flags.flags_text, kind), unsigned=True)


Size = Annotated[int, Scalar("I", _size_text)]
Affinity = Annotated[int, Scalar("I", _affinity_text)]
Flags = Annotated[int, Scalar("I")]
LaterFlags = Annotated[Flags, Later()]
Pattern = Annotated[int, Scalar("I", hex, unsigned=True)]
StatusCode = Annotated[int, Scalar("i", lambda code: f"{code} ({Status(code).name})")]
ElementCode = Annotated[int, Scalar("i", flags.element_type_text, unsigned=True)]
MemoryType = Annotated[int, _named(flags.MemoryType)]
Usage = Annotated[int, _named(flags.BufferUsage)]
Mode = Annotated[int, _named(flags.CommandBufferMode)]
Categories = Annotated[int, _named(flags.CommandCategory)]
Stages = Annotated[int, _named(flags.Stage)]
