"""Records PyTorch's results where a short cut shows: in tails, and at the ends of a type's range.

python -m tools.make_torch_extremes tests/data/torch/extremes.jsonl.xz
"""

import json
import lzma
import math
import sys

import torch
from torch import bfloat16, complex64, float16, float32, float64, int8, int32, int64, tensor, uint8

from tools.make_torch_samples import Recorder

aten = torch.ops.aten
ODD = 2**24 + 1
"""The first integer that f32 lacks."""


def tails():
    for dtype, tiny in (float32, 1e-37), (float64, 1e-300):
        eps = torch.finfo(dtype).eps
        low = [
            0,
            tiny * 1e-7,
            tiny,
            1e-20,
            1e-8,
            1e-7,
            4.9e-7,
            5.1e-7,
            1e-6,
            1e-4,
            0.01,
            0.1,
            0.2,
            0.3,
            0.5 - eps,
            0.5,
        ]
        shares = tensor([*low, 0.5 + eps, 0.8, 0.99, 1 - 1e-5, 1 - eps, 1, -0.1, 2], dtype=dtype)
        yield aten.special_ndtri, shares
        yield aten.erfinv, torch.cat([shares, -shares])
        yield aten.special_entr, shares
        near = [root + gap for root in (1, 2) for gap in (-0.4, -1e-2, -1e-5, 1e-6, 1e-3, 0.45)]
        yield aten.lgamma, tensor([*near, 1e-20, -1e-20, 0, -1, 2.6, 3.5, 1e30], dtype=dtype)
        yield aten.digamma, tensor([0, -0.0, -1, 1e-20, -1e-20, 1e30], dtype=dtype)
        sizes = [1e-30, 1e-8, 1e-3, 9, 20, 60, 1e20]
        x = tensor([*sizes, *(-size for size in sizes), math.inf], dtype=dtype)
        for name in "expm1", "log1p", "erfc", "asinh", "sinh", "tanh", "atanh", "sigmoid":
            yield getattr(aten, name), x
        for name in "softplus", "log_sigmoid", "silu", "mish", "elu", "celu", "special_i1e":
            yield getattr(aten, name), x[:-1]
        yield aten.acosh, tensor([1 + eps, 1.001, 1e30], dtype=dtype)
        yield aten.logaddexp, x, torch.zeros_like(x)
        yield aten.logaddexp2, x, torch.zeros_like(x)
        yield aten.special_xlog1py, x.abs(), x.abs()
        yield aten.hypot, x, tensor([math.nan, 1e25, 1e-25], dtype=dtype).repeat(5).flip(0)
    near_one = tensor([1 + 1e-6j, 0.9999 + 1e-5j, 1.0001 - 1e-4j, -0.9999j, -1.5, 3e20j, 3 - 2j])
    for name in "log", "acos", "acosh", "asin", "sqrt":
        yield getattr(aten, name), near_one.to(complex64)
    for name in "log1p", "expm1", "atanh", "asinh", "tanh":
        yield getattr(aten, name), tensor([1e-6 + 1e-7j, -1e-20j, 40 + 1j], dtype=complex64)


def narrow_types():
    large = tensor([60000, 50000, -60000, 40000, 30000, 60000], dtype=float16)
    for name in "mean", "std", "linalg_vector_norm":
        yield getattr(aten, name), large / (4 if "norm" in name else 1)
    yield aten.sum, large[:3]
    yield aten.cumsum, tensor([2048, 1, 1, 1, 1], dtype=float16), 0
    yield aten.logsumexp, large, [0]
    yield aten.avg_pool2d, large.reshape(1, 2, 3), [2, 2]
    yield aten.adaptive_avg_pool2d, large.reshape(1, 2, 3), [1, 2]
    yield aten.layer_norm, large, [6]
    yield aten.rms_norm, large, [6]
    yield aten.hypot, large / 2, large / 3
    yield aten.addcdiv, large / 2, large, large
    yield aten.lerp, large, -large, 0.25
    yield aten.mul, large, 1e-8
    yield aten.div, large, 1e6
    yield aten.mse_loss, tensor([200, 200, 200], dtype=float16), torch.zeros(3, dtype=float16)
    for dtype in float16, bfloat16:
        start, ones = tensor([2048, 0], dtype=dtype), torch.ones(64, dtype=dtype)
        places = torch.zeros(64, dtype=int64)
        yield aten.scatter_add, start, 0, places, ones
    for dtype in int8, uint8, int32:
        most = torch.full((130,), torch.iinfo(dtype).max, dtype=dtype)
        yield aten.sum, most
        yield aten.cumsum, most, 0
        yield aten.prod, most[:2]
        yield aten.floor_divide, most[:2], 7
    yield aten.var, tensor([1e6 + 1, 1e6 + 2, 1e6 + 6])
    yield aten.triu, torch.ones(3, 3), 2**32
    yield aten.tril, torch.ones(3, 3), 2**63 - 1


def large_integers():
    x = tensor([2**53 + 1, -(2**53) - 3, ODD, -ODD, 2**63 - 1])
    yield aten.remainder, x, 10
    yield aten.fmod, x, 10
    yield aten.floor_divide, x, 3
    for mode in "trunc", "floor":
        yield lambda a, mode=mode: aten.div(a, 3, rounding_mode=mode), x
    for name in "round", "floor", "ceil", "trunc", "abs", "sign", "relu":
        yield getattr(aten, name), x
    for name in "eq", "lt", "ge", "maximum":
        yield getattr(aten, name), x, x - 1
    yield aten.eq, x, 2**53
    yield aten.clamp, x, -(2**53) - 1, 2**53 + 3
    yield aten.hardtanh, x, -(2**53) - 1, 2**53 + 3
    yield aten.threshold, x, 2**53, 2**53 + 3
    yield aten.masked_fill, x, x > 0, 2**53 + 1
    yield aten.full_like, x, 2**53 + 1
    yield lambda a: aten.add(a, a // 4, alpha=-3), x
    yield aten.pow, tensor([3, -3, 7]), 21
    yield aten.pow, 3, tensor([39, 21])
    yield aten.arange, 2**53 + 1, 2**53 + 4
    yield lambda: aten.arange(ODD, ODD + 4, dtype=int32)
    yield lambda: aten.arange(float(ODD), ODD + 4.0, dtype=int32)
    yield aten.cumsum, x[:4], 0
    yield aten.median, x
    yield aten.bincount, tensor([0, 1]), tensor([ODD, ODD + 2])
    yield aten.avg_pool2d, x[:4].reshape(1, 2, 2).abs(), [2, 2]
    signs = tensor([-1, -1.0000001, -0.0, -2])
    yield aten.pow, signs, ODD
    yield aten.pow, signs, torch.full((4,), ODD)
    yield aten.pow, signs.double(), 2**53 + 1
    yield aten.ldexp, tensor([1e-30, 1e30, 0, 3]), tensor([200, -200, 300, 2])
    for name in "eq", "lt", "gt":
        yield getattr(aten, name), tensor([44, 255, 0], dtype=uint8), 300
        yield getattr(aten, name), tensor([44, 255, 0], dtype=uint8), -1
        yield getattr(aten, name), tensor([2048, 2050, math.inf], dtype=float16), 2049


def main():
    calls = []
    for each in (*tails(), *narrow_types(), *large_integers()):
        function, *operands = each if isinstance(each, tuple) else [each]
        with torch.inference_mode(), Recorder() as recorder:
            function(*operands)
        calls += (call for alike in recorder.calls.values() for call in alike.values())
    with lzma.open(sys.argv[1], "wt") as output:
        output.writelines(json.dumps(call) + "\n" for call in calls)


if __name__ == "__main__":
    main()
