"""Plays docs/tour.md, for its test and for its pictures.

A part begins with an `irscope demo` line. Each row of its tables has keys to press, and whatever
the row then quotes in backticks must be on the screen. A picture is of the screen at its place.
"""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from irscope.cli.main import invoke
from tests.support import ROOT
from tests.ui.driver import User, driving

SIZE = (140, 36)
_KEYS = {
    "Enter": "enter",
    "Esc": "escape",
    "Tab": "tab",
    "Home": "home",
    "Backspace": "backspace",
    "↓": "down",
}
_QUOTED = re.compile(r"`([^`]+)`")


class Part(NamedTuple):
    arguments: list[str]
    """Those of `irscope demo`."""
    lines: list[str]


def parts() -> list[Part]:
    _, *texts = (ROOT / "docs/tour.md").read_text().split("```sh\nirscope demo ")
    return [Part(shlex.split(first), rest) for first, *rest in map(str.splitlines, texts)]


def play(part: Part, on_picture: Callable[[str, User], None] = lambda *_: None) -> None:
    """Open the sample by its command line, with a pilot in place of the terminal."""
    failures = []

    def run(session, commands=()):
        try:
            with driving(session, SIZE, commands=commands) as user:
                _follow(part.lines, user, on_picture)
        except Exception as error:  # The command line would make one line of it.
            failures.append(error)

    with mock.patch("irscope.cli.tui._require_terminal"), mock.patch("irscope.ui.launch.run", run):
        assert invoke(["demo", *part.arguments]) == 0
    if failures:
        raise failures[0]


def _follow(lines: list[str], user: User, on_picture: Callable[[str, User], None]) -> None:
    for line in lines:
        if picture := re.fullmatch(r"!\[.*\]\((.*)\)", line):
            on_picture(picture[1], user)
        elif line.startswith("| "):
            keys, shown = line.strip("|").split("|")
            for key in _QUOTED.findall(keys):
                if len(key) == 1 or key in _KEYS:
                    user.press(_KEYS.get(key, key))
                else:
                    user.type(key)
            for text in _QUOTED.findall(shown):
                assert text in user.screen, f"no '{text}' after {keys}\n{user.screen}"
