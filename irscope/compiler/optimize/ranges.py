"""What a program's integers and conditions are, in the terms of the solver of inequalities.

An integer is read as signed. Arithmetic that may overflow is never taken to be exact.
"""

from collections.abc import Hashable, Sequence

from irscope.compiler.generics.builder import extents_of
from irscope.compiler.generics.sizes import underlying
from irscope.compiler.optimize.inequalities import Case, Fact, Interval, Solver
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, linalg, math, scf, tensor
from irscope.ir.dialects.tensor import Size
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, Integer, Tensor, element_of

MAX_SIZE = 2**48
"""No axis of a tensor that fits in memory is longer."""
MAX_DEPTH = 40
MAX_TABLE = 1 << 20
"""Of a constant with more elements, the least and the greatest are not looked for."""

_SIGNED_CASTS = (arith.IndexCast, arith.ExtSI, arith.TruncI)
_UNSIGNED_CASTS = (arith.IndexCastUI, arith.ExtUI)
_QUOTIENTS = (arith.DivSI, arith.DivUI, arith.FloorDivSI, arith.ShRSI, arith.ShRUI)
_NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "le": "gt", "gt": "le"}


def _limits(value: Value) -> Interval:
    element = element_of(value.type)
    half = 1 << element.bits - 1
    return Interval(-1, 1) if element is I1 else Interval(-half, half - 1)


def _union(intervals: Sequence[Interval]) -> Interval:
    return Interval(min(each.low for each in intervals), max(each.high for each in intervals))


class Ranges:
    def __init__(self, rw: Rewriter) -> None:
        self.rw, self.solver = rw, Solver()
        self._sums: dict[Hashable, Affine] = {}
        """By value, and also by what an op computes, since equal ops have not been merged yet."""
        self._depth = 0

    def holds(self, condition: Value) -> bool:
        """Return whether a condition is certain to be true, given what the solver assumes."""
        op, proves = condition.owner, self.solver.proves
        if isinstance(op, arith.AndI):
            return self.holds(op.lhs) and self.holds(op.rhs)
        if isinstance(op, arith.OrI):
            with self.solver.assuming(self.facts(op.lhs, False)):
                return self.holds(op.rhs)
        if not isinstance(op, arith.CmpI) or op.predicate == "ne":
            return bool(arith.integer_of(condition))
        left, right = map(self.sum, op.operands)
        if op.predicate == "eq":
            return proves(left - right) and proves(right - left)
        smaller, gap = _ordered(left, op.predicate[1:], right)
        return proves(gap) and (op.predicate[0] == "s" or proves(smaller))

    def facts(self, condition: Value, outcome: bool) -> list[Fact]:
        """Return what follows from a condition being true, or false."""
        op = condition.owner
        if isinstance(op, arith.AndI if outcome else arith.OrI):
            return [*self.facts(op.lhs, outcome), *self.facts(op.rhs, outcome)]
        if isinstance(op, arith.XOrI) and arith.integer_of(op.rhs):
            return self.facts(op.lhs, not outcome)
        if not isinstance(op, arith.CmpI) or op.lhs.type is I1:
            return []
        left, right = map(self.sum, op.operands)
        relation = op.predicate[-2:] if outcome else _NEGATED[op.predicate[-2:]]
        if relation in ("eq", "ne"):
            return [left - right, right - left] if relation == "eq" else []
        smaller, gap = _ordered(left, relation, right)
        if op.predicate[0] == "s":
            return [gap]
        larger = right if smaller is left else left
        # Within a select's cases, what is assumed here and now would outlive its place.
        is_natural = self.solver.interval(larger).low >= 0
        if is_natural or (not self._depth and self.solver.proves(larger)):
            return [smaller, gap]
        return []

    def sum(self, value: Size) -> Affine:
        """Return an integer as a sum of unknowns. For a tensor, that stands for any element."""
        if isinstance(value, int):
            return affine(value)
        if value not in self._sums:
            self._depth += 1
            found = self._describe(value) if self._depth < MAX_DEPTH else None
            self._depth -= 1
            self._sums[value] = self._within(_limits(value)) if found is None else found
        return self._sums[value]

    def _within(self, interval: Interval) -> Affine:
        if interval.low == interval.high:
            return affine(interval.low)
        return self.solver.declare(interval)[0]

    def _interval(self, value: Value) -> Interval:
        return self.solver.interval(self.sum(value))

    def _describe(self, value: Value) -> Affine | None:
        op = value.owner
        if isinstance(value.type, Tensor):
            return self._elements(underlying(value))
        if value.type is I1:
            return None
        if isinstance(op, Block):
            return self._argument(value, op.parent_op)
        if (number := arith.integer_of(value)) is not None:
            return affine(number)
        if isinstance(op, tensor.Extract):
            # After a failed check a kernel goes on, and its reads give 0.
            return self._within(_union([self._interval(op.source), Interval(0, 0)]))
        if (key := self._key(op)) is None:
            return None
        if key not in self._sums:
            found = self._result(op)
            self._sums[key] = self._within(_limits(value)) if found is None else found
        return self._sums[key]

    def _key(self, op: Op) -> Hashable | None:
        if isinstance(op, tensor.Dim):
            return op.source, self.sum(op.axis)
        if isinstance(op, linalg.Index):
            return op.enclosing(linalg.Structured), op.loop
        if isinstance(op, arith.Select):
            return op
        if isinstance(op, arith.Elementwise) and all(
            isinstance(value.type, Integer) for value in op.operands
        ):
            return type(op), op.operands[0].type, op.result.type, *map(self.sum, op.operands)
        return None

    def _elements(self, value: Value) -> Affine | None:
        """Return an unknown with a tensor's range and no more, since readers see other elements."""
        op = value.owner
        if isinstance(op, arith.Constant) and isinstance(held := op.value, Elements):
            if value.tensor.element is I1 or not (held.has_data and held.type.count):
                return None
            if not held.is_splat and held.type.count > MAX_TABLE:
                return None
            numbers = held.array.flat[:1] if held.is_splat else held.array
            interval = Interval(int(numbers.min()), int(numbers.max()))
            return self._within(interval) if _limits(value).holds(interval) else None
        if isinstance(op, tensor.Splat):
            return self._within(self._interval(op.value))
        if isinstance(op, linalg.Generic) and not op.reduction_loops:
            return self._within(self._interval(op.body.terminator.operands[value.index]))
        return None

    def _argument(self, value: Value, holder: Op | None) -> Affine | None:
        number = value.index
        if isinstance(holder, linalg.Generic) and number < len(holder.inputs):
            return self._within(self._interval(holder.inputs[number]))
        if isinstance(holder, scf.For) and value is holder.counter:
            return self._counter(holder.lower, holder.upper, holder.step)
        if isinstance(holder, scf.Parallel):
            return self._counter(holder.lower[number], holder.upper[number], holder.step[number])
        return None

    def _counter(self, lower: Size, upper: Size, step: Size = 1) -> Affine | None:
        first, last = self.sum(lower), self.sum(upper) - 1
        if self.solver.interval(self.sum(step)).low < 1:
            return None
        low, high = self.solver.interval(first).low, self.solver.interval(last).high
        counter, unknown = self.solver.declare(Interval(low, max(low, high)))
        unknown.facts = counter - first, last - counter
        return counter

    def _result(self, op: Op) -> Affine | None:
        if isinstance(op, tensor.Dim):
            return self._within(Interval(0, MAX_SIZE))
        if isinstance(op, linalg.Index):
            generic = op.enclosing(linalg.Generic)
            return self._counter(0, extents_of(self.rw, generic)[op.loop]) if generic else None
        if isinstance(op, arith.Select):
            condition, *sides = op.operands
            pairs = zip(sides, (True, False))
            return self._one_of([Case(self.sum(v), self.facts(condition, on)) for v, on in pairs])
        if isinstance(op, math.CountLeadingZeros):
            return self._leading_zeros(op.operands[0])
        operands = [self.sum(value) for value in op.operands]
        if isinstance(op, _SIGNED_CASTS):
            return self._wrapping(operands[0], op.result)
        if isinstance(op, _UNSIGNED_CASTS):
            return self._zero_extended(op.operands[0], op.result)
        return self._binary(op, *operands) if len(operands) == 2 else None

    def _leading_zeros(self, source: Value) -> Affine:
        bits, (low, high) = element_of(source.type).bits, self._interval(source)
        return self._within(Interval(bits - high.bit_length() if low >= 0 else 0, bits))

    def _zero_extended(self, source: Value, result: Value) -> Affine:
        exact, bits = self.sum(source), element_of(source.type).bits
        if self.solver.interval(exact).low >= 0 or bits >= element_of(result.type).bits:
            return self._wrapping(exact, result)
        return self._within(Interval(0, (1 << bits) - 1))

    def _binary(self, op: Op, left: Affine, right: Affine) -> Affine | None:
        first, second = self.solver.interval(left), self.solver.interval(right)
        are_natural = first.low >= 0 and second.low >= 0
        match op:
            case arith.AddI():
                return self._wrapping(left + right, op.result)
            case arith.SubI():
                return self._wrapping(left - right, op.result)
            case arith.MulI() if left.is_constant or right.is_constant:
                return self._wrapping(left * right, op.result)
            case arith.MulI():
                corners = [one * other for one in first for other in second]
                product = Interval(min(corners), max(corners))
                return self._within(product) if _limits(op.result).holds(product) else None
            case arith.MinSI() | arith.MaxSI():
                return self._extremum(left, right, least=isinstance(op, arith.MinSI))
            case arith.MinUI() | arith.MaxUI() if are_natural:
                return self._extremum(left, right, least=isinstance(op, arith.MinUI))
            case arith.MinUI() | arith.AndI() if first.low >= 0 or second.low >= 0:
                return self._up_to(right if second.low >= 0 else left)
            case arith.RemUI() if second.low > 0:
                return self._up_to(right - 1)
            case arith.RemSI() if second.low > 0:
                if first.low >= 0:
                    return self._up_to(right - 1)
                return self._within(Interval(1 - second.high, second.high - 1))
        if isinstance(op, _QUOTIENTS) and right.is_constant:
            return self._quotient(op, left, right.constant)
        return None

    def _quotient(self, op: Op, dividend: Affine, divisor: int) -> Affine | None:
        low, high = self.solver.interval(dividend)
        if isinstance(op, arith.ShRSI | arith.ShRUI):
            divisor = 1 << divisor if 0 <= divisor < element_of(op.result.type).bits else 0
        rounds_down = low >= 0 or isinstance(op, arith.FloorDivSI | arith.ShRSI)
        if divisor <= 0 or not rounds_down:
            return None
        quotient, unknown = self.solver.declare(Interval(low // divisor, high // divisor))
        remainder = dividend - quotient * divisor
        unknown.facts = remainder, affine(divisor - 1) - remainder
        return quotient

    def _wrapping(self, exact: Affine, result: Value) -> Affine:
        if _limits(result).holds(self.solver.interval(exact)):
            return exact
        term, unknown = self.solver.declare(_limits(result))
        unknown.unwrapped = exact
        return term

    def _up_to(self, bound: Affine) -> Affine:
        term, unknown = self.solver.declare(Interval(0, self.solver.interval(bound).high))
        unknown.facts = [bound - term]
        return term

    def _extremum(self, left: Affine, right: Affine, *, least: bool) -> Affine:
        pick, sign = (min, 1) if least else (max, -1)
        ends = zip(self.solver.interval(left), self.solver.interval(right))
        term, unknown = self.solver.declare(Interval(*map(pick, ends)))
        unknown.facts = (left - term) * sign, (right - term) * sign
        unknown.cases = Case(left, [(right - left) * sign]), Case(right, [(left - right) * sign])
        return term

    def _one_of(self, cases: Sequence[Case]) -> Affine:
        interval = _union([self.solver.interval(case.value) for case in cases])
        term, unknown = self.solver.declare(interval)
        unknown.cases = cases
        return term


def _ordered(left: Affine, relation: str, right: Affine) -> tuple[Affine, Fact]:
    """Return the smaller side of `lt`, `le`, `gt` or `ge`, and the comparison as a fact."""
    smaller, larger = (left, right) if relation[0] == "l" else (right, left)
    return smaller, larger - smaller - (1 if relation in ("lt", "gt") else 0)
