"""Whether a run's memory fits a limit, and the largest inputs for which it would."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from irscope.analysis.memory import live_during, memory, peak_of
from irscope.capture.formulas import input_dimensions
from irscope.capture.reader import Capture
from irscope.capture.records import Buffer, FunctionCall
from irscope.importers.dialects.torch_shapes import declared_maxima
from irscope.support.formulas import evaluate
from irscope.support.text import exact_bytes, parse_size

MAX_SIZE = 2**63 - 1


class Fit(NamedTuple):
    names: tuple[str, ...]
    """The sizes that vary together because they are equal, such as `arg0.dim1`."""
    given: int
    largest: int
    is_declared: bool
    """Whether the program's own bound, and not the memory, is what ends it."""

    def __str__(self) -> str:
        bound = ", the most that the program takes" if self.is_declared else ""
        return f"{' = '.join(self.names)} = {self.largest}{bound} (it is {self.given})"


class Budget(NamedTuple):
    """One device's peak beside the memory that it may use."""

    device: str | None
    peak_bytes: int
    limit_bytes: int
    fits: tuple[Fit, ...]

    @property
    def advice(self) -> str | None:
        choices = ", or ".join(map(str, self.fits))
        return f"the largest that fits is {choices}" if choices else None

    def __str__(self) -> str:
        verdict = "over" if self.peak_bytes > self.limit_bytes else "within"
        return (
            f"the peak on {self.device or 'the device'} is {exact_bytes(self.peak_bytes)}, "
            f"which is {verdict} {exact_bytes(self.limit_bytes)}"
        )


def stated_limit(capture: Capture) -> int | None:
    """Return the size that `--memory` gave, now or when the capture was recorded."""
    recorded = next(map(parse_size, capture.program.given("--memory")), None)
    return recorded if capture.memory_limit is None else capture.memory_limit


def stated_budgets(capture: Capture) -> list[Budget]:
    """Return each device's peak beside the stated limit; nothing if there is none."""
    if (limit := stated_limit(capture)) is None:
        return []
    usage, budgets = memory(capture), []
    for device, timeline in usage.devices.items():
        # A run that stopped early does not show all that its call allocates.
        is_whole_run = usage.snapshot is None and not capture.failure
        fits = _largest_fits(capture, timeline.peak_step, device, limit) if is_whole_run else ()
        budgets.append(Budget(device, timeline.peak_bytes, limit, fits))
    return budgets


def _largest_fits(
    capture: Capture, step: int | None, device: str | None, limit: int
) -> tuple[Fit, ...]:
    """Return the largest value of each dynamic size of the call at `step`, the others unchanged.

    The compiler's formulas tell what the call would allocate.
    """
    call = next((each for each in capture.function_calls() if each.holds(step)), None)
    if call is None:
        return ()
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

    found, declared = [], declared_maxima(capture, call.function)
    for given, names in groups.items():
        most = min(declared.get(name, MAX_SIZE) for name in names)
        low, high = 0, most + 1  # `high` does not fit, and `low` does or is 0.
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fits(names, middle) else (low, middle)
        if 0 < low < MAX_SIZE:
            found.append(Fit(tuple(names), given, low, is_declared=low == most))
    return tuple(found)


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
