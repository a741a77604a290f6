"""`compare`, `bisect`, `extract`, `reduce` and `profile`, each in a child process."""

import tempfile
from pathlib import Path
from typing import Any, overload

from msgspec.structs import replace

from irscope.api.settings import Source, file_of, log, options_of, unpasted
from irscope.debugger.tools import Bisect, Compare, Extract, Profile, Reduce, Tool
from irscope.driver import flags
from irscope.driver.isolation import Result
from irscope.triage.layers.results import LayersResult
from irscope.triage.profiling.report import ProfileResult
from irscope.triage.results import (
    BisectResult,
    CompareResult,
    ExtractResult,
    ReduceResult,
    ReleasesResult,
)


@overload
def compare(source: Source, *, activations: Source, **options: Any) -> LayersResult: ...
@overload
def compare(source: Source, other: Source | None = None, **options: Any) -> CompareResult: ...
def compare(source: Source, other: Source | None = None, **options: Any) -> CompareResult:
    """Return how the program differs from the reference, `against`, `other` or `activations`."""
    return _run(flags.take(Compare, options), source, options, other)


@overload
def bisect(source: Source, *, releases: str, **options: Any) -> ReleasesResult: ...
@overload
def bisect(source: Source, *, releases: None = None, **options: Any) -> BisectResult: ...
def bisect(source: Source, **options: Any) -> BisectResult | ReleasesResult:
    """Return the first pass after which the program computes something else.

    With `releases="OLD..NEW"`, return the first release of IREE that has the fault.
    """
    if options.get("releases"):
        options.setdefault("compiler", "iree")
    return _run(flags.take(Bisect, options), source, options)


def extract(source: Source, dispatch: int, output: Source, **options: Any) -> ExtractResult:
    """Save one dispatch in the folder `output`, as a program with its real inputs."""
    options.update(dispatch=dispatch, output=output)
    return _run(flags.take(Extract, options), source, options)


def reduce(source: Source, output: Source, **options: Any) -> ReduceResult:
    """Write to `output` a small program that goes wrong in the same way."""
    options.update(output=output)
    return _run(flags.take(Reduce, options), source, options)


def profile(source: Source, other: Source | None = None, **options: Any) -> ProfileResult:
    """Return the time and the work of each kernel. `rounds=N` is the command's `--calls N`.

    With `other`, `against` or `release`, it is a `BuildsResult`, which tells what changed.
    """
    return _run(flags.take(Profile, options), source, options, other)


def _run(
    tool: Tool[Result], source: Source, keywords: dict[str, Any], other: Source | None = None
) -> Result:
    source, keywords = unpasted(source, keywords)
    with tempfile.TemporaryDirectory(prefix="irscope-") as name:
        options = options_of(keywords, folder := Path(name))
        if other is not None:
            tool = replace(tool, other=file_of(other, folder, options))
        with tool.start(file_of(source, folder, options), options, log) as task:
            return task.result()
