"""Several ops as one."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx import contractions, convolutions, norms, pointwise, recurrent
from irscope.compiler.frontends.onnx.contractions import multiplied
from irscope.compiler.frontends.onnx.operands import broadcast
from irscope.compiler.frontends.onnx.rules import rule, rules
from irscope.ir.types import I32


def plus(x: Array, *more: Array | None) -> Array:
    for term in more:
        x = x if term is None else tn.add(*broadcast(x, term))
    return x


rules(
    {
        "BiasGelu": lambda x, bias: tn.gelu(x + bias),
        "FastGelu": lambda x, bias=None: tn.gelu(plus(x, bias), approximate=True),
        "QuickGelu": lambda x, *, alpha=1.702: pointwise.swish(x, alpha=alpha),
        "SimplifiedLayerNormalization": norms.rms_norm,
    }
)


@rule("SkipLayerNormalization")
def skip_layer_norm(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Any = None,
    bias: Any = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Array, ...]:
    total = pointwise.wide_sum(x, skip, bias)
    made, middle, inverse = tn.normalize(total, -1, epsilon, scale, shift)
    return made.astype(x.dtype), middle, inverse, total.astype(x.dtype)


@rule("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Array, skip: Array, scale: Array, bias: Any = None, *, epsilon: float = 1e-12
) -> tuple[Array, ...]:
    total = pointwise.wide_sum(x, skip, bias)
    made, middle, inverse = tn.normalize(total, -1, epsilon, scale, centre=False)
    middle = tn.broadcast_to(middle, inverse.shape)
    return made.astype(x.dtype), middle, inverse, total.astype(x.dtype)


@rule("FusedMatMul")
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    def turned(x: Array, batch_is_inside: int, is_transposed: int) -> Array:
        x = tn.move_axis(x, 0, -2) if batch_is_inside else x
        return tn.swap_axes(x) if is_transposed and x.rank > 1 else x

    made = multiplied(
        turned(a, transBatchA, transA), turned(b, transBatchB, transB), tn.widened(a.dtype)
    )
    return (made * alpha).astype(a.dtype)


def _activated(x: Array, name: str, settings: Sequence[float]) -> Array:
    if name == "Clip":
        return pointwise.clip(x, *settings)
    (activate,) = recurrent.activations_named([name], settings[:1], settings[1:])
    return activate(x)


@rule("FusedConv")
def fused_convolution(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    skip: Array | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **settings: Any,
) -> Array:
    made = plus(convolutions.convolution(x, weight, bias, **settings), skip)
    return _activated(made, activation, activation_params) if activation else made


@rule("FusedGemm")
def fused_gemm(*inputs: Any, activation: str, **settings: Any) -> Array:
    own = [settings.pop(key) for key in ("activation_alpha", "activation_beta") if key in settings]
    return _activated(contractions.gemm(*inputs, **settings), activation, own)


@rule("EmbedLayerNormalization")
def embed(
    tokens: Array,
    segments: Any,
    words: Array,
    places: Array,
    kinds: Array | None,
    scale: Array,
    shift: Array,
    mask: Array | None = None,
    positions: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Array, ...]:
    """Return the normalized embeddings, and then the length of each sequence."""
    tb = tokens.builder
    positions = tn.iota(tb, tokens.shape[1], I32) if positions is None else positions
    pairs = (words, tokens), (places, positions), (kinds, segments)
    rows = (tn.take(table, at, 0, "check") for table, at in pairs if table is not None)
    total = pointwise.wide_sum(*rows)
    lengths = (
        tb.full(tokens.shape[:1], 0, I32)
        if mask is None
        else tn.reduce_sum(tn.equal(mask, 1).astype(I32), 1)
    )
    made = tn.normalize(total, -1, epsilon, scale, shift)[0]
    return made.astype(words.dtype), lengths, total.astype(words.dtype)
