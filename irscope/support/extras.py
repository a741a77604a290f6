"""The optional packages, and the commands that install them."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from irscope.support.errors import UsageError

Extra = Literal["cuda", "iree", "jax", "onnxruntime", "torch"]


def how_to_install(extra: Extra, *packages: str) -> str:
    """Return the command for one of irscope's extras, and that for only the packages needed now."""
    return f"pip install 'irscope[{extra}]', or only pip install {shlex.join(packages)}"


@contextmanager
def needing(purpose: str, extra: Extra, *packages: str) -> Iterator[None]:
    """Turn a failed import within into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{purpose} needs the package {error.name}"
        raise UsageError(message, hint=how_to_install(extra, *packages)) from error
