"""Showing, resizing and maximising a pane within the rows and columns around it."""

from collections.abc import Iterator

from textual.screen import Screen
from textual.widget import Widget

_STEP = {"width": 4, "height": 2}


def _levels(widget: Widget) -> Iterator[tuple[Widget, Widget]]:
    """Yield each box that holds the widget, innermost first, with its child that does."""
    while isinstance(parent := widget.parent, Widget) and not isinstance(parent, Screen):
        yield parent, widget
        widget = parent


def is_shown(widget: Widget) -> bool:
    return all(child.display for _, child in _levels(widget))


def set_shown(widget: Widget, is_shown: bool) -> None:
    """Hide a widget, or leave it to the style sheet, by which a maximised pane can hide it too."""
    if widget.styles.inline.has_rule("display") == is_shown:
        widget.styles.display = None if is_shown else "none"


class Divider:
    """The edge between two neighbours. Sizes stay proportions, so they follow the terminal."""

    def __init__(self, axis: str, shown: list[Widget], own: Widget, neighbour: Widget) -> None:
        self._axis, self._own, self._neighbour = axis, own, neighbour
        self._sizes: dict[Widget, int] = {each: getattr(each.region, axis) for each in shown}

    def move(self, cells: int) -> bool:
        """Give the pane so many more cells than it had at first, as far as both keep a few."""
        sizes, axis = dict(self._sizes), self._axis
        least = _STEP[axis] + 1
        cells = max(least - sizes[self._own], min(cells, sizes[self._neighbour] - least))
        sizes[self._own] += cells
        sizes[self._neighbour] -= cells
        for widget, size in sizes.items():
            setattr(widget.styles, axis, f"{size}fr")
            setattr(widget.styles, f"min_{axis}", 0)
            setattr(widget.styles, f"max_{axis}", "100%")
        return cells != 0


def _along(pane: Widget, axis: str) -> Iterator[tuple[list[Widget], Widget]]:
    """Yield the shown children of each box that lies along an axis, and the pane's among them."""
    for box, child in _levels(pane):
        shown = list(box.displayed_children)
        if len(shown) > 1 and (box.layout.name == "horizontal") == (axis == "width"):
            yield shown, child


def divider(pane: Widget, axis: str, side: int) -> Divider | None:
    """Return the divider after a pane, or with a negative `side` before it, if there is one."""
    for shown, child in _along(pane, axis):
        if child in shown and 0 <= (at := shown.index(child) + side) < len(shown):
            return Divider(axis, shown, child, shown[at])
    return None


def resize(pane: Widget, axis: str, direction: int) -> bool:
    """Trade cells with the largest neighbour, and return whether any could be."""
    for shown, child in _along(pane, axis):
        others = (widget for widget in shown if widget is not child)
        neighbour = max(others, key=lambda widget: getattr(widget.region, axis))
        return Divider(axis, shown, child, neighbour).move(direction * _STEP[axis])
    return False


class Maximiser:
    def __init__(self) -> None:
        self._marked: list[Widget] = []

    def maximise(self, pane: Widget) -> None:
        for box, child in _levels(pane):
            self._marked += (it.add_class("-behind") for it in box.children if it is not child)

    def restore(self) -> bool:
        """Say whether there was anything to undo."""
        marked, self._marked = self._marked, []
        for widget in marked:
            widget.remove_class("-behind")
        return bool(marked)
