"""`irscope run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import Struct

from irscope.cli.expectations import Tolerance, expectation_options
from irscope.cli.guard import guarded
from irscope.cli.options import program_options, sanitize_option
from irscope.cli.output import tell
from irscope.cli.progress import progress
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import INTERRUPTED, IrscopeError

if TYPE_CHECKING:
    from irscope.cli.results import Delivery
    from irscope.inputs.files import InputFile


class _Account(Struct, frozen=True):
    device: str
    peak: int
    allocated: int
    live: int

    def __str__(self) -> str:
        from irscope.support.text import exact_bytes

        counts = {"peak": self.peak, "allocated": self.allocated, "live": self.live}
        figures = (f"{name} {exact_bytes(count)}" for name, count in counts.items())
        return f"{self.device}: {', '.join(figures)}"


@click.command()
@program_options
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="SPEC",
    help="For each result: @F.npy, @F for raw bytes, +F to append, - to print, or empty to drop.",
)
@expectation_options
@click.option("--output-max-element-count", "limit", type=click.IntRange(0), default=1024)
@click.option("--print-statistics", is_flag=True, help="Say how much memory each device used.")
@click.option("--trace-execution", is_flag=True, help="Print the trace to stderr.")
@sanitize_option
def command(
    file: str,
    options: Options,
    outputs: tuple[str, ...],
    expected: tuple[str, ...],
    tolerance: Tolerance,
    limit: int,
    print_statistics: bool,
    trace_execution: bool,
) -> int:
    """Call a function and print its results as IREE does; for a capture, those that it holds.

    \b
    Examples:
      irscope run model.mlir --input @ids.npy --output @logits.npy
      irscope run model.vmfb --input 4xf32=1,2,3,4 --expected-output 4xf32=2,4,6,8
    """

    def work(folder: Path) -> int:
        from irscope.cli.calling import prepared
        from irscope.cli.results import Delivery
        from irscope.driver.devices import device_names
        from irscope.inputs.files import open_input

        source = open_input(file, folder, options, to_compile=True)
        source.require("run", "mlir", "module", "capture")
        delivery = Delivery(outputs, expected, tolerance, limit, Saver.of(file, options, expected))
        if trace_execution or options.breaks or source.kind == "capture":
            return _run_recorded(source, options, delivery, trace_execution, print_statistics)
        with prepared(source, options, folder) as program:
            delivery.check_count(sum(len(call.signature.results) for call in program.calls))
            results = []
            try:
                with progress(f"running {program.title}"):
                    for result in program.results():
                        results.append(result)
            except IrscopeError:
                delivery.write(results)  # What the earlier calls gave is not lost.
                raise
            status = delivery.deliver(results)
            handles = program.run.machine.runtime.devices if print_statistics else ()
            for name, each in zip(device_names(program.run.machine.devices), handles):
                tell(str(_Account(name, each.peak_bytes, each.allocated_bytes, each.live_bytes)))
            return status

    return guarded(work)


def _run_recorded(
    source: "InputFile", options: Options, delivery: "Delivery", trace: bool, statistics: bool
) -> int:
    from irscope.cli.common import headless, require_run, results_of, tell_failure
    from irscope.cli.trace_formats import write_text

    with headless(source, options) as session:
        require_run(session, "run")
        stop = write_text(session, (), sys.stderr) if trace else session.resume()
        tell_failure(session)
        if stop.reason != "finished":
            return session.exit_status if stop.failure else INTERRUPTED
        results = results_of(session)
        delivery.check_count(len(results))
        status = delivery.deliver(results)
        if statistics:
            from irscope.analysis.memory import memory

            for name, timeline in memory(session.capture).devices.items():
                held = [b for b in session.capture.buffers() if b.device == name]
                live = sum(buffer.bytes or 0 for buffer in held if buffer.freed_at is None)
                total = sum(buffer.bytes or 0 for buffer in held)
                tell(str(_Account(str(name), timeline.peak_bytes, total, live)))
        return status
