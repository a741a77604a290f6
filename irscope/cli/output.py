"""Results go to stdout, and notes and errors to stderr. Text from files stays text."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TextIO

import click

from irscope.cli.progress import out_of_the_way
from irscope.support.bugs import as_user_error
from irscope.support.errors import INTERRUPTED, UsageError
from irscope.support.text import printable

if TYPE_CHECKING:
    from irscope.driver.saving import Saver

BROKEN_PIPE = 141
_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))


def safe(text: str) -> str:
    """Return the text with its line ends and tabs, but no other control character."""
    if text.isascii() and not text.encode().translate(None, _PLAIN):
        return text
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def echo(text: str = "", *, flush: bool = False) -> None:
    with out_of_the_way():
        print(safe(text), flush=flush)


def echo_json(document: object) -> None:
    import json

    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def tell(text: str) -> None:
    """Print to stderr, after whatever has gone to stdout."""
    with out_of_the_way():
        sys.stdout.flush()
        sys.stderr.write(safe(text) + "\n")


def note(text: str) -> None:
    tell(f"note: {text}")


@contextmanager
def writing(path: Path | None, saver: "Saver") -> Iterator[IO[bytes]]:
    """Yield stdout for None or `-`, and else a draft that replaces the file once it is whole."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    with saver.writing(path) as file:
        yield file


@contextmanager
def writing_text(path: Path | None, saver: "Saver") -> Iterator[TextIO]:
    with writing(path, saver) as file:
        text = io.TextIOWrapper(file, "utf-8", "replace")
        try:
            yield text
        finally:
            text.detach()


def abandon_stdout() -> None:
    """Point stdout at nothing, since Python flushes it as it exits and would complain again."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def exit_status_of(work: Callable[[], Any]) -> int:
    """Return the exit status of `work`. What it raises becomes one message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = work()
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        return INTERRUPTED
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            abandon_stdout()
        if isinstance(error, BrokenPipeError):
            return BROKEN_PIPE
        place = f"{error.filename}: " if error.filename else ""
        tell(f"error: {place}{error.strerror or error}")
        return UsageError.exit_status
    except Exception as raised:
        failure = as_user_error(raised)
        tell(f"error: {failure}")
        return failure.exit_status
    return int(status or 0)
