"""Reads a whole file: aliases, ops, and the section that holds its resources."""

import re
from typing import NamedTuple

from irscope.ir.core import Block
from irscope.ir.definition import build
from irscope.ir.dialects.builtin import Module
from irscope.ir.layers import infer_layers
from irscope.ir.text.parser import Parser
from irscope.ir.text.source import Bytes, Source
from irscope.ir.verifier import verify

_ALIAS = re.compile(r"([#!][\w$.-]+)\s*=")
_FENCE = re.compile(r"(?:```|~~~)[^\n]*")
_ALIAS_USE = re.compile(r"[#!][\w$.-]+")
MAX_ALIAS_USES = 1_000_000
MAX_ALIAS_DEPTH = 100


class _Extent(NamedTuple):
    """The size of an alias, with those within it spelt out."""

    uses: int
    depth: int


def parse_module(data: Bytes | str, path: str = "<text>") -> Module:
    """Parse and verify a module. Ops outside any module are put in one."""
    return read_module(Parser(Source(data, path)))


def read_module(parser: Parser) -> Module:
    parser.locations.resolve_aliases()
    body = Block()
    extents: dict[str, _Extent] = {}
    while not parser.at_end:
        if alias := parser.match(_ALIAS):
            _define_alias(parser, alias[1])
            extents[alias[1]] = _extent(parser, alias, extents)
        elif parser.peek("{-#"):
            stop = parser.text.find("#-}", parser.position)
            if stop < 0:
                parser.fail("the resource section is never closed", hint="is the file cut short?")
            parser.seek(stop + len("#-}"))
        elif not parser.match(_FENCE):
            body.insert(parser.op())
    parser.check_all_defined()
    if isinstance(body.first, Module) and body.first is body.last:
        module = body.first
        module.detach()
    else:
        module = build(Module, regions=[body])
    verify(module)
    infer_layers(module)
    return module


def _define_alias(parser: Parser, name: str) -> None:
    parser.forget(name)
    if name[0] == "!":
        parser.known_types[name] = parser.type()
    else:
        parser.known_attributes[name] = parser.attribute()


def _extent(parser: Parser, alias: re.Match[str], extents: dict[str, _Extent]) -> _Extent:
    """Measure an alias, and refuse one that expands too far.

    Sixty lines that each use the one before twice could otherwise never be printed.
    """
    names = _ALIAS_USE.findall(parser.text, alias.end(), parser.position)
    inner = [extents[name] for name in names if name in extents]
    uses = 1 + sum(each.uses for each in inner)
    depth = 1 + max((each.depth for each in inner), default=0)
    if uses > MAX_ALIAS_USES or depth > MAX_ALIAS_DEPTH:
        limits = f"over {MAX_ALIAS_USES} other aliases, or nests them over {MAX_ALIAS_DEPTH} deep"
        parser.fail(f"{alias[1]} expands to {limits}", alias.start())
    return _Extent(uses, depth)
