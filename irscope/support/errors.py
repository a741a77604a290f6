"""The failures that users are meant to see: a cause, a place and a next step."""

from irscope.support.origin import Origin

INTERRUPTED = 130
"""The exit status after Ctrl-C, as shells give it."""


class IrscopeError(Exception):
    """Shown as one message, never as a traceback."""

    exit_status = 1

    def __init__(self, message: str, *, at: Origin | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.hint = hint

    def __str__(self) -> str:
        place = f"{self.at}: " if self.at else ""
        hint = f"\n  hint: {self.hint}" if self.hint else ""
        return f"{place}{self.message}{hint}"


class UsageError(IrscopeError):
    """Wrong usage, or a file that cannot be read."""

    exit_status = 2


class NoVerdict(IrscopeError):
    """A comparison could not be made, so nothing is known to be equal or to differ."""

    exit_status = 2

    def __str__(self) -> str:
        return f"no verdict: {super().__str__()}"


class CompileError(IrscopeError):
    """The program cannot be compiled."""

    pass_name: str | None = None
    """The pass that failed; the pass manager fills it in."""

    rule = "compile-failed"
    """The finding rule that explains this kind of failure."""

    fitting_tile: tuple[int, ...] = ()
    """For a kernel with too much shared memory, the sizes of a tile with which it would fit."""


class CompileUnfinished(CompileError):
    """Something outside the compiler ended it, so the program may well be right."""

    rule = "compile-unfinished"
