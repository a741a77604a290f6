"""The sample programs, which every command takes as `demo:NAME`."""

from pathlib import Path

import click

import irscope
from irscope.driver.spelling import flags_in
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

PREFIX = "demo:"
_INPUT_FLAGS = {"--input", "--call", "--calls-from"}


def samples() -> dict[str, Path]:
    """Return the samples, which are in the package in a wheel and beside it in a checkout."""
    package = Path(irscope.__file__).parent
    folder = package / "samples" if (package / "samples").is_dir() else package.parent / "samples"
    return {path.stem: path for path in sorted(folder.glob("*.mlir"))}


def with_samples(arguments: list[str], command: click.Command) -> list[str]:
    """Return the arguments with a path for each `demo:NAME`, and the first one's own flags."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    paths = {word: _path_of(word) for word in own if _is_sample(word)}
    if not paths:
        return arguments
    given = {word.partition("=")[0] for word in own}
    flags = _flags_of(next(iter(paths.values())), command, given)
    return [*flags, *(str(paths.get(word, word)) for word in own), *arguments[len(own) :]]


def _is_sample(word: str) -> bool:
    return word.startswith(PREFIX) and not Path(word).exists()


def _path_of(word: str) -> Path:
    known, name = samples(), word.removeprefix(PREFIX).removesuffix(".mlir")
    if (path := known.get(name)) is None:
        hint = did_you_mean(name, known) or f"there are {', '.join(known) or 'none'}"
        raise UsageError(f"there is no sample '{name}'", hint=hint)
    # Messages and the screen then show a short name.
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _flags_of(sample: Path, command: click.Command, given: set[str]) -> list[str]:
    """Return those of a sample's flags that the command takes, and that none given replaces."""
    options = {name: p for p in command.params if isinstance(p, click.Option) for name in p.opts}
    wanted = {name for name, option in options.items() if option.multiple or name not in given}
    if given & _INPUT_FLAGS:
        wanted -= _INPUT_FLAGS
    file = sample.with_suffix(".flags")
    flags = flags_in(file) if file.exists() else ()
    kept = (flag for flag in flags if flag.partition("=")[0] in wanted)
    return [flag.replace("=@", f"=@{sample.parent}/") for flag in kept]
