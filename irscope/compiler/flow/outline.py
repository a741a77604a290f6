"""Moves each region and each scalar loop into a `flow.kernel`, and dispatches it in its place."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

from irscope.compiler.flow.limits import Limits
from irscope.compiler.flow.naming import summarize, summary
from irscope.compiler.flow.pads import BORDER
from irscope.compiler.frontends.passes import unsupported
from irscope.compiler.generics.builder import copy, is_splat, sizes_along_loops, splat_value
from irscope.compiler.generics.polynomials import Polynomial
from irscope.compiler.generics.sizes import EqualSizes, as_value, sizes_of, underlying
from irscope.compiler.optimize.simplify import SIZES
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.builder import Builder, merged_origins
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.builtin import Module, Symbol
from irscope.ir.dialects.tensor import Size, dynamic_part, static_part
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Tensor
from irscope.support.errors import CompileError
from irscope.support.origin import Origins

_SCALAR_CODE = (
    "arith.",
    "math.",
    "scf.",
    "memref.",
    "cf.assert",
    "tensor.extract",
    "linalg.",
    "flow.yield",
)


class OutlineKernels(Pass, name="outline-kernels"):
    """Separate device code from host code."""

    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        taken = set(module.symbols())
        for holder in module.body.ops:
            prefix = (
                re.sub(r"\W", "_", holder.name, flags=re.ASCII)
                if isinstance(holder, Symbol)
                else "initializer"
            )
            number = 0
            for op in holder.walk():
                if isinstance(op, flow.DispatchRegion | flow.Looped | tensor.InsertSlice):
                    if op.parent is None or (
                        isinstance(op, flow.DispatchRegion) and _update_of(op)
                    ):
                        continue
                    kernel = _Kernel(rw, op)
                    words = kernel.fill()
                    while (name := f"{prefix}_dispatch_{number}_{words}") in taken:
                        number += 1
                    kernel.finish(name, holder, self.limits)
                    taken.add(name)
                    number += 1
        SIZES.sweep(module, rw)
        for op in module.walk(flow.Reshape):
            _make_in_final_shape(rw, op)


def outline_generic(
    rw: Rewriter, op: linalg.Generic, name: str, before: Op, limits: Limits
) -> Value:
    """Outline an op that is made after `outline-kernels`, and return its dispatch's result."""
    region = rw.before(op).create(
        flow.DispatchRegion, types=[op.result.type], regions=[Block()], shared_loops=op.loop_count
    )
    with rw.inside(region.body):
        rw.move(op)
        rw.create(flow.Yield, [op.result])
    return outline(rw, region, name, before, limits)


def outline(
    rw: Rewriter, op: flow.DispatchRegion | flow.Looped, name: str, before: Op, limits: Limits
) -> Value:
    """Make a kernel of one op, and return its dispatch's result."""
    kernel = _Kernel(rw, op)
    kernel.fill()
    return kernel.finish(name, before, limits).result


def _make_in_final_shape(rw: Rewriter, op: flow.Reshape) -> None:
    """Give a dispatch's result the shape that it ends in, since only its bytes matter."""
    source, made = op.source, op.output.tensor
    dispatch = source.owner
    if isinstance(dispatch, flow.Dispatch) and not dispatch.tied:
        alike = source.tensor.is_static and made.is_static and made.element is source.tensor.element
        if alike and all(user is op or isinstance(user, flow.Dispatch) for user in source.users):
            rw.retype(source, made)
            source.origin = op.output.origin or source.origin
            rw.replace(op, source)


def _update_of(region: flow.DispatchRegion) -> tensor.InsertSlice | None:
    """Return the insertion that is the region's only use, if its kernel can write there."""
    users = [user for value in region.outputs for user in value.users]
    if len(region.outputs) != 1 or len(users) != 1 or users[0].block is not region.block:
        return None
    (user,) = users
    if not isinstance(user, tensor.InsertSlice) or user.source is not region.outputs[0]:
        return None
    target = underlying(user.target)
    reads = (value for value in (*region.captures(), user.source) if isinstance(value.type, Tensor))
    if isinstance(target.owner, tensor.Empty | tensor.Splat):
        return user
    return None if any(underlying(value) is target for value in reads) else user


class _Kernel:
    """One kernel as it is built, with what its dispatch must pass."""

    def __init__(
        self, rw: Rewriter, op: flow.DispatchRegion | flow.Looped | tensor.InsertSlice
    ) -> None:
        self.rw, self.op = rw.before(op), op
        self.origins: Origins = op.origins
        self.body = Block()
        self.build = Builder().at_end(self.body)
        self.build.origins = op.origins[:1]
        self.arguments: list[Value] = []
        self.inputs: list[Value] = []
        self.tied: list[int] = []
        self.shared_loops = 0
        self.is_attention = False
        self._scalars: dict[Value | Polynomial, Value] = {}
        self._equal = EqualSizes()
        self._bindings: dict[Value, int] = {}
        self._reads: dict[Hashable, Value] = {}
        self._fresh: list[Op] = []
        self._spent: list[Op] = []
        self._result_sizes = [size for value in op.results for size in self._host_sizes(value)]

    def fill(self) -> str:
        """Move the op's work into the kernel, and return a summary of it for the name."""
        op = self.op
        if isinstance(op, flow.Looped):
            return self._from_loops(op)
        if isinstance(op, flow.DispatchRegion):
            fused_ops, values = self._from_region(op)
            for value in values:
                self._output(self.build.create(flow.Write, value, binding=0), None)
            return op.summary or summarize(fused_ops, updates=False)
        return self._from_update(op)

    def _from_region(self, op: flow.DispatchRegion) -> tuple[list[linalg.Generic], list[Value]]:
        self.shared_loops, self.is_attention = op.shared_loops, op.is_attention
        fused_ops = [fused_op for fused_op in op.body.ops if isinstance(fused_op, linalg.Generic)]
        for fused_op in fused_ops:
            for _, _, size, extent in sizes_along_loops(self.rw, fused_op):
                self._equal.add(size, extent)
        for fused_op in fused_ops:
            self._add_fused_op(fused_op, fused_ops)
        return fused_ops, [underlying(value) for value in op.body.terminator.operands]

    def _from_update(self, op: tensor.InsertSlice) -> str:
        region = op.source.owner
        if isinstance(region, flow.DispatchRegion) and _update_of(region) is op:
            self.origins = merged_origins([region, op])
            self._spent.append(region)
            fused_ops, (value,) = self._from_region(region)
        else:
            value = copy(self.rw, op.source, sizes_of(self.rw, op.source))
            assert isinstance(value.owner, linalg.Generic)
            fused_ops, self.shared_loops = [value.owner], value.tensor.rank
            self._add_fused_op(value.owner, fused_ops)
        window = op.offsets, op.strides, sizes_of(self.rw, op.target)
        write = self.build.create(
            flow.Write,
            value,
            *([self._size(size) for size in dynamic_part(group)] for group in window),
            binding=0,
            static_offsets=static_part(window[0]),
            static_strides=static_part(window[1]),
            static_sizes=static_part(window[2]),
        )
        if (border := op.attributes.get(BORDER)) is not None:
            write.attributes["border"] = border
        self._output(write, op.target if border is None else None)
        return summarize(fused_ops, updates=border is None)

    def _from_loops(self, op: flow.Looped) -> str:
        for target, argument in zip(op.targets, op.body.arguments):
            buffer = self.build.create(
                flow.Buffer, self._sizes(target), type=argument.type, binding=0
            )
            self._output(buffer, target)
            self.rw.replace_uses(argument, buffer.buffer)
        self._rebind(op)
        for inner in op.body.ops[:-1]:
            inner.detach()
            self.build.insert(inner)
        made = op.targets[0].tensor
        return summary(op.kind, made.shape, made.element)

    def _add_fused_op(self, fused_op: linalg.Generic, fused_ops: Sequence[Op]) -> None:
        operands = []
        for value, argument in zip(fused_op.operands, fused_op.body.arguments):
            is_start = argument.index >= len(fused_op.inputs) and bool(fused_op.reduction_loops)
            if value.owner in fused_ops:
                operands.append(value)
            elif is_splat(value) and (is_start or argument.users):
                scalar = self._scalar(splat_value(self.rw, value))
                operands.append(
                    self.build(linalg.Fill, [scalar], [self._empty(value)], type=value.type)
                )
            elif argument.users or is_start:
                operands.append(self._read(value))
            else:
                operands.append(self._empty(value))
        self._rebind(fused_op)
        self.rw.set_operands(fused_op, operands)
        fused_op.detach()
        self.build.insert(fused_op)

    def _rebind(self, op: Op) -> None:
        """Have the scalar code within `op` use the kernel's own values."""
        inside = op.walk()
        if strange := [each for each in inside if not _is_scalar_code(each)]:
            raise unsupported(strange)
        outside = [value for value in op.captures() if value.block is not self.body]
        own = {v: self._read(v) if isinstance(v.type, Tensor) else self._scalar(v) for v in outside}
        for inner in inside:
            if any(value in own for value in inner.operands):
                self.rw.set_operands(inner, [own.get(value, value) for value in inner.operands])

    def _scalar(self, value: Value) -> Value:
        if value not in self._scalars:
            if isinstance(value.owner, arith.Constant):
                self._scalars[value] = self.build.clone(value.owner, {}).output
            elif value.type is INDEX:
                return self._size(value)
            else:
                self._scalars[value] = self._argument(value)
        return self._scalars[value]

    def _size(self, value: Value) -> Value:
        """Return a size as an argument, so that the count of workgroups can depend on it."""
        key = self._equal.find(value)
        if key not in self._scalars:
            self._scalars[key] = self._argument(value)
        return self._scalars[key]

    def _argument(self, value: Value) -> Value:
        self.arguments.append(value)
        return self.body.add_argument(value.type)

    def _sizes(self, value: Value) -> list[Value]:
        return [self._size(size) for size in self._host_sizes(value)]

    def _host_sizes(self, value: Value) -> list[Value]:
        sizes: Sequence[Size] = sizes_of(self.rw, value)
        return [as_value(self.rw, sizes[axis]) for axis in value.tensor.dynamic_axes]

    def _empty(self, like: Value) -> Value:
        return self.build(tensor.Empty, self._sizes(like), type=like.type)

    def _read(self, value: Value) -> Value:
        source, sizes = underlying(value), self._sizes(value)
        key = source, value.type, *sizes
        if key not in self._reads:
            binding = self._bindings.setdefault(source, len(self.inputs))
            if binding == len(self.inputs):
                self.inputs.append(source)
            self._reads[key] = self.build(flow.Read, sizes, type=value.type, binding=binding)
        return self._reads[key]

    def _output(self, op: Op, target: Value | None) -> None:
        """Have `op` bind the next result, which starts as `target`."""
        if target is None or isinstance(underlying(target).owner, tensor.Empty):
            self.tied.append(-1)
            self._fresh.append(op)
        else:
            self.tied.append(len(self.inputs))
            op.attributes["binding"] = len(self.inputs)
            self.inputs.append(target)

    def finish(self, name: str, holder: Op, limits: Limits) -> flow.Dispatch:
        rw, op = self.rw, self.op
        for number, binder in enumerate(self._fresh):
            binder.attributes["binding"] = len(self.inputs) + number
        bindings = len(self.inputs) + len(self._fresh)
        for count, most, what in (
            (bindings, limits.tensors, "tensors"),
            (len(self.arguments), limits.scalars, "scalars"),
        ):
            if count > most:
                raise CompileError(
                    f"this op needs {count} {what}; a kernel for {limits.target_name} takes {most}",
                    at=next(iter(op.origins), None),
                    hint="split it into ops with fewer operands",
                )
        self.build.create(flow.Return)
        rw.origins = self.origins
        dispatch = rw.create(
            flow.Dispatch,
            self.arguments,
            self.inputs,
            self._result_sizes,
            types=[value.type for value in op.results],
            kernel=name,
            tied=tuple(self.tied) if max(self.tied) >= 0 else (),
        )
        rw.replace(op, dispatch.outputs)
        for spent in self._spent:
            rw.erase(spent)
        rw.before(holder).origins = self.origins
        rw.create(
            flow.Kernel,
            regions=[self.body],
            name=name,
            visibility="private",
            bindings=bindings,
            shared_loops=self.shared_loops,
            is_attention=self.is_attention,
        )
        return dispatch


def _is_scalar_code(op: Op) -> bool:
    tensors = any(isinstance(value.type, Tensor) for value in op.results)
    return op.op_name.startswith(_SCALAR_CODE) and not tensors
