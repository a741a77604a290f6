"""A saved capture as one side of a comparison. It has results, and statistics of the rest."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.analysis.memory import memory
from irscope.capture.reader import Capture
from irscope.capture.records import DispatchValues, Tensor, TensorValues
from irscope.driver.requests import RequestedCall
from irscope.ir.elements import Array
from irscope.support.errors import IrscopeError, UsageError
from irscope.triage.inspection.statistics import summarise
from irscope.triage.inspection.watcher import Writer
from irscope.triage.numerics.tolerance import Tolerance
from irscope.triage.numerics.traces import ObservedTensor, Trace
from irscope.triage.runs import Launched, Run
from irscope.vm.module import Module
from irscope.vm.signature import Declared, entry_point


def saved_run(capture: Capture, name: str, at_call: int | None) -> Run:
    if not (capture.step_count or capture.failure):
        raise UsageError(f"{name} holds passes but no run; compare needs one")
    run, places = Run(), dict[Writer, int]()
    for dispatch in capture.dispatches():
        run.dispatches.append(
            Launched(dispatch.name, dispatch.origins, dispatch.shared_memory_bytes)
        )
    for row in capture.select(DispatchValues):
        writers = (writer for each in row.inputs for writer in each.writers)
        sources = [places[writer] for writer in writers if writer in places]
        for number, output in enumerate(row.outputs):
            places[row.dispatch, number] = len(run.trace.values)
            element = Declared("r", f"tensor<{output.type}>").element
            tolerance = Tolerance(element.dtype if element else np.dtype(int))
            run.trace.values.append(
                ObservedTensor(
                    _figures(output),
                    tolerance,
                    row.origins,
                    sources,
                    row.dispatch,
                    output.is_updated,
                    output.elements,
                )
            )
    for array in (_array(row, name) for row in capture.results(at_call)):
        run.trace.results.append(ObservedTensor(array, Tolerance(array.dtype)))
    if failure := capture.failure:
        run.trace.failure = IrscopeError(failure.message, at=next(iter(failure.origins), None))
    timelines = memory(capture).devices.values()
    run.start_up_peak_bytes = sum(each.start_up_peak for each in timelines)
    run.call_peak_bytes = sum(each.calls_peak for each in timelines)
    run.peak_bytes = sum(each.peak_bytes for each in timelines)
    return run


def saved_inputs(capture: Capture, name: str, call: int = 1) -> list[Any]:
    return [_array(row, name) for row in capture.inputs(call)]


def saved_calls(
    capture: Capture, name: str, module: Module, first: str | None
) -> list[RequestedCall]:
    """Return the calls that the capture holds. `first` renames the first one's function."""
    functions = [
        first or capture.program.function,
        *(call.function for call in capture.function_calls()[1:]),
    ]
    return [
        RequestedCall(entry_point(module, function), saved_inputs(capture, name, number))
        for number, function in enumerate(functions, 1)
    ]


def as_statistics(trace: Trace) -> Trace:
    """Return what a capture would have kept of a trace."""
    return replace(trace, values=[_as_statistics(each) for each in trace.values])


def _as_statistics(value: ObservedTensor) -> ObservedTensor:
    if value.elements is not None:
        return value
    most = float(np.max(value.tolerance.deviation, initial=0))
    tolerance = replace(value.tolerance, deviation=most, is_on_edge=False)
    figures = _figures(summarise(value.array))
    return replace(value, array=figures, tolerance=tolerance, elements=value.array.size)


def _figures(tensor: TensorValues) -> Array:
    """Return statistics of which none can differ by more than the elements do."""
    figures = [tensor.min, tensor.max, tensor.mean, tensor.rms]
    marks = [np.nan if tensor.nans else 0, np.inf if tensor.infs else 0]
    return np.array([*(each or 0 for each in figures), *marks], np.float64)


def _array(row: Tensor, name: str) -> Array:
    declared = Declared("r", f"tensor<{row.type}>")
    if row.data is None or declared.element is None or declared.shape is None:
        raise UsageError(
            f"{name} does not hold the elements of {row.name}",
            hint="a capture keeps tensors of up to 16 MiB, and none from the device sim",
        )
    return np.frombuffer(row.data, declared.element.dtype).reshape([n or 0 for n in declared.shape])
