"""Dataclasses that cost little to define, for the modules that every command imports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

_OPTIONS: dict[str, dict[str, bool]] = {
    "__init__": {"init": True},
    "__repr__": {"repr": True},
    "__eq__": {"eq": True},
    "__hash__": {"unsafe_hash": True},
}
_NOTHING = {"init": False, "repr": False, "eq": False}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(*, kw_only: bool = False, slots: bool = False) -> Callable[[type[T]], type[T]]:
    """As `dataclass(frozen=True)`, but each method is compiled when it is first called.

    Only the type checker enforces that it is frozen, which halves the cost of making one.
    """

    def declare(cls: type[T]) -> type[T]:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or else one is made, slowly
        cls = dataclass(kw_only=kw_only, slots=slots, **_NOTHING)(cls)
        for name in _OPTIONS:
            if vars(cls).get(name) is None:
                setattr(cls, name, _made_when_called(cls, name))
        return cls

    return declare


def _made_when_called(cls: type, name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        # A subclass has the same fields, and so gets the method that `cls` would have.
        twin: type = type(cls.__name__, (cls,), {"__doc__": cls.__doc__})
        setattr(cls, name, made := vars(dataclass(**_NOTHING | _OPTIONS[name])(twin))[name])
        return made(*arguments, **keywords)

    return method
