"""A run that stopped: what the machine said, and where the values behind it came from."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from irscope.analysis.derivation import Derivation, derive
from irscope.analysis.dispatches import kernel_usages
from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.findings.looping import with_loop
from irscope.analysis.loops import running_loop
from irscope.analysis.memory import memory
from irscope.analysis.next_steps import how_to_extract
from irscope.analysis.wording import place_of
from irscope.capture.reader import Capture
from irscope.capture.records import Buffer, Call, Dispatch, Failure
from irscope.capture.registers import Register
from irscope.importers.resource_usage import items
from irscope.support.formulas import Dimension
from irscope.support.text import exact_bytes
from irscope.vm.assertions import FailedAssertion
from irscope.vm.hal.flags import WHOLE
from irscope.vm.status import Status

_COMPARISONS = ("eq", "ne", "lt", "lte")
_LOGIC = ("and", "or", "xor", "not", "nz", "select", "ext", "trunc")
_BRANCH_WINDOW = 64
"""Steps between a check and its `vm.fail`: no more than releases and constants."""
_ADVICE: dict[str | None, str] = {
    "index": "clamp the index, or check the input that it comes from",
    "uninitialised": "fill it first, with linalg.fill",
}


@rule("assertion-failed", subject="assertions", needs=needs.run)
def run_failed(capture: Capture) -> Iterator[Finding]:
    failure = capture.failure
    if (
        failure is None
        or failure.stage == "compile"
        or capture.program.kind == "terminal"
        or (failure.stage == "usage" and not failure.rule)
    ):
        return
    headline, *evidence = failure.message.split("\n")
    finding = Finding(
        failure.rule or "run-failed",
        "error",
        headline,
        tuple(line.strip() for line in evidence),
        failure.hint,
        failure.origins,
        panel="bytecode" if failure.dispatch is None else "dispatches",
        # A command buffer that start-up recorded may fail in any call.
        call=next((c.index for c in capture.function_calls() if c.status != "returned"), None),
        step=failure.step if failure.asked_at is None else failure.asked_at,
        dispatch=failure.dispatch,
    )
    if "is_step_limit" in failure.evidence and (loop := running_loop(capture)):
        finding = with_loop(capture, finding, loop)
    failed = FailedAssertion.among(failure.evidence)
    if failed and failed.kernel:
        yield _in_kernel(capture, failed, finding)
        return
    if explain := _assertion if failed else _EXPLANATIONS.get(finding.rule):
        finding = explain(capture, failure, finding)
    if failure.dispatch is not None and (dispatch := capture.get(Dispatch, failure.dispatch)):
        finding = _add(finding, *_bindings(capture, dispatch))
        if "first_byte" in failure.evidence:
            advice = how_to_extract(capture, dispatch.index)
            finding = replace(finding, next_step=f"{finding.next_step}: {advice}")
        finding = replace(
            finding, origins=finding.origins or dispatch.origins, kernel=dispatch.name
        )
    yield finding


def _add(finding: Finding, *evidence: str) -> Finding:
    return replace(finding, evidence=tuple(dict.fromkeys((*finding.evidence, *evidence))))


def _in_kernel(capture: Capture, failed: FailedAssertion, finding: Finding) -> Finding:
    """Add the dispatch to a kernel's failure. The host's own steps explain nothing."""
    advice = f"check the values that it reads: `break dispatch:{failed.kernel}` stops before it"
    finding = replace(finding, next_step=_ADVICE.get(failed.check, advice), kernel=failed.kernel)
    if finding.dispatch is not None:
        dispatch = capture.get(Dispatch, finding.dispatch)
    else:
        dispatch = _failing_dispatch(capture, finding, failed.launch)
    if dispatch is None:
        return finding
    finding = _add(finding, f"in dispatch {dispatch.index} ({dispatch.name})")
    return replace(finding, dispatch=dispatch.index, panel="dispatches")


def _failing_dispatch(capture: Capture, finding: Finding, launch: int) -> Dispatch | None:
    """Return the dispatch from the kernel's last submission, at whose end the host was told."""
    ran = (each for each in capture.dispatches() if each.ran_at is not None)
    named = [d for d in ran if finding.kernel in (d.name, d.info and d.info.kernel)]
    latest = [each for each in named if each.submission == named[-1].submission]
    if 0 < launch <= len(latest):
        return latest[launch - 1]
    holders = [each for each in latest if set(finding.origins[:1]) & set(each.origins)]
    return next(iter(holders or latest), None)


def _assertion(capture: Capture, failure: Failure, finding: Finding) -> Finding:
    step = capture.step(finding.step) if finding.step is not None else None
    if step is None or failure.dispatch is not None:
        return finding
    if call := capture.call(step.number):
        for argument in call.arguments:
            node = _derive_argument(capture, call, argument.name)
            if node and _is_computed(node):
                finding = _add(finding, f"{argument.name}: {_whence(node)}")
        return replace(finding, next_step=finding.next_step or "check the inputs' shapes and types")
    recent = list(capture.steps(max(0, step.number - _BRANCH_WINDOW), step.number))
    branches = [s for s in recent if s.instruction.op == "vm.cond_br" and s.depth == step.depth]
    if not branches or not branches[-1].operands:
        return finding
    condition = derive(capture, branches[-1].number, branches[-1].operands[0].register)
    comparisons, failed = list(_comparisons(condition)), FailedAssertion.among(failure.evidence)
    # In the compiler's checks, the others only ask whether the last one applies.
    comparisons = comparisons[-1:] if failed and failed.check else comparisons[:4]
    for comparison in comparisons:
        left, right = comparison.inputs
        outcome = "true" if comparison.reading.value else "false"
        finding = _add(
            finding,
            f"the check `{comparison.formula()}` was {outcome}",
            *(_whence(node) for node in (left, right)),
            *(line for node in (left, right) for line in _intermediates(node.source)[:-1]),
        )
    if comparisons:
        left, right = comparisons[0].inputs
        values = "" if failed else f": {left.reading.text} against {right.reading.text}"
        finding = replace(
            finding,
            message=finding.message + values,
            origins=finding.origins or (comparisons[0].instruction or step.instruction).origins,
        )
        if failed and failed.check == "size":
            finding = _blame_negative(finding, left)
    advice = f"in the debugger, `goto {branches[-1].number}` and `why {condition.reading.register}`"
    return replace(finding, next_step=finding.next_step or advice)


def _comparisons(node: Derivation) -> Iterator[Derivation]:
    """Yield the comparisons of numbers that a condition combines."""
    inner = [
        found
        for operand in node.inputs
        if node.operation in _LOGIC or _compares_flag(node)
        for found in _comparisons(operand)
    ]
    if inner:
        yield from inner
    elif node.operation in _COMPARISONS and len(node.inputs) == 2:
        yield node


def _compares_flag(node: Derivation) -> bool:
    flags = (*_COMPARISONS, "and", "or", "xor")
    return node.operation in ("eq", "ne") and any(n.source.operation in flags for n in node.inputs)


def _is_computed(node: Derivation) -> bool:
    return any(part.argument is not None or part.element for part in node.walk())


def _whence(node: Derivation) -> str:
    """Say where a value came from, as in `4 is arg0.dim0: dimension 0 of input0`."""
    value, term, source = node.reading.text, node.term(), node.source
    origins = source.instruction.origins if source.instruction else ()
    if source.element:
        origins = source.element.origins or origins
    place = f", at {place_of(origins)}" if origins else ""
    if source.element:
        return source.element_text + place
    if source.argument is not None:
        return f"{value} is input{source.argument}"
    if isinstance(term, Dimension) and (input := source.inputs[0].source.argument) is not None:
        return f"{value} is {term}: dimension {term.axis} of input{input}{place}"
    if source.operation == "const":
        return f"{value} is a constant{place}"
    if term == value:
        return f"{value} came from {source.operation or 'further back'}{place}"
    return f"{value} is {term}{place}"


def _intermediates(root: Derivation) -> list[str]:
    """Describe each step of a computation on the inputs, innermost first."""
    nodes = [n for n in root.walk() if n.source is n and n.reading.register.view != "ref"]
    computed = [node for node in nodes if _is_computed(node) and node.operation not in _COMPARISONS]
    computed.sort(key=lambda node: node.step or 0)
    return list(dict.fromkeys(map(_whence, computed)))[-8:]


def _derive_argument(capture: Capture, call: Call, name: str) -> Derivation | None:
    for argument in call.arguments:
        if argument.name == name and (register := Register.parse(argument.register)):
            return derive(capture, call.step, register)
    return None


def _allocation(capture: Capture, failure: Failure, finding: Finding) -> Finding:
    model = memory(capture)
    refused = next((a for a in reversed(model.allocations) if a.refused), None)
    step = refused.requested_at if refused and refused.requested_at is not None else finding.step
    if refused and (refused.name or refused.tensors):
        types = ", ".join(tensor.type for tensor in refused.tensors[:3])
        held = " : ".join(filter(None, (refused.name, types)))
        finding = _add(finding, f"it was to hold {held}")
    finding = _explain_size(capture, capture.call(step) if step is not None else None, finding)
    live = model.live_at(failure.step if failure.step is not None else capture.step_count)
    total = sum(allocation.bytes or 0 for allocation in live)
    largest = [
        f"  buffer#{a.id}{f' ({a.name})' if a.name else ''}: {exact_bytes(a.bytes)}, {a.category}"
        for a in live[:4]
    ]
    return replace(
        _add(finding, f"live at the time: {exact_bytes(total)}", *largest) if live else finding,
        next_step=finding.next_step or "make the tensor smaller, or split it into several",
        panel="memory",
        step=step,
        buffer=refused.id if refused else None,
        origins=finding.origins or (refused.origins if refused else ()),
    )


def _negative_size(capture: Capture, failure: Failure, finding: Finding) -> Finding:
    """Explain a call that failed for a negative size, or a result that has a negative extent."""
    call = capture.call(finding.step) if finding.step is not None else None
    if call is None and failure.status == Status.UNIMPLEMENTED.name:
        call = next(filter(_negative_argument, capture.calls("hal.buffer_view.create")), None)
    return _explain_size(capture, call, finding) if call and _negative_argument(call) else finding


def _negative_argument(call: Call) -> str | None:
    for name, _, value, _ in call.arguments:
        is_size = name.endswith(("size", "offset")) or name.startswith("shape")
        # As a length, -1 stands for the rest of the buffer.
        is_length = name.endswith("length") and value != WHOLE
        if (is_size or is_length) and isinstance(value, int) and value < 0:
            return name
    return None


def _explain_size(capture: Capture, call: Call | None, finding: Finding) -> Finding:
    """Add the computation behind a call's negative argument, or else behind its `size`."""
    node = _derive_argument(capture, call, _negative_argument(call) or "size") if call else None
    if node is None or node.reading.value is None:
        return finding
    return _blame_negative(_add(finding, *(_intermediates(node.source) or [_whence(node)])), node)


def _blame_negative(finding: Finding, size: Derivation) -> Finding:
    """Move a finding to the step at which a size first became negative, if it did."""
    if (cause := _first_negative(size)) is None:
        return finding
    origins = cause.instruction.origins if cause.instruction else ()
    if element := cause.element:
        return replace(
            finding,
            message=f"{finding.message}, because {element} is {cause.reading.text}",
            origins=element.origins or origins or finding.origins,
            next_step=f"the module takes {element} as a size: give one that is not negative",
        )
    return replace(
        finding,
        message=f"{finding.message}, because {cause.formula()} is {cause.reading.text}",
        origins=origins or finding.origins,
        next_step="the inputs are too small for this program: check their shapes before it",
    )


def _first_negative(root: Derivation) -> Derivation | None:
    if not (isinstance(root.reading.value, int) and root.reading.value < 0):
        return None
    negative = [
        node
        for node in root.walk()
        if isinstance(node.reading.value, int) and node.reading.value < 0 and _is_computed(node)
    ]
    return min(negative, key=lambda node: node.step or 0, default=None)


def _shared_memory(capture: Capture, failure: Failure, finding: Finding) -> Finding:
    """Itemise a kernel that fitted its target, but not the device that was to run it."""
    if (usage := kernel_usages(capture).get(failure.evidence.get("dispatch", ""))) is None:
        return finding
    advice = finding.next_step
    if usage.target:
        advice = (
            f"it was compiled for {usage.target.name}: leave out --target to compile for this "
            "device, or use `--device sim` to see it on that target"
        )
    return replace(
        _add(finding, *items(usage.buffers, "shared")),
        next_step=advice,
        origins=usage.origins or finding.origins,
        panel="dispatches",
        kernel=usage.kernel,
    )


def _bindings(capture: Capture, dispatch: Dispatch) -> Iterator[str]:
    grid = "x".join(str(size) for size in dispatch.workgroup_count or ())
    yield f"dispatch {dispatch.index} is {dispatch.name}" + (
        f", on a grid of {grid}" if grid else ""
    )
    types = []
    for tensor in dispatch.info.bindings if dispatch.info else ():
        types.append(f" ({tensor.type})" if tensor.type else "")
    for index, access in enumerate(dispatch.bindings[:16]):
        buffer = capture.get(Buffer, access.buffer)
        yield (
            f"  binding {index}{types[index] if index < len(types) else ''}: {access.length} bytes "
            f"at {access.offset} of buffer#{access.buffer}"
            + (f", which has {buffer.bytes}" if buffer else "")
        )


_EXPLANATIONS: dict[str, Callable[[Capture, Failure, Finding], Finding]] = {
    "run-failed": _negative_size,
    "assertion-failed": _assertion,
    "allocation-over-limit": _allocation,
    "shared-memory-over-limit": _shared_memory,
}
