"""Random convolutional networks in NCHW, as linalg text and as NumPy computes them."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Tensor(NamedTuple):
    name: str
    type: str
    array: np.ndarray


class Network:
    def __init__(self, seed, shape, dynamic=False):
        """With `dynamic`, the batch is."""
        self.random, self.dynamic, self.lines = np.random.default_rng(seed), dynamic, []
        array = self.random.standard_normal(shape).astype("f4")
        self.input = Tensor("%input", self._type(shape), array)

    def text(self, *results):
        names, types = (", ".join(column) for column in list(zip(*results))[:2])
        return "\n".join(
            [
                f"func.func @main(%input: {self.input.type}) -> ({types}) {{",
                "%first = arith.constant 0 : index",
                f"%batch = tensor.dim %input, %first : {self.input.type}",
                *self.lines,
                f"return {names} : {types}\n}}",
            ]
        )

    def pad(self, x, low, high, value=0.0):
        array = np.pad(x.array, [(0, 0), (0, 0), *zip(low, high)], constant_values=value)
        border = self._scalar(value)
        return self._op(
            f"tensor.pad {x.name} low{[0, 0, *low]} high{[0, 0, *high]} {{"
            f" ^bb0(%a: index, %b: index, %c: index, %d: index): tensor.yield {border} : f32"
            f" }} : {x.type} to TYPE",
            array,
        )

    def convolve(self, x, features, size, stride=1):
        filters = self._weights(features, x.array.shape[1], size, size)
        array = np.einsum(
            "nchwyx,fcyx->nfhw", _windows(x, size, stride), filters.array, optimize=True
        )
        return self._sliding("conv_2d_nchw_fchw", x, filters, stride, array)

    def depthwise(self, x, size, stride=1):
        filters = self._weights(x.array.shape[1], size, size)
        array = np.einsum("nchwyx,cyx->nchw", _windows(x, size, stride), filters.array)
        return self._sliding("depthwise_conv_2d_nchw_chw", x, filters, stride, array)

    def grouped(self, x, groups, features, size):
        batch, channels, *image = x.array.shape
        shape = [batch, groups, channels // groups, *image]
        sizes = ", ".join(map(str, ["%batch" if self.dynamic else batch, *shape[1:]]))
        axes = "[[0], [1, 2], [3], [4]]"
        split = self._op(
            f"tensor.expand_shape {x.name} {axes} output_shape [{sizes}] : {x.type} into TYPE",
            x.array.reshape(shape),
        )
        filters = self._weights(groups, features, channels // groups, size, size)
        array = np.einsum("ngchwyx,gfcyx->ngfhw", _windows(split, size, 1), filters.array)
        made = self._sliding("conv_2d_ngchw_gfchw", split, filters, 1, array)
        return self._op(
            f"tensor.collapse_shape {made.name} {axes} : {made.type} into TYPE",
            array.reshape(batch, -1, *array.shape[3:]),
        )

    def pool(self, x, size, stride):
        array = _windows(x, size, stride).max((-1, -2))
        return self._sliding("pooling_nchw_max", x, self._weights(size, size), stride, array, -1e30)

    def add(self, x, y):
        return self._op(f"arith.addf {x.name}, {y.name} : TYPE", x.array + y.array)

    def tanh(self, x):
        return self._op(f"math.tanh {x.name} : TYPE", np.tanh(x.array))

    def join(self, x, y):
        text = f"tensor.concat dim(1) {x.name}, {y.name} : ({x.type}, {y.type}) -> TYPE"
        return self._op(text, np.concatenate([x.array, y.array], 1))

    def total(self, x, axes):
        array = x.array.sum(tuple(axes))
        start = self._full(array, 0.0)
        return self._op(
            f"linalg.reduce {{ arith.addf }} ins({x.name} : {x.type}) outs({start.name} : TYPE)"
            f" dimensions = {axes}",
            array,
        )

    def random_layer(self, x):
        """It keeps at least 3 rows and columns."""
        pick = lambda *choices: int(self.random.choice(choices))  # noqa: E731
        channels, size = x.array.shape[1], pick(1, 3, 3, 5)
        stride = pick(1, 2) if min(x.array.shape[2:]) > 6 else 1
        low = [pick(0, size // 2, size - 1) for _ in "hw"]
        kind = pick(*range(6))
        padded = self.pad(x, low, [size - 1 - each for each in low], -9.0 if kind == 0 else 0.0)
        if kind == 0:
            return self.pool(padded, size, stride)
        if kind == 1:
            return self.tanh(self.depthwise(padded, size, stride))
        if kind == 2:
            return self.add(self.convolve(padded, channels, size), x)
        if kind == 3:
            return self.join(x, self.convolve(padded, pick(5, 16), size))
        if kind == 4 and channels % 2 == 0:
            return self.tanh(self.grouped(padded, 2, pick(4, 16), size))
        return self.tanh(self.convolve(padded, pick(3, 8, 20, 32, 50), size, stride))

    def _sliding(self, name, x, filters, stride, array, start=0.0):
        return self._op(
            f"linalg.{name} {{strides = dense<{stride}> : tensor<2xi64>}}"
            f" ins({x.name}, {filters.name} : {x.type}, {filters.type})"
            f" outs({self._full(array, start).name} : TYPE) -> TYPE",
            array,
        )

    def _weights(self, *shape):
        array = (self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype("f4")
        type = f"tensor<{'x'.join(map(str, shape))}xf32>"
        return self._op(f'arith.constant dense<"0x{array.tobytes().hex()}"> : TYPE', array, type)

    def _full(self, like, value):
        empty = self._op(f"tensor.empty({'%batch' * self.dynamic}) : TYPE", like)
        text = f"linalg.fill ins({self._scalar(value)} : f32) outs({empty.name} : TYPE) -> TYPE"
        return self._op(text, like)

    def _scalar(self, value):
        return self._op(f"arith.constant {value:e} : TYPE", value, "f32").name

    def _type(self, shape):
        return f"tensor<{'x'.join(map(str, ['?' if self.dynamic else shape[0], *shape[1:]]))}xf32>"

    def _op(self, text, array, type=None):
        made = Tensor(f"%v{len(self.lines)}", type or self._type(array.shape), array)
        self.lines.append(f"{made.name} = {text.replace('TYPE', made.type)}")
        return made


def _windows(x, size, stride):
    return sliding_window_view(x.array, (size, size), (-2, -1))[..., ::stride, ::stride, :, :]
