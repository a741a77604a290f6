"""Imports written as Python functions.

The annotations give the calling convention, the checks on references, and the names and text of
arguments in a trace. A class of `Object` is a reference, which may be null only if `| None` says
so. A `Sequence` is a variadic list, of a `NamedTuple` if each element is a tuple.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from irscope.vm.convention import Convention, Segment, parse_convention
from irscope.vm.objects import Bytes, Object, quote


class Scalar(NamedTuple):
    code: str
    show: Callable[[Any], str] = str
    unsigned: bool = False


class Later(NamedTuple):
    """Marks a parameter that older modules do not pass."""

    default: object = 0


I32 = Annotated[int, Scalar("i")]
U32 = Annotated[int, Scalar("i", unsigned=True)]
I64 = Annotated[int, Scalar("I")]
F32 = Annotated[float, Scalar("f")]


class Slot(NamedTuple):
    """One register's worth of a call."""

    name: str
    scalar: Scalar
    kind: type[Object] | None = None
    nullable: bool = False


class Parameter(NamedTuple):
    name: str
    slots: tuple[Slot, ...]
    repeats: bool = False
    record: type[tuple[Any, ...]] | None = None
    """The class of the elements of a list of tuples."""
    later: Later | None = None
    absent: bool = False
    """The module at hand is too old to pass it."""

    @property
    def segment(self) -> Segment:
        return Segment("".join(slot.scalar.code for slot in self.slots), self.repeats)


class Native(Struct, frozen=True, dict=True):
    name: str
    function: Callable[..., Any]
    """Takes the runtime, then one value for each parameter."""
    parameters: tuple[Parameter, ...]
    results: tuple[Slot, ...]

    @cached_property
    def passed(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if not parameter.absent)

    @property
    def convention(self) -> str:
        """The calling convention, with the widths of the newest version."""
        results = "".join(slot.scalar.code for slot in self.results)
        return str(Convention(tuple(parameter.segment for parameter in self.passed), results))

    def slots(self, segments: Sequence[int] = ()) -> list[Slot]:
        """Return a slot for each operand of a call with these segment sizes."""
        slots: list[Slot] = []
        for position, parameter in enumerate(self.passed):
            if not parameter.repeats:
                slots += parameter.slots
                continue
            for index in range(segments[position]):
                element = f"{parameter.name}[{index}]"
                slots += (
                    Slot(f"{element}.{slot.name}" if parameter.record else element, *slot[1:])
                    for slot in parameter.slots
                )
        return slots

    def as_declared(self, convention: str) -> "Native | None":
        """Return this import as a module declares it: older ones had fewer, narrower integers."""
        wanted = str(parse_convention(convention)).replace("I", "i")
        older = [parameter._replace(absent=bool(parameter.later)) for parameter in self.parameters]
        for candidate in (self, replace(self, parameters=tuple(older))):
            if candidate.convention.replace("I", "i") == wanted:
                return candidate
        return None


NATIVES: dict[str, list[Native]] = {}
"""The forms of each import by name, the newest first."""

Function = TypeVar("Function", bound=Callable[..., Any])


def export(name: str, *result_names: str) -> Callable[[Function], Function]:
    def define(function: Function) -> Function:
        annotations = inspect.get_annotations(function)
        returned: Any = annotations.pop("return")
        returned = get_args(returned) if len(result_names) > 1 else (returned,)
        results = tuple(_slot(*pair) for pair in zip(result_names, returned))
        assert len(results) == len(returned) or returned == (None,), name
        parameters = tuple(_parameter(*item) for item in list(annotations.items())[1:])
        NATIVES.setdefault(name, []).append(Native(name, function, parameters, results))
        return function

    return define


def _parameter(name: str, annotation: Any) -> Parameter:
    if get_origin(annotation) is not Sequence:
        marks = getattr(annotation, "__metadata__", ())
        later = next((mark for mark in marks if isinstance(mark, Later)), None)
        return Parameter(name, (_slot(name, annotation),), later=later)
    (element,) = get_args(annotation)
    if not (isinstance(element, type) and issubclass(element, tuple)):
        return Parameter(name, (_slot(name, element),), repeats=True)
    slots = tuple(_slot(*item) for item in inspect.get_annotations(element).items())
    return Parameter(name, slots, repeats=True, record=element)


def _slot(name: str, annotation: Any) -> Slot:
    if get_origin(annotation) is Annotated:
        return Slot(name, annotation.__metadata__[0])
    kind, *null = get_args(annotation) or (annotation,)
    return Slot(name, Scalar("r", _show_ref), kind, bool(null))


def _show_ref(value: Object | None) -> str:
    if isinstance(value, Bytes):
        return quote(value.data, limit=200) or value.describe()
    return value.name if value else "null"
