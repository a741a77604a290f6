"""Finding rules: each reads a capture, and yields findings and what it could not check."""

from collections.abc import Sequence

from msgspec.structs import replace

from irscope.analysis.capacity import stated_budgets
from irscope.analysis.findings import (
    applications,
    blame,
    compiling,
    coverage,
    demotion,
    fences,
    footprint,
    hazards,
    iree_runtime,
    kernels,
    parameters,
    plans,
    running,
    spills,
    traces,
    transcripts,
    unfinished,
    values,
)
from irscope.analysis.findings.finding import Finding, NotChecked, Rule, Severity
from irscope.analysis.findings.verdict import Omission, Verdict
from irscope.analysis.module_facts import versions
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall

__all__ = ["Finding", "Severity", "Verdict", "find_all", "verdict_of"]

RULES = (
    demotion.lossy_demotion,
    compiling.remarks,
    kernels.shared_memory_over_limit,
    kernels.unbounded_stack_allocation,
    compiling.reported_limits,
    plans.planned_allocation_over_limit,
    fences.wide_fence_join,
    traces.truncated_trace_value,
    parameters.parameter_mismatch,
    iree_runtime.version_mismatch,
    iree_runtime.worker_stack_overflow,
    iree_runtime.garbled_call,
    fences.double_release,
    fences.unordered_access,
    fences.deadlock,
    unfinished.compile_unfinished,
    blame.op_refused,
    compiling.compile_failed,
    hazards.kernel_hazards,
    footprint.memory_over_limit,
    footprint.memory_growth,
    values.poison_used,
    values.nan_origin,
    running.run_failed,
    applications.replay_differs,
    transcripts.shown_failures,
    traces.incomplete_trace,
    spills.register_spill,
    coverage.capacity,
    footprint.memory_over_device,
    coverage.hal_errors,
    coverage.bounds,
)
"""Causes come before their effects."""


def verdict_of(
    capture: Capture, call: FunctionCall | None = None, *, rules: Sequence[Rule] = RULES
) -> Verdict:
    """Apply the rules, and gather what they found and what they covered.

    With `call`, the findings of other calls are left out, and those of the program itself stay.
    """
    applied = [rule for rule in rules if rule.applies(capture)]
    findings: list[Finding] = []
    missed: dict[Rule, list[NotChecked]] = {}
    for rule in applied:
        outcomes = list(rule.examine(capture))
        # A failure that its own rule has explained already is not told twice.
        explained = {finding.rule for finding in findings if finding.severity == "error"}
        findings += (it for it in outcomes if isinstance(it, Finding) and it.rule not in explained)
        missed[rule] = [it for it in outcomes if isinstance(it, NotChecked)]
    omissions = list(coverage.of_the_input(capture))
    fired = {finding.rule for finding in findings}
    for rule in applied:
        reason = None if rule.name in fired else rule.needs(capture)
        for each in [NotChecked(reason)] if reason else missed[rule]:
            omissions.append(Omission(each.subject or rule.subject, each.reason))
    left_out = {omission.subject for omission in omissions}
    checked = dict.fromkeys(rule.subject for rule in applied if rule.subject not in left_out)
    findings = [_with_call(capture, finding) for finding in findings]
    if call:
        findings = [finding for finding in findings if finding.call in (None, call.index)]
    return Verdict(
        tuple(findings),
        tuple(checked),
        tuple(dict.fromkeys(omissions)),
        versions(capture) if capture.program.kind == "module" else None,
        len(capture.function_calls()),
        tuple(stated_budgets(capture)) if "memory limit" in checked else (),
    )


def _with_call(capture: Capture, finding: Finding) -> Finding:
    if finding.call or finding.step is None:
        return finding
    return replace(finding, call=capture.call_number(finding.step) or None)


def find_all(capture: Capture) -> list[Finding]:
    return list(verdict_of(capture).findings)
