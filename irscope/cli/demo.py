"""`irscope demo`."""

import sys
from pathlib import Path

import click
from click.shell_completion import CompletionItem

import irscope
from irscope.cli.output import echo
from irscope.driver.spelling import flags_in
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

_INPUT_FLAGS = ("--input", "--call")


def samples() -> dict[str, Path]:
    """Return the samples, which are in the package in a wheel and beside it in a checkout."""
    package = Path(irscope.__file__).parent
    folder = package / "samples" if (package / "samples").is_dir() else package.parent / "samples"
    return {path.stem: path for path in sorted(folder.glob("*.mlir"))}


def _complete(_context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return [CompletionItem(name) for name in samples() if name.startswith(start)]


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", required=False, shell_complete=_complete)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def command(name: str | None, options: tuple[str, ...]) -> int:
    """List the samples and open one. OPTIONS are those of `irscope tui`.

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
    numbered = {str(number): path for number, path in enumerate(known.values(), start=1)}
    if not (path := (known | numbered).get(name.removesuffix(".mlir"))):
        hint = did_you_mean(name, known) or f"there are {', '.join(known)}"
        raise UsageError(f"there is no sample '{name}'", hint=hint)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())  # Messages and the screen then show a short name.
    flags = _flags_of(path)
    if any(word.startswith(_INPUT_FLAGS) for word in options):
        flags = [flag for flag in flags if not flag.startswith(_INPUT_FLAGS)]
    return invoke(["tui", str(path), *flags, *options])


def _choose(known: dict[str, Path]) -> str | None:
    width = max(map(len, known))
    for number, (name, path) in enumerate(known.items(), start=1):
        echo(f"{number:2}  {name:{width}}  {_summary(path)}".rstrip())
    echo(f"\nThey are in {path.parent}. `irscope demo NAME` opens one.")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return None
    first = max(known, key=lambda name: "Start here" in _summary(known[name]))
    return str(click.prompt("Open", default=first))


def _summary(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        first = file.readline(200)
    return first.removeprefix("//").strip() if first.startswith("//") else ""


def _flags_of(path: Path) -> list[str]:
    """Return the flags in the sample's flag file, whose `@` paths are relative to it."""
    file = path.with_suffix(".flags")
    flags = flags_in(file) if file.exists() else ()
    return [flag.replace("=@", f"=@{path.parent}/") for flag in flags]
