"""A widget that shows lines of styled text, through Textual's Line API."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from textual import events
from textual.color import TRANSPARENT
from textual.filter import ANSIToTruecolor
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from irscope.capture.schema import DamagedCapture
from irscope.support.errors import IrscopeError
from irscope.ui.models.spans import Line, wrapped
from irscope.ui.widgets.frame_hold import FrameHold
from irscope.ui.widgets.loader import explained
from irscope.ui.widgets.styles import style_cache


class Drawing(Widget):
    """Its lines are made to its size, once for each frame in which they may have changed."""

    ALLOW_SELECT = False

    def __init__(
        self,
        draw: Callable[[int, int], Sequence[Line]],
        clicked: Callable[[int, int], None] | None = None,
        *,
        id: str | None = None,
    ) -> None:
        """Call `draw` with the width and height, and `clicked` with the column and width."""
        super().__init__(id=id)
        self._draw, self._clicked = draw, clicked
        self._drawn: Sequence[Line] = ()
        self._drawn_size = Size(0, 0)
        self._is_outdated = False
        self._fault: IrscopeError | None = None

    def redraw(self) -> None:
        """Make the lines again for the next frame, since what they show may have changed."""
        if not self._is_outdated:
            self._is_outdated = True
            FrameHold.once_calm(self, self._repaint_changes)

    def _repaint_changes(self) -> None:
        """Repaint only the lines that differ, since a step changes few of them."""
        if not (self._is_outdated and self.is_running):
            return
        size = self.size  # Textual looks it up anew each time, which is slow.
        if not self.is_on_screen or size != self._drawn_size:
            self._drawn_size = Size(0, 0)  # It is drawn whole when it is next shown.
            if self.is_on_screen:
                self.refresh()
            return
        before = self._drawn
        self._draw_to(size)
        pairs = enumerate(zip_longest(before, self._drawn))
        if changed := [Region(0, y, size.width, 1) for y, (old, new) in pairs if old != new]:
            self.refresh(*changed)

    @property
    def has_been_drawn(self) -> bool:
        return bool(self._drawn_size)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.size != self._drawn_size:
            self._draw_to(self.size)
        # It has no border or padding for Textual to add, which would make each strip anew.
        base, width = self.visual_style, self._drawn_size.width
        styles = style_cache(self.app.theme, base.rich_style)
        lines = (self._drawn[y] if y < len(self._drawn) else () for y in crop.line_range)
        strips = [styles.strip(tuple(line), width) for line in lines]
        # The themes with colour give each as red, green and blue, so none needs converting.
        for each in (it for it in self.get_line_filters() if not isinstance(it, ANSIToTruecolor)):
            strips = [strip.apply_filter(each, base.background or TRANSPARENT) for strip in strips]
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def _draw_to(self, size: Size) -> None:
        # Scrolling to fit a new size is part of this drawing, and must not ask for another.
        self._is_outdated = True
        try:
            self._drawn = self._draw(*size)
        except DamagedCapture:
            pass  # While a capture is being replaced it cannot be read; the old drawing will do.
        except Exception as error:
            self._fault = self._fault or explained(error)
            texts = str(self._fault).split("\n")
            self._drawn = [
                part for text in texts for part in wrapped([("error", text)], size.width)
            ]
        self._drawn_size, self._is_outdated = size, False

    def on_click(self, event: events.Click) -> None:
        if self._clicked and (offset := event.get_content_offset(self)) is not None:
            self._clicked(offset.x, self.size.width)
