"""The `check` imports, with which a program tests itself. The first miss ends the call."""

from typing import Annotated, Any

import numpy as np

from irscope.vm.hal.buffers import BufferView, DeviceHandle
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.native import F32, I32, Later, export
from irscope.vm.status import Status, Trap


@export("check.expect_true")
def expect_true(hal: Runtime, value: I32) -> None:
    if not value:
        raise _failure("expect_true", "the value is 0")


@export("check.expect_false")
def expect_false(hal: Runtime, value: I32) -> None:
    if value:
        raise _failure("expect_false", f"the value is {value}")


@export("check.expect_all_true")
def expect_all_true(hal: Runtime, device: DeviceHandle, view: BufferView) -> None:
    hal.queue.run_ready()
    values = view.to_array()
    _require_all("expect_all_true", values != 0, values, None)


@export("check.expect_eq")
def expect_equal(
    hal: Runtime, device: DeviceHandle, actual: BufferView, expected: BufferView
) -> None:
    left, right = _arrays(hal, "expect_eq", actual, expected)
    _require_all("expect_eq", (left == right) | ((left != left) & (right != right)), left, right)


@export("check.expect_almost_eq")
def expect_almost_equal(
    hal: Runtime,
    device: DeviceHandle,
    actual: BufferView,
    expected: BufferView,
    atol: Annotated[F32, Later(1e-4)],
    rtol: Annotated[F32, Later(0.0)],
) -> None:
    left, right = _arrays(hal, "expect_almost_eq", actual, expected)
    wide = np.complex128 if left.dtype.kind == "c" else np.float64
    close = np.isclose(left.astype(wide), right.astype(wide), rtol, atol, equal_nan=True)
    _require_all("expect_almost_eq", close, left, right)


def _arrays(hal: Runtime, check: str, actual: BufferView, expected: BufferView) -> tuple[Any, Any]:
    if actual.type_text != expected.type_text:
        raise _failure(check, f"the value is a {actual.type_text}, not a {expected.type_text}")
    hal.queue.run_ready()
    return actual.to_array(), expected.to_array()


def _require_all(check: str, passed: Any, actual: Any, expected: Any) -> None:
    misses = np.argwhere(~np.asarray(passed))
    if len(misses):
        first = tuple(misses[0].tolist())
        wanted = "" if expected is None else f", not {expected[first]}"
        counts = f"{len(misses)} of {actual.size} elements are wrong"
        raise _failure(check, f"{counts}; {list(first)} is {actual[first]}{wanted}")


def _failure(check: str, message: str) -> Trap:
    return Trap(
        Status.FAILED_PRECONDITION, f"check.{check} failed: {message}", rule="assertion-failed"
    )
