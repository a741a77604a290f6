"""Random tensors. They have PyTorch's distributions, but not the numbers of its generator."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Operand, Size
from irscope.compiler.frontends.torch.creation import made_type
from irscope.compiler.frontends.torch.promotion import as_array, compute, wide
from irscope.compiler.frontends.torch.rules import Call, Function, rule, rules
from irscope.ir.types import F32, I1, I64, Scalar


def _uniform(call: Call, shape: Sequence[Size], dtype: Scalar = F32) -> Array:
    return tn.random_uniform(call.tb.fresh_seed(), shape, dtype)


def _normal(call: Call, shape: Sequence[Size], dtype: Scalar) -> Array:
    return tn.random_normal(call.tb.fresh_seed(), shape, dtype)


def _integers(call: Call, low: Size, high: Size, shape: Sequence[Size], *_: Any) -> Array:
    first, second = (word.astype(I64) for word in tn.random_words(call.tb.fresh_seed(), shape))
    return tn.remainder((first << 31) ^ second, high - low) + low


def _affine(x: Array, scale: Operand, shift: Operand) -> Array:
    return compute(lambda a, b, c: a * b + c, [x, scale, shift], x.dtype, tn.widened(x.dtype))


@rule("bernoulli.p|float|Tensor", takes_call=True)
def bernoulli(call: Call, x: Array, chance: Operand, generator: None = None) -> Array:
    return (_uniform(call, x.shape) < as_array(call.tb, chance, F32)).astype(x.dtype)


@rule("exponential", takes_call=True)
def exponential(call: Call, x: Array, rate: float = 1, generator: None = None) -> Array:
    return (-tn.log1p(-_uniform(call, x.shape)) / rate).astype(x.dtype)


@rule("multinomial", takes_call=True)
def multinomial(call: Call, weights: Array, count: Size, replace: bool, generator: None) -> Array:
    weights = wide(weights)
    if not replace:
        return tn.top_k(weights / exponential(call, weights), count)[1]
    ends = tn.cumulative_sum(weights, -1)
    drawn = _uniform(call, [*weights.shape[:-1], count], weights.dtype)
    drawn *= tn.narrow(ends, -1, ends.shape[-1] - 1, 1)
    return tn.minimum(tn.count_before(ends, drawn, inclusive=True), ends.shape[-1] - 1)


def _dropped(call: Call, x: Array, chance: float, shape: Sequence[Size]) -> tuple[Array, Array]:
    kept = _uniform(call, shape) >= chance
    factor = kept.astype(tn.widened(x.dtype)) * (1 / (1 - chance) if chance < 1 else 0)
    return (wide(x) * factor).astype(x.dtype), kept


@rule("dropout native_dropout", takes_call=True)
def dropout(call: Call, x: Array, chance: float, training: bool | None) -> tuple[Array, Array]:
    if training is False or chance == 0:
        return x, call.tb.full(x.shape, True, I1)
    return _dropped(call, x, chance, x.shape)


@rule("feature_dropout", takes_call=True)
def channel_dropout(call: Call, x: Array, chance: float, training: bool) -> Array:
    shape = [*x.shape[:2], *[1] * (x.rank - 2)]
    return _dropped(call, x, chance, shape)[0] if training and chance else x


@rule("alpha_dropout feature_alpha_dropout")
def alpha_dropout(x: Array, chance: float, training: bool) -> Array:
    if training and chance:
        raise tn.MismatchError("is supported only outside training")
    return x


@rule("rrelu_with_noise_functional", takes_call=True)
def random_leak(
    call: Call, x: Array, slopes: Array, low: float, high: float, training: bool, generator: None
) -> tuple[Array, Array]:
    if not training:
        return tn.where(x > 0, x, x * ((low + high) / 2)), slopes
    slopes = tn.where(x > 0, 1, _affine(_uniform(call, x.shape, x.dtype), high - low, low))
    return x * slopes, slopes


@rule("rrelu", takes_call=True)
def rrelu(call: Call, x: Array, *settings: Any) -> Array:
    return random_leak(call, x, x, *settings)[0]


def _drawing(name: str, draw: Function) -> dict[str, Function]:
    return {
        name: lambda call, shape, code, *_: draw(call, shape, made_type(call, code)),
        f"{name}.generator": lambda call, shape, _, code, *rest: draw(
            call, shape, made_type(call, code)
        ),
        f"{name}_like": lambda call, x, code, *_: draw(
            call, x.shape, made_type(call, code, x.dtype)
        ),
    }


rules(
    {
        **_drawing("rand", _uniform),
        **_drawing("randn", _normal),
        "randint": lambda call, *operands: _integers(call, 0, *operands),
        "randint.low": _integers,
        "normal.float_float": lambda call, mean, spread, shape, _, code, *rest: _affine(
            _normal(call, shape, made_type(call, code)), spread, mean
        ),
        "random.from": lambda call, x, low, high, _: _integers(call, low, high, x.shape),
        "random.to": lambda call, x, high, _: _integers(call, 0, high, x.shape),
        "randint_like": lambda call, x, high, *_: _integers(call, 0, high, x.shape),
        "randint_like.low_dtype": lambda call, x, low, high, *_: _integers(
            call, low, high, x.shape
        ),
        "randperm": lambda call, count, *_: tn.sort(
            tn.random_words(call.tb.fresh_seed(), [count])[0]
        )[1],
        "bernoulli": lambda call, chances, generator: bernoulli(call, chances, chances),
        "uniform": lambda call, x, low, high, generator: _affine(
            _uniform(call, x.shape, x.dtype), high - low, low
        ),
        "normal": lambda call, x, mean, spread, generator: _affine(
            _normal(call, x.shape, x.dtype), spread, mean
        ),
        "normal.Tensor_Tensor|Tensor_float|float_Tensor": lambda call, *operands: _affine(
            _normal(
                call,
                tn.broadcast_shapes(*(x.shape for x in operands if isinstance(x, Array))),
                made_type(call, None),
            ),
            operands[1],
            operands[0],
        ),
    },
    takes_call=True,
)
