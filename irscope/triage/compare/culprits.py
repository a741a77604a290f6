"""What a search among passes holds each snapshot against, and what it finds."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from irscope.ir.dialects.builtin import Module
from irscope.support.errors import NoVerdict
from irscope.support.origin import Origins
from irscope.triage.compare.matching import Matcher, differing_results
from irscope.triage.numerics.sampling import MIN_SAMPLES, Chaos, Sampler, refuse_chaos
from irscope.triage.numerics.tolerance import Limits, Mismatch
from irscope.triage.numerics.traces import Call, Evaluation, Trace
from irscope.triage.results import BisectResult, NotChecked


class Culprit(Struct, frozen=True):
    """The fields are those of a `BisectResult`."""

    pass_name: str | None
    text: str
    origins: Origins = ()
    dispatch: int | None = None
    candidates: Sequence[str] = ()
    last_right: str | None = None


class Bisection(NamedTuple):
    culprit: Culprit | None
    """This is None if no pass changes what the program computes."""
    not_checked: list[NotChecked]

    def result(self) -> BisectResult:
        if self.culprit is None:
            return BisectResult(True, self.not_checked)
        return BisectResult(False, self.not_checked, *astuple(self.culprit))


class Original:
    """What the program computes before any pass has run."""

    def __init__(
        self, module: Module, call: Call, limits: Limits, *, for_other_compiler: bool = False
    ) -> None:
        self._call, self._limits, self._for_other_compiler = call, limits, for_other_compiler
        evaluation = self.evaluate(module)
        self.trace, self._sampler = evaluation.trace, Sampler(evaluation.widen)
        if error := self.trace.failure:
            message = f"the program fails before any pass has run: {error.message}"
            raise NoVerdict(message, at=error.at, hint="`irscope check` explains the failure")

    def evaluate(self, module: Module) -> Evaluation:
        return Evaluation(module, self._call, for_other_compiler=self._for_other_compiler)

    def wrong_results(self, actual: Trace) -> dict[int, Mismatch]:
        if actual.failure:
            return {}
        found = self._sampler.settle(lambda: differing_results(actual, self.trace, self._limits))
        refuse_chaos(found)
        return found

    def is_changed_in(self, module: Module) -> bool:
        """Return whether a stage is known to be wrong. If not, its kernels may yet be."""
        try:
            return bool(self.change(self.evaluate(module).trace))
        except Chaos:
            return False

    def change(self, actual: Trace) -> str | None:
        """Say how `actual` differs, if it does."""
        if actual.failure:
            return f"the program fails: {actual.failure.message}"
        wrong = self.wrong_results(actual).items()
        return next((f"result {number}: {each.text}" for number, each in wrong), None)

    def explain(self, right: Module, wrong: Module) -> tuple[str, Origins]:
        """Return what goes wrong in the second module, and the first op whose value changes."""
        earlier = self.evaluate(right)
        Sampler(earlier.widen).take_at_least(MIN_SAMPLES)
        after = self.evaluate(wrong).trace
        text = self.change(after) or ""
        roots = [*after.failed_on, *after.sources_of(self.wrong_results(after))]
        matcher = Matcher(after, earlier.trace, self._limits, by_value=self._for_other_compiler)
        divergence = matcher.first_divergence(roots) or matcher.first_divergence(
            range(len(after.values))
        )
        if divergence:
            text = f"this op's value changes: {divergence.mismatch.text}\nthen {text}"
            return text, divergence.value.origins
        place = after.failure.at if after.failure else None
        return text, (place,) if place else ()
