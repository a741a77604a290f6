"""The places that the user has jumped from, to go back and forward among as in a browser."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from irscope.capture.records import FunctionCall
from irscope.debugger.stops import Position
from irscope.ui.models.selection import Selection

MAX_PLACES = 100


class Place(NamedTuple):
    panel: str
    selection: Selection
    call: FunctionCall | None
    position: Position | None
    """Only for a tensor, which is another at any other position. Otherwise, time stays as it is."""
    restore: Callable[[], None]
    """Puts the panel's focus and cursor back."""


class Trail:
    def __init__(self, here: Callable[[], Place]) -> None:
        self._here = here
        self.behind: deque[Place] = deque(maxlen=MAX_PLACES)
        self.ahead: deque[Place] = deque()

    def note(self) -> None:
        """Remember the present place, since a jump is about to leave it."""
        self.behind.append(self._here())
        self.ahead.clear()

    def places(self, direction: int) -> deque[Place]:
        return self.behind if direction < 0 else self.ahead

    def go(self, direction: int) -> Place:
        """Return the nearest place in a direction, which the present one then lies beyond."""
        self.places(-direction).append(self._here())
        return self.places(direction).pop()

    def forget(self) -> None:
        self.behind.clear()
        self.ahead.clear()
