"""Telling whether a layer differs on its own inputs by more than rounding explains."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from irscope.evaluator import Fault, Perturbation
from irscope.ir.elements import Array
from irscope.support.dtypes import epsilon
from irscope.triage.layers.dataflow import Dataflow, Node
from irscope.triage.layers.distances import Distance, distance, scale_of
from irscope.triage.layers.running import Spill
from irscope.triage.numerics.sampling import MIN_SAMPLES, Sampler
from irscope.triage.numerics.tolerance import MARGIN

_WIDE_FLOORS, _NARROW_FLOORS = (4, 64), (0.25, 2)
"""In epsilons, the root mean square and the peak of `gaps` that any layer is allowed."""
_NARROW_EPSILON = 1e-4


class Observed(NamedTuple):
    """What the framework or the run has at a node, with its elements in the program's order."""

    node: Node
    load: Callable[[], Array]
    is_recomputed: bool = False
    """Later ops had another value of it, which differs from this one by rounding."""
    least_scale: float = 0
    """Smaller elements are as accurate as one of this size, and no more."""


class Judgement(Struct):
    node: Node
    computed: Callable[[], Array]
    """It returns what the reference makes of the observed inputs."""
    apart: Distance
    scale: float
    step: float
    """The epsilon of the coarser side's type."""
    rms: float = 0
    peak: float = 0
    """The most that other ways of rounding were seen to move it."""
    is_overflow: bool = False
    """The reference's value is not finite, and is so in a wider type."""

    @property
    def differs(self) -> bool:
        rms, peak = _NARROW_FLOORS if self.step > _NARROW_EPSILON else _WIDE_FLOORS
        return (
            math.isinf(self.apart.max_abs)
            or self.apart.rms > max(rms * self.step, MARGIN * self.rms)
            or self.apart.peak > max(peak * self.step, MARGIN * self.peak)
        )


def judge(
    graph: Dataflow, observed: Mapping[int, Observed], spill: Spill, *, is_other_compiler: bool
) -> dict[int, Judgement]:
    """Hold each observed tensor against what the reference makes of those before it."""
    substitutes = {each.node: each.load for each in observed.values()}
    keys: dict[Node, list[int]] = {}
    for key, each in observed.items():
        keys.setdefault(each.node, []).append(key)
    judgements = {}
    for node, computed in graph.evaluate(keys, substitutes):
        kept = spill.keep(computed)
        for key in keys[node]:
            value = observed[key].load()
            scale = max(scale_of(value), observed[key].least_scale)
            step = max(epsilon(value.dtype), epsilon(computed.dtype))
            judgements[key] = Judgement(node, kept, distance(computed, value, scale), scale, step)

    def widen(perturbation: Perturbation) -> None:
        random = np.random.default_rng(perturbation.seed)
        shaken = {
            each.node: partial(_shaken, each.load, graph.dtype(each.node), random)
            for each in observed.values()
            if not each.is_recomputed
        }
        nodes = {each.node for each in judgements.values() if each.differs}
        perturbation = perturbation._replace(is_other_compiler=is_other_compiler)
        with suppress(Fault):
            for node, sample in graph.evaluate(nodes, shaken, perturbation):
                for key in keys[node]:
                    _widen(judgements[key], sample, observed[key], perturbation)

    sampler = Sampler(widen)
    for count in range(1, MIN_SAMPLES + 1):
        if any(each.differs for each in judgements.values()):
            sampler.take_at_least(count)
    return judgements


def _widen(judgement: Judgement, sample: Array, observed: Observed, how: Perturbation) -> None:
    computed = judgement.computed()
    if sample.shape != computed.shape:
        return
    moved = distance(sample, computed, judgement.scale)
    if math.isfinite(moved.max_abs):
        judgement.rms = max(judgement.rms, moved.rms)
        judgement.peak = max(judgement.peak, moved.peak)
    elif how.has_excess_precision:
        judgement.is_overflow = math.isfinite(distance(sample, observed.load(), 1).max_abs)


def _shaken(load: Callable[[], Array], held: np.dtype[Any], random: np.random.Generator) -> Array:
    """Return an input moved by what it loses between the saved type and the program's, if any."""
    value = load()
    if value.dtype == held or not (epsilon(value.dtype) and epsilon(held)):
        return value
    with np.errstate(all="ignore"):
        rounded = value.astype(held)
        if epsilon(value.dtype) < epsilon(held) and np.array_equal(rounded, value):
            return value
        step = max(epsilon(value.dtype), epsilon(held))
        moved = (rounded * (1 + step * (random.random(value.shape, np.float32) - 0.5))).astype(held)
    return np.where(np.isfinite(moved), moved, rounded)
