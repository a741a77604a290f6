"""The outcome of a check: the findings, and how much of the program they speak for."""

from typing import NamedTuple

from msgspec import Struct

from irscope.analysis.capacity import Budget
from irscope.analysis.findings.finding import Finding
from irscope.vm.releases import Versions


class Omission(NamedTuple):
    subject: str
    reason: str
    """Why it was not checked, and then how to check it."""


class Verdict(Struct, frozen=True):
    findings: tuple[Finding, ...]
    checked: tuple[str, ...]
    not_checked: tuple[Omission, ...]
    module: Versions | None = None
    """If the file was a module, what it asks of a runtime."""
    calls: int = 0
    """How many calls the run made."""
    budgets: tuple[Budget, ...] = ()
    """With `--memory`, one for each device."""

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    @property
    def is_empty(self) -> bool:
        """Whether nothing at all could be examined."""
        return not (self.findings or self.checked)

    def headroom(self) -> list[str]:
        """Return a sentence for each device that fits. One that does not has a finding."""
        fitting = (each for each in self.budgets if each.peak_bytes <= each.limit_bytes)
        return [f"{each}; {each.advice}" if each.advice else str(each) for each in fitting]

    def subjects_by_reason(self) -> dict[str, list[str]]:
        """Group what was not checked, so that each reason is given once."""
        groups: dict[str, list[str]] = {}
        for subject, reason in self.not_checked:
            groups.setdefault(reason, []).append(subject)
        return groups
