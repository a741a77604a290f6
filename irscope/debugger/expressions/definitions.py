"""Where the user's file defines `%188`, and which value a layer returns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.importers.snapshots import once_per_compile
from irscope.ir.layers import skeleton_origins
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.support.origin import Origin, layer_of

_FUNCTIONS = ("func.func", "util.func")
_GROUP = re.compile(r":(\d{1,4})")
_SIZES = re.compile(r"tensor<(?:\[(?P<listed>[\d?, ]*)\]|(?P<crossed>(?:[\d?]+x)*))")


class Definition(NamedTuple):
    name: str
    """As the file spells a use of it: `%188` or `%7#1`."""
    origin: Origin
    function: str
    number: int
    """Its place among its op's results, or among its function's arguments."""
    type: str = ""
    is_tensor: bool = True
    """An op that computes something and prints no type is taken to give a tensor."""
    is_argument: bool = False
    is_nested: bool = False
    """It is within a loop, a branch or the body of an op."""
    layer: str = ""
    users: tuple[str, ...] = ()
    """The layer of each op that uses it; empty for a return, and for an op that has none."""

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """Return the declared shape, with None for a dynamic size, if it is a tensor."""
        if not (found := _SIZES.search(self.type)):
            return None
        sizes = re.findall(r"\d+|\?", found["listed"] or found["crossed"] or "")
        return tuple(None if size == "?" else int(size) for size in sizes)


class Definitions:
    """The values that a call of one function can mean: its own, and then those of the others."""

    def __init__(self, capture: Capture, function: str | None) -> None:
        every = _definitions(capture)
        self._own = [each for each in every if each.function == function and not each.is_nested]
        called = _called_from(capture).get(function or "", set())
        self._others = [
            each for each in every if each.function in called or each.function == function
        ]

    def named(self, name: str) -> Definition | None:
        spellings = name, f"{name}#0"
        return next((each for each in (*self._own, *self._others) if each.name in spellings), None)

    def output_of(self, name: str) -> Definition | None:
        """Return the last tensor that a layer or a module hands on. `NAME#1` is a second result."""
        layer, _, number = name.rpartition("#") if re.search(r"#\d+$", name) else (name, "", "")
        inside = [
            each
            for each in self._own
            if _is_within(each.layer, layer) and each.is_tensor
            if not number or str(each.number) == number
        ]
        handed_on = [each for each in inside if not all(_is_within(u, layer) for u in each.users)]
        candidates = handed_on or inside
        return max(candidates, key=lambda each: (each.origin.line, -each.number), default=None)

    def names(self) -> list[str]:
        """Return the names of the tensors, without the many numbers and lists between them."""
        return [each.name for each in self._others if each.is_tensor]

    def layers(self) -> list[str]:
        """Return the layers that have a tensor, and the modules that hold them."""
        named = {each.layer for each in self._own if each.layer and each.is_tensor}
        return sorted({name[: end.start()] for name in named for end in _ends(name) if end.start()})


def _ends(layer: str) -> Iterator[re.Match[str]]:
    return re.finditer(r"[./]|$", layer)


def _is_within(layer: str, module: str) -> bool:
    return bool(layer) and (layer == module or layer.startswith((f"{module}.", f"{module}/")))


@once_per_compile
def _skeleton(capture: Capture) -> Skeleton:
    sources = capture.sources()[:1] if capture.program.kind == "mlir" else ()
    return Skeleton([line for source in sources for line in source.text.split("\n")])


def _functions(capture: Capture) -> dict[str, Op]:
    return {op.symbol: op for op in _skeleton(capture).ops if op.name in _FUNCTIONS and op.symbol}


@once_per_compile
def _called_from(capture: Capture) -> dict[str, set[str]]:
    """Return for each function those that it calls, at any depth."""
    direct = {
        name: {
            callee.strip('"')
            for op in function.walk()
            if op.name.endswith("call")
            for callee in re.findall(r'@([\w$.-]+|"[^"]*")', op.text)[:1]
        }
        for name, function in _functions(capture).items()
    }
    reached = {name: set(callees) for name, callees in direct.items()}
    for found in reached.values():
        pending = list(found)
        while pending:
            fresh = direct.get(pending.pop(), set()) - found
            found |= fresh
            pending += fresh
    return reached


@once_per_compile
def _definitions(capture: Capture) -> list[Definition]:
    text = _skeleton(capture)
    origins = skeleton_origins(text, capture.program.path)
    layers = {op: layer_of([origin]) or "" for op, origin in origins.items()}
    found = []
    for name, function in _functions(capture).items():
        arguments = (value for value in function.arguments if not value.block)
        for number, value in enumerate(arguments):
            found.append(Definition(value.name, origins[function], name, number, is_argument=True))
        for op in function.walk():
            results, types = list(_results(op, text)), list(map(text.expand, op.result_types))
            for number, (spelt, users) in enumerate(results):
                type = types[number - len(results)] if len(types) >= len(results) else ""
                definition = Definition(
                    spelt,
                    origins[op],
                    name,
                    number,
                    type,
                    is_tensor=bool(_SIZES.search(type) if type else op.operands),
                    is_nested=op.parent is not function,
                    layer=layers[op],
                    users=tuple(layers[user] if user.results else "" for user in users),
                )
                found.append(definition)
    return found


def _results(op: Op, text: Skeleton) -> Iterator[tuple[str, list[Op]]]:
    """Yield the spelling of each result, with the ops that compute from it or return it."""
    for value in op.results:
        name, (line, column) = value.name, value.at
        group = _GROUP.match(text.lines[line], column + len(name))
        uses = [use for use in value.uses if use.op.results or use.op.name.endswith("return")]
        spellings = [f"{name}#{n}" for n in range(int(group[1]))] if group else [name]
        for spelt in spellings:
            yield spelt, [use.op for use in uses if spelt in (use.text, f"{use.text}#0")]
