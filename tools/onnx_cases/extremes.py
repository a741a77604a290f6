"""Where a short cut shows: in tails, and at the ends of a type's range."""

import numpy as np
from making import Fixed, op

STILL = {"dynamic": ()}
ODD = 2**24 + 1


def array(dtype, *numbers):
    return np.array(numbers, dtype)


for dtype in "i4", "i8":
    rows = array(dtype, [2**30] * 3, [-(2**30), -(2**30), -1], [2**31 - 1, 2**31 - 1, -3])
    op("ReduceMean", rows, [1], dynamic=(0, 1))
    op("ReduceL2", rows[:2], [1], **STILL)
op("ReduceMean", array("i8", [2**62] * 4, [-(2**62)] * 4, [9, -1, -1, 0], [-9, 1, 1, 0]), [1])
halves = array("f2", 60000, 50000, -60000, 40000, 30000, 60000)
op("ReduceMean", halves, **STILL)
op("ReduceL2", halves / 4, **STILL)
op("ReduceLogSum", abs(halves), **STILL)
op("ReduceLogSumExp", halves, **STILL)
op("Sum", abs(halves), abs(halves), -abs(halves), **STILL)
op("Mean", halves, halves, halves, **STILL)
op("AveragePool", halves.reshape(1, 1, 6), kernel_shape=[2], **STILL)
op("GlobalAveragePool", halves.reshape(1, 1, 6), **STILL)
op("LayerNormalization", halves, Fixed(np.ones(6, "f2")), **STILL)
op("LpNormalization", halves, opset=22, **STILL)
CONTRIB = {"domain": "com.microsoft", **STILL}
for name in "SkipLayerNormalization", "SkipSimplifiedLayerNormalization":
    rows = halves.reshape(1, 1, 6)
    op(name, rows, rows, Fixed(np.ones(6, "f2")), **CONTRIB)

signs = array("f4", -1, -1, -1, -0.0, -2)
op("Pow", signs, array("i8", ODD, ODD + 1, -ODD, -ODD, 3))
op("Pow", signs, array("i4", ODD, ODD + 1, -ODD, ODD, -3), **STILL)
op("Pow", signs, array("f8", ODD, ODD + 1, -ODD, ODD, 3), **STILL)
op("Pow", signs, ODD, **STILL)
op("Pow", signs.astype("f2"), array("i8", 2049, ODD, -ODD, 1, 3), **STILL)
op("Pow", array("i4", 0, -1, 1, 3), array("i8", 2**32, 2**32 + 1, 2**40, 19), **STILL)
large = array("i8", 2**53 + 1, -(2**53) - 3, ODD, -ODD)
for name in "Div", "Mod", "Max", "Equal", "Less":
    op(name, large, array("i8", 2**53, 10, 3, -7), **STILL)
op("Clip", large, -(2**53) - 1, 2**53, **STILL)
op("Range", np.array(2**53 + 1), np.array(2**53 + 5), np.array(1), reference=True, **STILL)
op("CumSum", large, 0, **STILL)
op("Cast", large, to=6, **STILL)

sizes = array("f4", 1e-30, 1e-8, 1e-3, 9, 20, 60)
for name in "Softplus", "Asinh", "Sinh", "Softsign":
    op(name, np.concatenate([sizes, -sizes]), **STILL)
