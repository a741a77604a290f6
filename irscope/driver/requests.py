"""A call that a run is to make, whose inputs may come from earlier ones."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from irscope.vm.signature import Signature
from irscope.vm.values import Opaque, parse_values


class EarlierResult(NamedTuple):
    call: int
    """From 1."""
    number: int

    def __str__(self) -> str:
        return f"call{self.call}.result{self.number}"


class RequestedCall(NamedTuple):
    signature: Signature
    inputs: Sequence[Any]
    """Each is a value, or an `EarlierResult`."""
    is_made_up: bool = False
    read_back: tuple[int, ...] = ()
    """The inputs that later calls take as this one leaves them. They count as further results."""

    @property
    def taken(self) -> list[EarlierResult]:
        return [each for each in self.inputs if isinstance(each, EarlierResult)]

    def arguments(self, results: Sequence[Sequence[Any] | Mapping[int, Any]]) -> list[Any]:
        """Return the arguments, given the results of each call before this one."""
        return [
            _as_input(results[each.call - 1][each.number])
            if isinstance(each, EarlierResult)
            else each
            for each in self.inputs
        ]


def _as_input(result: Any) -> Any:
    """The device `sim` computes no elements, so there a result stands for zeros of its type."""
    if isinstance(result, Opaque):
        return parse_values([result.text.partition("=")[0]])[0]
    return result
