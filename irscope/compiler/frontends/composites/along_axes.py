"""The ops that work along one axis: softmax, scan, sort, top-k and a stage of an FFT."""

from collections.abc import Sequence
from functools import partial

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.composites.rules import call_body, rule, with_shape
from irscope.ir.dialects import arith
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.dialects.linalg.along_axes import Softmax
from irscope.ir.types import INDEX


@rule(Softmax)
def softmax(op: Softmax, x: Array, output: Array) -> list[Array]:
    return [tn.softmax(x, op.axis)]


@rule(extensions.Scan)
def scan(op: extensions.Scan, x: Array, output: Array, accumulator: Array) -> list[Array]:
    """Return the running values, and the last of them in each row."""
    x = with_shape(x, output.shape)
    accumulator = with_shape(accumulator, tn.replaced(x.shape, op.axis))
    combine, start = partial(call_body, op.body), None if op.inclusive else accumulator
    running = tn.scan_in_order(combine, x, start, op.axis, exclusive=not op.inclusive)
    is_empty = tn.equal(x.builder.scalar(x.shape[op.axis], INDEX), 0)
    lasts = tn.branch(is_empty, lambda: [accumulator], lambda: [tn.select(running, op.axis, -1)])
    return [running, *lasts]


@rule(extensions.Sort)
def sort(op: extensions.Sort, *operands: Array) -> list[Array]:
    return _sorted(op, operands[: len(op.outputs)])


@rule(extensions.TopKV2)
def top_k(op: extensions.TopKV2, *operands: Array) -> list[Array]:
    arrays, outputs = list(operands[: len(op.inputs)]), operands[len(op.inputs) :]
    if len(outputs) > len(arrays):
        arrays.append(tn.positions(arrays[0], op.axis, outputs[1].dtype))
    return [
        with_shape(tn.narrow(x, op.axis, 0, outputs[0].shape[op.axis]), output.shape)
        for x, output in zip(_sorted(op, arrays), outputs)
    ]


def _sorted(op: extensions.AlongAxis, arrays: Sequence[Array]) -> list[Array]:
    def holds(first: Sequence[Array], second: Sequence[Array]) -> Array:
        scalars = [scalar for pair in zip(first, second) for scalar in pair]
        return call_body(op.body, *scalars[: len(op.body.arguments)])

    def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
        """Return a strict order, whether the body is `<` or `<=`."""
        return holds(first, second) & ~holds(second, first)

    return tn.sort_by(precedes, [with_shape(x, arrays[0].shape) for x in arrays], op.axis)


@rule(extensions.FFT)
def fft_stage(op: extensions.FFT, _: Array, *operands: Array) -> list[Array]:
    stage = arith.integer_of(op.inputs[0])
    if stage is None or stage < 1:
        raise MismatchError("needs a constant stage of 1 or more")
    *given, real, imaginary = operands
    half, twiddles = 1 << stage - 1, None
    if given:
        twiddles = tn.make_complex(*(with_shape(part, [half]) for part in given))
    made = tn.fft_stage(tn.make_complex(real, with_shape(imaginary, real.shape)), half, twiddles)
    return [tn.real(made), tn.imag(made)]
