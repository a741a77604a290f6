"""Lowers ops on tensors to ops on resources, which are bytes of a known size."""

from collections.abc import Sequence
from functools import singledispatchmethod
from itertools import islice
from typing import Any

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import (
    Host,
    edges_from,
    erase_dead,
    host_code,
    host_ops,
    is_entry_point,
    set_signature,
)
from irscope.compiler.stream.devices import assigned_device
from irscope.compiler.stream.entry_points import callers_signature
from irscope.compiler.stream.scalars import Scalars, known
from irscope.compiler.stream.table import Table
from irscope.compiler.stream.tensors import Shape, Shapes, part_types, passed_types
from irscope.compiler.stream.variables import split_globals
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, cf, check, flow, flow_tensor, func, hal, stream, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import dynamic_part
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, INDEX, Tensor

MAX_WHOLE_DOWNLOAD_SIZE = 4096
"""A tensor up to this size is copied once for all the elements that the host reads."""


class ConvertToStream(Pass, name="convert-to-stream"):
    """Turn each tensor into a resource and its dimensions, and check the callers' arguments."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        table = Table(module)
        hosts = host_code(module)
        dim_globals = split_globals(module, table, rw)
        for host in hosts:
            _Conversion(host, table, dim_globals, rw).run()
            erase_dead(host, rw)


class _Conversion:
    def __init__(
        self, host: Host, table: Table, dim_globals: dict[str, list[str]], rw: Rewriter
    ) -> None:
        self.host, self.dim_globals, self.rw = host, dim_globals, rw
        self.scalars = Scalars(host, rw)
        self.measure = Shapes(host, self.scalars, table)
        self.resources: dict[Value, Value] = {}
        self.shapes: dict[Value, Shape] = {}
        self.replaced: list[Op] = []
        self.device = 0
        self.arguments: dict[int, Value] = {}
        """The resources that a public function's caller gave, by position."""
        self.overwrites: list[flow.Overwrite] = []

    def run(self) -> None:
        host, rw, ops = self.host, self.rw, host_ops(self.host)
        split = host.body.blocks[is_entry_point(host) :]
        for block in split:
            self._split_arguments(block)
        if is_entry_point(host):
            self._import_arguments(host, ops[0])
        for op in ops:
            if isinstance(op, func.Return) and self.overwrites:
                self._overwrite_arguments(op)
            if any(isinstance(value.type, Tensor) for value in (*op.operands, *op.results)):
                self.device = assigned_device(op)
                rw.before(op)
                self._convert(op)
                if not isinstance(op, cf.Branching | func.Return):
                    self.replaced.append(op)
        for op in reversed(self.replaced):
            rw.erase(op)
        for block in split:
            block.remove_arguments([v.index for v in block.arguments if v in self.shapes])
        if isinstance(host, func.Function):
            self._set_signature(host)

    def _set_signature(self, function: func.Function) -> None:
        results = function.signature.results
        if not function.is_public:
            return set_signature(function, passed_types(results), self.rw)
        for value in function.entry.arguments:
            if value in self.shapes:
                self.rw.retype(value, hal.BUFFER_VIEW)
        views = (hal.BUFFER_VIEW if isinstance(type, Tensor) else type for type in results)
        set_signature(function, views, self.rw)

    def _split_arguments(self, block: Block) -> None:
        for value in list(block.arguments):
            if isinstance(value.type, Tensor):
                resource, _, *dims = map(block.add_argument, part_types(value.type))
                self.rw.origins = block.terminator.origins
                self._define(value, resource, dims)

    def _import_arguments(self, function: func.Function, first: Op) -> None:
        self.rw.before(first).origins = function.origins
        for value, type in zip(function.entry.arguments, callers_signature(function).inputs):
            if isinstance(type, Tensor):
                resource, *dims = self.rw.create(
                    stream.Import,
                    value,
                    label=f"input {value.index} of @{function.name} must be a {type}",
                    tensor_type=type,
                    types=[stream.RESOURCE, *[INDEX] * len(type.dynamic_axes)],
                ).results
                self._define(value, resource, dims)
                self.arguments[value.index] = resource

    def _define(self, value: Value, resource: Value, dims: Sequence[Value] = ()) -> None:
        self.resources[value] = resource
        self.shapes[value] = Shape(value.tensor, dims, self.rw.origins)

    def _bytes(self, value: Value) -> Value:
        return self.measure.bytes(self.shapes[value])

    def _make(self, kind: type[stream.Single], shape: Shape, *groups: Any) -> Value:
        size, number = self.measure.bytes(shape), self.measure.number(shape)
        return self.rw(kind, [size], *groups, tensors=[number], device=self.device)

    def _produce(
        self, op: Op, dims: Sequence[Value], kind: type[stream.Single], *groups: Any
    ) -> None:
        shape = self.shapes[op.result] = Shape.of_result(op.result, dims, op.origins)
        self.resources[op.result] = self._make(kind, shape, *groups)

    def _passed(self, values: Sequence[Value]) -> list[Value]:
        passed = [value for value in values if value not in self.shapes]
        for value in values:
            if value in self.shapes:
                passed += [self.resources[value], self._bytes(value), *self.shapes[value].dims]
        return passed

    def _export(self, values: Sequence[Value], types: Sequence[object]) -> list[Value]:
        """Return values as the caller gets them.

        The views are made together, after all that they need, so one wait serves them all.
        """
        parts = {}
        for value in filter(self.shapes.__contains__, values):
            resource, shape = self.resources[value], self.shapes[value]
            if isinstance(resource.owner, stream.Constant | util.GlobalLoad):
                # The caller may write to a result.
                resource = self._make(stream.Clone, shape, resource, self.scalars.of(0))
            parts[value] = resource, self._bytes(value), shape.dims
        return [
            self.rw(stream.Export, *parts[value], tensor_type=type) if value in parts else value
            for value, type in zip(values, types)
        ]

    def _overwrite_arguments(self, end: func.Return) -> None:
        """Write results over their arguments.

        This comes last, once nothing reads them, and nothing that is still needed can be one.
        """
        rw, resources, self.device = self.rw.before(end), self.resources, 0
        needed = [op.value for op in self.overwrites] + [v for v in end.values if v in resources]
        for value in needed:
            if not isinstance(resources[value].owner, stream.Async):
                start = self.scalars.of(0)
                resources[value] = self._make(
                    stream.Clone, self.shapes[value], resources[value], start
                )
        rw.create(stream.Settle, [resources[value] for value in needed])
        copies = []
        for op in self.overwrites:
            rw.origins, target = op.origins, self.arguments[op.argument]
            copies.append(
                self._make(stream.Overwrite, self.shapes[op.value], resources[op.value], target)
            )
        rw.create(stream.Settle, copies)
        self.overwrites = []

    @singledispatchmethod
    def _convert(self, op: Op) -> None:
        op.fail("works on tensors in host code, where only dispatches can")

    @_convert.register
    def _constant(self, op: arith.Constant) -> None:
        assert isinstance(op.value, Elements)
        shape = self.shapes[op.output] = Shape.of_result(op.output, (), op.origins)
        self.resources[op.output] = self.rw(
            stream.Constant, value=op.value, tensor=self.measure.number(shape), device=self.device
        )

    @_convert.register
    def _empty(self, op: tensor.Empty) -> None:
        self._produce(op, op.dynamic_sizes, stream.Empty)

    @_convert.register
    def _splat(self, op: tensor.Splat) -> None:
        self._produce(op, op.dynamic_sizes, stream.Splat, self.scalars.words(op.value)[0])

    @_convert.register
    def _from_elements(self, op: tensor.FromElements) -> None:
        words = [word for element in op.elements for word in self.scalars.words(element)]
        self._produce(op, (), stream.Words, words)

    @_convert.register
    def _transfer(self, op: flow.Transfer) -> None:
        source, dims = self.resources[op.source], self.shapes[op.source].dims
        self._produce(op, dims, stream.Transfer, source, self.scalars.of(0))

    @_convert.register
    def _reshape(self, op: flow.Reshape) -> None:
        self.rw.origins = self.shapes[op.source].origins
        self._define(op.result, self.resources[op.source], op.dynamic_sizes)

    @_convert.register
    def _barrier(self, op: util.OptimizationBarrier) -> None:
        for value, output in zip(op.inputs, op.outputs):
            if value in self.shapes:
                self.resources[output] = self.resources[value]
                self.shapes[output] = self.shapes[value]
            else:
                self.rw.replace_uses(output, value)

    @_convert.register
    def _dim(self, op: tensor.Dim) -> None:
        sizes, axis = self.shapes[op.source].sizes, known(op.axis)
        if not 0 <= (axis or 0) < len(sizes):
            op.fail(f"asks for a dimension that a {op.source.type} does not have")
        size = self.scalars.of(sizes[axis or 0])
        for other in range(1, len(sizes) if axis is None else 0):
            matches = self.rw(arith.CmpI, op.axis, self.scalars.of(other), predicate="eq")
            size = self.scalars.apply(arith.Select, matches, sizes[other], size)
        self.rw.replace_uses(op.output, size)

    @_convert.register
    def _select(self, op: arith.Select) -> None:
        if op.condition in self.shapes:
            op.fail("chooses element by element in host code, where only dispatches can")
        sides = [(self.resources[side], *self.shapes[side].dims) for side in op.operands[1:]]
        resource, *dims = (
            first if first is second else self.rw(arith.Select, op.condition, first, second)
            for first, second in zip(*sides)
        )
        self._define(op.output, resource, dims)

    @_convert.register
    def _extract(self, op: tensor.Extract) -> None:
        scalars, shape, source = self.scalars, self.shapes[op.source], self.resources[op.source]
        offset = zero = scalars.of(0)
        for size, index in zip(shape.sizes, op.indices):
            offset = scalars.add(scalars.product([offset, size]), index)
        element = shape.type.element
        offset = scalars.product([offset, element.bytes])
        if shape.type.is_static and shape.type.count * element.bytes <= MAX_WHOLE_DOWNLOAD_SIZE:
            copy = scalars.once(source, lambda: self._download(source, shape))
        else:
            one = Shape(Tensor((), element), (), op.origins)
            copy, offset = self._make(stream.Download, one, source, offset), zero
        self.rw.replace_uses(op.output, self.rw(stream.Load, copy, offset, type=element))

    def _download(self, source: Value, shape: Shape) -> Value:
        """Copy a tensor to the host as early as can be, so that it is submitted with the work that
        makes it.
        """
        with self.rw.detour():
            if isinstance(source.owner, stream.Async) and source.block is self.rw.block:
                self.rw.after(source.owner)
            return self._make(stream.Download, shape, source, self.scalars.of(0))

    @_convert.register
    def _dispatch(self, op: flow.Dispatch) -> None:
        inputs, outputs = op.inputs, op.outputs
        for value in outputs:
            dims = dynamic_part(op.output_sizes(value))
            self.shapes[value] = Shape.of_result(value, dims, op.origins)
            self.shapes[value].iteration = op.iteration
        made = self.rw.create(
            stream.Dispatch,
            [self._bytes(value) for value in outputs],
            op.arguments,
            [self.resources[value] for value in inputs],
            [self._bytes(value) for value in inputs],
            kernel=op.kernel,
            tied=op.tied,
            iteration=op.iteration,
            tensors=[self.measure.number(self.shapes[value]) for value in (*inputs, *outputs)],
            device=self.device,
            types=[stream.RESOURCE] * len(outputs),
        )
        self.resources.update(zip(outputs, made.results))

    @_convert.register
    def _load(self, op: util.GlobalLoad) -> None:
        dims = [self.rw(util.GlobalLoad, name=n, type=INDEX) for n in self.dim_globals[op.name]]
        self._define(op.value, self.rw(util.GlobalLoad, name=op.name, type=stream.RESOURCE), dims)

    @_convert.register
    def _store(self, op: util.GlobalStore) -> None:
        self.rw.create(util.GlobalStore, self.resources[op.value], name=op.name)
        for name, dim in zip(self.dim_globals[op.name], self.shapes[op.value].dims):
            self.rw.create(util.GlobalStore, dim, name=name)

    @_convert.register
    def _overwrite(self, op: flow.Overwrite) -> None:
        if op.argument not in self.arguments or op.block.terminator.successors:
            op.fail("must name a tensor argument of a public function, in a block that returns")
        self.overwrites.append(op)

    @_convert.register
    def _call(self, op: func.Call) -> None:
        types = passed_types([value.type for value in op.outputs])
        call = self.rw.create(func.Call, self._passed(op.arguments), callee=op.callee, types=types)
        results = iter(call.results)
        for value in sorted(op.outputs, key=lambda value: isinstance(value.type, Tensor)):
            if isinstance(value.type, Tensor):
                resource, _, *dims = islice(results, len(part_types(value.type)))
                self._define(value, resource, dims)
            else:
                self.rw.replace_uses(value, next(results))

    @_convert.register
    def _branch(self, op: cf.Branching) -> None:
        for edge in edges_from(op.block):
            edge.set_values(self._passed(edge.values), self.rw)

    @_convert.register
    def _return(self, op: func.Return) -> None:
        if is_entry_point(self.host):
            self.rw.set_operands(op, self._export(op.values, callers_signature(self.host).results))
        else:
            self.rw.set_operands(op, self._passed(op.values))

    @_convert.register
    def _trace(self, op: flow_tensor.Trace) -> None:
        views = self._export(op.values, [value.type for value in op.values])
        self.rw.create(hal.TraceViews, views, key=op.key)

    @_convert.register
    def _expect(self, op: check.Expectation) -> None:
        values = list(op.operands)
        if isinstance(op, check.ExpectEqualConstant | check.ExpectCloseConstant):
            expected = self.rw.create(arith.Constant, value=op.value, type=op.value.type)
            self._constant(expected)
            self.replaced.append(expected)
            values.append(expected.output)
        views = self._export(values, [value.type for value in values])
        if isinstance(op, check.Tolerant):
            views += [
                self.scalars.of(tolerance, F32) for tolerance in (op.absolute_tolerance, op.rtol)
            ]
        self.rw.create(stream.Expect, views, test=op.op_name.removesuffix("_const"))
