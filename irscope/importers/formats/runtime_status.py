"""The status that IREE's runtime prints when a program fails."""

import re
from collections.abc import Iterable

from irscope.importers.facts import RuntimeStatus
from irscope.vm.status import Status

_STATUS = re.compile(rf"\b({'|'.join(status.name for status in Status if status)}); *(.*)")
_TOO_MANY_FENCES = re.compile(r"count (\d{1,19}) of iree_hal_fence > (\d{1,19})")


def status_in(lines: Iterable[str]) -> RuntimeStatus | None:
    """Return the first status in some lines, without the backtrace that follows its message."""
    if (match := next(filter(None, map(_STATUS.search, lines)), None)) is None:
        return None
    code, message = match[1], match[2].partition("; ; ")[0]
    refusal = _TOO_MANY_FENCES.search(message)
    fences = (int(refusal[1]), int(refusal[2])) if refusal else None
    return RuntimeStatus(code, f"{code}: {message}", fences)
