"""Moves the host's arithmetic for a dispatch into its kernel, which then needs none from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

from irscope.compiler.flow.loops.body import is_passed
from irscope.compiler.generics.sizes import as_value, sizes_of
from irscope.ir.builder import Builder
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I64, INDEX, Type, element_of
from irscope.vm.debug_info import VARIANT_MARK

_Binder = flow.Read | flow.Write | flow.Buffer


def own_kernels(
    dispatches: Sequence[flow.Dispatch], module: Module, rw: Rewriter
) -> Iterator[flow.Kernel]:
    """Yield the kernel of each dispatch, which is a new copy if other dispatches have it too."""
    symbols, callers = (
        dict(module.symbols()),
        Counter(op.kernel for op in module.walk(flow.Dispatch)),
    )
    for dispatch in dispatches:
        kernel = symbols[dispatch.kernel]
        assert isinstance(kernel, flow.Kernel)
        callers[kernel.name] -= 1
        if callers[kernel.name]:
            names = (f"{kernel.name}{VARIANT_MARK}{number}" for number in count())
            name = next(name for name in names if name not in symbols)
            kernel = symbols[name] = rw.after(kernel).clone(kernel, {})
            rw.update(kernel, name=name)
            rw.update(dispatch, kernel=name)
        yield kernel


def compute_in_kernel(
    ops: Sequence[Op], dispatch: flow.Dispatch, kernel: flow.Kernel, rw: Rewriter
) -> None:
    """Have a kernel run these ops, and drop the arguments that they give."""
    prologue = _Prologue(ops, dispatch, kernel, rw)
    rw.before(kernel.body.ops[0])
    for op in ops:
        rw.origins = op.origins
        prologue.add(op)
    prologue.finish()


class _Prologue:
    """The start of a kernel. It computes an `index` as an `i64`: a GPU's may have 32 bits."""

    def __init__(
        self, ops: Sequence[Op], dispatch: flow.Dispatch, kernel: flow.Kernel, rw: Rewriter
    ) -> None:
        self.ops, self.dispatch, self.kernel, self.rw = ops, dispatch, kernel, rw
        self.arguments, self.inputs = list(dispatch.arguments), list(dispatch.inputs)
        self.binders = [op for op in kernel.body.ops if isinstance(op, _Binder)]
        self.values: dict[Value, Value] = {}
        """The kernel's value for each of the host's."""

    def add(self, op: Op) -> None:
        rw, type = self.rw, _wide(op.result.type)
        if isinstance(op, tensor.Extract):
            indices = [resized(rw, self._scalar(each), INDEX) for each in op.indices]
            made = resized(rw, rw(tensor.Extract, self._tensor(op.source), indices), type)
        elif isinstance(op, arith.IndexCast | arith.IndexCastUI):
            is_signed = isinstance(op, arith.IndexCast)
            made = resized(rw, self._scalar(op.input), type, is_signed=is_signed)
        else:
            made = rw.clone(op, {value: self._scalar(value) for value in op.operands}).result
            rw.retype(made, type)
        self.values[op.result] = made

    def finish(self) -> None:
        rw, dispatch, body = self.rw, self.dispatch, self.kernel.body
        made = {op.result for op in self.ops}
        dropped = [number for number, value in enumerate(self.arguments) if value in made]
        for number in dropped:
            argument = body.arguments[number]
            computed = self.values[self.arguments[number]]
            rw.replace_uses(argument, resized(rw, computed, argument.type))
        body.remove_arguments(dropped)
        # The bindings of new results come after those of the inputs.
        added = len(self.inputs) - len(dispatch.inputs)
        for op in self.binders:
            if op.binding >= len(dispatch.inputs):
                rw.update(op, binding=op.binding + added)
        rw.update(self.kernel, bindings=self.kernel.bindings + added)
        kept = [value for value in self.arguments if value not in made]
        rw.update(dispatch, arguments=kept, inputs=self.inputs)

    def _scalar(self, value: Value) -> Value:
        if value not in self.values:
            if is_passed(value, self.ops):
                self.values[value] = resized(self.rw, self._argument(value), _wide(value.type))
            else:
                number = arith.constant_of(value)
                assert number is not None
                self.values[value] = self.rw.constant(number, _wide(value.type))
        return self.values[value]

    def _argument(self, value: Value) -> Value:
        if value not in self.arguments:
            self.arguments.append(value)
            self.kernel.body.add_argument(value.type)
        return self.kernel.body.arguments[self.arguments.index(value)]

    def _tensor(self, value: Value) -> Value:
        if value not in self.values:
            with self.rw.detour():
                sizes = sizes_of(self.rw.before(self.dispatch), value)
                dynamic = [as_value(self.rw, sizes[axis]) for axis in value.tensor.dynamic_axes]
            if value not in self.inputs:
                self.inputs.append(value)
            self.values[value] = self.rw(
                flow.Read,
                [self._argument(size) for size in dynamic],
                type=value.type,
                binding=self.inputs.index(value),
            )
        return self.values[value]


def resized(build: Builder, value: Value, type: Type, *, is_signed: bool = True) -> Value:
    """Return an integer or an `index` as another such type."""
    if value.type is type:
        return value
    if INDEX in (value.type, type):
        return build(arith.IndexCast, value, type=type)
    if element_of(type).bits < element_of(value.type).bits:
        return build(arith.TruncI, value, type=type)
    return build(arith.ExtSI if is_signed else arith.ExtUI, value, type=type)


def _wide(type: Type) -> Type:
    return I64 if type is INDEX else type
