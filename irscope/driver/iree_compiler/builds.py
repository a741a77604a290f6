"""A build of IREE's in as much detail as its caller reads, from the cache if it is there."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from irscope.capture.records import RunningPass
from irscope.capture.writer import CaptureWriter
from irscope.driver.iree_compiler.caching import Detail, IreeBuild, StoredBuilds
from irscope.driver.iree_compiler.command import MAX_LINES_FOR_EVERY_PASS
from irscope.driver.iree_compiler.compiling import compile_plainly
from irscope.driver.iree_compiler.last_kernels import compile_with_kernels
from irscope.driver.iree_compiler.watching import NeedsEveryPass, WatchedCompile
from irscope.inputs.files import InputFile
from irscope.support.mapping import map_file
from irscope.targets import Target


def iree_build(
    command: Sequence[str],
    file: InputFile,
    target: Target,
    folder: Path,
    detail: Detail,
    *,
    cache: bool,
    writer: CaptureWriter | None = None,
    on_poll: Callable[[], None] = lambda: None,
) -> IreeBuild:
    """Return the build, and put its snapshots in `writer`. `on_poll` may block or raise.

    A capture gets every pass of a small program, where that costs little, and of a compile that
    fails or stalls, where they explain it.
    """
    stored = StoredBuilds(command, file, is_enabled=cache)
    if detail == "module":
        if (build := stored.get(detail)) is None:
            build = IreeBuild(map_file(compile_plainly(command, file, folder)))
            stored.put(detail, build)
        return build
    if detail == "kernels":
        if (build := stored.get(detail)) is None:
            build = compile_with_kernels(command, file, target, folder)
            stored.put(detail, build)
        return build
    if writer and file.text().count("\n") <= MAX_LINES_FOR_EVERY_PASS:
        detail = "passes"
    build = stored.get(detail)
    if build is None and detail == "milestones":
        build = stored.get("passes")
    if build is None:
        watched = WatchedCompile(command, file, target, folder, on_poll)
        if detail == "milestones":
            with suppress(NeedsEveryPass):
                build = watched.milestones(writer)
        if build is None:
            detail, build = "passes", watched.every_pass(writer)
        stored.put(detail, build)
    if writer and build.notes:
        build.notes.history.write_to(writer)
        writer.put_running_passes(RunningPass("", None))
    return build
