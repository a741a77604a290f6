"""Tensors as values: making them, reshaping them, and reading and writing their parts."""

import math
from collections.abc import Sequence

from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects.func import Yielding
from irscope.ir.fields import (
    attribute,
    block,
    element_type_of,
    operand,
    operands,
    optional_attribute,
    result,
    same_as,
)
from irscope.ir.kinds import FLAG, INT, INTS, SIZES, ListOf
from irscope.ir.types import INDEX, Shape, Shaped, Tensor
from irscope.ir.verifier import expect_types

Size = int | Value
"""A size, an offset or a stride: known now, or an `index` value."""

GROUPS = ListOf(ListOf(INT))


def mixed(static: Shape, values: Sequence[Value]) -> list[Size]:
    """Fill the unknown places of `static` with `values`."""
    rest = iter(values)
    return [next(rest) if size is None else size for size in static]


def static_part(sizes: Sequence[Size]) -> Shape:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def dynamic_part(sizes: Sequence[Size]) -> list[Value]:
    return [size for size in sizes if isinstance(size, Value)]


def check_mixed(op: Op, what: str, static: Shape, values: Sequence[Value], rank: int) -> None:
    if len(static) != rank:
        op.fail(f"needs {rank} {what}, not {len(static)}")
    if static.count(None) != len(values):
        op.fail(f"needs {static.count(None)} values for its dynamic {what}, not {len(values)}")


def check_indices(op: Op, indexed: Shaped, indices: Sequence[Value]) -> None:
    if len(indices) != indexed.rank:
        op.fail(f"needs {indexed.rank} indices into {indexed}, not {len(indices)}")


def may_equal(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(
        None in pair or pair[0] == pair[1] for pair in zip(first, second)
    )


class TensorOp(Op):
    traits = Trait.PURE

    def verify(self) -> None:
        made = self.results[0].type
        for value in self.operands[:1]:
            both = isinstance(made, Tensor) and isinstance(value.type, Tensor)
            if both and value.shaped.element is not self.result.shaped.element:
                self.fail(f"cannot change the element type of {value.type} to that of {made}")


class Sized(Op):
    """Any op that makes a tensor from its dynamic sizes."""

    traits = Trait.PURE
    output = result(Tensor)
    dynamic_sizes: tuple[Value, ...]

    @property
    def sizes(self) -> list[Size]:
        return mixed(self.output.tensor.shape, self.dynamic_sizes)

    def verify(self) -> None:
        made = self.output.tensor
        check_mixed(self, "sizes", made.shape, self.dynamic_sizes, made.rank)


@define("tensor.empty")
class Empty(Sized):
    dynamic_sizes = operands(INDEX)
    syntax = "`(` $dynamic_sizes `)` attr-dict `:` type($output)"


@define("tensor.splat")
class Splat(Sized):
    value = operand(element_type_of("output"))
    dynamic_sizes = operands(INDEX)
    syntax = "$value (`[` $dynamic_sizes^ `]`)? attr-dict `:` type($output)"


@define("tensor.yield")
class Yield(Yielding):
    pass


def _check_generator(op: Op) -> None:
    made, body = op.result.tensor, op.regions[0].entry
    expect_types(op, "block arguments", body.arguments, [INDEX] * made.rank)
    expect_types(op, "yielded value", body.terminator.operands, [made.element])


@define("tensor.generate")
class Generate(Sized):
    dynamic_sizes = operands(INDEX)
    body = block()
    syntax = "$dynamic_sizes $body attr-dict `:` type($output)"

    def verify(self) -> None:
        super().verify()
        _check_generator(self)


@define("tensor.from_elements", Trait.PURE)
class FromElements(Op):
    elements = operands(element_type_of("output"))
    output = result(Tensor)
    syntax = "$elements attr-dict `:` type($output)"

    def verify(self) -> None:
        if not self.output.tensor.is_static or self.output.tensor.count != len(self.elements):
            self.fail(f"cannot make a {self.output.type} from {len(self.elements)} elements")


@define("tensor.dim", Trait.PURE)
class Dim(Op):
    source = operand(Tensor)
    axis = operand(INDEX)
    output = result(INDEX)
    syntax = "attr-dict $source `,` $axis `:` type($source)"


@define("tensor.rank", Trait.PURE)
class Rank(Op):
    source = operand(Tensor)
    output = result(INDEX)
    syntax = "$source attr-dict `:` type($source)"


@define("tensor.extract", Trait.PURE)
class Extract(Op):
    source = operand(Tensor)
    indices = operands(INDEX)
    output = result(element_type_of("source"))
    syntax = "$source `[` $indices `]` attr-dict `:` type($source)"

    def verify(self) -> None:
        check_indices(self, self.source.tensor, self.indices)


@define("tensor.insert", Trait.PURE)
class Insert(Op):
    value = operand(element_type_of("target"))
    target = operand(Tensor)
    indices = operands(INDEX)
    output = result(same_as("target"))
    syntax = "$value `into` $target `[` $indices `]` attr-dict `:` type($target)"

    def verify(self) -> None:
        check_indices(self, self.target.tensor, self.indices)


@define("tensor.cast")
class Cast(TensorOp):
    source = operand(Tensor)
    output = result(Tensor)
    syntax = "$source attr-dict `:` type($source) `to` type($output)"

    def verify(self) -> None:
        super().verify()
        if not may_equal(self.source.tensor.shape, self.output.tensor.shape):
            self.fail(f"cannot cast {self.source.type} to {self.output.type}")


@define("tensor.bitcast", Trait.PURE)
class Bitcast(Op):
    source = operand(Tensor)
    output = result(Tensor)
    syntax = "$source attr-dict `:` type($source) `to` type($output)"


@define("tensor.reshape")
class Reshape(TensorOp):
    source = operand(Tensor)
    shape = operand(Tensor)
    output = result(Tensor)
    syntax = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify(self) -> None:
        super().verify()
        source, made = self.source.tensor, self.output.tensor
        if self.shape.tensor.shape != (made.rank,):
            self.fail(f"needs {made.rank} sizes, not a {self.shape.type}")
        if source.is_static and made.is_static and source.count != made.count:
            self.fail(f"cannot reshape {source} to {made}")


def _check_groups(op: Op, groups: Sequence[Sequence[int]], wide: Tensor, narrow: Tensor) -> None:
    listed = [axis for group in groups for axis in group]
    if len(groups) != narrow.rank or (groups and listed != list(range(wide.rank))):
        op.fail(f"must group the axes of {wide} in order, one group for each of {narrow}")
    for group, size in zip(groups or [range(wide.rank)], narrow.shape or (1,)):
        sizes = [wide.shape[axis] for axis in group]
        if size is not None and None not in sizes and math.prod(filter(None, sizes)) != size != 0:
            op.fail(f"cannot match {wide} with {narrow}")


@define("tensor.collapse_shape")
class CollapseShape(TensorOp):
    source = operand(Tensor)
    groups = attribute(GROUPS, key="reassociation")
    output = result(Tensor)
    syntax = "$source $groups attr-dict `:` type($source) `into` type($output)"

    def verify(self) -> None:
        super().verify()
        _check_groups(self, self.groups, self.source.tensor, self.output.tensor)


@define("tensor.expand_shape")
class ExpandShape(TensorOp):
    source = operand(Tensor)
    output_shape = operands(INDEX)
    groups = attribute(GROUPS, key="reassociation")
    static_output_shape = optional_attribute(SIZES)
    """Absent in older MLIR, where a group has at most one dynamic size."""
    output = result(Tensor)
    syntax = """$source $groups (`output_shape` ` ` mixed($output_shape, $static_output_shape^))?
        attr-dict `:` type($source) `into` type($output)"""

    def verify(self) -> None:
        super().verify()
        _check_groups(self, self.groups, self.output.tensor, self.source.tensor)
        if self.static_output_shape is not None:
            rank = self.output.tensor.rank
            check_mixed(self, "sizes", self.static_output_shape, self.output_shape, rank)


class Windowed(Op):
    """Any op on a strided window of a tensor."""

    dynamic_offsets: tuple[Value, ...]
    dynamic_sizes: tuple[Value, ...]
    dynamic_strides: tuple[Value, ...]
    static_offsets = attribute(SIZES)
    static_sizes = attribute(SIZES)
    static_strides = attribute(SIZES)
    WINDOW = """mixed($dynamic_offsets, $static_offsets) ` ` mixed($dynamic_sizes, $static_sizes)
        ` ` mixed($dynamic_strides, $static_strides)"""

    @property
    def offsets(self) -> list[Size]:
        return mixed(self.static_offsets, self.dynamic_offsets)

    @property
    def sizes(self) -> list[Size]:
        return mixed(self.static_sizes, self.dynamic_sizes)

    @property
    def strides(self) -> list[Size]:
        return mixed(self.static_strides, self.dynamic_strides)

    def kept_axes(self, part: Tensor) -> list[int]:
        """Return the window's axes that `part` has; it may leave out those of size 1."""
        kept: list[int] = []
        for axis, size in enumerate(self.static_sizes):
            wanted = part.shape[len(kept) :]
            if wanted and (size == wanted[0] or (size != 1 and None in (size, wanted[0]))):
                kept.append(axis)
            elif size != 1:
                self.fail(f"has sizes that do not match {part}")
        if len(kept) != part.rank:
            self.fail(f"has sizes that do not match {part}")
        return kept

    def check_window(self, whole: Tensor, part: Tensor) -> None:
        check_mixed(self, "offsets", self.static_offsets, self.dynamic_offsets, whole.rank)
        check_mixed(self, "sizes", self.static_sizes, self.dynamic_sizes, whole.rank)
        check_mixed(self, "strides", self.static_strides, self.dynamic_strides, whole.rank)
        self.kept_axes(part)
        window = zip(self.static_offsets, self.static_sizes, self.static_strides, whole.shape)
        for axis, (offset, size, stride, extent) in enumerate(window):
            if offset is not None and size and stride is not None and extent is not None:
                for position in (offset, offset + (size - 1) * stride):
                    if not 0 <= position < extent:
                        self.fail(f"reaches index {position} on axis {axis} of {whole}")


@define("tensor.extract_slice")
class ExtractSlice(TensorOp, Windowed):
    source = operand(Tensor)
    dynamic_offsets = operands(INDEX)
    dynamic_sizes = operands(INDEX)
    dynamic_strides = operands(INDEX)
    output = result(Tensor)
    syntax = f"$source {Windowed.WINDOW} attr-dict `:` type($source) `to` type($output)"

    def verify(self) -> None:
        super().verify()
        self.check_window(self.source.tensor, self.output.tensor)


class Inserting(Windowed):
    source = operand(Tensor)
    target = operand(Tensor)
    dynamic_offsets = operands(INDEX)
    dynamic_sizes = operands(INDEX)
    dynamic_strides = operands(INDEX)
    syntax = f"""$source `into` $target {Windowed.WINDOW} attr-dict
        `:` type($source) `into` type($target)"""

    def verify(self) -> None:
        self.check_window(self.target.tensor, self.source.tensor)


@define("tensor.insert_slice")
class InsertSlice(TensorOp, Inserting):
    output = result(same_as("target"))

    def verify(self) -> None:
        super().verify()
        Inserting.verify(self)


@define("tensor.parallel_insert_slice")
class ParallelInsertSlice(Inserting):
    """Writes to a result of the `scf.forall` around it."""


class AtPoints(TensorOp):
    """Any op on the slices that a tensor of coordinates picks, along its last axis."""

    indices: Value
    axes: tuple[int, ...]
    unique = attribute(FLAG, False)

    def check_slices(self, whole: Tensor, slices: Tensor) -> None:
        listed = self.indices.tensor.shape
        if sorted(set(self.axes) & set(range(whole.rank))) != [*self.axes] or not self.axes:
            self.fail(f"needs axes of {whole}, in increasing order")
        if listed[-1:] != (len(self.axes),):
            self.fail(f"needs {len(self.axes)} coordinates along the last axis of its indices")
        kept = [1 if axis in self.axes else size for axis, size in enumerate(whole.shape)]
        dropped = [size for axis, size in enumerate(whole.shape) if axis not in self.axes]
        if not any(may_equal((*listed[:-1], *each), slices.shape) for each in (kept, dropped)):
            self.fail(f"has slices of {slices}, which do not fit its indices and {whole}")


@define("tensor.gather")
class Gather(AtPoints):
    source = operand(Tensor)
    indices = operand(Tensor)
    axes = attribute(INTS, key="gather_dims")
    output = result(Tensor)
    syntax = """$source `[` $indices `]` `gather_dims` `(` $axes `)` (`unique` $unique^)?
        attr-dict `:` functional-type(operands, results)"""

    def verify(self) -> None:
        super().verify()
        self.check_slices(self.source.tensor, self.output.tensor)


@define("tensor.scatter")
class Scatter(AtPoints):
    source = operand(Tensor)
    target = operand(Tensor)
    indices = operand(Tensor)
    axes = attribute(INTS, key="scatter_dims")
    output = result(Tensor)
    syntax = """$source `into` $target `[` $indices `]` `scatter_dims` `(` $axes `)`
        (`unique` $unique^)? attr-dict `:` functional-type(operands, results)"""

    def verify(self) -> None:
        super().verify()
        expect_types(self, "result", self.results, [self.target.type])
        self.check_slices(self.target.tensor, self.source.tensor)


@define("tensor.pad")
class Pad(TensorOp):
    source = operand(Tensor)
    dynamic_low = operands(INDEX)
    dynamic_high = operands(INDEX)
    static_low = attribute(SIZES)
    static_high = attribute(SIZES)
    nofold = attribute(FLAG, False)
    output = result(Tensor)
    body = block()
    syntax = """$source (`nofold` $nofold^)? `low` mixed($dynamic_low, $static_low)
        `high` mixed($dynamic_high, $static_high) $body attr-dict
        `:` type($source) `to` type($output)"""

    @property
    def low(self) -> list[Size]:
        return mixed(self.static_low, self.dynamic_low)

    @property
    def high(self) -> list[Size]:
        return mixed(self.static_high, self.dynamic_high)

    def verify(self) -> None:
        super().verify()
        source = self.source.tensor
        check_mixed(self, "low paddings", self.static_low, self.dynamic_low, source.rank)
        check_mixed(self, "high paddings", self.static_high, self.dynamic_high, source.rank)
        _check_generator(self)
        parts = zip(self.static_low, source.shape, self.static_high)
        padded = tuple(None if None in sizes else sum(filter(None, sizes)) for sizes in parts)
        if not may_equal(padded, self.output.tensor.shape):
            self.fail(f"gives a {source.with_shape(padded)}, not a {self.output.type}")


@define("tensor.concat")
class Concat(TensorOp):
    inputs = operands(Tensor)
    axis = attribute(INT, key="dim")
    output = result(Tensor)
    syntax = "`dim` `(` $axis `)` $inputs attr-dict `:` functional-type(operands, results)"

    def verify(self) -> None:
        super().verify()
        made, axis = self.output.tensor, self.axis
        if not self.inputs or not 0 <= axis < made.rank:
            self.fail(f"needs at least one input, and an axis of {made}")
        others = (*made.shape[:axis], None, *made.shape[axis + 1 :])
        for value in self.inputs:
            if (
                not may_equal(value.tensor.shape, others)
                or value.tensor.element is not made.element
            ):
                self.fail(f"cannot join {value.type} into {made}")
        sizes = [value.tensor.shape[axis] for value in self.inputs]
        if None not in sizes and made.shape[axis] not in (None, sum(filter(None, sizes))):
            self.fail(f"has inputs whose sizes along axis {axis} do not add up to {made}")
