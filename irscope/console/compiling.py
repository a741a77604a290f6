"""Commands that compile again, with the breakpoints kept."""

from collections.abc import Iterator

from msgspec.structs import replace

from irscope.console.commands import command
from irscope.console.moving import report
from irscope.console.shell import Console
from irscope.driver import flags
from irscope.driver.options import Options, parse_tile
from irscope.support.errors import UsageError


def _pass_names(console: Console) -> list[str]:
    session = console.session
    return [
        *(snapshot.name for snapshot in session.capture.snapshots()),
        *session.options.skip_passes,
    ]


def _recompile(console: Console, options: Options) -> Iterator[str]:
    session = console.session
    before = session.options
    session.recompile(options)
    stop = session.start()
    if stop.failure and stop.failure.stage == "usage" and options != before:
        session.recompile(before)
        session.start()
        raise stop.failure.as_usage_error()
    return report(console, stop)


@command("reload", "recompile")
def reload(console: Console, _: str) -> Iterator[str]:
    """Read the file again, compile it, and stop before the first instruction."""
    return _recompile(console, console.session.options)


@command("open FILE [OPTIONS]")
def open_file(console: Console, line: str) -> Iterator[str]:
    """Go on with another file, or with a command line of IREE's tools as a bug report has it.

    It takes what `irscope debug` does. Before a tool's name, the word `open` may be left out:
    `iree-run-module --module=m.vmfb --input=4xf32=1`. Breakpoints stay.
    """
    session = console.session
    name, keywords = flags.parse_line(line, [Options], session.on_note)
    session.load(name, Options().updated(keywords))
    return report(console, session.start())


@command("skip PASS", complete=_pass_names)
def skip(console: Console, name: str) -> Iterator[str]:
    """Compile again without a pass."""
    options = console.session.options
    console.session.recording.file.require("skip", "mlir")
    return _recompile(console, replace(options, skip_passes=(*options.skip_passes, name)))


@command("unskip [PASS]", complete=lambda console: console.session.options.skip_passes)
def unskip(console: Console, name: str) -> Iterator[str]:
    """Compile again with a skipped pass, or with all of them."""
    options = console.session.options
    if name and name not in options.skip_passes:
        raise UsageError(f"'{name}' is not skipped")
    kept = tuple(other for other in options.skip_passes if name and other != name)
    return _recompile(console, replace(options, skip_passes=kept))


@command("tile [GLOB=SIZES]", complete=lambda console: console.session.capture.kernels())
def tile(console: Console, text: str) -> Iterator[str]:
    """Compile again with a workgroup tile forced, as by --tile; alone, with none forced."""
    options = console.session.options
    console.session.recording.file.require("tile", "mlir")
    new = [parse_tile(text.strip("'\""))] if text else []
    kept = [old for old in options.tiles if new and old[0] != new[0][0]]
    return _recompile(console, replace(options, tiles=(*kept, *new)))
