"""How a running program fails."""

from enum import IntEnum

from irscope.support.errors import IrscopeError, UsageError
from irscope.vm.debug_info import Site


class Status(IntEnum):
    """The codes that `vm.fail` and the fence imports carry."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16
    DEFERRED = 17
    INCOMPATIBLE = 18

    @classmethod
    def _missing_(cls, value: object) -> "Status":
        return cls.UNKNOWN


class Trap(IrscopeError):
    """The program did something wrong, or its device could not do as it asked."""

    backtrace: tuple[Site, ...] = ()
    """Innermost first; the interpreter fills it in, and `at` if the module has locations."""

    cause: Site | None = None
    """For queue work, which fails later than it is asked for: the call that asked."""

    def __init__(
        self,
        status: Status,
        message: str,
        *,
        rule: str | None = None,
        hint: str | None = None,
        **evidence: object,
    ) -> None:
        """`rule` names the finding that explains this; `evidence` is what it needs, as JSON."""
        super().__init__(message, hint=hint)
        self.status = status
        self.rule = rule
        self.evidence = evidence

    @property
    def site(self) -> Site | None:
        """The instruction to blame."""
        return self.cause or next(iter(self.backtrace), None)


class VersionMismatch(UsageError):
    """A module is older or newer than those that irscope loads."""

    rule = "version-mismatch"


class MalformedModule(UsageError):
    """A module, or an executable within it, is cut or corrupt."""
