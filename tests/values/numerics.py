"""Programs that are hard to judge, each with a right form and one with a small fault."""

from typing import NamedTuple

import numpy as np

from irscope.support.dtypes import BY_NAME
from irscope.vm.values import type_text


class Program:
    """One StableHLO function. Each case adds a result; `pick` gives the right or the wrong form."""

    def __init__(self, cases, type, is_wrong=False):
        self.type, self.is_wrong = type, is_wrong
        self.random = np.random.default_rng(0)
        self.arguments, self.arrays, self.lines = [], [], []
        self.results = [case(self) for case in cases]

    def write(self, folder, name):
        """Return the file's path, and its inputs as `--input` takes them."""
        arguments = ", ".join(f"{each.name}: {each.text}" for each in self.arguments)
        names, types = (
            ", ".join(getattr(x, key) for x in self.results) for key in ("name", "text")
        )
        lines = [f"func.func @main({arguments}) -> ({types}) {{", *self.lines]
        (folder / name).write_text("\n".join([*lines, f"return {names} : {types}", "}", ""]))
        inputs = []
        for number, array in enumerate(self.arrays):
            (path := folder / f"{number}.bin").write_bytes(array.tobytes())
            inputs.append(f"{type_text(array)}=@{path}")
        return folder / name, tuple(inputs)

    def pick(self, right, wrong):
        return wrong if self.is_wrong else right

    def given(self, values, type=None):
        self.arrays.append(np.asarray(values).astype(BY_NAME[type or self.type].dtype))
        made = Value(f"%x{len(self.arguments)}", np.shape(values), type or self.type)
        self.arguments.append(made)
        return made

    def normal(self, *shape, scale=1):
        return self.given(self.random.normal(size=shape) * scale)

    def emit(self, text, shape, type):
        made = Value(f"%{len(self.lines)}", tuple(shape), type)
        self.lines.append(f"{made.name} = stablehlo.{text.replace('RESULT', made.text)}")
        return made

    def apply(self, text, operands, shape, type):
        types = ", ".join(each.text for each in operands)
        return self.emit(f"{text} : ({types}) -> RESULT", shape, type)

    def op(self, name, x, *rest):
        rest = [y if isinstance(y, Value) else self.constant(y, x.shape, x.type) for y in rest]
        names = ", ".join(each.name for each in (x, *rest))
        return self.emit(f"{name} {names} : RESULT", x.shape, x.type)

    def constant(self, number, shape, type):
        text = number if type[0] == "i" else f"{number:.9e}"
        return self.emit(f"constant dense<{text}> : RESULT", shape, type)

    def convert(self, x, type):
        return self.apply(f"convert {x.name}", [x], x.shape, type)

    def total(self, x, combiner="add", start=0):
        """Reduces the last axis."""
        start = self.constant(start, (), x.type)
        text = f"reduce({x.name} init: {start.name}) applies stablehlo.{combiner}"
        axes = f"across dimensions = [{len(x.shape) - 1}]"
        return self.apply(f"{text} {axes}", [x, start], x.shape[:-1], x.type)

    def spread(self, x, like):
        text = f"broadcast_in_dim {x.name}, dims = {list(range(len(x.shape)))}"
        return self.apply(text, [x], like.shape, x.type)

    def dot(self, x, y):
        text = f"dot_general {x.name}, {y.name}, contracting_dims = [1] x [0]"
        return self.apply(text, [x, y], (x.shape[0], y.shape[1]), x.type)

    def select(self, direction, left, right, x, y):
        text = f"compare {direction}, {left.name}, {right.name}"
        holds = self.apply(text, [left, right], left.shape, "i1")
        text = f"select {holds.name}, {x.name}, {y.name}"
        return self.apply(text, [holds, x, y], x.shape, x.type)

    def bent(self, x):
        """In the wrong form, `x` is off by a few times what its type can tell."""
        error = {"f64": 1e-11, "f32": 1e-3, "f16": 0.05, "bf16": 0.25}[self.type]
        return self.op("multiply", x, self.pick(1, 1 + max(error, 1e-9)))

    def mask(self, *shape):
        """It hides all but the first three of each row."""
        lowest = -6e4 if self.type == "f16" else -1e9
        return self.given(np.where(np.indices(shape)[-1] < 3, 0, lowest))

    def softmax(self, x):
        greatest = self.spread(self.total(x, "maximum", -6e4), x)
        powers = self.op("exponential", self.op("subtract", x, greatest))
        return self.op("divide", powers, self.spread(self.total(powers), x))

    def mean(self, x):
        return self.spread(self.op("divide", self.total(x), x.shape[-1]), x)


class Value(NamedTuple):
    name: str
    shape: tuple
    type: str

    @property
    def text(self):
        return f"tensor<{'x'.join(map(str, [*self.shape, self.type]))}>"


def masked_logits(p):
    return p.op("add", p.bent(p.normal(8, 64)), p.mask(8, 64))


def masked_softmax(p):
    return p.softmax(p.op("add", p.bent(p.normal(8, 64, scale=2)), p.mask(8, 64)))


def computed_mask(p):
    """Were the ones and zeros given an error, the mask would multiply it by a huge number."""
    kept = p.op("multiply", p.given(np.indices((8, 64))[1] < 3), p.given(np.ones((8, 64))))
    mask = p.op("multiply", p.op("subtract", kept, 1), 6e4 if p.type == "f16" else 3e38)
    return p.op("add", p.bent(p.normal(8, 64)), mask)


def selected(p):
    """The side that is not chosen is all rounding error."""
    x, noisy = p.normal(64), p.op("subtract", p.op("add", p.normal(64), 3e4), 3e4)
    return p.select("GT", x, p.constant(1, x.shape, x.type), p.bent(x), p.op("multiply", noisy, 99))


def mixed_magnitudes(p):
    """Only the one small row is wrong."""
    scales = np.array([1e-3, *[100] * 15])[:, None]
    x, small = p.given(p.random.normal(size=(16, 32)) * scales), p.given(scales < 1)
    small = p.apply(f"broadcast_in_dim {small.name}, dims = [0, 1]", [small], x.shape, x.type)
    x = p.select("GT", small, p.constant(0, x.shape, x.type), p.bent(x), x)
    return p.dot(x, p.normal(32, 16))


def one_cancelling_element(p):
    x = p.given([0.3, *[1] * 15])
    difference = p.op("subtract", p.given([0.0901, *[5] * 15]), p.op("multiply", x, x))
    return p.op("divide", p.bent(p.given(np.ones(16))), difference)


def attention(p):
    scores = p.op("multiply", p.dot(p.normal(24, 64), p.normal(64, 24)), 0.125)
    return p.dot(p.softmax(p.op("add", p.bent(scores), p.mask(24, 24))), p.normal(24, 64))


def layer_norm(p):
    """The last row is constant, so that all that is left of it is rounding."""
    x = p.given(np.concatenate([p.random.normal(size=(7, 384)) + 3, np.full((1, 384), 0.1)]))
    centred = p.op("subtract", x, p.bent(p.mean(x)))
    variance = p.op("add", p.mean(p.op("multiply", centred, centred)), 1e-4)
    return p.op("multiply", centred, p.op("rsqrt", variance))


def long_sum(p):
    """Equal terms round the same way each time, so the error grows with their number."""
    x = p.given(np.full((2, 50_000 if p.type in ("f32", "f64") else 100), 0.1))
    return p.op("multiply", p.total(x), p.pick(1, 4 if p.type == "bf16" else 1.5))


def cancelling_sum(p):
    """Only the last row has a total that is more than rounding."""
    half = np.abs(p.random.normal(size=(4, 64)))
    rows = np.concatenate([half, -half[:, ::-1]], 1)
    rows[-1] = np.eye(128)[5] * 0.7
    return p.op("multiply", p.total(p.given(rows)), p.pick(1, 4))


def argmax(p):
    """Most rows are ties but for the order of their terms. In the wrong form it is an argmin."""
    column = p.random.normal(size=48)
    weights = np.stack([p.random.permutation(column) for _ in range(6)], 1)
    rows = np.concatenate([np.outer(p.random.normal(size=60), np.ones(48)), np.eye(48)[:4]])
    logits = p.op("multiply", p.dot(p.given(rows), p.given(weights)), p.pick(1, -1))
    greatest = p.spread(p.total(logits, "maximum", -6e4), logits)
    places, none = p.emit("iota dim = 1 : RESULT", (64, 6), "i32"), p.constant(6, (64, 6), "i32")
    return p.total(p.select("EQ", logits, greatest, places, none), "minimum", 6)


def quantized(p):
    """A few elements lie on a step. The wrong form rounds down."""
    x = p.op("multiply", p.op("tanh", p.normal(2048)), 7.3)
    return p.convert(p.op(p.pick("round_nearest_even", "floor"), x), "i8")


def count(p):
    """It is off by one in one row."""
    ones = p.given(p.random.integers(2, size=(8, 16)))
    total = p.convert(p.total(ones), "i32")
    return p.op("add", total, p.op("multiply", p.given(np.eye(8)[3], "i32"), p.pick(0, 1)))


def to_f8(p):
    x = p.op("multiply", p.op("exponential", p.normal(512)), p.pick(1, 1.25))
    return p.convert(p.convert(p.convert(x, "f32"), "f8E4M3FN"), "f32")


CASES = (
    *(masked_logits, masked_softmax, computed_mask, selected, mixed_magnitudes),
    *(one_cancelling_element, attention, layer_norm, long_sum, cancelling_sum),
    *(argmax, quantized, count, to_f8),
)
