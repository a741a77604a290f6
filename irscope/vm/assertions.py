"""A failed assertion as a record, which rules read and messages are made from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from irscope.vm.debug_info import CheckKind
from irscope.vm.status import Trap

_EVIDENCE = "assertion"
_RULES: dict[CheckKind | None, str] = {
    "index": "out-of-bounds",
    "shape": "out-of-bounds",
    "size": "allocation-over-limit",
    "uninitialised": "uninitialised-read",
}


class FailedAssertion(msgspec.Struct, frozen=True):
    check: CheckKind | None = None
    """None for the program's own assertions."""
    kernel: str | None = None
    compared: tuple[int, str, int] | None = None
    """The two values, around the sign of the comparison that did not hold."""
    launch: int = 0
    """Which of the kernel's launches in its submission failed, counted from 1; 0 if not known."""

    @property
    def values_text(self) -> str:
        """The end of the failure's message."""
        if self.compared is None:
            return ""
        left, sign, right = self.compared
        if self.check == "index":
            return f": index {left} against size {right}"
        return f" (needs {left} {sign} {right})"

    def explain(self, trap: Trap) -> None:
        """Give a trap the values, the rule for this kind of assertion, and the record itself."""
        trap.message += self.values_text
        trap.rule = _RULES.get(self.check, "assertion-failed")
        trap.evidence[_EVIDENCE] = msgspec.to_builtins(self)

    @staticmethod
    def among(evidence: Mapping[str, Any]) -> FailedAssertion | None:
        """Return the record in the evidence of a trap, or of a capture's failure."""
        try:
            return msgspec.convert(evidence.get(_EVIDENCE), FailedAssertion)
        except msgspec.ValidationError:
            return None
