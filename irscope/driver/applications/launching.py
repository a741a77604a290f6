"""Running the user's program, with the hook that journals what it asks of IREE's runtime."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from irscope.support import environment
from irscope.support.errors import UsageError

_HOOK = Path(__file__).with_name("hook")


def run_journalled(command: Sequence[str], folder: Path) -> int:
    """Return the program's status, which is negative for a signal. `folder` gets its journals."""
    for file in _HOOK.glob("[a-z]*.py"):
        shutil.copyfile(file, folder / file.name)
    variables = environment.as_given()
    paths = filter(None, [str(folder), variables.get("PYTHONPATH")])
    variables["PYTHONPATH"] = os.pathsep.join(paths)
    try:
        process = subprocess.Popen(command, env=variables, close_fds=False)
    except OSError as error:
        is_script = command[0].endswith(".py")
        hint = f"write `-- python {command[0]}`" if is_script else None
        raise UsageError(f"cannot run {command[0]}: {error.strerror}", hint=hint) from error
    with _signals_to(process):
        return process.wait()


@contextmanager
def _signals_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Let a signal end the program and not us, so that its calls until then are still replayed.

    The terminal sends Ctrl-C to the program itself.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def pass_on(number: int, _frame: object) -> None:
        if number != signal.SIGINT:
            process.send_signal(number)

    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    handlers = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
