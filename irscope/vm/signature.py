"""What an exported function takes and gives, and whether given inputs fit it."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from irscope.support import dtypes, text
from irscope.support.errors import UsageError
from irscope.support.origin import Origin
from irscope.vm.convention import VIEWS, parse_convention
from irscope.vm.module import DECLARATION, Module, origins_of
from irscope.vm.numbers import to_elements
from irscope.vm.packed import PACKED
from irscope.vm.values import element_type_of, parse_values, type_text, with_element_type

INITIALIZER = "__init"
MAX_RANDOM_ELEMENTS = 1 << 28
_ASYNC = "$async"
"""Ends the name that torch-mlir gives the form of a function that takes fences."""
_EXAMPLE_EXTENT = 8
_TENSOR = re.compile(r"tensor<((?:[0-9?]+x)*)(complex<\w+>|\w+)[,>]")


class Declared(NamedTuple):
    """One argument or result."""

    code: str
    """Its letter in the calling convention."""
    type: str = ""
    """Its type as MLIR text; empty if the module does not say."""

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """The shape, with None for a dynamic dimension; None if it may not be a tensor."""
        return _tensor_parts(self.type)[0]

    @property
    def element(self) -> dtypes.ElementType | None:
        return _tensor_parts(self.type)[1]

    def __str__(self) -> str:
        return self.type or VIEWS[self.code]


@lru_cache(4096)
def _tensor_parts(type: str) -> tuple[tuple[int | None, ...] | None, dtypes.ElementType | None]:
    """Return a tensor type's shape and element.

    The result is cached, since each call asks for each argument.
    """
    if not (match := _TENSOR.match(type)):
        return None, None
    shape = tuple(None if size == "?" else int(size) for size in match[1].split("x")[:-1])
    return shape, dtypes.BY_NAME.get(match[2]) or PACKED.get(match[2])


class Signature(Struct, frozen=True):
    name: str
    arguments: tuple[Declared, ...]
    """Without the two fences of an asynchronous function, which the machine supplies."""
    results: tuple[Declared, ...]
    is_async: bool = False
    origin: Origin | None = None

    def example_inputs(self, seed: int = 0) -> list[Any]:
        """Return random arguments.

        Integers are 0 or 1, so that they are valid as indices; dynamic dimensions are 8.
        """
        random = np.random.default_rng(seed)
        inputs: list[Any] = []
        room = MAX_RANDOM_ELEMENTS
        for position, declared in enumerate(self.arguments):
            shape, element = declared.shape, declared.element
            if declared.code != "r":
                inputs.append(1 if declared.code in "iI" else 1.0)
            elif shape is None or element is None:
                message = f"cannot make up input {position} of {self}"
                raise UsageError(message, at=self.origin, hint="give each with --input")
            else:
                size = [_EXAMPLE_EXTENT if extent is None else extent for extent in shape]
                if prod(size) > room:
                    # As a splat it takes no memory, and `sim` must do without.
                    inputs.append(np.broadcast_to(np.ones((), element.dtype), size))
                    continue
                room -= prod(size)
                if element.is_integer:
                    values: Any = random.integers(0, 2, size, np.int8)
                else:
                    values = random.standard_normal(size, np.float32)
                inputs.append(np.asarray(values).astype(element.dtype, copy=False))
        return inputs

    def parse(self, specs: Sequence[str]) -> list[Any]:
        """Return the arguments that those `--input` specs give."""
        values = parse_values(specs, "".join(each.code for each in self.arguments))
        spare = values[len(self.arguments) :]
        had_fences = self.is_async or self.name.endswith(_ASYNC)
        if had_fences and len(spare) == 2 and all(each is None for each in spare):
            del values[-2:]  # The machine supplies the fences, unless our compiler removed them.
        return self.check(values)

    def check_count(self, given: int) -> None:
        if given != len(self.arguments):
            count = len(self.arguments)
            spelt = " ".join(f"--input {_example(each)}" for each in self.arguments)
            raise UsageError(
                f"{self} takes {text.count(count, 'input')}, and is given {given}",
                at=self.origin,
                hint=f"for example {spelt}" if 0 < count <= 8 else None,
            )

    def check(self, values: Sequence[Any]) -> list[Any]:
        """Return the values as the function takes them: numbers, arrays, lists and None."""
        self.check_count(len(values))
        checked = []
        for position, (value, declared) in enumerate(zip(values, self.arguments)):
            try:
                checked.append(_fit(value, declared))
            except (ValueError, OverflowError) as error:
                raise UsageError(
                    f"input {position} of @{self.name} must be {declared}, and is {error}",
                    at=self.origin,
                    hint=f"for example --input {_example(declared)}",
                ) from None
        return checked

    def __str__(self) -> str:
        return f"@{self.name}({', '.join(map(str, self.arguments))})"


def entry_points(module: Module) -> list[str]:
    return [name for name in module.exports if not name.startswith("__")]


def entry_point(module: Module, name: str | None = None) -> Signature:
    """Return the export of that name; by default the only one, or `main`."""
    public = entry_points(module)
    plain = [each for each in public if not each.endswith(_ASYNC)] or public
    if name:
        name = name.removeprefix("@")
    elif len(plain) == 1:
        name = plain[0]
    if (name or "main") not in module.exports:
        choices = ", ".join(get_close_matches(name or "", public, n=1) or public)
        problem = f"has no function {name!r}" if name else "has several functions, and no main"
        if not public:
            raise UsageError("the module has no public function")
        raise UsageError(f"the module {problem}", hint=f"use --function with {choices}")
    name = name or "main"
    function = module.functions[module.exports[name]]
    convention = parse_convention(function.convention)
    codes = convention.argument_codes()
    inputs, _, outputs = function.attrs.get(DECLARATION, "").partition(") -> (")
    is_marked = function.attrs.get("iree.abi.model") == "coarse-fences"
    ends_in_a_tensor = any(each.shape is not None for each in _declared(codes, inputs)[-1:])
    is_named = name.endswith(_ASYNC) and not ends_in_a_tensor
    is_async = (is_marked or is_named) and codes.endswith("rr")
    origins = (origin for each in function.locations.values() for origin in origins_of(each))
    return Signature(
        name,
        _declared(codes[:-2] if is_async else codes, inputs),
        _declared(convention.results, outputs),
        is_async,
        min(origins, key=lambda origin: origin.line, default=None),
    )


def _declared(codes: str, text: str) -> tuple[Declared, ...]:
    types = re.findall(r"%[^:,]*: (!?[\w.]+(?:<(?:[^<>]|<[^<>]*>)*>)?)", text)
    return tuple(map(Declared, codes, types if len(types) >= len(codes) else [""] * len(codes)))


def _example(declared: Declared) -> str:
    if declared.shape is None or declared.element is None:
        return "1" if declared.code != "r" else "2x2xf32=1"
    extents = [_EXAMPLE_EXTENT if extent is None else extent for extent in declared.shape]
    return "x".join(map(str, [*extents, declared.element])) + "=1"


def _fit(value: Any, declared: Declared) -> Any:
    """Return a value as its declared type, or raise a ValueError that says what the value is."""
    if declared.code != "r":
        return _fit_number(value, declared)
    shape, element = declared.shape, declared.element
    if shape is None and (value is None or isinstance(value, list)):
        return value
    if type(value) in (int, float, bool) and shape == () and element:
        value = _as_element(value, element)
    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError("null" if value is None else f"the {type(value).__name__} {value!r:.40}")
    array = np.asarray(value)
    array = array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array
    array = with_element_type(array, element) if element else array
    is_known = array.dtype == element.dtype if element else element_type_of(array) is not None
    fits = shape is None or (
        len(shape) == array.ndim and all(a in (None, b) for a, b in zip(shape, array.shape))
    )
    if not (fits and is_known):
        raise ValueError(f"tensor<{type_text(array)}>")
    return array


def _fit_number(value: Any, declared: Declared) -> int | float:
    if isinstance(value, np.ndarray | np.generic):
        if value.ndim:
            raise ValueError(f"tensor<{type_text(value)}>")
        value = value.item()
    if not isinstance(value, int | float):
        raise ValueError("null" if value is None else f"a {type(value).__name__}")
    # A register is at least 32 bits wide, but the declared type may be narrower.
    _as_element(value, dtypes.BY_NAME[VIEWS[declared.code]])
    if narrow := dtypes.BY_NAME.get(declared.type):
        _as_element(value, narrow)
    return float(value) if declared.code in "fF" else int(value)


def _as_element(number: int | float, element: dtypes.ElementType) -> Any:
    try:
        return to_elements([number], element).reshape(())
    except (ValueError, OverflowError):
        raise ValueError(f"{number!r:.40}") from None
