"""StableHLO's kinds of attributes, in today's spellings and in those of mhlo before it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from irscope.ir.attributes import Attribute, DialectAttribute, Dictionary, Number
from irscope.ir.elements import Elements
from irscope.ir.kinds import INTS, Keyword, Kind, ListOf, WrongKindError
from irscope.ir.types import I64, Tensor

if TYPE_CHECKING:
    from irscope.ir.text.attribute_parser import AttributeParser
    from irscope.ir.text.attribute_printer import AttributePrinter

Axes = tuple[int, ...]
R = TypeVar("R", bound=NamedTuple)

_ENTRY = re.compile(r"(\w+)\s*=\s*(\[[^\]]*\]|-?\d+)")
_NUMBER = re.compile(r"-?\d+")
_LAYOUTS = re.compile(r"\[([\w\s,]*)\]\s*x\s*\[([\w\s,]*)\]\s*->\s*\[([\w\s,]*)\]")


class Choice(Keyword):
    """`#stablehlo<name WORD>`."""

    def __init__(self, name: str, words: str) -> None:
        super().__init__(words, "stablehlo", name)

    def decode(self, attribute: Any) -> str:
        if isinstance(attribute, DialectAttribute) and attribute.parameters:
            attribute = attribute.parameters.strip('" ').split()[-1]
        return super().decode(attribute)


class Pairs(ListOf[Axes]):
    """The low and high padding of each axis."""

    def __init__(self) -> None:
        super().__init__(INTS)

    def decode(self, attribute: Any) -> tuple[Axes, ...]:
        flat = INTS.decode(attribute)
        return tuple(zip(flat[::2], flat[1::2]))

    def encode(self, value: tuple[Axes, ...]) -> Attribute:
        flat = [amount for pair in value for amount in pair]
        return Elements.of(Tensor((len(flat) // 2, 2), I64), flat)


class Record(Kind[R]):
    """`#stablehlo.name<key = 1, other = [2, 3]>`, or a dictionary in old files."""

    def __init__(self, name: str, holder: type[R]) -> None:
        super().__init__(f"#stablehlo.{name}<...>", holder)
        self.name = name

    def decode(self, attribute: Any) -> R:
        if isinstance(attribute, Dictionary):
            entries = {
                key: (int(value.value),) if isinstance(value, Number) else INTS.decode(value)
                for key, value in attribute.items()
            }
        elif isinstance(attribute, DialectAttribute):
            found = _ENTRY.findall(attribute.parameters or "")
            entries = {key: tuple(map(int, _NUMBER.findall(text))) for key, text in found}
        else:
            raise WrongKindError
        defaults = self.holder._field_defaults
        if entries.keys() - defaults.keys():
            raise WrongKindError
        single = {key: sum(entries[key]) for key in entries if isinstance(defaults[key], int)}
        record: R = self.holder(**entries | single)
        return record

    def encode(self, value: R) -> Attribute:
        entries = (
            f"{key} = {item if isinstance(item, int) else list(item)}"
            for key, item in value._asdict().items()
            if item != ()
        )
        return DialectAttribute(f"stablehlo.{self.name}", ", ".join(entries))


class DotAxes(NamedTuple):
    lhs_batching_dimensions: Axes = ()
    rhs_batching_dimensions: Axes = ()
    lhs_contracting_dimensions: Axes = ()
    rhs_contracting_dimensions: Axes = ()


class GatherAxes(NamedTuple):
    offset_dims: Axes = ()
    collapsed_slice_dims: Axes = ()
    operand_batching_dims: Axes = ()
    start_indices_batching_dims: Axes = ()
    start_index_map: Axes = ()
    index_vector_dim: int = 0


class ScatterAxes(NamedTuple):
    """Field for field, those of the gather that would read what the scatter writes."""

    update_window_dims: Axes = ()
    inserted_window_dims: Axes = ()
    input_batching_dims: Axes = ()
    scatter_indices_batching_dims: Axes = ()
    scatter_dims_to_operand_dims: Axes = ()
    index_vector_dim: int = 0


class ConvolutionAxes(NamedTuple):
    input_batch_dimension: int = 0
    input_feature_dimension: int = 0
    input_spatial_dimensions: Axes = ()
    kernel_output_feature_dimension: int = 0
    kernel_input_feature_dimension: int = 0
    kernel_spatial_dimensions: Axes = ()
    output_batch_dimension: int = 0
    output_feature_dimension: int = 0
    output_spatial_dimensions: Axes = ()


class Layouts(Record[ConvolutionAxes]):
    """`[b, 0, f]x[0, i, o]->[b, 0, f]`, or the raw numbers."""

    _LETTERS = ("bf", "oi", "bf")

    def __init__(self) -> None:
        super().__init__("conv", ConvolutionAxes)

    def decode(self, attribute: Any) -> ConvolutionAxes:
        found = _LAYOUTS.search(getattr(attribute, "parameters", None) or "")
        if not found:
            return super().decode(attribute)
        fields: list[Any] = []
        for text, letters in zip(found.groups(), self._LETTERS):
            names = re.findall(r"\w+", text)
            spatial = [str(number) for number in range(len(names) - 2)]
            if sorted(names) != sorted([*letters, *spatial]):
                raise WrongKindError
            fields += [*map(names.index, letters), tuple(map(names.index, spatial))]
        return ConvolutionAxes(*fields)

    def encode(self, value: ConvolutionAxes) -> Attribute:
        return DialectAttribute("stablehlo.conv", self._text(value))

    def parse(self, parser: AttributeParser) -> ConvolutionAxes:
        start = parser.position
        text = parser.require(_LAYOUTS, "layouts such as [b, 0, f]x[0, i, o]->[b, 0, f]")[0]
        try:
            return self.decode(DialectAttribute(self.name, text))
        except WrongKindError:
            parser.fail("these layouts do not name each axis once", start)

    def show(self, value: ConvolutionAxes, printer: AttributePrinter) -> str:
        return self._text(value)

    def _text(self, value: Any) -> str:
        texts = []
        for start, letters in zip((0, 3, 6), self._LETTERS):
            first, second, spatial = value[start : start + 3]
            names = {first: letters[0], second: letters[1]}
            names |= {axis: str(number) for number, axis in enumerate(spatial)}
            texts.append(f"[{', '.join(names[axis] for axis in sorted(names))}]")
        return "{}x{}->{}".format(*texts)


class Truth(Kind[int]):
    """In a list of flags, which may be written as words or as numbers."""

    def parse(self, parser: AttributeParser) -> int:
        if parser.accept("true"):
            return 1
        return 0 if parser.accept("false") else parser.integer()

    def show(self, value: int, printer: AttributePrinter) -> str:
        return "true" if value else "false"


PAIRS = Pairs()
LAYOUTS = Layouts()
PRECISIONS = ListOf(Choice("precision", "DEFAULT HIGH HIGHEST PACKED_NIBBLE"))
DIRECTION = Choice("comparison_direction", "EQ NE GE GT LE LT")
COMPARISON = Choice("comparison_type", "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED")
