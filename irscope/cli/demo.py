"""`irscope demo`."""

import sys
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from irscope.cli.output import echo
from irscope.cli.samples import PREFIX, samples
from irscope.support.errors import UsageError


def _complete(_context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return [CompletionItem(name) for name in samples() if name.startswith(start)]


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", required=False, shell_complete=_complete)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def command(name: str | None, options: tuple[str, ...]) -> int:
    """List the samples and open one. OPTIONS are those of `irscope tui`.

    Every other command takes a sample as its FILE, with its inputs: `irscope check demo:race`.

    \b
    Examples:
      irscope demo
      irscope demo huge_allocation --break hal.device.queue.alloca
    """
    from irscope.cli.main import invoke

    if not (known := samples()):
        raise UsageError("this installation of irscope has no samples")
    if name is None and not (name := _choose(known)):
        return 0
    numbered = {str(number): each for number, each in enumerate(known, start=1)}
    return invoke(["tui", PREFIX + numbered.get(name, name), *options])


def _choose(known: dict[str, Path]) -> str | None:
    width = max(map(len, known))
    for number, (name, path) in enumerate(known.items(), start=1):
        echo(f"{number:2}  {name:{width}}  {_summary(path)}".rstrip())
    echo(f"\nThey are in {path.parent}. `irscope demo NAME` opens one.")
    echo("Any other command takes one as demo:NAME, as in `irscope check demo:race`.")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return None
    first = max(known, key=lambda name: "Start here" in _summary(known[name]))
    return str(click.prompt("Open", default=first))


def _summary(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        first = file.readline(200)
    return first.removeprefix("//").strip() if first.startswith("//") else ""
