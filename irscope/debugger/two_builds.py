"""`profile` with another side: recording both, timing them in turn, and looking for a cause."""

import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Failure
from irscope.debugger.engine.iree_passes import lacks_passes
from irscope.debugger.session import Session
from irscope.driver.isolation import Parent
from irscope.driver.options import CallSpec, Options, ignore
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileError, IrscopeError, UsageError
from irscope.support.text import some
from irscope.triage.builds.comparing import Measured, compare_builds, opened, with_schedules
from irscope.triage.builds.noise import MIN_ROUNDS, unsettled
from irscope.triage.builds.pipelines import cause_of
from irscope.triage.builds.results import Builds, Cause, KernelPair
from irscope.triage.profiling.profiler import Profiler, time_rounds
from irscope.triage.profiling.results import Profile
from irscope.triage.profiling.sides import open_side

T = TypeVar("T")

MAX_ATTEMPTS = 4
"""On a busy machine, more rounds are timed until the times settle."""
MAX_SETTLING_SECONDS = 30


class Side(NamedTuple):
    word: str
    """`this` or `the other`."""
    file: InputFile
    options: Options
    label: str


class Request(NamedTuple):
    rounds: int | None
    explain: str | None
    """A glob of the kernel whose cause is wanted. By default it is the largest change."""
    aligns_passes: bool
    keep: Path | None
    """The folder in which to leave the captures of both sides, with every pass."""


def sides_of(ours: tuple[InputFile, Options], theirs: tuple[InputFile, Options]) -> list[Side]:
    """Return the sides, each labelled with its file and the options that only it has."""
    sides = []
    for word, (file, options), (_, others) in (("this", ours, theirs), ("the other", theirs, ours)):
        own = [each for each in options.arguments() if each not in others.arguments()]
        shown = [file.given or file.name, *(own if file.kind != "capture" else ())]
        sides.append(Side(word, file, options, shlex.join(shown)))
    return sides


def profile_builds(sides: Sequence[Side], request: Request, parent: Parent) -> Builds:
    """Return what changed between two builds. The error of a side that fails says which it is."""
    sides = [_with_saved_calls(each, other, parent) for each, other in zip(sides, sides[::-1])]
    folder = request.keep or parent.folder
    parent.report("compiling and recording both sides")
    paths = _for_both(partial(_record, folder=folder, is_kept=bool(request.keep)), sides)
    profiles = _timed(sides, request.rounds, parent)
    with opened(paths) as captures:
        ours, theirs = map(Measured, profiles, captures)
        labels = sides[0].label, sides[1].label
        builds = compare_builds(ours, theirs, labels, sides[0].options.at_call)
        if request.keep:
            builds = replace(builds, captures=(paths[0], paths[1]))
        if (pair := _to_explain(builds, request.explain)) is None:
            return builds
        pair = with_schedules(pair, ours, theirs)
        if not request.aligns_passes:
            return replace(builds, cause=Cause(pair, why_no_passes="--no-passes was given"))
        if _need_passes(sides, captures):
            parent.report("compiling again, to see each of IREE's passes")
            paths = _for_both(partial(_record_passes, folder=folder), sides)
    parent.report("aligning the passes")
    with opened(paths) as captures:
        return replace(builds, cause=cause_of(pair, *captures))


def _with_saved_calls(side: Side, other: Side, parent: Parent) -> Side:
    """Return the side with the calls of the other's capture, unless the user has named some."""
    if other.file.kind != "capture" or side.file.kind == "capture" or side.options.names_calls:
        return side
    calls = []
    with Capture.open(other.file.path) as capture:
        for call in capture.function_calls():
            inputs = []
            for position, tensor in enumerate(capture.inputs(call.index)):
                if tensor.data is None:
                    return side
                path = parent.folder / f"call{call.index:d}.input{position}.bin"
                path.write_bytes(tensor.data)
                inputs.append(f"{tensor.type}=@{path}")
            calls.append(CallSpec(call.function, tuple(inputs)))
    if side.options.function and calls:
        calls[0] = replace(calls[0], function=side.options.function)
    return side._replace(options=replace(side.options, function=None, calls=tuple(calls)))


def _for_both(work: Callable[[Side], T], sides: Sequence[Side]) -> list[T]:
    """Do the work for both sides at once, and wait for both, so that a failure can tell of each."""
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(work, each) for each in sides]
    errors = [each.exception() for each in futures]
    if isinstance(errors[0], IrscopeError) and isinstance(errors[1], IrscopeError):
        if errors[0].message == errors[1].message:
            errors[0].message = f"both sides fail: {errors[0].message}"
            raise errors[0]
        errors[0].message += f"\nso does the other side ({sides[1].label}): {errors[1].message}"
    results = []
    for side, future in zip(sides, futures):
        with _blamed_on(side):
            results.append(future.result())
    return results


@contextmanager
def _blamed_on(side: Side) -> Iterator[None]:
    try:
        yield
    except IrscopeError as error:
        error.message = f"{side.word} side ({side.label}) fails: {error.message}"
        raise


def _record(side: Side, folder: Path, is_kept: bool) -> Path | None:
    """Return the capture of one run. Its compile fills the cache for the one that is timed."""
    path = folder / f"{side.word} run.irscope"
    if side.file.kind == "capture":
        return shutil.copyfile(side.file.path, path) if is_kept else side.file.path
    if side.file.kind not in ("mlir", "module"):
        return None
    with Session(side.file, side.options) as session:
        if is_kept:
            session.take_every_pass()
        _raise_if(session.run_to_end().failure)
        session.recording.save_as(path, session.saver)
    return path


def _need_passes(sides: Sequence[Side], captures: Sequence[Capture | None]) -> bool:
    """Return whether both sides are IREE's, and one has only the milestones of its compile."""
    known = [each for each in captures if each and each.program.compiler == "iree"]
    return len(known) == len(sides) and any(map(lacks_passes, known))


def _record_passes(side: Side, folder: Path) -> Path:
    if side.file.kind == "capture":
        return side.file.path
    path = folder / f"{side.word} passes.irscope"
    with Session(side.file, side.options, output=path) as session:
        _raise_if(session.compile().failure)
    return path


def _raise_if(failure: Failure | None) -> None:
    if failure:
        kinds = {"usage": UsageError, "compile": CompileError}
        kind = kinds.get(failure.stage, IrscopeError)
        raise kind(failure.message, at=next(iter(failure.origins), None), hint=failure.hint)


def _timed(sides: Sequence[Side], rounds: int | None, parent: Parent) -> list[Profile]:
    note = cache(parent.note)  # Both sides would say the same of their inputs.
    with ExitStack() as stack:
        profilers: list[Profiler] = []
        for side in sides:
            parent.report(f"warming up {side.word} side")
            with _blamed_on(side):
                own = ignore if side.file.kind == "capture" else note
                opened = open_side(side.file, side.options, parent.folder, own, rounds)
            profilers.append(stack.enter_context(closing(opened)))
        parent.report("timing both sides in turn")
        deadline = time.monotonic() + MAX_SETTLING_SECONDS
        for _ in range(1 if rounds else MAX_ATTEMPTS):
            time_rounds(profilers, rounds, at_least=MIN_ROUNDS)
            profiles = [each.profile() for each in profilers]
            if time.monotonic() > deadline or not any(map(unsettled, profiles)):
                break
        return profiles


def _to_explain(builds: Builds, glob: str | None) -> KernelPair | None:
    if glob is None:
        return next(iter(builds.changes), None)
    named = [(name, pair) for pair in builds.pairs for name in pair.ours.names]
    names = [name for name, _ in named]
    named += [(name, pair) for pair in builds.pairs for name in pair.theirs.names]
    if found := next((pair for name, pair in named if fnmatchcase(name, glob)), None):
        return found
    raise UsageError(f"--explain '{glob}' matches no kernel", hint=f"there are {some(names, 8)}")
