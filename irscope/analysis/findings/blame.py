"""An op that another compiler refused: which pass made it, and which only noticed."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from irscope.analysis import lineage
from irscope.analysis.findings import compiling, kernels, needs
from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.lineage import Lineage
from irscope.analysis.next_steps import command_line, own_compiler_line
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture
from irscope.capture.records import Failure, Snapshot, Trial
from irscope.importers.dialects.iree_kernels import kernels_in_snapshots, tiles_in
from irscope.importers.dialects.shown_ops import (
    ShownOp,
    body_of,
    holders,
    is_in_generic_form,
    ops_in,
    quoted_op,
)
from irscope.importers.facts import ExceededLimit
from irscope.importers.formats.diagnostics import exceeded_limit
from irscope.importers.rejections import Rejection, rejection_in

MAX_CANDIDATES = 8
"""An error may fit several ops. Up to so many are followed, to see if one pass made them all."""
MAX_SOURCES = 3
MAX_FAILED_DUMPS = 200
MAX_LINE_LENGTH = 400


class _Account(NamedTuple):
    """What the snapshots tell of a refused op."""

    evidence: list[str]
    maker: Snapshot | None = None
    snapshot: Snapshot | None = None
    line: int | None = None
    is_from_input: bool = False


@rule("compile-failed", subject="compilation", needs=needs.ir)
def op_refused(capture: Capture) -> Iterator[Finding]:
    """Report a failed compile whose error names an op, with the pass that made that op."""
    failure = capture.failure
    if failure is None or failure.stage != "compile" or capture.program.compiler == "irscope":
        return
    rejection = rejection_in(failure.message, failure.origins)
    limit = exceeded_limit(failure.message)
    for plain in compiling.compile_failed.examine(capture):
        if not isinstance(plain, Finding):
            continue
        if limit:
            yield _blamed(capture, plain, _of_limit(capture, failure, limit), is_by_verifier=True)
        elif rejection:
            yield _of_rejection(capture, plain, failure, rejection)


def _of_rejection(
    capture: Capture, plain: Finding, failure: Failure, rejection: Rejection
) -> Finding:
    dump, ops = _refused_ops(capture, failure, rejection)
    if not rejection.is_unsupported:
        plain = _with_trial(capture, plain)
    if dump and (own_work := _own_work(capture, dump, ops[0])) and not rejection.is_unsupported:
        return replace(plain, evidence=(own_work, *plain.evidence))
    # A function or a module that is refused stands for some fault within it.
    if rejection.grounds == "unknown" and (dump is None or ops[0].is_container):
        return plain
    source = quoted_op(rejection.source_line or SourceText(capture).line(rejection.origins) or "")
    account = _account(capture, rejection, dump, ops, source)
    if rejection.is_unsupported:
        plain = _restated(capture, plain, rejection, [*rejection.quoted, *ops], account, source)
    # A pass that failed and changed nothing has only looked, whatever its words.
    is_by_verifier = rejection.is_by_verifier
    if rejection.grounds == "unknown" and dump and dump.failed:
        is_by_verifier = _is_unchanged(capture, dump, ops)
    return _blamed(capture, plain, account, is_by_verifier=is_by_verifier)


def _blamed(
    capture: Capture, plain: Finding, account: _Account, *, is_by_verifier: bool
) -> Finding:
    """Return the finding with the account. A verifier yields `pass` to the op's maker, if any."""
    evidence = [line[:MAX_LINE_LENGTH] for line in account.evidence]
    if not is_by_verifier:
        return replace(plain, evidence=(*evidence, *plain.evidence))
    if plain.pass_name:
        evidence.append(f"{plain.pass_name} only noticed it")
    finding = replace(plain, evidence=(*evidence, *plain.evidence), pass_name=None)
    if account.maker is None or account.snapshot is None:
        return finding
    diff = command_line(capture, "passes", "--diff", account.maker.index)
    return replace(
        finding,
        pass_name=account.maker.name,
        snapshot=account.snapshot.index,
        line=account.line,
        next_step=f"see what that pass did: {diff}",
    )


def _failed_dumps(capture: Capture, failure: Failure) -> list[Snapshot]:
    """Return the dumps after the passes that failed, or else the one before the pass that did."""
    failed = capture.select(Snapshot, f"WHERE failed ORDER BY 1 LIMIT {MAX_FAILED_DUMPS}")
    clause = "WHERE before AND name = ? ORDER BY 1 DESC LIMIT 1"
    return failed or capture.select(Snapshot, clause, failure.pass_name)


def _refused_ops(
    capture: Capture, failure: Failure, rejection: Rejection
) -> tuple[Snapshot | None, list[ShownOp]]:
    """Return the first dump that shows the refused op, and its ops that fit the error best."""
    wanted = next(iter(rejection.quoted), ShownOp(rejection.name, "", "", rejection.origins))
    wanted = replace(wanted, origins=rejection.origins)
    types = set(wanted.shaped_types)

    def fit(op: ShownOp) -> tuple[bool, int]:
        # An error prints the generic form, which has all the types that the custom form has.
        own = set(op.shaped_types)
        return op.source_name == wanted.source_name, len(own & types) - len(own - types)

    for dump in _failed_dumps(capture, failure):
        functions = holders(capture.snapshot_text(dump.index))
        named = (op for function in functions for op in ops_in(function, wanted.name))
        ops = [op for op in named if lineage.is_at(op, wanted)]
        if ops and not rejection.quoted:
            return dump, ops
        if ops:
            best = max(map(fit, ops))
            return dump, [op for op in ops if fit(op) == best]
    return None, []


def _own_work(capture: Capture, dump: Snapshot, op: ShownOp) -> str | None:
    """Say so if MLIR's verifier failed after the pass, for which it prints the generic form."""
    after = lineage.function_in(capture, dump, op.function)
    before = lineage.earlier_function(capture, dump, op.function)
    if not (after and before and is_in_generic_form(after)) or is_in_generic_form(before):
        return None
    said = "the IR was valid before this pass, and MLIR's verifier refused it afterwards"
    earlier = [each for each in ops_in(before, op.name) if lineage.is_at(each, op)]
    return f"{said}; the op was {earlier[0]}"[:MAX_LINE_LENGTH] if len(earlier) == 1 else said


def _is_unchanged(capture: Capture, dump: Snapshot, ops: list[ShownOp]) -> bool:
    after = lineage.function_in(capture, dump, ops[0].function)
    before = lineage.earlier_function(capture, dump, ops[0].function)
    return after is not None and before is not None and body_of(after) == body_of(before)


def _account(
    capture: Capture,
    rejection: Rejection,
    dump: Snapshot | None,
    ops: list[ShownOp],
    source: ShownOp | None,
) -> _Account:
    unknown = "which pass made the op is not known"
    from_input = _Account(["the op came with the input"], is_from_input=True)
    # No lowering fits the op's kind, so it is enough that the source has that kind at its place.
    names = [op.source_name for op in (*rejection.quoted, *ops)]
    if source and rejection.is_unsupported:
        is_same = source.source_name == names[0] if names else source.name == rejection.name
        if is_same:
            return from_input
    if dump is None:
        return _Account([f"{unknown}: no dump shows it; print with --mlir-print-ir-after-all"])
    if rejection.grounds == "large-vector":
        elements = min(op.largest_vector for op in rejection.quoted) or ops[0].largest_vector
        trails = [lineage.follow_vector(capture, dump, ops[0], elements)]
    else:
        trails = [lineage.follow_op(capture, dump, op) for op in ops[:MAX_CANDIDATES]]
    trail = trails[0]
    are_alike = all((each.ending, each.maker) == (trail.ending, trail.maker) for each in trails)
    is_told_apart = are_alike and (len(ops) <= MAX_CANDIDATES or bool(trail.op.origins))
    if trail.ending == "ambiguous" or not is_told_apart:
        advice = "" if trail.op.origins else "; print with --mlir-print-debuginfo"
        return _Account([f"{unknown}: the dumps have several like it{advice}"])
    if trail.ending == "made":
        return _made(capture, trail)
    if source and source.source_name == trail.op.source_name:
        return from_input
    first = trail.snapshot.index
    return _Account([f"{unknown}: its first dump, snapshot {first}, has it already"])


def _made(capture: Capture, trail: Lineage) -> _Account:
    assert trail.maker
    evidence = [f"{trail.maker.name} made {trail.op}"]
    # Of the ops that went, those with a tile did the work, and the others only served them.
    tiled = [op for op in trail.replaced if any(tiles_in(op.text))]
    sources = {str(op): op for op in tiled or trail.replaced}
    if len(sources) <= MAX_SOURCES:
        verb = "it may have been made" if len(sources) > 1 else "it was made"
        for op in sources.values():
            evidence.append(f"{verb} from {op}")
            evidence += (f"that op's tile is {tile.text}" for tile in tiles_in(op.text))
    return _Account(evidence, trail.maker, trail.snapshot, trail.op.line)


def _of_limit(capture: Capture, failure: Failure, limit: ExceededLimit) -> _Account:
    """Return the pass that took the kernel over the limit, as its own finding names it."""
    dumps = _failed_dumps(capture, failure)[:1]
    shown = {each.name for dump in dumps for each in holders(capture.snapshot_text(dump.index))}
    names = {limit.kernel} if limit.kernel else shown
    for kernel in kernels_in_snapshots(capture):
        if kernel.usage.kernel in names and (
            maker := kernels.pass_over_limit(capture, kernel.usage, limit.space)
        ):
            evidence = [f"{maker.name} made the buffers that are at fault"]
            return _Account(evidence, maker, maker)
    reason = "no dump lacks them" if capture.program.kind != "terminal" else "the text has no dumps"
    return _Account([f"which pass made the buffers is not known: {reason}"])


def _restated(
    capture: Capture,
    plain: Finding,
    rejection: Rejection,
    ops: list[ShownOp],
    account: _Account,
    source: ShownOp | None,
) -> Finding:
    """Return the finding with the op named once, and with what our own compiler made of it."""
    if source and source.name == rejection.name:
        ops = [*ops, source]
    op = ops[0] if ops else ShownOp(rejection.name, "", "", ())
    verb = "found no lowering for" if rejection.grounds == "legalization" else "does not accept"
    evidence = [f"its attributes are {op.attributes}"] if op.attributes else []
    if source and not account.is_from_input:
        evidence.append(f"the op in the source is {source}")
    restated = replace(
        plain,
        message=f"{plain.pass_name or 'the compiler'} {verb} {op}"[:MAX_LINE_LENGTH],
        evidence=tuple(line[:MAX_LINE_LENGTH] for line in evidence),
    )
    return _with_trial(capture, restated)


def _with_trial(capture: Capture, finding: Finding) -> Finding:
    """Return the finding with what our own compiler made of the program, if it was tried."""
    evidence, next_step = list(finding.evidence), finding.next_step
    for trial in capture.select(Trial):
        if trial.error is None:
            evidence.append(f"irscope's own compiler takes the program, for {trial.target}")
            next_step = f"run it with irscope's compiler: {own_compiler_line(capture, trial)}"
        else:
            evidence.append(f"irscope's own compiler refuses the program too: {trial.error}")
    return replace(finding, evidence=tuple(evidence), next_step=next_step)
