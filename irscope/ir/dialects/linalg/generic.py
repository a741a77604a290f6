"""`linalg.generic`, the ops of its body, and what it shares with the named ops."""

from functools import lru_cache
from typing import Any, Self

from irscope.ir.affine import AffineMap
from irscope.ir.affine_bounds import bounds
from irscope.ir.core import Op, Region, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects.func import Yielding
from irscope.ir.fields import attribute, block, operands, result, results
from irscope.ir.kinds import INT, INTS, MAP, Keyword, ListOf
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import INDEX, Scalar, Shaped, Tensor, Type, element_of
from irscope.ir.verifier import expect_types

MAPS = ListOf(MAP)
ITERATORS = ListOf(Keyword("parallel reduction", "linalg.iterator_type"))

_Loop = tuple[int, int, int | None]
"""The operand and the axis that give a loop's extent, and that extent."""

_VERIFIED_SIGNATURES: set[object] = set()
"""A model's layers repeat these. Like the types in them, they are kept for good."""


class Structured(Op):
    """Any op written with `ins(...) outs(...)`, whose results are new values of its `outs`."""

    traits = Trait.AS_ITS_BODY
    inputs = operands()
    outputs = operands(Tensor)
    values = results(Tensor)

    @classmethod
    def parse_operands(cls, parser: Parser) -> tuple[list[Value], list[Value]]:
        groups: list[list[Value]] = [[], []]
        for group, keyword in zip(groups, ("ins", "outs")):
            if parser.accept(keyword):
                parser.expect("(")
                group += parser.typed_operands()
                parser.expect(")")
        return groups[0], groups[1]

    @classmethod
    def from_parts(
        cls,
        groups: tuple[list[Value], list[Value]],
        attributes: dict[str, Any],
        regions: list[Region],
    ) -> Self:
        values, segments = cls.definition.flatten(groups)
        return cls(values, [value.type for value in groups[1]], attributes, regions, (), segments)

    @classmethod
    def segments_from(cls, listed: tuple[int, ...], operands: int, results: int) -> tuple[int, ...]:
        if len(listed) == len(cls.definition.operands):
            return listed
        trailing = listed[-1:] if len(cls.definition.operands) > 2 else ()
        return operands - results - sum(trailing), results, *trailing

    def parse_arrow(self, parser: Parser) -> Op:
        if parser.accept("->"):
            types = parser.result_types() if parser.peek("(") else parser.types()
            if types != [value.type for value in self.outputs]:
                parser.fail_in_op("needs results of the same types as its 'outs'")
        return self

    def operands_text(self, printer: Printer) -> str:
        groups = ("ins", self.inputs), ("outs", self.outputs)
        return "".join(f" {word}({printer.typed(values)})" for word, values in groups if values)

    def arrow_text(self, printer: Printer) -> str:
        types = printer.types(self.values)
        if not types:
            return ""
        return f" -> ({types})" if len(self.values) > 1 else f" -> {types}"

    def verify(self) -> None:
        expect_types(self, "results", self.values, [value.type for value in self.outputs])


@define("linalg.yield")
class Yield(Yielding):
    pass


@define("linalg.index", Trait.PURE)
class Index(Op):
    """The counter of one loop of the structured op around it, which it must stay within."""

    loop = attribute(INT, key="dim")
    output = result(INDEX)
    syntax = "$loop attr-dict `:` type($output)"

    def verify(self) -> None:
        around = self.enclosing(Structured)
        if around is None:
            self.fail("must be inside a linalg op")
        if isinstance(around, Generic) and not 0 <= self.loop < len(around.iterators):
            self.fail(f"asks for loop {self.loop} of {len(around.iterators)}")


class Looping(Structured):
    """Any structured op that is a nest of loops, with a map from them into each operand."""

    windows = attribute(INTS, (), key="irscope.windows")
    """The inputs that may be larger than the loops that index them, as in a slice."""

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        raise NotImplementedError

    @property
    def loop_count(self) -> int:
        return self.maps[0].dim_count if self.maps else 0

    def loop_sources(self) -> list[tuple[Value, int]]:
        """Return, for each loop, an operand and an axis that give its extent.

        A static one is preferred.
        """
        operands = self.operands
        return [(operands[number], axis) for number, axis, _ in self._loops()]

    def extents(self) -> list[int | None]:
        return [extent for _, _, extent in self._loops()]

    def _loops(self) -> list[_Loop]:
        types = tuple([value.type for value in self.operands])
        found = _loops_of(self.maps, self.windows, types)
        try:
            return [found[loop] for loop in range(self.loop_count)]
        except KeyError as missing:
            self.fail(f"has no operand that gives the extent of loop d{missing}")

    def verify(self) -> None:
        super().verify()
        types = [value.type for value in self.operands]
        if (
            signature := (self.maps, self.windows, self.loop_count, *types)
        ) not in _VERIFIED_SIGNATURES:
            self._check_maps()
            self._check_sizes()
            _VERIFIED_SIGNATURES.add(signature)

    def _check_maps(self) -> None:
        if len(self.maps) != len(self.operands):
            self.fail(f"has {len(self.operands)} operands, but {len(self.maps)} indexing maps")
        loops = self.loop_count
        for value, indexing in zip(self.operands, self.maps):
            rank = value.type.rank if isinstance(value.type, Shaped) else 0
            if (indexing.dim_count, len(indexing.results)) != (loops, rank):
                self.fail(f"has {loops} loops, so {indexing} cannot index {value.type}")
            if indexing.symbol_count or not isinstance(value.type, Tensor | Scalar):
                self.fail(f"cannot index {value.type} with {indexing}")

    def _check_sizes(self) -> None:
        extents = self.extents()
        if 0 in extents:
            return
        for number, (value, indexing) in enumerate(zip(self.operands, self.maps)):
            for axis, position in enumerate(indexing.results):
                size = value.shaped.shape[axis]
                if size is None or any(extents[loop] is None for loop in position.dims):
                    continue
                if position.dim is not None and number not in self.windows:
                    fits = extents[position.dim] == size
                else:
                    # Bounds are exact only without divisions.
                    exact = all(position.stride(loop) is not None for loop in position.dims)
                    low, high = bounds(position, extents)
                    fits = not exact or (low >= 0 and high < size)
                if not fits:
                    loops = "x".join("?" if extent is None else str(extent) for extent in extents)
                    self.fail(
                        f"runs over {loops}, which does not match axis {axis} of {value.type}"
                    )


@define("linalg.generic")
class Generic(Looping):
    maps = attribute(MAPS, key="indexing_maps")
    """One for each operand, from the loops to the element's position."""
    iterators = attribute(ITERATORS, key="iterator_types")
    body = block()
    outline = (
        "{indexing_maps = [MAPS], iterator_types = [KINDS]} ins(%inputs... : TYPES) "
        "outs(%outputs... : TYPES) { ^block(%elements...): ... } -> TYPES"
    )

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        groups = cls.parse_operands(parser)
        if parser.accept("attrs"):
            parser.expect("=")
            attributes |= parser.attributes()
        return cls.from_parts(groups, attributes, [parser.region()]).parse_arrow(parser)

    def print(self, printer: Printer) -> None:
        printer.write(_loops_text(self.maps, self.iterators) + self.operands_text(printer))
        shown = ("indexing_maps", "iterator_types")
        printer.write(printer.attributes(self, shown, "attrs =") + " ")
        printer.region(self.regions[0])
        printer.write(self.arrow_text(printer))

    @property
    def loop_count(self) -> int:
        return len(self.iterators)

    @property
    def reduction_loops(self) -> list[int]:
        return [loop for loop, kind in enumerate(self.iterators) if kind == "reduction"]

    def verify(self) -> None:
        super().verify()
        elements = [element_of(value.type) for value in self.operands]
        expect_types(self, "block arguments", self.body.arguments, elements)
        yielded = self.body.terminator.operands
        expect_types(self, "yielded values", yielded, elements[len(self.inputs) :])


@lru_cache(maxsize=4096)
def _loops_of(
    maps: tuple[AffineMap, ...], windows: tuple[int, ...], types: tuple[Type, ...]
) -> dict[int, _Loop]:
    found: dict[int, _Loop] = {}
    for number, type in reversed(list(enumerate(types[: len(maps)]))):
        if number not in windows and isinstance(type, Shaped):
            for axis, (position, size) in enumerate(zip(maps[number].results, type.shape)):
                if (loop := position.dim) is None:
                    continue
                if loop not in found or (found[loop][2] is None and size is not None):
                    found[loop] = number, axis, size
    return found


@lru_cache(maxsize=4096)
def _loops_text(maps: tuple[AffineMap, ...], iterators: tuple[str, ...]) -> str:
    kinds = ", ".join(f'"{kind}"' for kind in iterators)
    return f" {{indexing_maps = [{', '.join(map(str, maps))}], iterator_types = [{kinds}]}}"


@define("linalg.fill")
class Fill(Structured):
    """Its body is implied; only MLIR's generic form spells it out."""

    has_more_regions = True
    outline = "ins(%value : TYPE) outs(%output : TYPE) -> TYPE"

    @property
    def value(self) -> Value:
        return self.operands[0]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        return cls.from_parts(cls.parse_operands(parser), attributes, []).parse_arrow(parser)

    def print(self, printer: Printer) -> None:
        printer.write(printer.attributes(self) + self.operands_text(printer))
        printer.write(self.arrow_text(printer))

    def verify(self) -> None:
        super().verify()
        if self.segments != (1, 1) or not isinstance(self.value.type, Scalar):
            self.fail("needs one scalar and one tensor")
