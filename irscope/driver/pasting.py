"""Turning the command line of one of IREE's tools, as a bug report has it, into irscope's words."""

import os
import re
import shlex
import shutil
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

import click

from irscope.driver.tool_flags import (
    COMPILER,
    COMPILER_OUTPUT,
    is_flag,
    is_one_of,
    is_value_of,
    long_name,
)
from irscope.support.errors import UsageError

_COMPILERS = ("iree-compile", "iree-translate")
_RUN_MLIR = "iree-run-mlir"
CHECK_MODULE = "iree-check-module"
TOOLS = (*_COMPILERS, _RUN_MLIR, "iree-run-module", "iree-benchmark-module", CHECK_MODULE)

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*=.*", re.DOTALL)
_SHELL_WORDS = ("$", "time", "env", "&&", ";", "|")
_REDIRECTION = re.compile(r"[12&]?>>?(?P<target>.*)")
_PREFIXED = re.compile(r"--?X(?P<side>compiler|runtime)(?:,(?P<flag>.*))?", re.DOTALL)

OptionsByName = Mapping[str, click.Option]


def tool_named(word: str) -> str | None:
    """Return the tool that a word names, with any path before it."""
    name = PureWindowsPath(word).name.removesuffix(".exe")
    return name if name in TOOLS and not is_flag(word) else None


def tool_of(line: str) -> str | None:
    """Return the tool that a whole command line in one string begins with, if it does."""
    words = (word for word in line.split(maxsplit=32) if not _is_for_the_shell(word))
    return None if os.path.exists(line) and " " in line else tool_named(next(words, ""))


def split_line(line: str) -> list[str]:
    """Return the words of commands as a shell would part them, with nothing expanded."""
    try:
        return shlex.split(re.sub(r"\\[ \t]*\r?\n", " ", line))
    except ValueError as error:
        raise UsageError(f"cannot read the command line: {error}") from error


def translate(
    words: Sequence[str], options: OptionsByName, note: Callable[[str], None]
) -> list[str]:
    """Return the words with each pasted line among them replaced by what it means to irscope.

    What precedes the first tool's name is irscope's own, as are its options further on.
    """
    pending, own, has_file = deque(words), list[str](), False
    while pending and pending[0] != "--" and not tool_of(pending[0]):
        own.append(word := pending.popleft())
        option = options.get(word) or options.get(long_name(word))
        if is_flag(word) and option and not option.is_flag and "=" not in word and pending:
            own.append(pending.popleft())
        elif not is_flag(word) and not _is_for_the_shell(word):
            has_file = True
    if not pending or pending[0] == "--":
        return list(words)
    if not tool_named(pending[0]) or " -" in pending[0] or tool_named(pending[0].split()[0]):
        pending.extendleft(reversed(split_line(pending.popleft())))
    while own and _is_for_the_shell(own[-1]) and not is_flag("".join(own[-2:-1])):
        pending.appendleft(own.pop())
    return [*own, *_Line(pending, options, note, has_file=has_file).read()]


def _is_for_the_shell(word: str) -> bool:
    return word in _SHELL_WORDS or bool(_VARIABLE.fullmatch(word))


class _Line:
    """Reads one command, or a compile and then the run of what it makes."""

    def __init__(
        self,
        pending: deque[str],
        options: OptionsByName,
        note: Callable[[str], None],
        *,
        has_file: bool,
    ) -> None:
        self._pending, self._options, self._note = pending, options, note
        self._has_file = has_file
        self._words: list[str] = []
        self._modules: list[str] = []
        self._left_out: list[str] = []
        self._tools: list[str] = []
        self._runtime: str | None = None
        self._has_output = False
        self._is_compiling = False

    def read(self) -> list[str]:
        while self._pending:
            self._read_word(self._pending.popleft())
        if self._left_out:
            self._note(
                f"nothing is written or printed for {', '.join(self._left_out)}; "
                "options for irscope's own output go before the tool's name"
            )
        if self._runtime and "--iree-runtime" in self._options:
            self._words.append(f"--iree-runtime={self._runtime}")
        is_compiled = any(tool in (*_COMPILERS, _RUN_MLIR) for tool in self._tools)
        if is_compiled:
            self._words.append("--compiler=iree")
            # The last module of a run that follows a compile is the one that the compile makes.
            linked = self._modules if _RUN_MLIR in self._tools else self._modules[:-1]
            self._words += (f"--link={path}" for path in linked)
        else:
            self._words += (f"--module={path}" for path in self._modules)
        if not self._has_file and (is_compiled or not self._modules):
            self._words.append("-")
        return self._words

    def _read_word(self, word: str) -> None:
        if tool := tool_named(word):
            self._begin(tool, word)
        elif _is_for_the_shell(word):
            if "=" in word:
                self._note(f"{word} sets a variable for the tool, and is ignored")
        elif redirection := _REDIRECTION.fullmatch(word):
            self._left_out.append(word if redirection["target"] else f"{word} {self._next(word)}")
        elif word == "<":
            self._add_file(self._next(word))
        elif word == "--":
            self._is_compiling = self._is_compiling or _RUN_MLIR in self._tools
        elif prefixed := _PREFIXED.fullmatch(word):
            flag = f"--{prefixed['flag'].lstrip('-')}" if prefixed["flag"] else self._next(word)
            self._add_flag(flag, is_for_compiler=prefixed["side"] == "compiler")
        elif is_flag(word):
            self._add_flag(word, is_for_compiler=self._is_compiling)
        elif self._is_compiling and word.startswith("@"):
            self._add_response_file(word[1:])
        elif word.strip() and word != "-":  # A space after a line's backslash makes a word.
            self._add_file(word)

    def _begin(self, tool: str, word: str) -> None:
        # IREE's Python tools print the name twice, the second time with its path.
        is_repeat = self._tools[-1:] == [tool] and not self._words and not self._modules
        follows_compile = self._is_compiling and tool not in (*_COMPILERS, _RUN_MLIR)
        if self._tools and not (is_repeat or follows_compile):
            hint = "paste one command, or one compile and then the run of its module"
            raise UsageError(f"{tool} follows {self._tools[-1]}", hint=hint)
        self._tools.append(tool)
        self._is_compiling = tool in _COMPILERS
        if tool in (*_COMPILERS, _RUN_MLIR) and PureWindowsPath(word).name != word:
            path = os.path.join(os.path.dirname(os.path.expanduser(word)), "iree-compile")
            if os.path.dirname(path) and shutil.which(path):
                self._words.append(f"--iree-compile={os.path.abspath(path)}")
            else:
                self._note(f"{word} is not on this machine, so another iree-compile is used")
        runtime = os.path.expanduser(word)
        if not self._is_compiling and os.path.dirname(runtime) and shutil.which(runtime):
            self._runtime = os.path.abspath(runtime)

    def _add_file(self, path: str) -> None:
        self._words.append(path)
        self._has_file = True

    def _add_response_file(self, path: str) -> None:
        """Read LLVM's `@FILE` here, since its flags may name outputs too."""
        if (also_read := f"--also-read={path}") in self._words:
            raise UsageError(f"the response file {path} is included twice")
        try:
            text = Path(path).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise UsageError(f"cannot read the response file {path}: {error.strerror}") from error
        self._words.append(also_read)
        self._pending.extendleft(reversed(split_line(text)))

    def _add_flag(self, word: str, *, is_for_compiler: bool) -> None:
        given, equals, value = word.partition("=")
        name = given if given in self._options else long_name(word)
        option = self._options.get(name)
        # `iree-compile` takes one `-o`, so a second is for irscope.
        is_theirs = name == "--compile-to" or (name == "-o" and not self._has_output)
        if is_for_compiler and is_theirs:
            option, self._has_output = None, self._has_output or name == "-o"
        if not equals and self._has_value(name, option):
            equals, value = "=", self._next(word)
        if not option and (is_for_compiler or is_one_of(name, (*COMPILER, "--split-input-file"))):
            if is_one_of(name, COMPILER_OUTPUT):
                self._left_out.append(f"{name} {value}" if name == "-o" else name + equals + value)
            else:
                self._words.append(f"--compiler-argument={name}{equals}{value}")
        elif name == "--module":
            self._modules.append(value)
        elif name == "--device":
            # As a URI, a device is the reporter's, which need not be here.
            uri = value if ":" in value or value in ("cpu", "sim", "emulate") else f"{value}://"
            self._words += [f"--device={uri}"] if value else []
        elif name == "--output" and value.startswith(("@", "+")):
            self._left_out.append(f"{name}={value}")
            is_repeated = option is not None and option.multiple
            self._words += ["--output=-"] if is_repeated else []
        elif option and equals and not name.startswith("--"):
            self._words += [name, value]
        else:
            self._words.append(given + equals + value)

    def _has_value(self, name: str, option: click.Option | None) -> bool:
        if option or name in ("--module", "--output"):
            return not (option and option.is_flag)
        following = self._pending[0] if self._pending else "--"
        ends_command = following in (*_SHELL_WORDS, "<") or _REDIRECTION.fullmatch(following)
        is_word = following.strip() and not following.startswith("@") and not tool_named(following)
        return bool(is_word) and not ends_command and is_value_of(name, following)

    def _next(self, word: str) -> str:
        if not self._pending:
            raise UsageError(f"the command line ends with {word}, which needs a value")
        return self._pending.popleft()
