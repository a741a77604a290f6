"""What to say of a child process that ended without a reply."""

import signal

from irscope.support.errors import IrscopeError


class ProcessDied(IrscopeError):
    crashed: bool = False
    """It was its own native code, and not a signal from outside."""
    marks: int = 0
    """How far it had got among the dispatches of `capture.recovery`."""
    kernel: str = ""
    """The one that was running, if any was."""
    was_interrupted: bool = False
    """It was ended because the user asked."""


def describe_death(status: int, output: str = "") -> ProcessDied:
    """Return the error for an exit status, which is negative for a signal, as in `subprocess`."""
    if status >= 0:
        cause = f"exited with status {status}"
    else:
        name = signal.Signals(-status).name if -status in set(signal.Signals) else -status
        cause = f"was killed by {name} ({signal.strsignal(-status)})"
    last_words = output.strip().splitlines()[-3:]
    death = ProcessDied("; ".join([cause, *last_words]))
    faults = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
    death.crashed = -status in (*faults, signal.SIGTRAP)
    if -status == signal.SIGILL:
        death.hint = "the kernel may have been compiled for a newer CPU: try --target host"
    if -status == signal.SIGKILL:
        death.hint = "if nobody killed it, the system ran out of memory"
    return death
