"""What a reference register can hold, apart from the HAL's objects.

An object lives exactly as long as Python's count of references to it says. That makes the position
at which a buffer is freed a property of the program, provided that objects form no cycles.
"""

import json
from collections import defaultdict
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from irscope.vm.status import Status, Trap


class Registry(WeakValueDictionary[str, "Object"]):
    """The live objects of one machine by name, numbered from 1 within each kind."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: defaultdict[str, int] = defaultdict(int)


class Object:
    kind: ClassVar[str] = "object"
    type_name: ClassVar[str] = "!vm.ref<?>"

    def __init__(self, registry: Registry) -> None:
        self.id = registry.counts[self.kind] = registry.counts[self.kind] + 1
        self.name = f"{self.kind}#{self.id}"
        registry[self.name] = self

    def describe(self) -> str:
        """Return one line with the object's name, and what is worth knowing at a glance."""
        return self.name

    def __repr__(self) -> str:
        return self.name


Expected = TypeVar("Expected", bound=Object)


def expect(value: object, kind: type[Expected], role: str = "the operand") -> Expected:
    if not isinstance(value, kind):
        found = "null" if value is None else repr(value)
        raise Trap(Status.INVALID_ARGUMENT, f"{role} is {found}, not a {kind.type_name}")
    return value


def check_range(owner: object, size: int, offset: int, length: int) -> None:
    if offset < 0 or length < 0 or offset + length > size:
        raise Trap(
            Status.OUT_OF_RANGE,
            f"{length} bytes at offset {offset} do not lie within {owner}, which has {size}",
        )


def quote(data: memoryview, limit: int = 80) -> str | None:
    """Return short text in quotes, or None if these bytes are anything else."""
    if len(data) > limit:
        return None
    text = str(data, "utf-8", "replace")
    if not text.isprintable() or "\ufffd" in text:
        return None
    return json.dumps(text, ensure_ascii=False)


class Bytes(Object):
    """Host memory: a module's constant data, or what `vm.buffer.alloc` made."""

    kind = "bytes"
    type_name = "!vm.buffer"

    def __init__(self, registry: Registry, data: memoryview) -> None:
        super().__init__(registry)
        self.data = data

    def view(self, offset: int, length: int, *, to_write: bool = False) -> memoryview:
        if to_write and self.data.readonly:
            raise Trap(Status.PERMISSION_DENIED, f"{self} is constant, and cannot be written")
        check_range(self, len(self.data), offset, length)
        return self.data[offset : offset + length]

    @property
    def text(self) -> str:
        return str(self.data, "utf-8", "replace")

    def describe(self) -> str:
        return f"{self} {quote(self.data) or f'{len(self.data)} bytes'}"


class List(Object):
    kind = "list"
    type_name = "!vm.list"

    def __init__(self, registry: Registry, element_type: str, items: list[Any]) -> None:
        super().__init__(registry)
        self.element_type = element_type
        """`i32`, `!hal.buffer`, ..., or `!vm.opaque` if it may hold anything."""
        self.items = items

    def checked(self, index: int) -> int:
        if not 0 <= index < len(self.items):
            raise Trap(Status.OUT_OF_RANGE, f"index {index} is outside {self.describe()}")
        return index

    def describe(self) -> str:
        return f"{self} of {len(self.items)} {self.element_type}"
