"""The full check of a session's program, which the command line, the console and the API share."""

from msgspec.structs import replace

from irscope.analysis.calls import numbered_call
from irscope.analysis.findings import Verdict, verdict_of
from irscope.analysis.findings.values import EMPTY_READS, needs_sanitized_build
from irscope.analysis.findings.verdict import Omission
from irscope.capture.records import Dispatch, DispatchValues
from irscope.debugger.engine.iree_passes import lacks_passes
from irscope.debugger.session import Session
from irscope.driver.applications.files import FileChanged
from irscope.driver.options import Options
from irscope.support.errors import IrscopeError

_RULE = "uninitialised-read"
_RACE = "shared-memory-race"


def with_full_check(options: Options) -> Options:
    return replace(options, full_check=True, sanitize=False)


def verdict_so_far(session: Session) -> Verdict:
    """Return the verdict. A finding in the milestones of IREE's compile is traced to its pass."""
    verdict = _verdict(session)
    is_in_ir = any(
        each.snapshot or each.pass_name or each.rule == _RACE for each in verdict.findings
    )
    if not (is_in_ir and lacks_passes(session.capture)):
        return verdict
    try:
        session.take_every_pass()
    except IrscopeError as error:
        session.on_note(f"no pass is named: {error.message}")
        unplaced = (replace(each, pass_name=None, snapshot=None) for each in verdict.findings)
        return replace(verdict, findings=tuple(unplaced))
    return _verdict(session)


def _verdict(session: Session) -> Verdict:
    capture, number = session.capture, session.options.at_call
    # A failure before the chosen call is what the user must hear of.
    is_cut_short = capture.failure and len(capture.function_calls()) < (number or 0)
    return verdict_of(capture, None if is_cut_short else numbered_call(capture, number))


def check_in_full(session: Session) -> Verdict:
    """Run the unchanged code to its end under inspection, and then what `--sanitize` changes.

    The second build is made only if it would differ. If it finds nothing, the session is left at
    its end all the same. After an interrupt, the verdict is of what ran until then.
    """
    if session.is_saved_application:
        try:
            session.replay_application(with_full_check(session.options))
        except FileChanged as error:
            session.on_note(f"{error.message}, so only what was recorded is checked")
            session.run_to_end()
            verdict = verdict_so_far(session)
            omission = Omission("a new run of the calls", f"{error.message}; {error.hint}")
            return replace(verdict, not_checked=(omission, *verdict.not_checked))
    if session.is_live and session.options != (wanted := with_full_check(session.options)):
        session.recompile(wanted)
    is_whole = session.run_to_end().is_final
    unchanged = verdict_so_far(session)
    if is_whole and _has_unchecked_kernels(session):
        return _with_own_bounds(session, unchanged)
    if not (is_whole and session.is_live and needs_sanitized_build(session.capture)):
        return unchanged
    on_note, session.on_note = session.on_note, lambda _: None  # They would all be repeats.
    try:
        session.recompile(replace(session.options, sanitize=True, kernels=False))
        is_whole = session.run_to_end().is_final
    finally:
        session.on_note = on_note
    if not (is_whole and session.capture.step_count):
        return unchanged
    return _merged(unchanged, verdict_so_far(session))


def _has_unchecked_kernels(session: Session) -> bool:
    """Return whether a module ran whose source is known, but did not compile to the same code."""
    capture = session.capture
    is_sourced = session.recording.file.kind == "module" and session.options.source is not None
    return is_sourced and capture.count(Dispatch) > 0 and not capture.count(DispatchValues)


def _with_own_bounds(session: Session, verdict: Verdict) -> Verdict:
    """Add what the index checks of our own kernels find, when they are given the same calls."""
    source = str(session.options.source)
    options = replace(session.options, source=None, compiler="irscope", compiler_arguments=())
    session.on_note(f"checking the indices in irscope's own build of {source}")
    session.load(source, replace(options, full_check=False, breaks=()))
    if not session.run_to_end().is_final:
        return verdict
    where = f"this is irscope's own build of {source}, whose dispatches and steps are its own"
    found = [
        replace(finding, evidence=(*finding.evidence, where))
        for finding in verdict_so_far(session).findings
        if finding.rule == "out-of-bounds"
    ]
    return replace(verdict, findings=(*found, *verdict.findings))


def _merged(unchanged: Verdict, sanitized: Verdict) -> Verdict:
    """The sanitized build names the very op that reads, so its finding replaces the poison's."""
    reads = [finding for finding in sanitized.findings if finding.rule == _RULE]
    others = [finding for finding in unchanged.findings if not (reads and finding.rule == _RULE)]
    omissions = [each for each in unchanged.not_checked if each.subject != EMPTY_READS]
    return replace(unchanged, findings=(*reads, *others), not_checked=tuple(omissions))
