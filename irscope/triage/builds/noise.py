"""Tells a change of time from the noise of a machine."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from irscope.triage.profiling.results import Profile, Samples

MIN_ROUNDS = 16
MIN_SAMPLES = 8
"""With fewer, the noise is not known."""
MIN_RATIO = 1.15
"""The same code differs by nearly this much with where in memory it and its buffers lie."""
MIN_RATIO_OF_TOTALS = 1.05
MIN_RATIO_WITHOUT_NOISE = 2
MIN_SHARE = 0.01
"""A change counts only if it is so much of the time of all the quicker side's kernels."""
MIN_SECONDS_PER_LAUNCH = 0.5e-6
"""Less is a few cache misses, which depend on what ran before."""
MAX_WIDTH = 1.6
"""Where the ends of a kernel's interval are further apart, even a large change could hide."""
_QUANTILE = 0.1
_DEVIATIONS = 2


class Interval(NamedTuple):
    low: float
    high: float


def undisturbed(parts: Iterable[Samples]) -> Interval:
    """Return a confidence interval for the time that some launches take together.

    Other work on the machine only adds time, so this is of each one's tenth percentile. It comes
    from the ranks of the samples, whatever their distribution.
    """
    low = high = 0.0
    for samples in filter(None, parts):
        ordered, middle = sorted(samples), (len(samples) - 1) * _QUANTILE
        reach = _DEVIATIONS * math.sqrt(len(samples) * _QUANTILE * (1 - _QUANTILE))
        low += ordered[max(math.floor(middle - reach), 0)]
        high += ordered[min(math.ceil(middle + reach), len(samples) - 1)]
    return Interval(low, high)


def of_kernels(profile: Profile) -> Interval:
    return undisturbed(each.samples for each in profile.launches)


def unsettled(profile: Profile) -> list[str]:
    """Return the kernels that matter, and whose times are too scattered to show a change."""
    parts = defaultdict[str, list[Samples]](list)
    for launch in profile.launches:
        parts[launch.name].append(launch.samples)
    least = MIN_SHARE * of_kernels(profile).low
    times = {name: undisturbed(each) for name, each in parts.items()}
    return [name for name, (low, high) in times.items() if high > MAX_WIDTH * low > least]


def exceeds(one: Interval, other: Interval, least: float, ratio: float) -> bool:
    """Return whether the one time is surely longer than the other, by a ratio and by `least`."""
    return one.low > ratio * other.high and one.low - other.high > least
