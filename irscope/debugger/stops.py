"""Places in a run, and the reasons for stopping at one."""

from typing import Literal, NamedTuple

from msgspec import Struct

from irscope.capture.records import Failure
from irscope.support.origin import Origins

Reason = Literal["arrived", "breakpoint", "interrupted", "beginning", "finished", "failed"]


class Position(Struct, frozen=True, eq=False):
    """A point just before a step. A wait runs the queued kernels, so its step holds dispatches.

    Steps are numbered through the whole run, so they imply the call, and comparisons ignore it.
    """

    step: int
    dispatch: int | None = None
    done: bool = False
    """Just after the dispatch, and not before it."""
    place: int | None = None
    """Within the dispatch, how many ops of its kernel have run."""
    call: int | None = None
    """The number of the function call, or 0 in start-up. A session fills it in at each stop."""

    @property
    def order(self) -> tuple[int, int, bool, int]:
        dispatch = -1 if self.dispatch is None else self.dispatch
        return self.step, dispatch, self.done, -1 if self.place is None else self.place

    @property
    def as_stored(self) -> tuple[int, int | None, bool]:
        """The form that `Edit.at` has."""
        return self.step, self.dispatch, self.done

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Position) and self.order == other.order

    def __hash__(self) -> int:
        return hash(self.order)

    def __str__(self) -> str:
        text = f"step {self.step}"
        if self.call is not None and self.call > 1:
            text = f"call {self.call}, {text}"
        if self.place is not None:
            return f"{text}, op {self.place} of dispatch {self.dispatch}"
        if self.dispatch is not None:
            return f"{text}, {'after' if self.done else 'before'} dispatch {self.dispatch}"
        return text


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
