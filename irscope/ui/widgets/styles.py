"""Turning a line of spans into the styled text that Textual draws."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from irscope.support.text import printable
from irscope.ui import colours
from irscope.ui.models.spans import Line, fitted


def literal(text: str) -> Text:
    """Return text that Textual will not read as markup."""
    return Text(printable(text))


class StyleCache:
    """The roles' styles in one theme, over one background."""

    def __init__(self, theme: str, base: Style) -> None:
        self._theme, self._base = theme, base
        self._styles: dict[str, Style] = {}

    def strip(self, line: Line, width: int) -> Strip:
        """Return exactly `width` cells, with no character that a terminal would obey."""
        segments = [
            Segment(colours.textured(self._theme, roles, printable(text)), self._style(roles))
            for roles, text in fitted(line, width)
            if text
        ]
        return Strip(segments, width)

    def _style(self, roles: str) -> Style:
        if roles not in self._styles:
            self._styles[roles] = colours.style(self._theme, roles, self._base)
        return self._styles[roles]


style_cache = lru_cache(maxsize=16)(StyleCache)
