"""The largest inputs for which a call's memory fits, from the compiler's formulas for sizes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from irscope.analysis.memory import live_during, peak_of
from irscope.capture.formulas import input_dimensions
from irscope.capture.reader import Capture
from irscope.capture.records import Buffer, FunctionCall
from irscope.support.formulas import evaluate


class Fit(NamedTuple):
    names: tuple[str, ...]
    """The sizes that vary together because they are equal, such as `arg0.dim1`."""
    given: int
    largest: int


def largest_fits(capture: Capture, call: FunctionCall, device: str | None, limit: int) -> list[Fit]:
    """Return each dynamic size that could alone be made small enough, with its largest value."""
    buffers = [
        each for each in live_during(capture, call, capture.buffers()) if each.device == device
    ]
    known = input_dimensions(capture, call.index)
    formulas = _formulas(capture, call, buffers, known)
    groups: defaultdict[int, list[str]] = defaultdict(list)
    for name, size in known.items():
        if any(
            _depends_on(buffer, name, known)
            for buffer in buffers
            if call.holds(buffer.allocated_at)
        ):
            groups[size].append(name)

    def fits(names: Sequence[str], size: int) -> bool:
        values = known | dict.fromkeys(names, size)
        resized = (
            replace(each, bytes=evaluate(formulas[each.id], values))
            if each.id in formulas
            else each
            for each in buffers
        )
        return peak_of(list(resized)) <= limit

    found = []
    for given, names in groups.items():
        low, high = 0, given  # `high` does not fit, and `low` does or is 0.
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fits(names, middle) else (low, middle)
        if low:
            found.append(Fit(tuple(names), given, low))
    return found


def _depends_on(buffer: Buffer, name: str, known: Mapping[str, int]) -> bool:
    without = {other: size for other, size in known.items() if other != name}
    formula = buffer.info.size if buffer.info else None
    return evaluate(formula, known) is not None and evaluate(formula, without) is None


def _formulas(
    capture: Capture, call: FunctionCall, buffers: Sequence[Buffer], known: Mapping[str, int]
) -> dict[int, str]:
    """Return the size of each buffer of the call, where a formula gives the size that it had."""
    formulas = {
        buffer.id: buffer.info.size
        for buffer in buffers
        if buffer.info and isinstance(buffer.info.size, str) and call.holds(buffer.allocated_at)
    }
    for number, tensor in enumerate(capture.inputs(call.index)):
        axes = [name for name in known if name.startswith(f"arg{number}.")]
        elements = evaluate(" * ".join(["1", *axes]), known)
        if tensor.buffer is not None and elements:
            formulas[tensor.buffer] = " * ".join([str(tensor.bytes // elements), *axes])
    sizes = {buffer.id: buffer.bytes for buffer in buffers}
    return {id: text for id, text in formulas.items() if evaluate(text, known) == sizes.get(id)}
