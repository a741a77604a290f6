import io
import sys
from typing import NamedTuple

import pytest

from irscope.cli.main import invoke


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def irscope(capfd, monkeypatch):
    """Runs a command line in this process. Whatever goes wrong must be told as a user's error."""

    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        outcome = Outcome(invoke([str(word) for word in words]), *capfd.readouterr())
        assert "Traceback" not in outcome.err and "internal error" not in outcome.out + outcome.err
        return outcome

    return run
