"""Recording a Python program that uses IREE's runtime."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from irscope.api.settings import Source, log, options_of
from irscope.debugger.applications import journalled
from irscope.debugger.session import Session
from irscope.support.errors import UsageError


def record(command: Sequence[Source], output: Source, **options: Any) -> int:
    """Run a program, save its calls as a capture, and return its status, as `subprocess` does."""
    if isinstance(command, str) or not command:
        raise UsageError("the command must be a list of words, such as ['python', 'app.py']")
    with tempfile.TemporaryDirectory(prefix="irscope-") as folder:
        settings = options_of(options, Path(folder))
    with (
        journalled([os.fspath(word) for word in command], Path(output), settings) as run,
        run.to_replay(log) as (file, settings, capture),
        Session(file, settings, output=capture) as session,
    ):
        session.on_note = log
        if session.run_to_end().reason == "interrupted":
            raise KeyboardInterrupt
        if session.failure and session.exit_status == UsageError.exit_status:
            raise session.failure.as_usage_error()
        return run.status
