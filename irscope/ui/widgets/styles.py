"""Turning a line of spans into the styled text that Textual draws."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from irscope.support.text import printable
from irscope.ui import colours
from irscope.ui.models.spans import Span, fitted

MAX_KEPT_LINES = 2000


def literal(text: str) -> Text:
    """Return text that Textual will not read as markup."""
    return Text(printable(text))


class StyleCache:
    """The roles' styles in one theme, over one background."""

    def __init__(self, theme: str, base: Style) -> None:
        self._theme, self._base = theme, base
        self._styles: dict[str, Style] = {}
        self.strip = lru_cache(maxsize=MAX_KEPT_LINES)(self._strip)
        """A line that was on screen before keeps its strip, and with that its escape sequences."""

    def _strip(self, line: tuple[Span, ...], width: int) -> Strip:
        """Return exactly `width` cells, with no character that a terminal would obey."""
        segments: list[Segment] = []
        for roles, text in fitted(line, width):
            if not text:
                continue
            shown, style = colours.textured(self._theme, roles, printable(text)), self._style(roles)
            if segments and self._looks_alike(shown, style, last := segments[-1].style):
                segments[-1] = Segment(segments[-1].text + shown, last)
            else:
                segments.append(Segment(shown, style))
        return Strip(segments, width)

    def _looks_alike(self, text: str, style: Style, other: Style | None) -> bool:
        """Return whether a text could have the other style, so that it needs no escape sequence."""
        if style is other:
            return True
        is_blank = self._theme != colours.PLAIN and text.isspace()
        return is_blank and other is not None and style.bgcolor == other.bgcolor

    def _style(self, roles: str) -> Style:
        if roles not in self._styles:
            self._styles[roles] = colours.style(self._theme, roles, self._base)
        return self._styles[roles]


style_cache = lru_cache(maxsize=16)(StyleCache)
