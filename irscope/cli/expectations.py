"""Whether a result is what `--expected-output` says, by the rules of `iree-run-module`."""

from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple

import click

from irscope.cli.options import Command
from irscope.support.dtypes import BY_NUMPY_NAME, ElementType, Kind
from irscope.support.errors import UsageError
from irscope.vm.numbers import to_elements
from irscope.vm.values import ValueReader, format_value, type_text, with_element_type

THRESHOLDS = {"f16": 1e-3, "bf16": 1e-2, "f32": 1e-4, "f64": 1e-4}
"""IREE's absolute tolerances. It compares every other type exactly."""
_RTOL = 1e-5


class Tolerance(NamedTuple):
    rtol: float | None
    atol: float | None
    thresholds: Mapping[str, float | None]
    """By the name of the type. Each overrides `atol`."""
    is_exact: bool

    def of(self, element: ElementType) -> tuple[float, float]:
        """Return the relative and the absolute tolerance of a float or a complex type."""
        default = THRESHOLDS.get("f32" if element.kind == Kind.COMPLEX else element.name, 0.0)
        choices = (self.thresholds.get(element.name), self.atol, default)
        atol = next(each for each in choices if each is not None)
        if self.rtol is not None:
            return self.rtol, atol
        return _RTOL if default else 0.0, atol

    def arguments(self) -> list[str]:
        """Return the flags that were given."""
        limits = {f"expected-{name}-threshold": each for name, each in self.thresholds.items()}
        limits |= {"rtol": self.rtol, "atol": self.atol}
        flags = [f"--{name}={limit}" for name, limit in limits.items() if limit is not None]
        return [*flags, "--equality-mode=exact"] if self.is_exact else flags


class Expectation(NamedTuple):
    value: Any
    """An array, a number with no type, or None for a result that is not checked."""
    is_from_npy: bool

    def difference(self, result: Any, tolerance: Tolerance) -> str | None:
        """Return how the result differs, or None if it does not."""
        import numpy as np

        if self.value is None:
            return None
        if not isinstance(result, np.ndarray):
            return f"it is {format_value(result, 8)}"
        element = BY_NUMPY_NAME[result.dtype.name]
        if isinstance(self.value, np.ndarray):
            wanted = with_element_type(self.value, element)
        else:
            try:
                wanted = to_elements([self.value], element).reshape(())
            except ValueError:
                return f"it is {format_value(result, 8)}, not {self.value}"
        # An .npy file cannot name bf16 or an 8-bit float, so `--output` widens them.
        is_widened = self.is_from_npy and result.dtype.type.__module__ != "numpy"
        types = (result.dtype, np.float32) if is_widened else (result.dtype,)
        if result.shape != wanted.shape or wanted.dtype not in types:
            return f"it is {type_text(result)}, not {type_text(wanted)}"
        wrong = _wrong_elements(result.reshape(-1), wanted.reshape(-1), element, tolerance)
        if not wrong.any():
            return None
        first = tuple(int(axis) for axis in np.unravel_index(wrong.argmax(), result.shape))
        # Python's integers neither wrap nor round.
        wide = object if element.is_integer else np.complex128
        with np.errstate(all="ignore"):
            ours, theirs = (each.reshape(-1)[wrong].astype(wide) for each in (result, wanted))
            largest = np.abs(ours - theirs).max()
        return (
            f"{wrong.sum()} of {result.size} elements are wrong, by up to {largest:.6g}; "
            f"the first, {list(first)}, is {result[first]!s}, not {wanted[first]!s}"
        )


def expectation_options(command: Command) -> Command:
    """Add `--expected-output` and its limits. The command gets `expected` and `tolerance`."""

    @click.option(
        "--expected-output",
        "expected",
        multiple=True,
        metavar="SPEC",
        help="For each result, spelt as an input, or (ignored). The status is 1 if one differs.",
    )
    @click.option("--rtol", type=click.FloatRange(0), help="Default: 1e-5 for floats.")
    @click.option(
        "--atol", type=click.FloatRange(0), help="For each float type with no threshold given."
    )
    @_threshold_options
    @click.option(
        "--equality-mode",
        type=click.Choice(["approximate", "exact"]),
        default="approximate",
        help="With exact, the bytes must be equal.",
    )
    @wraps(command)
    def with_tolerance(
        rtol: float | None, atol: float | None, equality_mode: str, **given: Any
    ) -> int | None:
        thresholds = {name: given.pop(name) for name in THRESHOLDS}
        tolerance = Tolerance(rtol, atol, thresholds, is_exact=equality_mode == "exact")
        return command(tolerance=tolerance, **given)

    return with_tolerance


def _threshold_options(command: Command) -> Command:
    for name, default in reversed(THRESHOLDS.items()):
        help = f"The absolute tolerance for {name} alone. Default: {default:g}."
        flag = f"--expected-{name}-threshold"
        command = click.option(flag, name, type=click.FloatRange(0), help=help)(command)
    return command


def check_count(expected: Sequence[Expectation], count: int) -> None:
    if len(expected) not in (0, count):
        raise UsageError(
            f"there are {len(expected)} of --expected-output, for {count} results",
            hint="write (ignored) for a result that need not be checked",
        )


def differences(
    results: Sequence[Any], expected: Sequence[Expectation], tolerance: Tolerance
) -> list[str]:
    """Return a sentence for each result that is not as expected."""
    return [
        f"result {index} differs: {difference}"
        for index, (result, wanted) in enumerate(zip(results, expected))
        if (difference := wanted.difference(result, tolerance))
    ]


def read_expectations(specs: tuple[str, ...]) -> list[Expectation]:
    reader = ValueReader()
    expectations = [
        Expectation(value, is_from_npy=spec.strip("\"' ").startswith(("@", "+", "*")))
        for spec in specs
        for value in reader.read(spec)
    ]
    reader.finish()
    return expectations


def _wrong_elements(result: Any, wanted: Any, element: ElementType, tolerance: Tolerance) -> Any:
    """Return a mask of the two flat arrays."""
    import numpy as np

    if element.is_integer:
        return result != wanted
    if tolerance.is_exact:
        patterns = f"V{wanted.itemsize}"
        return result.astype(wanted.dtype).view(patterns) != wanted.copy().view(patterns)
    wide = np.complex128 if element.kind == Kind.COMPLEX else np.float64
    rtol, atol = tolerance.of(element)
    with np.errstate(all="ignore"):
        return ~np.isclose(result.astype(wide), wanted.astype(wide), rtol, atol, equal_nan=True)
