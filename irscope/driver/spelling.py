"""IREE's way of writing a command line, so that one from a bug report can be pasted."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import click
import webencodings

from irscope.support.errors import UsageError

_MAX_FLAGFILE_DEPTH = 16
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_OTHER_NAMES = {
    "--module-file": "--module",
    "--entry-function": "--function",
    "--function-input": "--input",
    "--expected-rtol": "--rtol",
}
_TUNING = (
    *("--task-*", "--cuda-*", "--hip-*", "--vulkan-*", "--device-allocator", "--module-mode"),
    *("--parameter-mode", "--benchmark-*", "--batch-size", "--time-unit", "--device-profiling-*"),
)
"""Options of IREE's runtime that change no result."""
_FOR_RUN = (
    "--expected-output",
    "--print-statistics",
    "--trace-execution",
    "--output*",
    "--[ar]tol",
    "--expected-*-threshold",
    "--equality-mode",
)


def normalise(
    arguments: list[str], command: click.Command, note: Callable[[str], None]
) -> list[str]:
    """Return the same request, spelt as `command` declares its options."""
    options = {name: p for p in command.params if isinstance(p, click.Option) for name in p.opts}
    split = arguments.index("--") if "--" in arguments else len(arguments)
    flagfiles: list[str] = []
    words = list(_expand_flagfiles(arguments[:split], 0, flagfiles))[::-1]
    spelt = [f"--also-read={path}" for path in flagfiles if "--also-read" in options]
    given: dict[click.Option, str | bool] = {}
    operands: list[str] = []
    modules: list[str] = []
    while words:
        word = words.pop()
        name, equals, value = word.partition("=")
        if name.startswith("--"):
            name = name.replace("_", "-")
            name = _OTHER_NAMES.get(name, name)
        elif name not in options and word[:2] in options and not options[word[:2]].is_flag:
            name, equals, value = word[:2], "=", word[2:]
        option = options.get(name)
        if not word.startswith("-") or word == "-":
            operands.append(word)
        elif name == "--module" and (equals or words):
            modules.append(value if equals else words.pop())
        elif _is_only_for_run(name, value, option, command):
            note(f"{name} is for `irscope run`, and is ignored")
        elif option and option.is_flag and value.lower() in _BOOLEANS:
            _give_once(given, option, _BOOLEANS[value.lower()])
            if _BOOLEANS[value.lower()]:
                spelt.append(name)
        elif option and option.is_flag and not equals:
            _give_once(given, option, True)
            spelt.append(name)
        elif option and not option.is_flag and (equals or words):
            spelt += [name, value if equals else words.pop()]
            _give_once(given, option, spelt[-1])
        elif not option and any(fnmatchcase(name, pattern) for pattern in _TUNING):
            note(f"{word} tunes IREE's runtime, and is ignored")
        elif not option and name.startswith(("--iree-", "--mlir-")):
            hint = f"to use IREE's compiler, write --compiler iree -- {word}"
            raise UsageError(f"{name} is an option of iree-compile", hint=hint)
        else:
            spelt.append(name + equals + value)
    if modules[1:]:
        raise UsageError("only one --module can be loaded")
    if any(parameter.nargs == -1 for parameter in command.params) or len(operands) < sum(
        isinstance(parameter, click.Argument) for parameter in command.params
    ):
        operands += modules
    elif modules:
        spelt.append(f"--with-module={modules[0]}")
        if option := options.get("--with-module"):
            _give_once(given, option, modules[0])
    passed_on = arguments[split + 1 :]
    if not operands:
        return [*spelt, "--", *passed_on] if passed_on else spelt
    return [*operands, *(f"--compiler-argument={word}" for word in passed_on), *spelt]


def _give_once(
    given: dict[click.Option, str | bool], option: click.Option, value: str | bool
) -> None:
    """Refuse a second value for an option that takes one, where click would keep the last."""
    # Each script of `debug -x` becomes an `-ex`, so there may be many.
    if option.multiple or not option.expose_value:
        return
    if (earlier := given.setdefault(option, value)) != value:
        name = max(option.opts, key=len)
        raise UsageError(
            f"{name} is given twice, as '{earlier}' and as '{value}'",
            hint="it takes one value; a flag file may hold the other",
        )


def _is_only_for_run(
    name: str, value: str, option: click.Option | None, command: click.Command
) -> bool:
    """Return whether only `run` takes it. Elsewhere, IREE's `--output=@F` names no file of ours."""
    if option:
        return name == "--output" and command.name != "run" and value.startswith(("@", "+"))
    has_no_operand = bool(value) or name in _FOR_RUN[1:3]
    return has_no_operand and any(fnmatchcase(name, pattern) for pattern in _FOR_RUN)


def _expand_flagfiles(words: list[str], depth: int, read: list[str]) -> Iterator[str]:
    """Yield the words with each flag file's flags in its place, and add its path to `read`."""
    remaining = iter(words)
    for word in remaining:
        name, equals, path = word.partition("=")
        if name != "--flagfile" or not (path := path if equals else next(remaining, "")):
            yield word
        elif depth == _MAX_FLAGFILE_DEPTH:
            raise UsageError(f"the flag file {path} includes itself")
        else:
            read.append(path)
            yield from _expand_flagfiles(list(flags_in(Path(path))), depth + 1, read)


def flags_in(path: Path) -> Iterator[str]:
    """Yield the flag of each line. A value runs to the line's end or a comment, with its spaces."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the flag file {path}: {error.strerror}") from error
    text, _ = webencodings.decode(data, webencodings.UTF8)
    for number, line in enumerate(text.splitlines(), start=1):
        flag = line.strip()
        if not flag or flag.startswith(("#", "//")):
            continue
        if not flag.startswith("--"):
            raise UsageError(f"{path}:{number}: expected a flag, such as --input=4xf32=1")
        name, _, value = re.sub(r"\s*=|\s", " ", flag, count=1).partition(" ")
        value = re.sub(r"\s+(?:#|//)\s.*", "", f" {value}").strip()
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        yield f"{name}={value[1:-1] if quoted else value}" if value else name
