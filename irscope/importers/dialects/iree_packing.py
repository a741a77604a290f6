"""What IREE's IR tells of whose each tensor is: the results of dispatches, and the globals.

These dumps are of a whole model, so lines are matched, which is far quicker than a skeleton.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from irscope.ir.skeleton.locations import positions, resolve
from irscope.ir.skeleton.parsing import shaped_type
from irscope.ir.types import Shaped
from irscope.support.origin import Origins
from irscope.support.string_literals import unquote

_ALIAS = re.compile(r"^(#loc\d*) = (loc\(.*)", re.MULTILINE)
_REGION = re.compile(
    r"^( +)%[^=\n]*= flow\.dispatch\.workgroups.*\n((?:\1 .*\n|\1\} count.*\n)*+)"
    r"\1\}.* loc\((#loc\d*)\)$",
    re.MULTILINE,
)
_STORE = re.compile(
    r"tensor\.store (%[\w$.]+)(?:#(\d+))?, %arg(\d+), .*dispatch\.tensor<\w+:tensor<((?:[\d?]+x)*)"
)
_EXTRACT = re.compile(r"= tensor\.extract .* loc\((#loc\d*)\)$", re.MULTILINE)
_YIELD = re.compile(r"linalg\.yield (.*?) : ")
_COMPUTES = re.compile(r"= (?:arith\.(?!constant)|math\.).* loc\((#loc\d*)\)$", re.MULTILINE)
_GLOBAL = re.compile(
    r'^ *(?:util|ml_program)\.global (?:\w+ )*(@"[^"]*"|@[\w$.\-]+)(.*)', re.MULTILINE
)
_KEY = re.compile(r'parameter\.named<(?:("[^"]*")::)?("[^"]*")')
_FUNCTION = re.compile(r'^ +util\.(?:initializer|func (?:\w+ )?@"?([^\s("]+))', re.MULTILINE)
_GLOBAL_STORE = re.compile(
    r'util\.global\.store (%\S+), @"?([^\s"]+)"? : (!stream\.resource|index)'
)
_INDEX = re.compile(r"(%\S+) = arith\.constant (\d+) : index")


class Written(NamedTuple):
    origins: Origins
    """Of the op that made the tensor."""
    element_origins: Origins
    """Of the op within that one which gives each element, if there is one."""
    shape: str
    """As in `2x?x`."""
    is_last: bool
    """No later dispatch does any of that op's work, and it is one op of the source."""
    gathers: bool
    """That op itself reads elements by their indices."""


class DispatchRegion(NamedTuple):
    origins: Origins
    written: tuple[Written, ...]
    fused: Origins
    """Of all the ops that compute within it."""


class GlobalTensor(NamedTuple):
    name: str
    type: Shaped
    parameter: str | None
    """As `scope::key`."""
    line: int
    origins: Origins


class Placement(NamedTuple):
    """That a function leaves a global in a buffer."""

    function: str | None
    """None for the initializer."""
    name: str
    buffer: str
    """Its name in that function."""
    offset: int | None
    length: int | None
    """Both are None if only a run would tell."""


class _Locations:
    def __init__(self, text: str) -> None:
        aliases = dict(_ALIAS.findall(text))
        self.resolved = cache(lambda alias: resolve(alias, aliases))

    def origins(self, alias: str) -> Origins:
        return positions(self.resolved(alias))


class _Store(NamedTuple):
    shape: str
    maker: str = ""
    """The location of the op that made the tensor; empty if that is unknown, or several did."""
    element_maker: str = ""
    """That of the op within it that gives each element, if there is one."""
    gathers: bool = False


def dispatch_regions(text: str) -> Iterator[DispatchRegion]:
    """Yield each dispatch of the phase `dispatch-creation`, in which none is shared yet."""
    locations, regions = _Locations(text), list(_REGION.finditer(text))
    stores = [_stores(region[2]) for region in regions]
    last: dict[str, int] = {}
    for number, (region, made) in enumerate(zip(regions, stores)):
        last |= dict.fromkeys([*_COMPUTES.findall(region[2]), *(it.maker for it in made)], number)
    for number, (region, made) in enumerate(zip(regions, stores)):
        written = []
        for shape, maker, element_maker, gathers in made:
            origins, inner = locations.origins(maker or region[3]), locations.origins(element_maker)
            is_only = bool(maker) and [each.maker for each in made].count(maker) == 1
            is_last = is_only and last[maker] == number and "fused" not in locations.resolved(maker)
            written.append(Written(origins, inner, shape, is_last, gathers))
        fused = (each for at in _COMPUTES.findall(region[2]) for each in locations.origins(at))
        yield DispatchRegion(
            locations.origins(region[3]), tuple(written), tuple(dict.fromkeys(fused))
        )


def _stores(body: str) -> list[_Store]:
    """Return each tensor that a dispatch writes, in the order of its arguments."""
    by_argument: dict[int, _Store] = {}
    for value, position, argument, shape in _STORE.findall(body):
        op = _definition(value, body)
        if op is None or int(argument) in by_argument:
            by_argument[int(argument)] = _Store(shape)
            continue
        yielded = _YIELD.findall(op[0])
        elements = yielded[-1].split(", ")[int(position or 0) :] if yielded else []
        inner = _definition(elements[0], op[0]) if elements else None
        gathers = op[2] in _EXTRACT.findall(op[0])
        by_argument[int(argument)] = _Store(shape, op[2], inner[2] if inner else "", gathers)
    return [by_argument[argument] for argument in sorted(by_argument)]


def _definition(value: str, text: str) -> re.Match[str] | None:
    """Return the lines of the op that defines a value. Group 2 is its location."""
    rest = r"(?::\d+)? = (?:.*\n(?=\1[ ^}]))*.* loc\((#loc\d*)\)$"
    return re.search(rf"^( +){re.escape(value)}{rest}", text, re.MULTILINE)


def global_tensors(text: str) -> Iterator[GlobalTensor]:
    """Yield the globals that are tensors of a static shape, in a source or in the phase `flow`."""
    locations, line, counted = _Locations(text), 1, 0
    for match in _GLOBAL.finditer(text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        rest, _, location = match[2].partition(" loc(")
        type = shaped_type(rest.rpartition(" : ")[2])
        if type and type.is_static:
            key = _KEY.search(rest)
            parameter = f"""{unquote(key[1] or '""')}::{unquote(key[2])}""" if key else None
            origins = locations.origins(location.removesuffix(")")) if location else ()
            yield GlobalTensor("@" + match[1][1:].strip('"'), type, parameter, line, origins)


def placements(text: str) -> Iterator[Placement]:
    """Yield what each function stores, just after IREE gave each global an offset and a length.

    Later it keeps one global for all that share a buffer, and folds the offsets into the code.
    """
    functions = list(_FUNCTION.finditer(text))
    for function, end in zip(functions, [*(each.start() for each in functions[1:]), len(text)]):
        stores = _GLOBAL_STORE.findall(text, function.start(), end)
        numbers = dict(_INDEX.findall(text, function.start(), end)) if stores else {}
        for position, (buffer, name, type) in enumerate(stores):
            if type == "index":
                continue
            fields = {field: value for value, field, _ in stores[position + 1 : position + 4]}
            offset, length = fields.get(f"{name}__offset", ""), fields.get(f"{name}__length", "")
            if offset in numbers and length in numbers:
                place = int(numbers[offset]), int(numbers[length])
                yield Placement(function[1], f"@{name}", buffer, *place)
            elif not offset.startswith(f"%{name}__offset"):
                yield Placement(function[1], f"@{name}", buffer, None, None)
