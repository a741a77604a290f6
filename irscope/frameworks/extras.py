"""The optional packages, and the commands that install them."""

from collections.abc import Iterator
from contextlib import contextmanager

from irscope.support.errors import UsageError


@contextmanager
def needing(purpose: str, packages: str) -> Iterator[None]:
    """Turn a failed import within into an error that says how to install `packages`."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{purpose} needs the package {error.name}"
        raise UsageError(message, hint=f"pip install {packages}") from error
