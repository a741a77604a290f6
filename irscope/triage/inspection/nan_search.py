"""Looks inside the kernel of a dispatch, where its statistics show a NaN or leave one possible."""

from collections.abc import Sequence

from msgspec.structs import replace

from irscope.capture.records import DispatchValues, NanOrigin, TensorValues
from irscope.ir.core import Op
from irscope.ir.elements import Array
from irscope.support.errors import IrscopeError
from irscope.triage.dispatches.kernels import Body, Kernels
from irscope.triage.inspection.intervals import Interval, Intervals, hides_nans
from irscope.triage.inspection.nan_origins import NanSource, NanTracer
from irscope.vm.debug_info import Site
from irscope.vm.observer import Dispatched


class NanSearch:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._can_hide: dict[str, bool] = {}
        self._unevaluable: set[str] = set()
        self._blamed: set[Site | None] = set()

    def explain(
        self, event: Dispatched, row: DispatchValues, inputs: Sequence[Array]
    ) -> DispatchValues:
        """Return the row with the op that made its NaNs, hid them or overflowed, if one did."""
        try:
            body = self._kernels.body(event, inputs)
        except IrscopeError:
            return row
        name = event.export.name
        if name not in self._can_hide:
            self._can_hide[name] = any(map(hides_nans, body.function.walk()))
        had_nans, has_nans = _count(row.inputs, "nans"), _count(row.outputs, "nans")
        overflows = _count(row.outputs, "infs") > _count(row.inputs, "infs")
        searched = replace(row, is_searched=True)
        if event.site in self._blamed or not (self._can_hide[name] or has_nans or overflows):
            return searched
        intervals = _intervals(body, row)
        if any(each.nans and not each.is_updated for each in row.inputs):
            return searched if has_nans else self._led_by(intervals.hiders, event, searched)
        if has_nans > had_nans or intervals.hiders:
            tracer = NanTracer()
            is_whole = self._evaluate(event, inputs, tracer)
            sources = [
                source for source in tracer.stored if source.is_written and has_nans > had_nans
            ]
            sources += [source for source in tracer.stored if source.hidden_by]
            if sources:
                self._blamed.add(event.site)
                return self._with_source(sources[0], event, searched)
            if not is_whole:
                return row
        return self._led_by(intervals.overflows, event, searched) if overflows else searched

    def _evaluate(self, event: Dispatched, inputs: Sequence[Array], tracer: NanTracer) -> bool:
        """Return whether the reference could run the kernel to its end."""
        if event.export.name in self._unevaluable:
            return False
        try:
            self._kernels.trace(event, inputs, tracer.note)
        except (IrscopeError, MemoryError):
            self._unevaluable.add(event.export.name)
            return False
        return True

    def _with_source(
        self, source: NanSource, event: Dispatched, row: DispatchValues
    ) -> DispatchValues:
        fed_by, hidden_by = (
            self._kernels.origin_of(op, event) if op else None
            for op in (source.fed_by, source.hidden_by)
        )
        facts = NanOrigin(source.nans, source.first, fed_by, hidden_by, source.op.op_name)
        return replace(self._led_by([source.op], event, row), birth=facts)

    def _led_by(self, ops: list[Op], event: Dispatched, row: DispatchValues) -> DispatchValues:
        """Put the origin of the ops first in the row, unless they have several."""
        origins = {self._kernels.origin_of(op, event) for op in ops}
        if len(origins) != 1 or (origin := origins.pop()) is None:
            return row
        return replace(row, origins=tuple(dict.fromkeys((origin, *row.origins))))


def _count(tensors: Sequence[TensorValues], field: str) -> int:
    return sum(getattr(tensor, field) for tensor in tensors)


def _intervals(body: Body, row: DispatchValues) -> Intervals:
    given = {value: _interval(row.inputs[number]) for value, number in body.inputs.items()}
    given |= {value: Interval.of(number) for value, number in body.scalars.items()}
    return Intervals(body.function, given)


def _interval(tensor: TensorValues) -> Interval:
    """Return a tensor's range. Statistics keep no signs of infinities and no complex parts."""
    if tensor.infs or tensor.min is None or tensor.max is None:
        return Interval(may_be_nan=tensor.nans > 0)
    low = -tensor.max if "complex" in tensor.type else tensor.min
    return Interval(float(low), float(tensor.max), tensor.nans > 0)
