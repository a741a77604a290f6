"""Places in a run, and the reasons for stopping at one."""

from typing import Literal, NamedTuple

from msgspec import Struct

from irscope.capture.records import Failure
from irscope.support.origin import Origins

Reason = Literal["arrived", "breakpoint", "interrupted", "beginning", "finished", "failed"]


class Position(NamedTuple):
    """Just before a step. A wait runs the queued kernels, so its step holds their dispatches."""

    step: int
    dispatch: int | None = None
    done: bool = False
    """Just after the dispatch, and not before it."""

    @property
    def order(self) -> tuple[int, int, bool]:
        return self.step, -1 if self.dispatch is None else self.dispatch, self.done

    def __str__(self) -> str:
        if self.dispatch is None:
            return f"step {self.step}"
        return f"step {self.step}, {'after' if self.done else 'before'} dispatch {self.dispatch}"


class PassStop(NamedTuple):
    """The compiler, paused before a pass or just after one of its rewrites."""

    name: str
    text: str
    """The IR as it is now."""
    pattern: str | None = None
    origins: Origins = ()


class Hit(NamedTuple):
    breakpoint: int
    detail: str = ""
    """How a watched value changed, or why a condition could not be evaluated."""


class Stop(Struct, frozen=True):
    reason: Reason
    position: Position | None
    """None if the program has not begun to run."""
    hits: tuple[Hit, ...] = ()
    pass_stop: PassStop | None = None
    failure: Failure | None = None

    @property
    def is_final(self) -> bool:
        return self.reason in ("finished", "failed")
