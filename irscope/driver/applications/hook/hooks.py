"""Patches IREE's binding, so that a journal hears of each module, parameter file and call."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from .calls import Calls
from .contexts import Contexts
from .journal import Journal

_HOST_WRITES = {
    ("HalBufferView", "map"): 0,
    ("HalBuffer", "map"): 0,
    ("HalBuffer", "fill_zero"): 0,
    ("HalDevice", "queue_copy"): 2,
    ("HalDevice", "create_dlpack_capsule"): 1,
    ("HalCommandBuffer", "copy"): 2,
    ("HalCommandBuffer", "fill"): 1,
}
"""The methods by which a program can change a buffer itself, and which argument that is."""


def install(binding: Any, folder: str) -> None:
    journal = Journal(folder)
    contexts = Contexts(binding, journal)
    calls = Calls(binding, journal, contexts)

    def hook(
        owner: Any, name: str, before: Any = None, after: Any = None, failed: Any = None
    ) -> None:
        """Call `before` with the arguments; then `after` with the result too, or else `failed`."""
        if (original := getattr(owner, name, None)) is None:
            return  # An older release lacks it.

        @functools.wraps(original)
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            if before:
                journal.attempt(before, *arguments, **keywords)
            try:
                result = original(*arguments, **keywords)
            except Exception as error:
                if failed:
                    journal.attempt(failed, error)
                error.__traceback__ = None  # The program's traceback is to end where it did.
                raise
            if after:
                journal.attempt(after, result, *arguments, **keywords)
            return result

        setattr(owner, name, hooked)

    def exposing(position: int) -> Callable[..., None]:
        def expose(*arguments: Any, **keywords: Any) -> None:
            named = keywords.get("target_buffer") or keywords.get("buffer_view")
            calls.expose(named or arguments[position])

        return expose

    def expose_result(result: Any, *_: Any, **__: Any) -> None:
        calls.expose(result)

    def settle(*_: Any, **__: Any) -> None:
        calls.settle()

    def read_late_inputs(*_: Any, **__: Any) -> None:
        calls.read_late_inputs()

    journal.attempt(contexts.start)
    sys.addaudithook(contexts.note_open)
    hook(binding, "create_hal_module", after=contexts.note_hal)
    hook(binding, "create_io_parameters_module", after=contexts.note_parameters)
    hook(binding.ParameterIndex, "__init__", after=contexts.note_index)
    hook(binding.ParameterIndex, "load", contexts.note_loading, contexts.note_loaded)
    hook(binding.ParameterIndex, "create_provider", after=contexts.note_provider)
    for name, before in ("__init__", contexts.note_new), ("register_modules", contexts.note_more):
        hook(binding.VmContext, name, before, contexts.note_opened, contexts.note_refused)
    for (owner, name), position in _HOST_WRITES.items():
        hook(getattr(binding, owner), name, exposing(position))
    hook(binding.HalAllocator, "import_host_allocation", after=expose_result)
    hook(binding.HalDevice, "from_dlpack_capsule", after=expose_result)
    for owner in binding.HalFence, binding.HalSemaphore:
        hook(owner, "signal", before=read_late_inputs)
        hook(owner, "wait", after=settle)
    binding.VmContext.invoke = _journalled(binding.VmContext.invoke, journal, calls)
    os.register_at_fork(after_in_child=calls.forget)
    # The binding reports each of its objects that is still held when Python ends.
    atexit.register(contexts.release)
    atexit.register(calls.forget)
    atexit.register(journal.attempt, calls.settle)


def _journalled(invoke: Any, journal: Journal, calls: Calls) -> Any:
    @functools.wraps(invoke)
    def journalled(context: Any, function: Any, arguments: Any, results: Any) -> None:
        call = journal.attempt(calls.begin, context, function, arguments, results)
        try:
            invoke(context, function, arguments, results)
        except Exception as error:
            if call:
                journal.attempt(calls.fail, call, error)
            error.__traceback__ = None
            raise
        if call:
            journal.attempt(calls.end, call)

    return journalled
