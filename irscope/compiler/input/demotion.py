"""Computes in 32 bits what the program computes in 64. Signatures and globals keep their types."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from irscope.compiler.input import f64_bits
from irscope.compiler.input.named_ops import NAMED_OPS
from irscope.compiler.input.plain_types import values_in
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.attributes import Number
from irscope.ir.builder import merged_origins
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, func, linalg, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, I32, I64, Scalar, Shaped, Type, like

Reading = Literal["signed", "unsigned", "bits", "number"]
"""How a use takes an integer: as a bound of either sign, by its low bits, or as it is."""

_RULE = "lossy-demotion"
_WIDTH_CASTS = (arith.ExtSI, arith.ExtUI, arith.TruncI, arith.ExtF, arith.TruncF)
_READINGS: dict[Reading, tuple[type[Op], ...]] = {
    "signed": (arith.MinSI, arith.MaxSI),
    "unsigned": (arith.MinUI, arith.MaxUI, arith.DivUI, arith.RemUI, arith.ShRUI, arith.UIToFP),
    "bits": (arith.AddI, arith.SubI, arith.MulI, arith.AndI, arith.OrI, arith.XOrI, arith.TruncI),
}
_BOUNDING = (arith.CmpI, arith.MinSI, arith.MaxSI, arith.MinUI, arith.MaxUI, arith.Select)


class _Demotion(Pass):
    wide: ClassVar[Scalar]
    narrow: ClassVar[Scalar]
    casts: ClassVar[tuple[type[Op], type[Op]]]
    """To the narrow type, and back."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        ops = module.walk()
        kept = {op: [v.type for v in op.operands] for op in ops if self._keeps_types(op)}
        given = [value for op in kept for value in op.results]
        for op in ops:
            if isinstance(op, func.Function) and op.body.blocks:
                given += op.entry.arguments
        given = [value for value in given if self._is_wide(value.type)]
        for op in ops:
            if isinstance(op, arith.Constant) and self._is_wide(op.output.type):
                self._narrow_constant(op, rw.before(op))
        for value in set(values_in(module)).difference(given):
            if self._is_wide(value.type):
                rw.retype(value, like(value.type, self.narrow))
        for value in given:
            self._narrow_after(value, rw)
        for op, types in kept.items():
            rw.before(op)
            pairs = zip(op.operands, types)
            operands = [v if v.type is t else self._cast(rw, v, self.wide) for v, t in pairs]
            if tuple(operands) != op.operands:
                rw.set_operands(op, operands)
        for op in ops:
            if isinstance(op, _WIDTH_CASTS) and op.input.type is op.output.type:
                rw.replace(op, op.input)
        NAMED_OPS.sweep(module, rw)

    def _cast(self, rw: Rewriter, value: Value, element: Scalar) -> Value:
        return rw(self.casts[element is self.wide], value, type=like(value.type, element))

    def _is_wide(self, type: Type) -> bool:
        return (type.element if isinstance(type, Shaped) else type) is self.wide

    def _keeps_types(self, op: Op) -> bool:
        if isinstance(op, func.Return | func.Call | util.GlobalAccess) or op.op_name[:4] == "hal.":
            return True
        if not isinstance(op, arith.Bitcast | flow.Reshape):
            return False
        return self._is_wide(op.operands[0].type) != self._is_wide(op.result.type)

    def _narrow_after(self, value: Value, rw: Rewriter) -> None:
        owner, users = value.owner, [op for op in value.users if not isinstance(op, tensor.Dim)]
        # Past the ops that measure it, whose results the conversion may need.
        following = owner.next if isinstance(owner, Op) else owner.first
        while isinstance(following, tensor.Dim | arith.Constant):
            following = following.next
        assert following is not None
        source = owner if isinstance(owner, Op) else owner.parent_op
        rw.before(following).origins = source.origins if source else ()
        if users:
            narrow = self._cast(rw, value, self.narrow)
            for user in users:
                rw.set_operands(user, [narrow if each is value else each for each in user.operands])

    def _constant(self, op: arith.Constant, numbers: Array, rw: Rewriter) -> Value:
        held, dtype = op.value, numpy_type(self.narrow)
        with np.errstate(all="ignore"):
            numbers = numbers.astype(dtype)
        if isinstance(held, Number):
            return rw.constant(numbers.item(), self.narrow)
        return rw.constant(Elements.of(held.type.with_element(self.narrow), numbers, held.name))

    def _narrow_constant(self, op: arith.Constant, rw: PassRewriter) -> None:
        raise NotImplementedError


def _numbers(op: arith.Constant) -> Array:
    held = op.value
    if isinstance(held, Number):
        return np.array([held.value], numpy_type(held.type))
    return held.array.flat[:1] if held.is_splat else held.array.reshape(-1)


class DemoteF64(_Demotion, name="demote-f64"):
    """Compute in f32 what the program computes in f64."""

    wide, narrow, casts = F64, F32, (arith.TruncF, arith.ExtF)
    target_has_f64: bool = True

    def _cast(self, rw: Rewriter, value: Value, element: Scalar) -> Value:
        if self.target_has_f64 or not isinstance(value.type, Shaped):
            return super()._cast(rw, value, element)
        return (f64_bits.widened if element is F64 else f64_bits.narrowed)(rw, value)

    def _narrow_constant(self, op: arith.Constant, rw: PassRewriter) -> None:
        numbers = _numbers(op)
        with np.errstate(all="ignore"):
            narrow = numbers.astype(np.float32)
        lost = (np.isinf(narrow) & np.isfinite(numbers)) | ((narrow == 0) & (numbers != 0))
        if lost.any():
            old, new = numbers[lost][0], narrow[lost][0]
            message = f"narrowing turned the constant {old} into {new}: f32 cannot hold it"
            rw.remark(_RULE, message, op.origins)
        rw.replace(op, self._constant(op, narrow, rw))


class DemoteI64(_Demotion, name="demote-i64"):
    """Compute in i32 what the program computes in i64."""

    wide, narrow, casts = I64, I32, (arith.TruncI, arith.ExtSI)
    truncates: bool = False
    """Keep a constant's low bits, as IREE does, however it is used."""

    def _keeps_types(self, op: Op) -> bool:
        kept = super()._keeps_types(op)
        if kept and isinstance(op, arith.Bitcast | flow.Reshape):
            op.fail("needs all 64 bits of an i64, so it cannot be demoted", "use --i64 emulate")
        return kept

    def _narrow_constant(self, op: arith.Constant, rw: PassRewriter) -> None:
        numbers = _numbers(op)
        if np.array_equal(numbers, numbers.astype(np.int32)):
            rw.replace(op, self._constant(op, numbers, rw))
            return
        uses = {user: list(_final_uses(user, op.output)) for user in op.output.users}
        self._explain(op, numbers, [use for listed in uses.values() for use in listed], rw)
        made: dict[Reading, Value] = {}
        for user, final in uses.items():
            reading = "bits" if self.truncates else _reading_of_all(final)
            if reading not in made:
                made[reading] = self._constant(op, _narrowed(numbers, reading), rw)
            rw.set_operands(user, [made[reading] if v is op.output else v for v in user.operands])
        rw.erase(op)

    def _explain(
        self, op: arith.Constant, numbers: Array, uses: list[Op], rw: PassRewriter
    ) -> None:
        """One remark, on the first use that now sees another number and could tell."""
        is_bound = any(_reading(use) in ("signed", "unsigned") for use in uses)
        for use in sorted(uses, key=lambda each: _reading(each) != "signed"):
            reading = _reading(use)
            if not self.truncates and is_bound and isinstance(use, _BOUNDING):
                continue
            narrow = _narrowed(numbers, "bits" if self.truncates else reading).astype(np.int32)
            changed = narrow != numbers
            if reading in ("unsigned", "bits"):
                changed &= narrow.view(np.uint32) != numbers
            if changed.any() and not isinstance(use, arith.TruncI):
                name = (
                    f"{use.op_name} {use.predicate}" if isinstance(use, arith.CmpI) else use.op_name
                )
                place = f" at {use.origins[0]}" if use.origins else ""
                how = f"reads it as {reading}" if reading.endswith("signed") else "uses it"
                change = f"{numbers[changed][0]} into {narrow[changed][0]}"
                message = f"narrowing turned the constant {change}, and {name}{place} {how}"
                rw.remark(_RULE, message, merged_origins([op, use]), reading == "signed")
                return


def _final_uses(user: Op, value: Value) -> Iterator[Op]:
    """Yield the ops that compute with `value`, looking past those that only carry it."""
    if isinstance(user, linalg.Generic):
        carried = [arg for each, arg in zip(user.operands, user.body.arguments) if each is value]
    elif isinstance(user, flow.Reshape | tensor.Splat | tensor.Extract | tensor.FromElements):
        carried = user.results
    else:
        carried = []
        yield user
    for each in carried:
        for later in each.users:
            yield from _final_uses(later, each)


def _reading(use: Op) -> Reading:
    if isinstance(use, arith.CmpI) and use.predicate[0] in "su":
        return "signed" if use.predicate[0] == "s" else "unsigned"
    return next((name for name, kinds in _READINGS.items() if isinstance(use, kinds)), "number")


def _reading_of_all(uses: list[Op]) -> Reading:
    readings = set(map(_reading, uses))
    return next((name for name in _READINGS if name in readings), "number")


def _narrowed(numbers: Array, reading: Reading) -> Array:
    """Return the numbers whose low 32 bits are the new constant."""
    if reading == "bits":
        return numbers
    if reading == "unsigned":
        return np.asarray(np.minimum(numbers.view(np.uint64), 2**32 - 1))
    return numbers.clip(-(2**31), 2**31 - 1)
