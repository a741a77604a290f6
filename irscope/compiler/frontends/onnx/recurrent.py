"""Recurrent layers: one product for all the steps' inputs, then a loop over time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx import pointwise
from irscope.compiler.frontends.onnx.rules import chosen, rule
from irscope.ir.types import I64

Activation = Callable[[Array], Array]


def _affine(x: Array, alpha: float = 1, beta: float = 0) -> Array:
    return alpha * x + beta


def _scaled_tanh(x: Array, alpha: float = 1, beta: float = 1) -> Array:
    return alpha * tn.tanh(beta * x)


_ACTIVATIONS: dict[str, tuple[Callable[..., Array], int]] = {
    "relu": (tn.relu, 0),
    "tanh": (tn.tanh, 0),
    "sigmoid": (tn.sigmoid, 0),
    "softsign": (pointwise.softsign, 0),
    "softplus": (tn.softplus, 0),
    "elu": (pointwise.elu, 1),
    "leakyrelu": (pointwise.leaky_relu, 1),
    "thresholdedrelu": (pointwise.thresholded_relu, 1),
    "hardsigmoid": (pointwise.hard_sigmoid, 2),
    "affine": (_affine, 2),
    "scaledtanh": (_scaled_tanh, 2),
}
"""With how many of alpha and beta each takes."""


class Cell(Struct, frozen=True):
    """One direction's recurrent weights and settings."""

    weight: Array
    bias: Array
    peepholes: Array | None
    activations: Sequence[Activation]
    clip: float | None
    rounded: Activation

    def fed_back(self, hidden: Array, first: int = 0, count: int | None = None) -> Array:
        """Return what the hidden state adds to `count` gates from `first` on."""
        size = self.weight.shape[1]
        rows = first * size, self.weight.shape[0] if count is None else count * size
        return self.rounded(hidden) @ tn.swap_axes(tn.narrow(self.weight, 0, *rows)) + tn.narrow(
            self.bias, 0, *rows
        )

    def activate(self, which: int, x: Array) -> Array:
        return self.activations[which](
            x if self.clip is None else tn.clamp(x, -self.clip, self.clip)
        )


def _gates(x: Array, count: int) -> list[Array]:
    return tn.split(x, -1, [x.shape[-1] // count] * count)


def _plain(cell: Cell, given: Array, hidden: Array) -> list[Array]:
    return [cell.activate(0, given + cell.fed_back(hidden))]


def _gru(cell: Cell, given: Array, hidden: Array, *, linear_before_reset: int = 0) -> list[Array]:
    new = _gates(given, 3)
    count = 3 if linear_before_reset else 2
    old = _gates(cell.fed_back(hidden, 0, count), count)
    keep, reset = (cell.activate(0, new[n] + old[n]) for n in (0, 1))
    recalled = reset * old[2] if linear_before_reset else cell.fed_back(reset * hidden, 2, 1)
    return [(1 - keep) * cell.activate(1, new[2] + recalled) + keep * hidden]


def _lstm(
    cell: Cell, given: Array, hidden: Array, memory: Array, *, input_forget: int = 0
) -> list[Array]:
    *gates, candidate = _gates(given + cell.fed_back(hidden), 4)

    def gate(number: int, seen: Array) -> Array:
        x = gates[number]
        return cell.activate(
            0, x if cell.peepholes is None else x + _gates(cell.peepholes, 3)[number] * seen
        )

    admit = gate(0, memory)
    keep = 1 - admit if input_forget else gate(2, memory)
    memory = keep * memory + admit * cell.activate(1, candidate)
    return [gate(1, memory) * cell.activations[2](memory), memory]


def activations_named(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    settings = [("alpha", iter(alphas)), ("beta", iter(betas))]
    for name in names:
        function, count = chosen(name.lower(), _ACTIVATIONS)
        yield partial(
            function, **{key: n for key, rest in settings[:count] for n in islice(rest, 1)}
        )


def _one_way(
    advance: Callable[..., list[Array]],
    given: Array,
    state: list[Array],
    lengths: Any,
    backward: bool,
) -> list[Array]:
    """Return every step's outputs, then the last state. Past its end, a sequence gives zeros."""
    tb, length = given.builder, given.shape[0]

    def step(counter: Array, outputs: Array, *state: Array) -> list[Array]:
        count = tn.to_size(counter, natural=True)
        time = length - 1 - count if backward else count
        after = advance(tn.squeeze(tn.narrow(given, 0, time, 1), 0), *state)
        output = after[0]
        if lengths is not None:
            is_live = tn.expand_dims(lengths.astype(I64), 1) > time
            output = tn.where(is_live, output, 0)
            after = [tn.where(is_live, new, old) for new, old in zip(after, state)]
        return [tn.update(outputs, tn.expand_dims(output, 0), [time, 0, 0]), *after]

    return tn.for_loop(
        tb, length, [tb.full([length, *state[0].shape], 0, given.dtype), *state], step
    )


def _layer(
    advance: Callable[..., list[Array]],
    defaults: list[str],
    states: int,
    rounded: Activation,
    x: Array,
    weight: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    *rest: Array | None,
    direction: str = "forward",
    layout: int = 0,
    hidden_size: int | None = None,
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    **settings: int,
) -> tuple[Array, ...]:
    """Run a layer. `rest` is the initial states, then the peepholes. Matmuls take `rounded`."""
    tb, x = x.builder, tn.swap_axes(x, 0, 1) if layout else x
    ways = chosen(
        direction, {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    )
    *initial, peepholes = [*rest, *[None] * 3][: states + 1]
    functions = activations_named(activations or defaults * 2, activation_alpha, activation_beta)
    if bias is None:
        bias = tb.full([len(ways), 2 * weight.shape[1]], 0, x.dtype)
    shape, results = [x.shape[1], recurrence.shape[2]], []
    for way, backward in enumerate(ways):
        first, second = _gates(tn.select(bias, 0, way), 2)
        holes = None if peepholes is None else tn.select(peepholes, 0, way)
        cell = Cell(
            tn.select(recurrence, 0, way),
            second,
            holes,
            [*islice(functions, len(defaults))],
            clip,
            rounded,
        )
        given = rounded(x) @ tn.swap_axes(tn.select(weight, 0, way)) + first
        state = [
            tb.full(shape, 0, x.dtype)
            if s is None
            else tn.broadcast_to(tn.select(s, layout, way), shape)
            for s in initial
        ]
        results.append(
            _one_way(partial(advance, cell, **settings), given, state, lengths, backward)
        )
    outputs, *finals = zip(*results)
    made = tn.stack(outputs, 1)
    return tn.move_axis(made, 2, 0) if layout else made, *(tn.stack(x, layout) for x in finals)


lstm = partial(_layer, _lstm, ["Sigmoid", "Tanh", "Tanh"], 2)

rule("RNN")(partial(_layer, _plain, ["Tanh"], 1, lambda x: x))
rule("GRU")(partial(_layer, _gru, ["Sigmoid", "Tanh"], 1, lambda x: x))
rule("LSTM")(partial(lstm, lambda x: x))
