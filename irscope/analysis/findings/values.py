"""Wrong numbers: where a NaN was born, and where poison was read."""

from collections.abc import Iterator

from msgspec.structs import replace

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.wording import location
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, DispatchValues, TensorValues
from irscope.support.origin import Origin, Origins
from irscope.support.text import count

EMPTY_READS = "reads of tensor.empty"
MAX_FINDINGS = 10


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
            f"`irscope extract --dispatch {row.dispatch}` saves it with its inputs",
            row.origins,
            panel="dispatches",
            step=dispatch.ran_at if dispatch else None,
            dispatch=row.dispatch,
        )

    def births_of_infinity(self, row: DispatchValues) -> list[DispatchValues]:
        """The dispatches that made the infinities which reach this one, from inputs with none."""
        pending, seen = [row], {row.dispatch: row}
        while pending:
            for tensor in pending.pop().inputs:
                for index, _ in tensor.writers if tensor.infs else ():
                    if index not in seen and (writer := self.rows.get(index)):
                        seen[index] = writer
                        pending.append(writer)
        made = (each for each in seen.values() if any(tensor.infs for tensor in each.outputs))
        return [each for each in made if each is not row and not any(t.infs for t in each.inputs)]

    def last_with_nan(self, row: DispatchValues) -> DispatchValues | None:
        """The first dispatch that reads these NaNs and writes none."""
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
    """What lay in the rest of a tensor that is written in part is not this dispatch's doing."""
    before, after = (_total(side, "nans", updated=True) for side in (row.inputs, row.outputs))
    return after > before or _total(row.outputs, "nans", updated=False) > 0


def _uses_poison(row: DispatchValues) -> bool:
    """Poison in an input may lie in a part that is not read. In floats it is NaN, and spreads."""
    poisoned = [tensor for tensor in row.inputs if tensor.poisoned]
    sizes = [tensor.elements for tensor in row.outputs if not tensor.is_updated]
    is_read_whole = any(not t.nans and not t.is_updated and t.elements in sizes for t in poisoned)
    is_passed_on = bool(_total(row.outputs, "poisoned", updated=False))
    return is_read_whole or is_passed_on or (bool(poisoned) and _gains_nans(row))


@rule("nan-origin", subject="values", needs=needs.statistics)
def nan_origin(capture: Capture) -> Iterator[Finding | NotChecked]:
    """The dispatches that make a NaN, and not those that only pass one on."""
    values, told = _Values(capture), set[Origins]()
    if capture.failure and capture.failure.rule == "uninitialised-read":
        return
    yield from _unsearched(capture, values)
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
    finished = len(capture.select(Dispatch, "WHERE finished"))
    if (missed := finished - sum(row.is_searched for row in rows)) > 0:
        reason = needs.NO_KERNEL_IR if capture.program.kind == "module" else needs.UNEVALUABLE
        yield NotChecked(reason, f"NaNs hidden within {count(missed, 'dispatch')}")
    for row in rows:
        if any(t.nans > t.poisoned and not (t.writers or t.is_updated) for t in row.inputs):
            reason = "an input or a constant that it reads has NaNs already; remove those"
            yield NotChecked(reason, f"NaNs made in dispatch {row.dispatch} and after it")
            return


def _nan_finding(values: _Values, row: DispatchValues) -> Finding:
    birth, made = row.birth, next((tensor for tensor in row.outputs if tensor.nans), None)
    if made:
        nans, first = made.nans, list(made.first_nan or ())
        extent = f"{nans} of the {made.elements} elements of its {made.type} are NaN"
    else:
        assert birth
        nans, first, extent = birth.nans, list(birth.first), "they stay within the kernel"
    evidence = [
        f"{extent}, the first at {first}" + ("" if made else " of its loops"),
        *([f"the op that makes them is {birth.op}"] if birth and birth.op else []),
        *(f"input {tensor.binding}: {tensor}" for tensor in row.inputs),
    ]
    feeder = birth.fed_by if birth else None
    for source in values.births_of_infinity(row):
        tensor = next(each for each in source.outputs if each.infs)
        place = feeder if feeder and _is_among(feeder, source) else location(source.origins)
        evidence.append(
            f"fed by the overflow at {place}: {values.name(source)} wrote "
            f"Inf to {count(tensor.infs, 'element')}, from {list(tensor.first_inf or ())} on"
        )
    if feeder and _is_among(feeder, row) and not any(tensor.infs for tensor in row.inputs):
        evidence.append(f"fed by the overflow at {feeder}, in the same dispatch")
    clamp = birth.hidden_by if birth else None
    if hider := values.last_with_nan(row) if made else row:
        place = clamp if clamp and _is_among(clamp, hider) else location(hider.origins)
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
    """Only the first, since poison spreads."""
    values = _Values(capture)
    if needs_sanitized_build(capture):
        yield NotChecked("only changed code shows them all; add --sanitize", EMPTY_READS)
    elif values.rows and "empty-reads" not in capture.program.checks:
        yield NotChecked(needs.NO_KERNEL_IR, EMPTY_READS)
    if row := next(filter(_uses_poison, values.rows.values()), None):
        read = [tensor for tensor in row.inputs if tensor.poisoned]
        evidence = [
            f"{t.poisoned} of the {t.elements} elements of {role} {t.binding} ({t.type}) hold the "
            "poison that fresh memory is filled with"
            for role, tensors in (("input", read), ("output", () if read else row.outputs))
            for t in tensors
            if t.poisoned
        ]
        how = (
            "read an input that nothing had written"
            if read
            else "built on its uninitialised output"
        )
        finding = values.finding("uninitialised-read", row, f"{values.name(row)} {how}", *evidence)
        yield replace(finding, next_step="look for a tensor.empty that needs a linalg.fill")
