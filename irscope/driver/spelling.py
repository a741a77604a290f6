"""IREE's way of writing a command line, so that one from a bug report can be pasted."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import webencodings

from irscope.driver import pasting
from irscope.driver.tool_flags import COMPILER, TUNING, is_flag, is_one_of, is_value_of, long_name
from irscope.support.errors import UsageError

_MAX_FLAGFILE_DEPTH = 16
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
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
    flagfiles: list[str] = []
    before, _ = _parted(arguments)
    expanded = [*_expand_flagfiles(before, 0, flagfiles), *arguments[len(before) :]]
    words, passed_on = _parted(pasting.translate(expanded, options, note))
    words.reverse()
    spelt = [f"--also-read={path}" for path in flagfiles if "--also-read" in options]
    given: dict[click.Option, str | bool] = {}
    operands: list[str] = []
    modules: list[str] = []
    tuning: list[str] = []
    compiler_flags: list[str] = []
    while words:
        word = words.pop()
        name, equals, value = _name_and_value(word, options)
        option = options.get(name)
        is_foreign = is_flag(word) and not option and is_one_of(name, (*COMPILER, *TUNING))
        if is_foreign and not equals and words and is_value_of(name, words[-1]):
            equals, value = "=", words.pop()
        if not is_flag(word):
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
        elif is_foreign and is_one_of(name, TUNING):
            tuning.append(word)
        elif is_foreign and "--compiler" in options:
            compiler_flags.append(name + equals + value)
        else:
            spelt.append(name + equals + value)
    if tuning:
        verbs = "tune IREE's runtime, and are" if tuning[1:] else "tunes IREE's runtime, and is"
        note(f"{', '.join(tuning)} {verbs} ignored")
    spelt += (f"--link={path}" for path in modules[:-1])
    modules = modules[-1:]
    if any(parameter.nargs == -1 for parameter in command.params) or len(operands) < sum(
        isinstance(parameter, click.Argument) for parameter in command.params
    ):
        operands += modules
    elif modules:
        spelt.append(f"--with-module={modules[0]}")
        if option := options.get("--with-module"):
            _give_once(given, option, modules[0])
    if not operands:
        spelt += (f"--compiler-argument={word}" for word in compiler_flags)
        return [*spelt, "--", *passed_on] if passed_on else spelt
    compiler_flags += passed_on
    if compiler_flags and "--compiler" in options and options["--compiler"] not in given:
        spelt.append("--compiler=iree")
    return [*operands, *spelt, *(f"--compiler-argument={word}" for word in compiler_flags)]


def _parted(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the words before the first `--`, and those after it."""
    split = words.index("--") if "--" in words else len(words)
    return words[:split], words[split + 1 :]


def _name_and_value(word: str, options: dict[str, click.Option]) -> tuple[str, str, str]:
    """Return a flag's name, its `=` if it has a value, and that value."""
    name, equals, value = word.partition("=")
    if name in options or not is_flag(word):
        return name, equals, value
    long = long_name(name)
    if name.startswith("--") or is_one_of(long, (*options, "--module", *COMPILER, *TUNING)):
        return long, equals, value
    if word[:2] in options and not options[word[:2]].is_flag:
        return word[:2], "=", word[2:]
    return name, equals, value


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
    return has_no_operand and is_one_of(name, _FOR_RUN)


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
        yield f"{name}={value[1:-1] if quoted else value}" if value or flag.endswith("=") else name
