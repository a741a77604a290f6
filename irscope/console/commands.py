"""The table of console commands. A command's docstring is its help."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

if TYPE_CHECKING:
    from irscope.console.shell import Console

T = TypeVar("T")
Action = Callable[["Console", str], Iterable[str]]
A = TypeVar("A", bound=Action)
Completer = Callable[["Console"], Iterable[str]]
WordCompleter = Callable[["Console", str], Iterable[str]]
"""This is also given the line so far, for choices that depend on it, as files do."""


class Command(Struct, frozen=True):
    usage: str
    aliases: tuple[str, ...]
    action: Action
    completer: Completer | None
    word_completer: WordCompleter | None
    repeats: bool
    """An empty line does it again."""

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def help(self) -> str:
        return inspect.cleandoc(self.action.__doc__ or "")

    def choices(self, console: "Console", line: str) -> list[str]:
        """Return what the last word of a line of this command could become."""
        words = set(self.completer(console) if self.completer else ())
        words.update(self.word_completer(console, line) if self.word_completer else ())
        return sorted(word for word in words if word.startswith(last_word(line)))

    @property
    def needs_argument(self) -> bool:
        return self.usage.partition(" ")[2][:1] not in ("", "[")


COMMANDS: dict[str, Command] = {}
IN_KERNEL: dict[str, Action] = {}
"""What some commands do instead, once a kernel has been entered."""


def command(
    usage: str,
    *aliases: str,
    complete: Completer | None = None,
    complete_word: WordCompleter | None = None,
    repeats: bool = False,
) -> Callable[[A], A]:
    def register(action: A) -> A:
        COMMANDS[usage.split()[0]] = Command(
            usage, aliases, action, complete, complete_word, repeats
        )
        return action

    return register


def in_kernel(name: str) -> Callable[[A], A]:
    def register(action: A) -> A:
        IN_KERNEL[name] = action
        return action

    return register


def find_command(word: str) -> Command:
    aliased = [each for each in COMMANDS.values() if word in each.aliases]
    return aliased[0] if aliased else by_prefix(word, COMMANDS, "command")


def by_prefix(word: str, choices: Mapping[str, T], what: str) -> T:
    """Return the choice that the word names. As in gdb, any unique start of a name will do."""
    matches = [word] if word in choices else [name for name in choices if name.startswith(word)]
    if len(matches) > 1:
        raise UsageError(f"'{word}' could be {', '.join(matches)}")
    if not matches:
        raise UsageError(
            f"unknown {what} '{word}'", hint=did_you_mean(word, choices) or "try `help`"
        )
    return choices[matches[0]]


def last_word(line: str) -> str:
    return re.split(r"[\s(,]", line)[-1]


def whole_number(text: str, default: int | None = None) -> int:
    if not text and default is not None:
        return default
    if not (text.isascii() and text.isdecimal() and len(text) < 18):
        raise UsageError(f"expected a whole number, not '{text}'")
    return int(text)
