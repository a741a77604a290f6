"""The requests for `compare`, `bisect`, `extract`, `reduce` and `profile`, which a child serves.

The command line, the console and the Python API all make these, and get the same results. Each
imports its tool only in the child, since that loads the compiler and the reference evaluator.
"""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic

from msgspec import Meta, Struct
from msgspec.structs import replace

from irscope.capture.kinds import FileKind
from irscope.driver import flags
from irscope.driver.flags import Flag
from irscope.driver.isolation import Parent, Result, Task
from irscope.driver.options import Note, Options
from irscope.driver.saving import Saver
from irscope.inputs.files import InputFile, open_input
from irscope.support.errors import CompileError, IrscopeError, NoVerdict, UsageError
from irscope.triage.builds.report import BuildsResult
from irscope.triage.profiling.report import ProfileResult
from irscope.triage.profiling.roofline import Grouping
from irscope.triage.results import (
    BisectResult,
    CompareResult,
    ExtractResult,
    ReduceResult,
    ReleasesResult,
)

if TYPE_CHECKING:
    from irscope.analysis.findings import Finding
    from irscope.triage.compare.comparing import Side
    from irscope.triage.numerics.tolerance import Limits

Source = str | InputFile
"""A file's name, or a file that has been opened already."""
Against = str | dict[str, Any] | None
NotNegative = Annotated[float, Meta(ge=0)]

_TOLERANCE = "Default: each element's own error bound."
_ONNXRUNTIME = "onnxruntime"
_OF_THE_CALL = (
    "function",
    "part",
    "inputs",
    "calls",
    "calls_from",
    "at_call",
    "parameters",
    "linked",
    "iree_compile",
    "cache",
)
"""Both sides share these. The other side has none of the other options unless it is given them."""


class Tool(Struct, Generic[Result], frozen=True, kw_only=True):
    """A request. Its fields are the tool's own options."""

    name: ClassVar[str]
    kinds: ClassVar[tuple[FileKind, ...]] = ("mlir",)

    def start(
        self, source: Source, options: Options, note: Note, *, fork: bool = False
    ) -> Task[Result]:
        return Task(partial(self._serve, source, options), note, fork=fork)

    def run(self, file: InputFile, options: Options, parent: Parent) -> Result:
        raise NotImplementedError

    @property
    def _wants_source(self) -> bool:
        """Whether a recorded application stands for its source and its calls."""
        return True

    def _serve(self, source: Source, options: Options, parent: Parent) -> Result:
        from irscope.driver.applications.programs import application_at, as_source

        if self._wants_source and (capture := application_at(source)):
            source, options = as_source(capture, options, parent.folder)
        file = self._open(source, options, parent)
        parent.report(f"{self.name} {file.name}")
        return self.run(file, options, parent)

    def _open(self, source: Source, options: Options, parent: Parent) -> InputFile:
        if isinstance(source, str):
            source = open_input(source, parent.folder, options, to_compile=True)
        source.require(self.name, *self.kinds)
        return source


class Compare(Tool[CompareResult], frozen=True, kw_only=True):
    name = "compare"
    kinds = ("mlir", "module", "capture")

    other: Source | None = None
    against: Annotated[
        Against,
        Flag("--against 'OPTIONS'", "The other side's, or `onnxruntime`. Default: the reference."),
    ] = None
    activations: Annotated[
        Path | None, Flag("--activations FILE", "The framework's values: .npz or .safetensors.")
    ] = None
    save_layers: Annotated[
        Path | None,
        Flag("--save-layers FILE", "Write both sides of each layer to this .npz."),
    ] = None
    f64: Annotated[bool, Flag("--f64", "Have the reference compute all floats in f64.")] = False
    rtol: Annotated[NotNegative | None, Flag("--rtol", _TOLERANCE)] = None
    atol: Annotated[NotNegative | None, Flag("--atol", _TOLERANCE)] = None

    @property
    def is_by_layers(self) -> bool:
        return bool(self.activations) or self.against == _ONNXRUNTIME

    def run(self, file: InputFile, options: Options, parent: Parent) -> CompareResult:
        from irscope.triage.compare.comparing import Side, compare
        from irscope.triage.compare.reports import result_of
        from irscope.triage.numerics.tolerance import Limits

        theirs, limits = None, Limits(self.rtol, self.atol)
        if self.is_by_layers:
            return self._by_layers(Side(file, options), parent, limits)
        if self.save_layers:
            raise UsageError("--save-layers needs the framework's values", hint="add --activations")
        if self.other or self.against is not None:
            if self.f64:
                raise UsageError("--f64 is for the reference evaluator, and not for another build")
            others = other_options(options, self.against, parent.note)
            theirs = Side(self._open(self.other or file, others, parent), others)
        with _or_no_verdict():
            ours = Side(file, options)
            comparison = compare(ours, theirs, parent.folder, parent.note, limits, wide=self.f64)
            return result_of(comparison, (ours, theirs))

    def _by_layers(self, side: "Side", parent: Parent, limits: "Limits") -> CompareResult:
        from irscope.triage.layers.activations import open_activations
        from irscope.triage.layers.comparing import ActivationSource, compare_layers
        from irscope.triage.layers.onnx_values import values_of_onnxruntime

        flag = "--activations" if self.activations else f"--against {_ONNXRUNTIME}"
        if self.other or self.f64 or (self.activations and self.against is not None):
            raise UsageError(f"{flag} is the other side, so it takes no other, and no --f64")
        activations: ActivationSource
        if self.activations:
            activations = open_activations(self.activations)
            read = (*side.options.also_read, self.activations)
            side = side._replace(options=replace(side.options, also_read=read))
        else:
            activations = values_of_onnxruntime(side.file, parent.folder)
        with _or_no_verdict():
            folder, note = parent.folder, parent.note
            return compare_layers(side, activations, folder, note, limits, self.save_layers)

    @property
    def _wants_source(self) -> bool:
        return self.other is None


class Bisect(Tool[BisectResult | ReleasesResult], frozen=True, kw_only=True):
    name = "bisect"

    releases: Annotated[
        str | None, Flag("--releases OLD..NEW", "Search IREE's releases, which pip installs.")
    ] = None
    rtol: Annotated[NotNegative | None, Flag("--rtol", _TOLERANCE)] = None
    atol: Annotated[NotNegative | None, Flag("--atol", _TOLERANCE)] = None

    def run(
        self, file: InputFile, options: Options, parent: Parent
    ) -> BisectResult | ReleasesResult:
        from irscope.triage.compare.bisecting import bisect_passes
        from irscope.triage.compare.iree_passes import bisect_iree_passes
        from irscope.triage.compare.iree_releases import bisect_releases
        from irscope.triage.numerics.tolerance import Limits

        limits = Limits(self.rtol, self.atol)
        if self.releases is not None:
            return bisect_releases(file, options, self.releases, parent, limits)
        with _or_no_verdict():
            if options.compiler == "iree":
                bisection = bisect_iree_passes(file, options, parent, limits)
            else:
                bisection = bisect_passes(file, options, parent.folder, parent.note, limits)
        return bisection.result()


class Extract(Tool[ExtractResult], frozen=True, kw_only=True):
    name = "extract"

    dispatch: Annotated[
        int, Meta(ge=0), Flag("--dispatch N", "From 0; with --at-call, within that call.")
    ]
    output: Annotated[Path, Flag("-o --output", "The folder to write.")]

    def run(self, file: InputFile, options: Options, parent: Parent) -> ExtractResult:
        from irscope.triage.extract.extracting import extract
        from irscope.triage.extract.folder import ExtractFolder

        output = ExtractFolder(self.output, Saver.of(file.given, options))
        commands = extract(file, options, self.dispatch, output, parent.folder, parent.note)
        return ExtractResult(self.output, commands)


class Reduce(Tool[ReduceResult], frozen=True, kw_only=True):
    name = "reduce"

    output: Annotated[Path, Flag("-o --output", "The best program so far.")]
    finding: Annotated[
        str | None, Flag("--finding RULE", "A rule of `check`, or `difference` for `compare`.")
    ] = None
    test: Annotated[
        str | None, Flag("--test COMMAND", "Must fail. `{}` is the file; by default it is last.")
    ] = None
    match: Annotated[str | None, Flag("--match REGEX", "What the test must print as it fails.")] = (
        None
    )
    time_limit: Annotated[
        float, Meta(ge=0, le=1e8), Flag("--time-limit SECONDS", "Default: 1800. 0 is none.")
    ] = 1800

    def run(self, file: InputFile, options: Options, parent: Parent) -> ReduceResult:
        from irscope.triage.reduce.reducing import reduce
        from irscope.triage.reduce.symptoms import Wanted

        wanted = Wanted(self.finding, self.test, self.match, _findings, _comparison)
        return reduce(file, options, wanted, self.output, self.time_limit, parent)

    def _open(self, source: Source, options: Options, parent: Parent) -> InputFile:
        """A test gets the text as it stands, as IREE would, however far it has been lowered."""
        if not self.test:
            return super()._open(source, options, parent)
        if isinstance(source, InputFile) and source.is_single_dump:
            source = replace(source, kind="mlir", is_single_dump=False)
        return super()._open(source, replace(options, compiler="iree"), parent)


class Profile(Tool[ProfileResult], frozen=True, kw_only=True):
    name = "profile"
    kinds = ("mlir", "module", "capture", "profile-file")

    by: Annotated[Grouping, Flag("--by", "What a row is. Default: kernel.")] = "kernel"
    rounds: Annotated[
        Annotated[int, Meta(ge=1, le=100_000)] | None,
        Flag("--calls N", "Time this many rounds of calls. Default: those of a second."),
    ] = None
    perfetto: Annotated[
        Path | None, Flag("--perfetto FILE", "Write a typical round as a Perfetto trace.")
    ] = None
    other: Source | None = None
    against: Annotated[
        Against, Flag("--against 'OPTIONS'", "Those of another build, to time in turn with this.")
    ] = None
    release: Annotated[
        str | None, Flag("--release VERSION", "The other side's IREE, which pip installs.")
    ] = None
    explain: Annotated[
        str | None,
        Flag("--explain GLOB", "The kernel whose passes to align. Default: the largest change."),
    ] = None
    passes: Annotated[bool, Flag("--no-passes", "Do not align the two sides' passes.")] = True
    keep: Path | None = None
    """The folder in which to leave both sides' captures, with every pass."""

    @property
    def has_other_side(self) -> bool:
        return bool(self.other or self.release) or self.against is not None

    @property
    def _wants_source(self) -> bool:
        return False

    def run(self, file: InputFile, options: Options, parent: Parent) -> ProfileResult:
        from irscope.triage.profiling.profiler import time_rounds
        from irscope.triage.profiling.sides import open_side
        from irscope.triage.profiling.timeline import write_timeline

        if options.breaks:
            raise UsageError("a profile cannot stop at breakpoints", hint="use `irscope trace`")
        saver = Saver.of(file.given, options)
        saver.check(self.perfetto)
        result: ProfileResult
        if self.has_other_side:
            result = self._with_other_side(file, options, parent)
        elif self.explain:
            raise UsageError("--explain needs another side", hint="add --against 'OPTIONS'")
        else:
            with closing(open_side(file, options, parent.folder, parent.note, self.rounds)) as side:
                parent.report(f"timing {file.name}")
                time_rounds([side], self.rounds)
                result = ProfileResult(side.profile(), self.by)
        if self.perfetto:
            with saver.writing(self.perfetto) as output:
                write_timeline(result.profile, output)
        return result

    def _with_other_side(self, file: InputFile, options: Options, parent: Parent) -> BuildsResult:
        from irscope.debugger.two_builds import Request, profile_builds, sides_of
        from irscope.driver.iree_compiler.releases import installed

        others = other_options(options, self.against, parent.note)
        if not (others.devices or others.target):
            others = replace(others, devices=options.devices, target=options.target)
        if self.release:
            program = installed(self.release, parent.folder, parent.note)
            others = replace(others, compiler="iree", iree_compile=program)
        other = self._open(self.other or file, others, parent)
        Saver.of(other.given, others).check(self.perfetto)
        request = Request(self.rounds, self.explain, self.passes, self.keep)
        builds = profile_builds(sides_of((file, options), (other, others)), request, parent)
        return BuildsResult(builds.profile, self.by, builds=builds)


def other_options(ours: Options, against: Against, note: Note) -> Options:
    """Return the options of the other side, which are ours unless `against` gives any."""
    if against is None:
        return ours
    shared = Options(**{name: getattr(ours, name) for name in _OF_THE_CALL})
    try:
        operands, keywords = list[str](), against
        if isinstance(keywords, str):
            operands, keywords = flags.parse(shlex.split(keywords), [Options], note)
        implied = {"compiler": "iree"} if keywords.get("iree_compile") else {}
        theirs = shared.updated(implied | keywords)
    except (ValueError, UsageError) as error:
        raise UsageError(f"cannot read --against '{against}': {error}") from error
    if operands or (theirs.inputs, theirs.calls) != (ours.inputs, ours.calls):
        raise UsageError("--against takes options of the build; both sides get the same inputs")
    return theirs


def _findings(path: Path, options: Options, _: Parent) -> "tuple[Finding, ...]":
    from irscope.debugger.full_check import check_in_full, with_full_check
    from irscope.debugger.session import Session

    with Session(path, with_full_check(options)) as session:
        verdict = check_in_full(session)
        if session.failure and session.failure.stage == "usage":
            raise session.failure.as_usage_error()
        return verdict.findings


def _comparison(path: Path, options: Options, parent: Parent) -> CompareResult:
    options = replace(options, values=False, sanitize=False)
    return Compare().run(InputFile(str(path), path, "mlir"), options, parent)


@contextmanager
def _or_no_verdict() -> Iterator[None]:
    """Raise a failure as `NoVerdict`. A program that does not compile fails as it does anywhere."""
    try:
        yield
    except CompileError:
        raise
    except IrscopeError as error:
        raise NoVerdict(error.message, at=error.at, hint=error.hint) from error
