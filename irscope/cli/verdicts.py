"""What `compare` and `bisect` do when they cannot reach a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager

from irscope.cli.output import echo_json
from irscope.support.errors import CompileError, IrscopeError, NoVerdict


@contextmanager
def verdict_or_null(as_json: bool, *fields: str) -> Iterator[None]:
    """Give a failure the status 2, and a JSON document in which `equal` and `fields` are null.

    A program that does not compile keeps the status that it has in every command.
    """
    try:
        yield
    except IrscopeError as error:
        if as_json:
            gap = {"subject": "the program", "reason": error.message}
            echo_json({**dict.fromkeys(("equal", *fields)), "not_checked": [gap]})
        if isinstance(error, CompileError):
            raise
        raise NoVerdict(f"no verdict: {error.message}", at=error.at, hint=error.hint) from error
