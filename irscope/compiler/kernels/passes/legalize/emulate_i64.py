"""The `emulate-i64` pass."""

from collections.abc import Iterable, Sequence
from functools import reduce

from irscope.compiler.backends.combiners import combiner_of
from irscope.compiler.backends.interface import argument_words
from irscope.compiler.kernels.passes.legalize import pairs
from irscope.compiler.kernels.passes.legalize.pairs import Pair
from irscope.compiler.kernels.passes.legalize.terms import Term, Terms
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.core import Block, Op, Trait, Value
from irscope.ir.dialects import arith, flow, memref, scf, vector
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F64, I32, I64, INDEX, MemRef, Type, Vector, element_of, like

Made = Sequence[Pair | Term]
"""What stands for each of an op's results."""


class EmulateI64(KernelPass, name="emulate-i64", optional=True):
    """Hold each i64 of a kernel in two i32 words, with the same results to the last bit."""

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        _Splitter(kernel, rw).run()


def _is_wide(value: Value) -> bool:
    return getattr(value.type, "element", value.type) is I64


class _Splitter:
    """Builds the narrow code beside the wide, which goes once nothing needs it."""

    def __init__(self, kernel: flow.Kernel, rw: Rewriter) -> None:
        self.kernel, self.rw, self.terms = kernel, rw, Terms(rw, kernel)
        self.pairs: dict[Value, Pair] = {}
        self.buffers: dict[Value, Value] = {}
        self.split_blocks: list[tuple[Block, int]] = []
        """Each with the number of its former arguments."""

    def run(self) -> None:
        rw, body = self.rw, self.kernel.body
        wide = [op for op in self.kernel.walk() if any(map(_is_wide, (*op.operands, *op.results)))]
        rw.at_start(body).origins = self.kernel.origins
        for argument, words in zip(body.arguments, argument_words(self.kernel)):
            if _is_wide(argument) and argument.users:
                self.pairs[argument] = Pair(*(self.terms(rw(flow.Word, position=n)) for n in words))
        for op in wide:
            rw.before(op)
            for result, made in zip(op.results, self.split(op)):
                if isinstance(made, Pair):
                    self.pairs[result] = made
                else:
                    rw.replace_uses(result, made.value)
        for op in reversed(wide):
            rw.erase(op)
        for block, count in self.split_blocks:
            block.remove_arguments(range(count))

    def split(self, op: Op) -> Made:
        if isinstance(op, arith.Cast):
            return [self.cast(op)]
        if isinstance(op, arith.Elementwise | arith.Widening):
            return self.arithmetic(op)
        if isinstance(op, memref.Access):
            return self.access(op)
        if op.regions or Trait.TERMINATOR in op.traits:
            return self.control_flow(op)
        match op:
            case arith.Constant():
                return [self.constant(op)]
            case flow.Buffer() | memref.Allocation():
                self.buffer(op)
                return []
            case vector.Reduction():
                words = self.pairs[op.source]
                lanes = [
                    Pair(words.low.lane(n), words.high.lane(n))
                    for n in range(op.source.shaped.count)
                ]
                return [reduce(pairs.ARITHMETIC[combiner_of(op.kind, I64)], lanes)]
            case vector.Bitcast():
                op.fail("of i64 cannot be emulated")
        return [Pair(*(self.on_half(op, half) for half in range(2)))]

    def on_half(self, op: Op, half: int) -> Term:
        """Repeat an op that only moves values on the low or the high words."""
        halves = {v: self.pairs[v][half].value for v in op.operands if _is_wide(v)}
        copy = self.rw.clone(op, halves)
        copy.result.type = like(op.result.type, I32)
        return self.terms(copy.result)

    def constant(self, op: arith.Constant) -> Pair:
        type = like(op.output.type, I32)
        if (number := arith.integer_of(op.output)) is not None:
            return Pair(*(self.terms.constant(number >> shift, type) for shift in (0, 32)))
        assert isinstance(op.value, Elements) and isinstance(type, Vector)
        words = (Elements.of(type, op.value.array >> shift) for shift in (0, 32))
        return Pair(*(self.terms(self.rw.constant(half)) for half in words))

    def arithmetic(self, op: Op) -> Made:
        inputs = [self.pairs[value] for value in op.operands if _is_wide(value)]
        if isinstance(op, arith.Select):
            return [pairs.choose(self.terms(op.condition), *inputs)]
        if isinstance(op, arith.CmpI):
            return [pairs.compare(op.predicate, *inputs)]
        if isinstance(op, arith.MulSIExtended | arith.MulUIExtended):
            high = pairs.multiply_high(*inputs, is_signed=isinstance(op, arith.MulSIExtended))
            return [pairs.multiply(*inputs), high]
        return [pairs.ARITHMETIC[type(op)](*inputs)]

    def cast(self, op: arith.Cast) -> Pair | Term:
        made = element_of(op.output.type)
        has_wide_index = self.kernel.index_bits == 64
        if not _is_wide(op.input):
            x = self.terms(op.input)
            if isinstance(op, arith.FPToSI | arith.FPToUI):
                return pairs.from_float(x)
            if isinstance(op, arith.Bitcast):
                return self.words_of_double(x)
            is_signed = isinstance(op, arith.ExtSI | arith.IndexCast)
            extend = pairs.sign_extend if is_signed else pairs.zero_extend
            if x.element is not INDEX:
                return extend(x.resize(I32, type(op)))
            low = x.cast(arith.IndexCast, I32)
            return (
                Pair(low, (x >> 32).cast(arith.IndexCast, I32)) if has_wide_index else extend(low)
            )
        words = self.pairs[op.input]
        if isinstance(op, arith.SIToFP):
            size = pairs.to_float(pairs.magnitude(words), made)
            return words.is_negative.choose(-size, size)
        if isinstance(op, arith.UIToFP):
            return pairs.to_float(words, made)
        if isinstance(op, arith.Bitcast):
            return words if made is I64 else self.double_of_words(words)
        if made is not INDEX:
            return words.low.resize(made)
        low = words.low.cast(arith.IndexCastUI, INDEX)
        return low | words.high.cast(arith.IndexCastUI, INDEX) << 32 if has_wide_index else low

    def words_of_double(self, x: Term) -> Pair:
        lanes = x if isinstance(x.type, Vector) else x.op(vector.Broadcast, type=Vector((1,), F64))
        words = lanes.op(vector.Bitcast, type=_interleaved(x.type))
        return self.take_apart(words, x.type)

    def double_of_words(self, words: Pair) -> Term:
        type = like(words.low.type, F64)
        if isinstance(type, Vector):
            return self.interleave(words).op(vector.Bitcast, type=type)
        lanes = self.interleave(words).op(vector.Bitcast, type=Vector((1,), F64))
        return lanes.lane(0)

    def buffer(self, op: flow.Buffer | memref.Allocation) -> None:
        """Make a buffer of i64 one of i32, whose last axis is twice as long."""
        old = op.buffer.memref
        *outer, last = old.shape or (1,)
        mapping: dict[Value, Value] = {}
        sizes = list(op.operands)
        if last is None:
            sizes[-1] = (self.terms(sizes[-1]) * 2).value
        copy = self.rw.clone(op, mapping)
        copy.set_operands(sizes)
        copy.buffer.type = MemRef((*outer, last and 2 * last), I32, old.shared)
        if isinstance(copy, memref.Allocation) and copy.padding:
            self.rw.update(copy, padding=2 * copy.padding)
        self.buffers[op.buffer] = copy.buffer

    def access(self, op: memref.Access) -> Made:
        rw, terms = self.rw, self.terms
        if not _is_wide(op.buffer):
            op.fail("has offsets of type i64, which cannot be emulated")
        last = terms(op.indices[-1]) * 2 if op.indices else terms.constant(0, INDEX)
        place = self.buffers[op.buffer], [*op.indices[:-1], last.value]
        known = {"alignment": getattr(op, "alignment", None) or 8}
        if isinstance(op, vector.Gather | vector.Scatter):
            offsets = [(terms(op.offsets) * 2 + half).value for half in range(2)]
            words = self.pairs[op.otherwise if isinstance(op, vector.Gather) else op.value]
            made = [
                rw.create(type(op), *place, at, op.mask, w.value) for at, w in zip(offsets, words)
            ]
            return [Pair(*(terms(half.result) for half in made))] if op.results else []
        if isinstance(op, memref.Store | vector.Store):
            rw.create(vector.Store, self.interleave(self.pairs[op.value]).value, *place, **known)
            return []
        if isinstance(op, vector.MaskedLoad | vector.MaskedStore):
            mask = self.interleave(Pair(terms(op.mask), terms(op.mask))).value
            words = self.pairs[op.otherwise if isinstance(op, vector.MaskedLoad) else op.value]
            loaded = rw.create(
                type(op), *place, mask, self.interleave(words).value, **known
            ).results
        else:
            loaded = [rw(vector.Load, *place, type=_interleaved(op.result.type), **known)]
        return [self.take_apart(terms(value), op.result.type) for value in loaded]

    def interleave(self, words: Pair) -> Term:
        """Return the words in the order that they have in memory."""
        type = _interleaved(words.low.type).with_element(words.low.element)
        if not isinstance(words.low.type, Vector):
            return self.terms(self.rw(vector.FromElements, [w.value for w in words], type=type))
        lanes = [lane // 2 + lane % 2 * type.count // 2 for lane in range(type.count)]
        return words.low.op(vector.Shuffle, words.high, lanes=lanes, type=type)

    def take_apart(self, words: Term, wide: Type) -> Pair:
        if not isinstance(wide, Vector):
            return Pair(words.lane(0), words.lane(1))
        picks = (tuple(range(half, 2 * wide.count, 2)) for half in range(2))
        type = like(wide, I32)
        return Pair(*(words.op(vector.Shuffle, words, lanes=lanes, type=type) for lanes in picks))

    def control_flow(self, op: Op) -> Made:
        operands = self.flatten(op.operands)
        counts_wide = isinstance(op, scf.For) and _is_wide(op.counter)
        if counts_wide:
            operands[:6] = self.narrow_bounds(*(self.pairs[value] for value in op.operands[:3]))
        regions = [region.take_blocks() for region in op.regions]
        made = type(op)(
            operands, _flat_types(op.results), op.attributes, regions, origins=op.origins
        )
        self.rw.insert(made)
        for block in (block for region in regions for block in region.blocks):
            old = list(block.arguments)
            self.split_blocks.append((block, len(old)))
            if counts_wide:
                lower, _, step = (self.pairs[value] for value in op.operands[:3])
                self.rw.at_start(block)
                trips = pairs.zero_extend(self.terms(block.add_argument(I32)))
                self.pairs[old.pop(0)] = pairs.add(lower, pairs.multiply(trips, step))
            new = self.group(old, [block.add_argument(type) for type in _flat_types(old)])
            for argument, words in zip(old, new):
                if isinstance(words, Pair):
                    self.pairs[argument] = words
                else:
                    self.rw.replace_uses(argument, words.value)
        return self.group(op.results, made.results)

    def narrow_bounds(self, lower: Pair, upper: Pair, step: Pair) -> list[Value]:
        """Return the bounds of a 32-bit loop that counts the trips of a wide one."""
        zero, one = (lower.low.like(number) for number in range(2))
        span = pairs.subtract(pairs.subtract(upper, lower), pairs.zero_extend(one))
        trips = pairs.divide_unsigned(span, step)[0].low + 1
        return [zero.value, pairs.compare("slt", lower, upper).choose(trips, 0).value, one.value]

    def flatten(self, values: Iterable[Value]) -> list[Value]:
        groups = (self.pairs[v] if _is_wide(v) else [self.terms(v)] for v in values)
        return [term.value for group in groups for term in group]

    def group(self, old: Iterable[Value], new: Iterable[Value]) -> Made:
        words = map(self.terms, new)
        return [Pair(next(words), next(words)) if _is_wide(v) else next(words) for v in old]


def _flat_types(values: Iterable[Value]) -> list[Type]:
    groups = ([like(v.type, I32)] * 2 if _is_wide(v) else [v.type] for v in values)
    return [type for group in groups for type in group]


def _interleaved(wide: Type) -> Vector:
    return Vector((2 * wide.count if isinstance(wide, Vector) else 2,), I32)
