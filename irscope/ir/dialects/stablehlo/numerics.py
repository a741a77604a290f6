"""Contractions, windows, sorting, linear algebra and random numbers."""

from typing import Any, ClassVar

from irscope.ir.core import Op
from irscope.ir.dialects.stablehlo.base import MANY, HloOp, Worded, hlo
from irscope.ir.dialects.stablehlo.kinds import (
    LAYOUTS,
    PAIRS,
    PRECISIONS,
    Choice,
    DotAxes,
    Record,
    Truth,
)
from irscope.ir.fields import attribute, block
from irscope.ir.kinds import BOOL, INT, INTS, STRING, Bracketed, Ints, Kind, ListOf, Real
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import F32, I1


@hlo("dot")
class Dot(Worded):
    arity = 2
    precision = attribute(PRECISIONS, (), key="precision_config")
    words = {"precision": "precision_config"}


@hlo("dot_general")
class DotGeneral(Worded):
    arity = 2
    axes = attribute(Record("dot", DotAxes), key="dot_dimension_numbers")
    precision = attribute(PRECISIONS, (), key="precision_config")
    algorithm = attribute(Bracketed("stablehlo.dot_algorithm"), "")
    words = {"precision": "precision_config", "algorithm": "algorithm"}

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values, pairs = parser.operands(), list[tuple[int, ...]]()
        for word in ("batching_dims", "contracting_dims"):
            parser.accept(",")
            if not parser.accept(word):
                pairs += [(), ()]
                continue
            for separator in ("=", "x"):
                parser.expect(separator)
                pairs.append(INTS.parse(parser))
        return cls.finish(parser, values, {"dot_dimension_numbers": DotAxes(*pairs)})

    def print(self, printer: Printer) -> None:
        batching, contracting = ("{} x {}".format(*map(list, self.axes[n : n + 2])) for n in (0, 2))
        items = [printer.names(self.operands)]
        if self.axes[0]:
            items.append(f"batching_dims = {batching}")
        items += [f"contracting_dims = {contracting}", *self.word_texts(printer)]
        self.print_rest(printer, ", ".join(items), self.definition.attributes)


@hlo("einsum")
class Einsum(Worded):
    arity = 2
    equation = attribute(STRING, key="einsum_config")
    words = {"config": "einsum_config"}


@hlo("unary_einsum")
class UnaryEinsum(Einsum):
    arity = 1


@hlo("convolution")
class Convolution(Worded):
    arity = 2
    axes = attribute(LAYOUTS, key="dimension_numbers")
    strides = attribute(INTS, (), key="window_strides")
    padding = attribute(PAIRS, ())
    input_dilations = attribute(INTS, (), key="lhs_dilation")
    dilations = attribute(INTS, (), key="rhs_dilation")
    reversal = attribute(Ints(I1), (), key="window_reversal")
    groups = attribute(INT, key="feature_group_count")
    batch_groups = attribute(INT, key="batch_group_count")
    words = {"dim_numbers": "dimension_numbers"}
    _WINDOW: ClassVar[dict[str, tuple[str, Kind[Any]]]] = {
        "stride": ("window_strides", INTS),
        "pad": ("padding", PAIRS),
        "lhs_dilate": ("lhs_dilation", INTS),
        "rhs_dilate": ("rhs_dilation", INTS),
        "reverse": ("window_reversal", ListOf(Truth("a flag"))),
    }

    @classmethod
    def parse_word(cls, parser: Parser, word: str) -> dict[str, Any]:
        def setting() -> tuple[str, Any]:
            key, kind = cls._WINDOW.get(parser.word()) or parser.fail_in_op("has an unknown window")
            parser.expect("=")
            return key, kind.parse(parser)

        if word != "window":
            return super().parse_word(parser, word)
        return {key: value for key, value in parser.delimited("{", "}", setting) if value}

    def print(self, printer: Printer) -> None:
        window = ", ".join(
            f"{word} = {kind.show(self.attributes[key], printer)}"
            for word, (key, kind) in self._WINDOW.items()
            if key in self.attributes
        )
        head = (
            f"({printer.names(self.operands)}) {self.word_texts(printer)[0]}, window = {{{window}}}"
        )
        shown = ["dimension_numbers", *(key for key, _ in self._WINDOW.values())]
        self.print_rest(printer, head, shown)


@hlo("dynamic_conv")
class DynamicConvolution(Convolution):
    arity = 3


class Windowed(HloOp):
    window = attribute(INTS, (), key="window_dimensions")
    strides = attribute(INTS, (), key="window_strides")
    padding = attribute(PAIRS, ())


@hlo("reduce_window")
class ReduceWindow(Windowed):
    arity = range(2, MANY, 2)
    input_dilations = attribute(INTS, (), key="base_dilations")
    dilations = attribute(INTS, (), key="window_dilations")
    body = block()


@hlo("select_and_scatter")
class SelectAndScatter(Windowed):
    arity = 3
    select = block()
    scatter = block()


@hlo("sort")
class Sort(HloOp):
    arity = range(1, MANY)
    axis = attribute(INT, -1, key="dimension")
    comparator = block()


class BatchNorm(HloOp):
    epsilon = attribute(Real(F32))
    axis = attribute(INT, key="feature_index")


@hlo("batch_norm_inference")
class BatchNormInference(BatchNorm):
    arity = 5


@hlo("batch_norm_training")
class BatchNormTraining(BatchNorm):
    arity = 3


@hlo("batch_norm_grad")
class BatchNormGradient(BatchNorm):
    arity = 5


@hlo("fft")
class Fft(Worded):
    kind = attribute(Choice("fft_type", "FFT IFFT RFFT IRFFT"), key="fft_type")
    lengths = attribute(INTS, key="fft_length")
    words = {"type": "fft_type", "length": "fft_length"}


@hlo("cholesky")
class Cholesky(Worded):
    is_compact = True
    lower = attribute(BOOL, False)
    words = {"lower": "lower"}


@hlo("triangular_solve")
class TriangularSolve(HloOp):
    arity = 2
    left_side = attribute(BOOL)
    lower = attribute(BOOL)
    unit_diagonal = attribute(BOOL)
    transpose = attribute(Choice("transpose", "NO_TRANSPOSE TRANSPOSE ADJOINT"), key="transpose_a")


@hlo("rng")
class Rng(Worded):
    arity = 3
    distribution = attribute(Choice("rng_distribution", "UNIFORM NORMAL"), key="rng_distribution")
    words = {"distribution": "rng_distribution"}


@hlo("rng_bit_generator")
class RngBitGenerator(Worded):
    algorithm = attribute(Choice("rng_algorithm", "DEFAULT THREE_FRY PHILOX"), key="rng_algorithm")
    words = {"algorithm": "rng_algorithm"}
