"""The body of a host loop, sorted by what has to compute each op once it runs in batches."""

from collections.abc import Iterable, Mapping

from irscope.compiler.cleanup.hoisting import can_run_early
from irscope.compiler.flow.limits import Limits
from irscope.compiler.generics.sizes import as_value, same_size, size_of, underlying
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, cf, flow, memref, scf, tensor, util
from irscope.ir.effects import is_dead, is_pure
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F64, Tensor
from irscope.targets import Target

_COUNTER_SCALARS = 3
"""To find its counter, a kernel is told its place in the batch, the lower bound and the step."""


class Body:
    def __init__(self, loop: scf.For) -> None:
        self.loop = loop
        self.changing = set(loop.body.arguments)
        """The values that depend on the iteration, or that only the device has."""
        self.fixed: list[Op] = []
        """The ops that are the same in every iteration. The host runs them once for a batch."""
        self.checks: list[Op] = []
        """The other assertions. The host tests them for a whole batch, before it submits that."""
        self.scalars: list[Op] = []
        """The other ops on scalars. Each kernel or check computes those that it needs."""
        self.work: list[Op] = []
        """The ops on tensors, which a batch has once for each of its iterations."""
        for op in loop.body.ops[:-1]:
            if not is_dead(op):
                self._group_of(op).append(op)

    def _group_of(self, op: Op) -> list[Op]:
        if self.changing.isdisjoint(op.operands) and not _needs_device(op):
            return self.fixed
        self.changing.update(op.results)
        if isinstance(op, cf.Assert):
            return self.checks
        makes_tensors = any(isinstance(value.type, Tensor) for value in op.results)
        return self.work if makes_tensors else self.scalars

    @property
    def dispatches(self) -> list[flow.Dispatch]:
        return [op for op in self.work if isinstance(op, flow.Dispatch)]

    def computing(self, values: Iterable[Value]) -> list[Op]:
        """Return the ops among `scalars` that these values come from, in order."""
        needed, found = set(values), []
        for op in reversed(self.scalars):
            if not needed.isdisjoint(op.results):
                found.append(op)
                needed.update(op.operands)
        return found[::-1]

    @property
    def checked(self) -> list[Op]:
        """The ops among `scalars` that the checks need."""
        return self.computing(value for op in self.checks for value in op.operands)

    def can_run_ahead(self, kernels: Mapping[str, flow.Kernel], target: Target) -> bool:
        """Return whether the same commands can run any iteration, with no word from the host."""
        limits = Limits.of(target)
        return (
            all(isinstance(value.type, Tensor) for value in self.loop.carried)
            and all(map(_can_share, self.fixed))
            and all(_is_kernel_code(op, target) for op in self.scalars)
            and not any(isinstance(op, tensor.Extract) for op in self.checked)
            and all(map(self._has_fixed_sizes, self.work))
            and all(self._can_compute_arguments(op, kernels, limits) for op in self.dispatches)
        )

    def _has_fixed_sizes(self, op: Op) -> bool:
        if isinstance(op, flow.Dispatch | flow.Reshape):
            return self.changing.isdisjoint(op.dynamic_sizes)
        only_tensors = all(isinstance(value.type, Tensor) for value in op.operands)
        return isinstance(op, util.OptimizationBarrier) and only_tensors

    def _can_compute_arguments(
        self, dispatch: flow.Dispatch, kernels: Mapping[str, flow.Kernel], limits: Limits
    ) -> bool:
        """Return whether a kernel can compute for itself the arguments that change."""
        if self.changing.isdisjoint(dispatch.arguments):
            return True
        kernel = kernels[dispatch.kernel]
        pairs = zip(kernel.body.arguments, dispatch.arguments)
        if any(_decides_size(inner) for inner, outer in pairs if outer in self.changing):
            return False
        ops = self.computing(dispatch.arguments)
        sources = {op.source for op in ops if isinstance(op, tensor.Extract)}
        # A tensor that is written over by then would have to be copied.
        if not self._overwritten_by(dispatch).isdisjoint(map(underlying, sources)):
            return False
        used = {*dispatch.arguments, *(value for op in ops for value in op.operands)}
        passed = [value for value in used - self.changing - sources if is_passed(value, ops)]
        sizes = sum(len(source.tensor.dynamic_axes) for source in sources)
        return (
            kernel.bindings + len(sources) + 1 <= limits.fused_tensors
            and len({*passed, *dispatch.arguments}) + sizes + _COUNTER_SCALARS
            <= limits.fused_scalars
        )

    def _overwritten_by(self, last: flow.Dispatch) -> set[Value]:
        """Return the tensors that the dispatches up to this one update in place."""
        dispatches = self.dispatches
        so_far = dispatches[: dispatches.index(last) + 1]
        return {underlying(op.inputs[tie]) for op in so_far for tie in op.tied if tie >= 0}


def is_passed(value: Value, ops: Iterable[Op]) -> bool:
    """Return whether a kernel that takes these ops over is given a scalar as an argument.

    A constant is given if it is an offset, so that layers which differ only so share a kernel.
    """
    if not isinstance(value.owner, arith.Constant):
        return True
    return any(isinstance(op, arith.AddI) and value in op.operands for op in ops)


def resolve_carried_sizes(loop: scf.For, rw: Rewriter) -> bool:
    """Replace each carried size that never changes by its first, and return whether all are so."""
    rw.before(loop)
    are_fixed = True
    for first, carried, last in zip(loop.initial, loop.carried, loop.body.terminator.operands):
        for axis in carried.type.dynamic_axes if isinstance(carried.type, Tensor) else ():
            start, now, after = (size_of(rw, each, axis) for each in (first, carried, last))
            if isinstance(now, Value) and (same_size(after, now) or same_size(after, start)):
                rw.replace_uses(now, as_value(rw, start))
            else:
                are_fixed = False
    return are_fixed


def _needs_device(op: Op) -> bool:
    return isinstance(op, flow.Dispatch | tensor.Extract)


def _can_share(op: Op) -> bool:
    """Return whether running an op once serves as well as running it in each iteration."""
    kinds = cf.Assert | tensor.Empty | util.GlobalLoad | util.OptimizationBarrier
    return not op.regions and (is_pure(op) or isinstance(op, kinds))


def _is_kernel_code(op: Op, target: Target) -> bool:
    """Return whether a kernel can compute a scalar. It cannot report a division by zero."""
    if not target.has_f64 and any(value.type is F64 for value in (*op.operands, *op.results)):
        return False
    is_arithmetic = isinstance(op, arith.Elementwise) and can_run_early(op)
    return is_arithmetic or isinstance(op, tensor.Extract)


def _decides_size(argument: Value) -> bool:
    """Return whether a kernel's argument gives the size of a tensor or the length of a loop.

    The host needs those, for the count of workgroups and for the limits that it checks.
    """
    pending, seen = [argument], {argument}
    for value in pending:
        for user in value.users:
            if isinstance(user, tensor.Sized | flow.Buffer | flow.Write | memref.Allocation):
                if value in user.dynamic_sizes:
                    return True
            elif isinstance(user, scf.Parallel) or (
                isinstance(user, scf.For) and value in (user.lower, user.upper, user.step)
            ):
                return True
            elif isinstance(user, arith.Elementwise) and user.result not in seen:
                seen.add(user.result)
                pending.append(user.result)
    return False
