"""Options that are stated once, as the fields of a record, each annotated with its `Flag`.

The command line's flags, Python's keywords and the printed form all derive from those fields.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args, get_type_hints

import click
import msgspec
from msgspec import Struct, inspect

from irscope.driver import pasting, spelling
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

Record = TypeVar("Record", bound=Struct)
Command = TypeVar("Command", bound=Callable[..., Any] | click.Command)


class Flag(NamedTuple):
    """How a field is written on the command line. A tuple is a flag that may be repeated."""

    usage: str
    """Its names, then perhaps a word for its value, as in `-o --output FILE`."""
    help: str | None = None
    """A flag without help is not listed."""
    kinds: tuple[str, ...] = ()
    """The kinds of file for which it means something, if not all."""
    read: Callable[[str], Any] | None = None
    show: Callable[[Any], str] = str
    suggest: Callable[[], Iterable[str]] | None = None

    @property
    def names(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    @property
    def name(self) -> str:
        return self.names[-1]


class _Field(NamedTuple):
    flag: Flag
    type: Any
    default: Any

    @property
    def is_repeated(self) -> bool:
        return isinstance(self.default, tuple)


@cache
def fields_of(record: type[Struct]) -> dict[str, _Field]:
    """Return the fields that have a flag, by name."""
    hints = get_type_hints(record, include_extras=True)
    return {
        field.name: _Field(note, hints[field.name], field.default)
        for field in msgspec.structs.fields(record)
        for note in get_args(hints[field.name])
        if isinstance(note, Flag)
    }


def keywords_of(record: type[Struct]) -> dict[str, str]:
    """Return the field for each keyword. A repeated one also goes by its flag, as in `device`."""
    fields = fields_of(record)
    singular = {
        field.flag.name.removeprefix("--").replace("-", "_"): name
        for name, field in fields.items()
        if field.is_repeated
    }
    return {**singular, **{name: name for name in fields}}


def checked(record: type[Struct], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords as values of the record's fields, or raise a `UsageError`."""
    known, values = keywords_of(record), {}
    for keyword, value in keywords.items():
        if keyword not in known:
            hint = did_you_mean(keyword, known) or f"there are {', '.join(fields_of(record))}"
            raise UsageError(f"there is no option '{keyword}'", hint=hint)
        if (name := known[keyword]) in values:
            raise UsageError(f"the option '{name}' is given twice")
        field = fields_of(record)[name]
        try:
            plain = _items(value, field.flag) if field.is_repeated else _plain(value)
            values[name] = msgspec.convert(plain, field.type, dec_hook=_path)
        except msgspec.ValidationError as error:
            raise UsageError(f"the option '{keyword}' cannot be {value!r}: {error}") from error
    return values


def take(record: type[Record], keywords: dict[str, Any]) -> Record:
    """Return the record that its keywords make, and remove those."""
    own = {name: keywords.pop(name) for name in keywords_of(record) if name in keywords}
    for name, field in fields_of(record).items():
        if field.default is msgspec.NODEFAULT and name not in own:
            raise UsageError(f"the option '{name}' is needed")
    return record(**checked(record, own))


def words_of(record: Struct, leave_out: Sequence[str] = ()) -> Iterator[str]:
    """Yield the flags that would make the record."""
    for name, field in fields_of(type(record)).items():
        value, flag = getattr(record, name), field.flag
        if value == field.default or name in leave_out:
            continue
        if isinstance(value, bool):
            yield flag.name
        else:
            items = value if field.is_repeated else [value]
            yield from (f"{flag.name}={flag.show(item)}" for item in items)


def parse(
    words: Sequence[str], records: Sequence[type[Struct]], note: Callable[[str], None]
) -> tuple[list[str], dict[str, Any]]:
    """Return the operands among the words, and the keywords that their flags stand for."""
    command = click.Command(
        None, params=[click.Argument(["operands"], nargs=-1)], add_help_option=False
    )
    for record in records:
        declare(record)(command)
    for parameter in command.params:
        parameter.required = False
    try:
        # The first operand stands for the file, so that what follows `--` goes to the compiler.
        context = command.make_context(None, spelling.normalise(["-", *words], command, note))
    except click.ClickException as error:
        raise UsageError(error.format_message()) from error
    default = click.core.ParameterSource.DEFAULT
    given = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) != default
    }
    return list(given.pop("operands"))[1:], given


def parse_line(
    line: str, records: Sequence[type[Struct]], note: Callable[[str], None]
) -> tuple[str, dict[str, Any]]:
    """Return the file and the keywords of `FILE [OPTIONS]`, or of a pasted command line."""
    operands, keywords = parse(pasting.split_line(line), records, note)
    if len(operands) != 1 or operands == ["-"]:
        named = " and ".join(operands) or "none"
        raise UsageError(f"the line must name one file, and it names {named}")
    return os.path.expanduser(operands[0]), keywords


def declare(record: type[Struct], names: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Return a decorator that gives a click command the record's flags, or only those named."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or list(fields_of(record))):
            command = _click_option(name, fields_of(record)[name])(command)
        return command

    return decorate


def _click_option(name: str, field: _Field) -> Callable[[Command], Command]:
    flag, settings = field.flag, dict[str, Any]()
    if isinstance(field.default, bool):
        settings.update(is_flag=True, flag_value=not field.default)
    else:
        settings.update(type=_click_type(inspect.type_info(field.type)), multiple=field.is_repeated)
    if field.default is msgspec.NODEFAULT:
        settings.update(required=True)
    else:
        settings.update(default=field.default)
    if (metavar := flag.usage.split()[-1]) != flag.name:
        settings.update(metavar=metavar)
    if suggest := flag.suggest:
        settings.update(
            shell_complete=lambda _context, _option, start: [
                word for word in suggest() if word.startswith(start)
            ]
        )
    return click.option(*flag.names, name, help=flag.help, hidden=not flag.help, **settings)


def _click_type(type: inspect.Type) -> Any:
    match type:
        case inspect.UnionType((inner, *_)) | inspect.VarTupleType(inner):
            return _click_type(inner)
        case inspect.LiteralType(values):
            return click.Choice(values)
        case inspect.IntType(ge=low, le=high):
            return click.IntRange(low, high)
        case inspect.FloatType(ge=least, le=most):
            return click.FloatRange(least, most)
        case inspect.CustomType():
            return click.Path(path_type=Path, readable=False)
    return click.STRING


def _items(value: Any, flag: Flag) -> list[Any]:
    """Return one value or several as a list. The items of a mapping become `KEY=VALUE`."""
    if isinstance(value, Mapping):
        items = [f"{key}={_joined(each)}" for key, each in value.items()]
    elif isinstance(value, list | tuple):
        items = [_plain(each) for each in value]
    else:
        items = [] if value is None else [_plain(value)]
    if flag.read:
        return [flag.read(item if isinstance(item, str) else repr(item)) for item in items]
    return items


def _joined(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(_plain(value))


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _path(_type: type, value: Any) -> Path:
    return Path(value)
