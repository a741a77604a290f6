"""Spelling one of irscope's own commands, for advice that can be pasted into a shell."""

import shlex
from itertools import takewhile
from typing import NamedTuple

_RECORDING_OPTIONS = ("--values", "--sanitize")
"""Only the commands that record a run take these."""


class Invocation(NamedTuple):
    """A file, and the options that it was given with."""

    file: str
    options: tuple[str, ...] = ()
    """Each is one word. Those of `iree-compile` come last, after `--`."""

    @property
    def own_options(self) -> tuple[str, ...]:
        return tuple(takewhile(lambda word: word != "--", self.options))

    def line(self, command: str, *arguments: object) -> str:
        """Return another command on the same file with the same options, in backquotes."""
        is_like_a_flag = self.file.startswith("-") and self.file != "-"
        file = f"./{self.file}" if is_like_a_flag else self.file
        options = [word for word in self.options if word not in _RECORDING_OPTIONS]
        return f"`{shlex.join(['irscope', command, file, *map(str, arguments), *options])}`"


def extract_arguments(dispatch: int) -> tuple[str, ...]:
    return "--dispatch", str(dispatch), "-o", f"dispatch{dispatch}"
