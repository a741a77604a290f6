"""Telling a fault from rounding, by evaluating again with other rounding until that is plain."""

from collections.abc import Callable, Iterable

from irscope.evaluator import Perturbation
from irscope.support.errors import NoVerdict
from irscope.triage.numerics.tolerance import Mismatch

MIN_SAMPLES = 5
"""This many samples include each kind of perturbation. A blatant mismatch gets no more."""
MAX_FRUITLESS_SAMPLES = 16
"""A mismatch is real once this many samples in a row have explained less than a tenth of it."""
_MAX_SAMPLES = 64


def _perturbations() -> Iterable[Perturbation]:
    """Yield perturbations in pairs of opposite sign, of which one will tip any near tie."""
    yield from (Perturbation(0), Perturbation(1), Perturbation(has_excess_precision=True))
    yield from (Perturbation(0, -1), Perturbation(1, -1, sums_in_order=True))
    for seed in range(2, _MAX_SAMPLES // 2):
        yield from (Perturbation(seed), Perturbation(seed, -1))


class Sampler:
    """This takes samples only as they are needed, since each can only widen the bounds."""

    def __init__(self, widen: Callable[[Perturbation], None]) -> None:
        """`widen` evaluates with a perturbation, and makes the tolerances cover what it gives."""
        self._widen = widen
        self._left = iter(_perturbations())
        self._taken = 0

    def settle(self, find: Callable[[], dict[int, Mismatch]]) -> dict[int, Mismatch]:
        """Return what `find` still finds once more samples are unlikely to explain it."""
        found = find()
        enough, unexplained = MAX_FRUITLESS_SAMPLES, _elements(found)
        while _elements(found):
            is_blatant = all(each.is_blatant for each in found.values())
            if self._taken >= (MIN_SAMPLES if is_blatant else enough) or not self._take():
                break
            found = find()
            if _elements(found) <= unexplained * 0.9:
                enough, unexplained = self._taken + MAX_FRUITLESS_SAMPLES, _elements(found)
        return found

    def take_at_least(self, count: int) -> None:
        while self._taken < count and self._take():
            pass

    def _take(self) -> bool:
        if (perturbation := next(self._left, None)) is None:
            return False
        self._widen(perturbation)
        self._taken += 1
        return True


class Chaos(NoVerdict):
    """The results differ, but only as those of any two right runs do."""


def refuse_chaos(results: dict[int, Mismatch]) -> None:
    """Raise `Chaos` if that explains every mismatch.

    No number of samples bounds each element of a chaotic program, so any run has a few beyond.
    """
    if results and all(each.is_chaotic for each in results.values()):
        raise Chaos(
            f"result {min(results)} differs, but that shows no fault: on these inputs the program "
            "magnifies rounding until the reference differs as much from itself",
            hint="give real inputs and weights with --input, or fewer iterations",
        )


def _elements(found: dict[int, Mismatch]) -> int:
    return sum(each.explicable for each in found.values())
