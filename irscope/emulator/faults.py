"""How running IR fails, in the emulator and in the reference evaluator."""

from irscope.ir.core import Op
from irscope.support.errors import IrscopeError
from irscope.support.origin import Origin


def place_of(op: Op) -> Origin | None:
    return next((each.origins[0] for each in (op, *op.ancestors()) if each.origins), None)


class Fault(IrscopeError):
    """The program itself fails: an assertion, or an index out of bounds."""

    def __init__(self, op: Op, message: str) -> None:
        super().__init__(message, at=place_of(op))
        self.op = op


class UnevaluableError(IrscopeError):
    """The IR cannot be run to its end here. That says nothing about the program."""


class UnsupportedOp(UnevaluableError):
    """The emulator has no rule for an op, or for this form of it."""

    name = ""


class OutOfSteps(UnevaluableError):
    """A workgroup has used up its budget of ops."""


def unsupported(name: str, detail: str = "", at: Origin | None = None) -> UnsupportedOp:
    error = UnsupportedOp(f"the emulator cannot run '{name}'{detail}", at=at)
    error.name = name
    return error
