"""The tolerances between two builds, which the reference measures on their sources."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from irscope.ir.elements import Array
from irscope.triage.compare.matching import Matcher, envelope, in_order
from irscope.triage.numerics.tolerance import MARGIN, Limits, Tolerance
from irscope.triage.numerics.traces import ObservedTensor, Trace

_MAX_DISPARITY = 16
"""Where one of two sources rounds this much worse than the other, that is a difference too."""


def bound_results(trace: Trace, references: Sequence[Trace]) -> None:
    """Give a build's results the tolerances of both sides together.

    There is one reference if the sides have the same source, or if only one has any.
    """
    for number, result in enumerate(trace.results):
        known = [each.results[number] for each in references if number < len(each.results)]
        tolerances = [each.tolerance for each in known if each.array.shape == result.array.shape]
        if not tolerances:
            result.tolerance = _by_type(result.tolerance)
            continue
        first, second = tolerances[0], tolerances[-1]
        steadier = np.minimum(first.deviation, second.deviation)
        deviation = np.minimum(np.add(first.deviation, second.deviation), _MAX_DISPARITY * steadier)
        is_on_edge = first.is_on_edge & second.is_on_edge
        result.tolerance = replace(result.tolerance, deviation=deviation, is_on_edge=is_on_edge)


def bound_values(trace: Trace, reference: Trace | None) -> None:
    """Give each value of a build twice the tolerance of its counterpart in the reference."""
    matcher = Matcher(trace, reference or Trace(), Limits())
    for place, value in enumerate(trace.values):
        others = [reference.values[n] for n in matcher.candidates(place)] if reference else []
        if not others:
            value.tolerance = _by_type(value.tolerance)
        elif value.elements is not None:
            # No statistic can be off by more than the elements are.
            most = max(np.max(each.tolerance.deviation, initial=0) for each in others)
            value.tolerance = replace(value.tolerance, deviation=2 * float(most))
        else:
            value.tolerance = replace(value.tolerance, deviation=2 * _by_rank(value, others))


def _by_type(tolerance: Tolerance) -> Tolerance:
    return replace(tolerance, deviation=np.inf, is_capped=True)


def _by_rank(value: ObservedTensor, candidates: list[ObservedTensor]) -> Array:
    """Return the deviations of the nearest candidate, laid out as `value` is.

    The layouts may differ, so elements are paired by their ranks.
    """
    elements = in_order(value.array).astype(np.float64)
    order = np.argsort(elements)
    with np.errstate(all="ignore"):
        ranked = [np.sort(in_order(each.array)).astype(np.float64) for each in candidates]
        best = int(np.argmin([np.nansum(np.abs(each - elements[order])) for each in ranked]))
        low, high = envelope(candidates[best], candidates[best].tolerance)
        slack = np.nan_to_num(np.maximum(high - ranked[best], ranked[best] - low))
    deviation = np.empty(elements.size)
    deviation[order] = slack / MARGIN
    return deviation.reshape(value.array.shape)
