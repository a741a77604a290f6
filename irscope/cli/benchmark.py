"""`irscope benchmark`."""

import time
from pathlib import Path
from statistics import median

import click

from irscope.cli.guard import guarded
from irscope.cli.options import json_option, program_options
from irscope.cli.output import echo, echo_json
from irscope.driver.options import Options
from irscope.support.errors import UsageError

MIN_CALLS = 5


@click.command()
@program_options
@click.option("--calls", "count", type=click.IntRange(1), help="Time exactly this many calls.")
@click.option(
    "--seconds", type=click.FloatRange(0), default=1.0, help="Else go on for this long. Default: 1."
)
@json_option
def command(file: str, options: Options, count: int | None, seconds: float, as_json: bool) -> int:
    """Time calls of a function, after one that warms up. Nothing is recorded.

    A call includes copying the inputs to the device, and the results back. Several --call are
    timed together.

    \b
    Example:
      irscope benchmark model.mlir --input @x.npy --json
    """
    if options.breaks:
        raise UsageError("a benchmark cannot stop at breakpoints", hint="use `irscope trace`")

    def work(folder: Path) -> None:
        from irscope.cli.calling import prepared
        from irscope.inputs.files import open_input

        source = open_input(file, folder, options, to_compile=True)
        source.require("benchmark", "mlir", "module")
        with prepared(source, options, folder) as program:
            if all(device.name == "sim" for device in program.run.machine.devices):
                raise UsageError("the device sim runs no kernel, so there is nothing to time")
            list(program.results())
            times: list[float] = []
            deadline = time.perf_counter() + (0 if count else seconds)
            while len(times) < (count or MIN_CALLS) or time.perf_counter() < deadline:
                start = time.perf_counter()
                list(program.results())
                times.append((time.perf_counter() - start) * 1000)
        if as_json:
            echo_json({"min_ms": min(times), "median_ms": median(times), "calls": len(times)})
        else:
            figures = f"min {min(times):.4g} ms, median {median(times):.4g} ms"
            unit = "times" if program.calls[1:] else "calls"
            echo(f"{program.title}: {figures}, {len(times)} {unit}")

    return guarded(work)
