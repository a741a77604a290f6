"""`irscope test`."""

from collections import Counter
from textwrap import indent

import click

from irscope.cli.options import FILE, sanitize_option, shared_options
from irscope.cli.output import echo
from irscope.driver.options import Options
from irscope.support.errors import INTERRUPTED, UsageError


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@shared_options
@click.option(
    "--timeout", type=click.IntRange(1, 10**6), default=300, help="Seconds for each. Default: 300."
)
@click.option("-q", "--quiet", is_flag=True, help="List only the failures.")
@sanitize_option
def command(files: tuple[str, ...], options: Options, timeout: int, quiet: bool) -> int:
    """Run each exported function of files that use IREE's `check` ops.

    A function that does not compile, crashes or hangs fails alone. --function takes a glob here.

    \b
    Examples:
      irscope test tests/*.mlir --device vulkan
      irscope test add.mlir --function 'tensor*'
    """
    from irscope.driver.building import preload_compiler
    from irscope.driver.devices import Hardware
    from irscope.driver.testing import run_tests

    Hardware(options)
    if len(files) > 1 and options.compiler == "irscope":
        preload_compiler()
    verdicts, status = Counter[str](), 0
    try:
        for file in files:
            for outcome in run_tests(file, options, timeout):
                verdicts[outcome.verdict] += 1
                status = max(status, outcome.status)
                if outcome.verdict == "FAIL" or not quiet:
                    remark = ", which takes arguments" if outcome.verdict == "SKIP" else ""
                    echo(f"{outcome.verdict} {file} {outcome.name}{remark}".rstrip(), flush=True)
                if outcome.cause:
                    echo(indent(outcome.cause, "    "), flush=True)
    except KeyboardInterrupt:
        status = INTERRUPTED
    if not (verdicts["PASS"] or verdicts["FAIL"] or status):
        raise UsageError("there is no test here", hint="a test is a function without arguments")
    echo(f"{verdicts['PASS']} passed, {verdicts['FAIL']} failed")
    return status or int(verdicts["FAIL"] > 0)
