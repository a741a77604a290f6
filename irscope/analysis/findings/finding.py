"""A rule, and what it reports: findings, and what it could not check."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from irscope.capture.reader import Capture
from irscope.capture.records import Hazard
from irscope.support.origin import Origins

Severity = Literal["error", "warning", "note"]
Panel = Literal["passes", "bytecode", "memory", "fences", "dispatches", "kernel"]


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    message: str
    """One sentence."""
    evidence: tuple[str, ...] = ()
    next_step: str | None = None
    origins: Origins = ()
    pass_name: str | None = None
    """The pass that brought the fault in."""
    panel: Panel = "passes"
    """Where it is best seen; the fields below say where in it."""
    snapshot: int | None = None
    line: int | None = None
    """In that snapshot, from 0."""
    call: int | None = None
    """The call of the run, from 1. It follows from the step, so a rule need not give it."""
    step: int | None = None
    dispatch: int | None = None
    kernel: str | None = None
    buffer: int | None = None
    fence: int | None = None
    hazard: Hazard | None = None
    tile: tuple[int, ...] = ()
    """The sizes of a tile for `kernel` with which the fault goes."""


class NotChecked(Struct, frozen=True):
    reason: str
    """Why not, and then how to check it."""
    subject: str | None = None
    """The part that was missed. None stands for the whole subject of the rule."""


Examine = Callable[[Capture], Iterator[Finding | NotChecked]]
Need = Callable[[Capture], str | None]
"""Returns why the capture lacks something that a rule reads, or None if it has it."""


class Rule(Struct, frozen=True):
    name: str
    subject: str
    examine: Examine
    needs: Need
    applies: Callable[[Capture], bool]


def rule(
    name: str,
    *,
    subject: str,
    needs: Need = lambda _: None,
    applies: Callable[[Capture], bool] = lambda _: True,
) -> Callable[[Examine], Rule]:
    """Declare a rule. A verdict lists its `subject` as checked, or as not checked and why.

    Where the rule does not apply, as that of shared memory on a CPU, it is not listed at all.
    """
    return lambda examine: Rule(name, subject, examine, needs, applies)
