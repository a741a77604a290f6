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


def resize(pane: Widget, axis: str, direction: int) -> None:
    """Trade cells with a neighbour. Sizes stay proportions, so they follow the terminal."""
    for box, child in _levels(pane):
        shown = list(box.displayed_children)
        if len(shown) < 2:
            continue
        if (box.layout.name == "horizontal") != (axis == "width"):
            continue
        sizes = {widget: getattr(widget.region, axis) for widget in shown}
        neighbour = max((widget for widget in shown if widget is not child), key=sizes.__getitem__)
        sizes[child] += direction * _STEP[axis]
        sizes[neighbour] -= direction * _STEP[axis]
        if min(sizes[child], sizes[neighbour]) > _STEP[axis]:
            for widget, size in sizes.items():
                setattr(widget.styles, axis, f"{size}fr")
                setattr(widget.styles, f"min_{axis}", 0)
        return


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
