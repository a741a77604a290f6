"""Rules on wrong numbers: where a NaN was made, and where poison was read."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.next_steps import how_to_compare, how_to_extract
from irscope.analysis.wording import place_of
from irscope.capture.reader import Capture
from irscope.capture.records import Buffer, Dispatch, DispatchValues, Tensor, TensorValues
from irscope.capture.registers import Reading, Register
from irscope.support.dtypes import BY_NAME
from irscope.support.origin import Origin, Origins
from irscope.support.poison import is_narrow
from irscope.support.text import count

EMPTY_READS = "reads of tensor.empty"
MAX_FINDINGS = 10
_FILL_IT = "look for a tensor.empty that needs a linalg.fill"


class _Values:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self.rows = {row.dispatch: row for row in capture.select(DispatchValues)}

    def name(self, row: DispatchValues) -> str:
        dispatch = self._capture.get(Dispatch, row.dispatch)
        return f"dispatch {row.dispatch}" + (f" ({dispatch.name})" if dispatch else "")

    def finding(self, name: str, row: DispatchValues, message: str, *evidence: str) -> Finding:
        dispatch = self._capture.get(Dispatch, row.dispatch)
        return Finding(
            name,
            "error",
            message,
            evidence,
            how_to_extract(self._capture, row.dispatch),
            row.origins,
            panel="dispatches",
            step=dispatch.ran_at if dispatch else None,
            dispatch=row.dispatch,
        )

    def overflows_before(self, row: DispatchValues) -> list[DispatchValues]:
        """Return the dispatches that made the infinities which reach this one."""
        pending, seen = [row], {row.dispatch: row}
        while pending:
            for tensor in pending.pop().inputs:
                for index, _ in tensor.writers if tensor.infs else ():
                    if index not in seen and (writer := self.rows.get(index)):
                        seen[index] = writer
                        pending.append(writer)
        made = (each for each in seen.values() if any(tensor.infs for tensor in each.outputs))
        return [each for each in made if each is not row and not any(t.infs for t in each.inputs)]

    def hider_of(self, row: DispatchValues) -> DispatchValues | None:
        """Return the first dispatch that reads these NaNs and writes none."""
        carriers = {row.dispatch}
        for later in self.rows.values():
            if any(t.nans and index in carriers for t in later.inputs for index, _ in t.writers):
                if not any(tensor.nans for tensor in later.outputs):
                    return later
                carriers.add(later.dispatch)
        return None


def _total(tensors: tuple[TensorValues, ...], field: str, *, updated: bool) -> int:
    return sum(getattr(tensor, field) for tensor in tensors if tensor.is_updated == updated)


def _gains_nans(row: DispatchValues) -> bool:
    """Return whether it wrote NaNs. Those in the rest of a partly written tensor do not count."""
    before, after = (_total(side, "nans", updated=True) for side in (row.inputs, row.outputs))
    return after > before or _total(row.outputs, "nans", updated=False) > 0


def _uses_poison(row: DispatchValues) -> bool:
    """Return whether it used poison, which may also lie in a part of an input that is not read."""
    poisoned = [tensor for tensor in row.inputs if tensor.poisoned]
    sizes = [tensor.elements for tensor in row.outputs if not tensor.is_updated]
    is_read_whole = any(not t.nans and not t.is_updated and t.elements in sizes for t in poisoned)
    is_passed_on = bool(_total(row.outputs, "poisoned", updated=False))
    spreads = bool(poisoned) and _gains_nans(row)
    return row.uses_poison or is_read_whole or is_passed_on or spreads


@rule("nan-origin", subject="values", needs=needs.statistics)
def nan_origin(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report the dispatches that make a NaN, and not those that only pass one on."""
    values, told = _Values(capture), set[Origins]()
    if capture.failure and capture.failure.rule == "uninitialised-read":
        return
    yield from _unsearched(capture, values)
    yield from _nan_on_host(capture)
    for row in values.rows.values():
        is_handed = any(t.nans and (told or not t.is_updated) for t in row.inputs)
        if is_handed or not (_gains_nans(row) or row.birth) or _uses_poison(row):
            continue
        if (ops := tuple(sorted(each._replace(loc="") for each in row.origins))) not in told:
            told.add(ops)
            yield _nan_finding(values, row)
        if len(told) == MAX_FINDINGS:
            return


def _unsearched(capture: Capture, values: _Values) -> Iterator[NotChecked]:
    """Say where a NaN could have been made unseen."""
    rows = values.rows.values()
    finished = capture.count(Dispatch, "WHERE finished")
    if (missed := finished - sum(row.is_searched for row in rows)) > 0:
        is_module = capture.program.kind == "module" and not capture.program.given("--source")
        reason = needs.NO_KERNEL_IR if is_module else needs.unevaluable(capture)
        yield NotChecked(reason, f"NaNs hidden within {count(missed, 'dispatch')}")
    for row in rows:
        if any(t.nans > t.poisoned and not (t.writers or t.is_updated) for t in row.inputs):
            reason = "an input or a constant that it reads has NaNs already; remove those"
            yield NotChecked(reason, f"NaNs made in dispatch {row.dispatch} and after it")
            return


def _nan_on_host(capture: Capture) -> Iterator[Finding]:
    """Report the first instruction that makes a scalar NaN from numbers."""
    code = [each for function in capture.functions() for each in capture.code(function)]
    arithmetic = {
        each.id: each
        for each in code
        if not each.callee and _has_floats(each.reads) and _has_floats(each.writes)
    }
    for step in capture.steps(among=arithmetic) if arithmetic else ():
        if _has_nans(step.writes) and not _has_nans(step.operands):
            # Only an instruction that chooses between two floats, by a condition, can mask it.
            may_mask = any(each.reads[0].view == "i32" for each in arithmetic.values())
            operands = " and ".join(each.text for each in step.operands)
            yield Finding(
                "nan-origin",
                "warning" if may_mask else "error",
                f"the host made a NaN from {operands}, with {step.instruction.op}",
                next_step=f"`goto {step.number}` in the console stops before it",
                origins=step.instruction.origins,
                panel="bytecode",
                step=step.number,
            )
            return


def _has_floats(registers: Sequence[Register]) -> bool:
    return any(each.view in ("f32", "f64") for each in registers)


def _has_nans(readings: Sequence[Reading]) -> bool:
    return any(isinstance(each.value, float) and math.isnan(each.value) for each in readings)


def _nan_finding(values: _Values, row: DispatchValues) -> Finding:
    origin, made = row.birth, next((tensor for tensor in row.outputs if tensor.nans), None)
    if made:
        nans, first = made.nans, list(made.first_nan or ())
        extent = f"{nans} of the {made.elements} elements of its {made.type} are NaN"
    else:
        assert origin
        nans, first, extent = origin.nans, list(origin.first), "they stay within the kernel"
    evidence = [f"{extent}, the first at {first}" + ("" if made else " of its loops")]
    if origin and origin.op:
        evidence.append(f"the op that makes them is {origin.op}")
    evidence += (f"input {tensor.binding}: {tensor}" for tensor in row.inputs)
    feeder = origin.fed_by if origin else None
    for source in values.overflows_before(row):
        tensor = next(each for each in source.outputs if each.infs)
        place = feeder if feeder and _is_among(feeder, source) else place_of(source.origins)
        evidence.append(
            f"fed by the overflow at {place}: {values.name(source)} wrote "
            f"Inf to {count(tensor.infs, 'element')}, from {list(tensor.first_inf or ())} on"
        )
    if feeder and _is_among(feeder, row) and not any(tensor.infs for tensor in row.inputs):
        evidence.append(f"fed by the overflow at {feeder}, in the same dispatch")
    clamp = origin.hidden_by if origin else None
    if hider := values.hider_of(row) if made else row:
        place = clamp if clamp and _is_among(clamp, hider) else place_of(hider.origins)
        evidence.append(f"hidden later by {values.name(hider)} at {place}")
    message = f"{values.name(row)} made {count(nans, 'NaN')} from inputs that had none"
    return values.finding("nan-origin", row, message, *evidence)


def _is_among(origin: Origin, row: DispatchValues) -> bool:
    return any(each.line == origin.line for each in row.origins)


def needs_sanitized_build(capture: Capture) -> bool:
    """Return whether a run with poison was of code that `--sanitize` would change."""
    program = capture.program
    is_poisoned = program.kind == "mlir" and "poison" in program.checks
    return is_poisoned and "empty-reads" not in program.checks


@rule("uninitialised-read", subject="uninitialised memory", needs=needs.poison)
def poison_used(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report the first use of poison, since it spreads, or else a result that holds some."""
    values = _Values(capture)
    if needs_sanitized_build(capture):
        yield NotChecked("only changed code shows them all; add --sanitize", EMPTY_READS)
    elif values.rows and "empty-reads" not in capture.program.checks:
        yield NotChecked(needs.NO_KERNEL_IR, EMPTY_READS)
    if any(_may_hide_poison(tensor) for row in values.rows.values() for tensor in row.inputs):
        reason = f"under 8 bytes of poison look like data; {how_to_compare(capture)}"
        yield NotChecked(reason, "small gaps in 8- and 16-bit tensors")
    if row := next(filter(_uses_poison, values.rows.values()), None):
        yield _poison_finding(values, row)
    elif not any(each.poisoned for each in capture.inputs()):
        for result in (each for each in capture.results() if each.poisoned):
            yield _poisoned_result(capture, result)
            return


def _may_hide_poison(tensor: TensorValues) -> bool:
    """Return whether a tensor of a narrow type is put together from parts."""
    element = BY_NAME.get(tensor.type.rpartition("x")[2])
    is_in_parts = tensor.is_updated or len(tensor.writers) > 1
    return is_in_parts and element is not None and is_narrow(element.dtype)


def _poison_finding(values: _Values, row: DispatchValues) -> Finding:
    if tensors := [tensor for tensor in row.inputs if tensor.poisoned]:
        role, how = "input", "read an input that nothing had written"
    else:
        tensors = [tensor for tensor in row.outputs if tensor.poisoned]
        role, how = "output", "built on its uninitialised output"
    evidence = (
        f"{each.poisoned} of the {each.elements} elements of {role} {each.binding} ({each.type}) "
        "hold the poison that fresh memory is filled with"
        for each in tensors
    )
    finding = values.finding("uninitialised-read", row, f"{values.name(row)} {how}", *evidence)
    return replace(finding, next_step=_FILL_IT)


def _poisoned_result(capture: Capture, result: Tensor) -> Finding:
    buffer = None if result.buffer is None else capture.get(Buffer, result.buffer)
    return Finding(
        "uninitialised-read",
        "error",
        f"nothing wrote {count(result.poisoned, 'element')} of {result.name} ({result.type})",
        ("they hold the poison that fresh memory is filled with",),
        _FILL_IT,
        buffer.origins if buffer else (),
        panel="memory",
        buffer=result.buffer,
    )
