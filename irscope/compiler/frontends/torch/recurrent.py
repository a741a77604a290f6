"""Recurrent layers: one product for all the steps' inputs, then a loop over time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.contractions import linear
from irscope.compiler.frontends.torch.random import dropout
from irscope.compiler.frontends.torch.rules import Call, rule

Cell = Callable[[Array, Array, Sequence[Array]], list[Array]]
"""From the projected input, the projected hidden state and the state, to the next state."""


def _gates(x: Array, count: int) -> list[Array]:
    return tn.split(x, -1, [x.shape[-1] // count] * count)


def _lstm(given: Array, fed_back: Array, state: Sequence[Array]) -> list[Array]:
    admit, keep, candidate, emit = _gates(given + fed_back, 4)
    cell = tn.sigmoid(keep) * state[1] + tn.sigmoid(admit) * tn.tanh(candidate)
    return [tn.sigmoid(emit) * tn.tanh(cell), cell]


def _gru(given: Array, fed_back: Array, state: Sequence[Array]) -> list[Array]:
    new, old = _gates(given, 3), _gates(fed_back, 3)
    candidate = tn.tanh(new[2] + tn.sigmoid(new[0] + old[0]) * old[2])
    return [candidate + tn.sigmoid(new[1] + old[1]) * (state[0] - candidate)]


def _listed(state: Array | list[Array]) -> list[Array]:
    return state if isinstance(state, list) else [state]


def _one_step(cell: Cell, x: Array, state: Any, *weights: Any) -> tuple[Array, ...]:
    state = _listed(state)
    return tuple(cell(linear(x, *weights[::2]), linear(state[0], *weights[1::2]), state))


def _one_way(
    cell: Cell, x: Array, state: list[Array], weights: list[Array], backward: bool
) -> list[Array]:
    """Return the outputs of every step, then the last state."""
    tb, length = x.builder, x.shape[0]
    projection = weights.pop() if len(weights) % 2 else None
    given = linear(x, *weights[::2])

    def step(counter: Array, outputs: Array, *state: Array) -> list[Array]:
        count = tn.to_size(counter, natural=True)
        time = length - 1 - count if backward else count
        now = tn.squeeze(tn.narrow(given, 0, time, 1), 0)
        hidden, *rest = cell(now, linear(state[0], *weights[1::2]), state)
        hidden = hidden if projection is None else linear(hidden, projection)
        return [tn.update(outputs, tn.expand_dims(hidden, 0), [time, 0, 0]), hidden, *rest]

    return tn.for_loop(tb, length, [tb.full([length, *state[0].shape], 0, x.dtype), *state], step)


def _layers(
    cell: Cell, call: Call, x: Array, state: Any, weights: list[Array], *settings: Any
) -> Any:
    _, layers, chance, training, both_ways, batch_first = settings
    ways = 2 if both_ways else 1
    each, finals = len(weights) // (layers * ways), []
    x = tn.swap_axes(x, 0, 1) if batch_first else x
    for layer in range(layers):
        x, outputs = dropout(call, x, chance, training)[0] if layer else x, []
        for way in range(ways):
            number = layer * ways + way
            start = [tn.select(part, 0, number) for part in _listed(state)]
            own = weights[number * each : (number + 1) * each]
            made, *final = _one_way(cell, x, start, own, backward=way == 1)
            outputs.append(made)
            finals.append(final)
        x = tn.concatenate(outputs, -1)
    return tn.swap_axes(x, 0, 1) if batch_first else x, *map(tn.stack, zip(*finals))


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda given, fed_back, _: [tn.tanh(given + fed_back)],
    "rnn_relu": lambda given, fed_back, _: [tn.relu(given + fed_back)],
}
for _name, _cell in _CELLS.items():
    rule(f"{_name}.input", takes_call=True)(partial(_layers, _cell))
    rule(f"{_name}_cell")(partial(_one_step, _cell))
