"""`irscope report`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from irscope.cli.options import at_call_option, json_option, program_options, value_options
from irscope.cli.output import echo, echo_json, note
from irscope.driver.options import Options
from irscope.support.errors import UsageError

if TYPE_CHECKING:
    from irscope.capture.reader import Capture


@click.command()
@click.argument("subject", type=click.Choice(["memory", "fences", "dispatches", "calls"]))
@program_options
@value_options
@click.option("--format", type=click.Choice(["text", "json", "dot"]), default="text")
@click.option("--all", "unfolded", is_flag=True, help="Fold no constants, fences or calls.")
@click.option("--limits-of", metavar="TARGET", help="Dispatches: use this target's limits.")
@at_call_option
@json_option
def command(
    subject: str,
    file: str,
    options: Options,
    format: str,
    unfolded: bool,
    limits_of: str | None,
    as_json: bool,
) -> int:
    """Tables of the allocations, the fences, the dispatches or the calls of a run.

    For a pass log or an IR dump, they show what the IR plans.

    \b
    Examples:
      irscope report memory model.vmfb --input 1x512xi64=1 --device sim
      irscope report fences model.mlir --format dot | dot -Tsvg > fences.svg
      irscope report dispatches model.mlir --target sm_80 --limits-of rdna2
      irscope report dispatches model.mlir --format dot | dot -Tsvg > dataflow.svg
    """
    from irscope.analysis.reports.caveats import caveats
    from irscope.cli.common import recorded

    if format == "dot" and (subject not in ("fences", "dispatches") or as_json):
        raise UsageError("--format dot is for `report fences` and `report dispatches`, not --json")
    if limits_of and subject != "dispatches":
        raise UsageError("--limits-of is for `report dispatches`")
    format = "json" if as_json else format
    with recorded(file, options) as session:
        for caveat in caveats(session.capture):
            note(caveat)
        report = _report(session.capture, subject, format, unfolded, limits_of, options.at_call)
        if isinstance(report, dict):
            echo_json(report)
        else:
            for line in report:
                echo(line)
        return session.exit_status


def _report(
    capture: "Capture",
    subject: str,
    format: str,
    unfolded: bool,
    limits_of: str | None,
    at_call: int | None,
) -> dict[str, Any] | Iterator[str]:
    from msgspec.structs import replace

    from irscope.analysis.calls import calls_of, numbered_call
    from irscope.analysis.code_usage import measured_launches
    from irscope.analysis.fences import fence_graph
    from irscope.analysis.reports import calls, dataflow, dispatches, fences, memory
    from irscope.targets import find_target

    call = numbered_call(capture, at_call)
    if subject == "calls":
        run = calls_of(capture, call)
        return calls.document(run) if format == "json" else calls.lines(run, unfolded)
    if subject == "memory":
        model = memory.report_of(capture, call)
        return memory.document(model) if format == "json" else memory.lines(model, unfolded)
    if subject == "fences":
        graph = fence_graph(capture, call)
        if format == "json":
            return fences.document(graph)
        return fences.dot(graph) if format == "dot" else fences.lines(graph, unfolded)
    rows = measured_launches(capture, call)
    if format == "dot":
        return dataflow.dot(rows, capture.function_calls(), unfolded)
    if limits_of:
        target = find_target(limits_of)
        rows = [replace(row, usage=row.usage.against(target)) for row in rows]
    return dispatches.document(rows) if format == "json" else dispatches.lines(rows)
