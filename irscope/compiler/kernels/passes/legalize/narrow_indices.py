"""The `narrow-indices` pass."""

from irscope.compiler.backends.interface import argument_words
from irscope.compiler.kernels.passes.legalize.terms import Terms
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.dialects import arith, flow, memref
from irscope.ir.types import I64, INDEX, element_of, like

MAX_INDEX = 2**31 - 1


class NarrowIndices(KernelPass, name="narrow-indices"):
    """Where a kernel computes `index` in 32 bits, saturate what comes in, and store 64 bits.

    An index that is out of range then stays out of range, where its low word might not be.
    """

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        if kernel.index_bits == 32:
            for op in kernel.body.ops:
                if isinstance(op, flow.Buffer) and op.buffer.memref.element is INDEX:
                    _widen(op, rw)
            _saturate(kernel, rw)


def _widen(binding: flow.Buffer, rw: PassRewriter) -> None:
    rw.retype(binding.buffer, binding.buffer.memref.with_element(I64))
    for access in list(binding.buffer.users):
        assert isinstance(access, memref.Access)
        rw.before(access)
        if access.results:
            loaded = rw.clone(access, {}).result
            loaded.type = like(loaded.type, I64)
            rw.replace(access, rw(arith.IndexCast, loaded, type=access.result.type))
        else:
            value = access.operands[0]
            rw.update(access, value=rw(arith.IndexCast, value, type=like(value.type, I64)))


def _saturate(kernel: flow.Kernel, rw: PassRewriter) -> None:
    terms = Terms(rw, kernel)
    for op in kernel.walk():
        if (
            not op.results
            or getattr(op.results[0].type, "element", op.results[0].type) is not INDEX
        ):
            continue
        if isinstance(op, arith.Cast) and element_of(op.input.type) is I64:
            rw.before(op)
            wide = terms(op.input)
            if isinstance(op, arith.IndexCastUI):
                rw.update(op, input=wide.op(arith.MinUI, MAX_INDEX).value)
            else:
                rw.update(
                    op, input=wide.op(arith.MinSI, MAX_INDEX).op(arith.MaxSI, ~MAX_INDEX).value
                )
        elif (
            isinstance(op, arith.Constant)
            and abs(number := arith.integer_of(op.output) or 0) > MAX_INDEX
        ):
            rw.replace(
                op, terms.constant(max(min(number, MAX_INDEX), ~MAX_INDEX), op.output.type).value
            )
    for argument, words in zip(kernel.body.arguments, argument_words(kernel)):
        if argument.type is INDEX and argument.users:
            rw.at_start(kernel.body).origins = kernel.origins
            terms = Terms(rw, kernel)  # the constants made so far lie after this place
            low, high = (terms(rw(flow.Word, position=word)) for word in words)
            narrow = high.equals(low >> 31).choose(low, high >> 31 ^ MAX_INDEX)
            rw.replace_uses(argument, narrow.cast(arith.IndexCast, INDEX).value)
