"""`bisect --compiler iree`: the first of IREE's passes after which the program is wrong.

The whole program is searched as far as its dispatches are formed, and then the first wrong kernel.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from irscope.driver.iree_compiler.command import iree_command
from irscope.driver.iree_compiler.snapshots import Snapshot, Snapshots
from irscope.driver.isolation import Parent
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.support.errors import IrscopeError, NoVerdict
from irscope.support.text import count, some
from irscope.triage.compare import coverage
from irscope.triage.compare.changes import narrowed
from irscope.triage.compare.culprits import Bisection, Culprit, Original
from irscope.triage.compare.matching import Matcher
from irscope.triage.compare.searching import find_change
from irscope.triage.dispatches.iree_launches import outputs_of
from irscope.triage.numerics.tolerance import Limits
from irscope.triage.results import NotChecked
from irscope.triage.runs import Build, Run, WrongDispatch, examine, wrong_output


class _Range(NamedTuple):
    right: Snapshot | None
    """The last that is right; None if that is the IR before them all."""
    wrong: Snapshot | None
    """The first that is wrong; None if all that can be evaluated are right."""
    names: list[str]
    """The passes after `right`, up to `wrong` or the end."""

    def culprit(self, text: str) -> Culprit:
        last_right = self.right.pass_name if self.right else None
        if self.wrong and len(self.names) == 1:
            return Culprit(self.names[0], text, last_right=last_right)
        return Culprit(None, text, candidates=self.names, last_right=last_right)


class _Search:
    """Searches lists of snapshots, and remembers those that it could not evaluate."""

    def __init__(self, snapshots: Snapshots, parent: Parent) -> None:
        self.snapshots, self._parent = snapshots, parent
        self._skipped = defaultdict[str, list[str]](list)
        """The passes' names, by the reason."""

    def among(self, listed: Sequence[Snapshot], is_wrong: Callable[[Snapshot], bool]) -> _Range:
        def judge(place: int) -> bool | None:
            snapshot = listed[place]
            self._parent.report(f"evaluating the IR after {snapshot.pass_name}")
            try:
                return is_wrong(snapshot)
            except IrscopeError as error:
                self._skipped[" ".join(error.message.split())].append(snapshot.pass_name)
                return None

        low, high = find_change(judge, -1, len(listed))
        remaining = listed[low + 1 : high + 1]
        own = [each for each in remaining if not each.is_container] or remaining
        return _Range(
            listed[low] if low >= 0 else None,
            listed[high] if high < len(listed) else None,
            list(dict.fromkeys(each.pass_name for each in own)),
        )

    def not_checked(self) -> Iterator[NotChecked]:
        for reason, names in self._skipped.items():
            passes = some(list(dict.fromkeys(names)))
            yield NotChecked(f"{count(len(names), 'snapshot')} (after {passes})", reason)


def bisect_iree_passes(
    file: InputFile, options: Options, parent: Parent, limits: Limits
) -> Bisection:
    build = Build(file, options, parent.folder, parent.note)
    original = Original(build.source, build.call, limits, for_other_compiler=True)
    not_checked = list(coverage.of_call(build, build.call))
    run: Run | IrscopeError
    try:
        run = examine(build, build.call, limits)
    except IrscopeError as error:
        run = error  # The snapshots need no device.
    else:
        not_checked += coverage.of_dispatches(run)
        if not (run.wrong or original.change(run.trace)):
            return Bisection(None, [*not_checked, *coverage.of_results(run.trace, original.trace)])
    parent.report("iree-compile is dumping its passes")
    command = iree_command(options, build.hardware.target)
    search = _Search(Snapshots(command, file, parent.folder), parent)
    found = search.among(
        search.snapshots.of_program(),
        lambda each: original.is_changed_in(search.snapshots.parse(each)),
    )
    if found.wrong:
        culprit = _in_program(found, search.snapshots, build, original)
    elif isinstance(run, IrscopeError):
        reach = f"after {found.right.pass_name}" if found.right else "as it is given"
        message = f"the IR is right {reach}, but the module cannot run here: {run.message}"
        raise NoVerdict(message, at=run.at, hint=run.hint)
    elif run.wrong:
        culprit = _in_kernel(search, build, run, run.wrong[0], limits)
        culprit = replace(culprit, last_right=culprit.last_right or found.culprit("").last_right)
    else:
        culprit = _after_flow(found, run, original, limits)
    return Bisection(culprit, [*not_checked, *search.not_checked()])


def _in_program(found: _Range, snapshots: Snapshots, build: Build, original: Original) -> Culprit:
    assert found.wrong
    before = snapshots.parse(found.right) if found.right else build.source
    after = snapshots.parse(found.wrong)
    text, origins = original.explain(before, after)
    return replace(found.culprit(text), origins=narrowed(origins, before, after))


def _in_kernel(
    search: _Search, build: Build, run: Run, wrong: WrongDispatch, limits: Limits
) -> Culprit:
    event, operands = wrong.event, build.kernels.operands(wrong.event)

    listed = search.snapshots.of_kernel(event.export.name)

    def is_wrong(snapshot: Snapshot) -> bool:
        threaded = search.snapshots.threaded(
            listed[: listed.index(snapshot) + 1], build.hardware.target
        )
        kernel = threaded or search.snapshots.parse(snapshot)
        # An access out of bounds has the snapshot skipped: IREE makes some that are harmless.
        outputs = outputs_of(kernel, event, operands, wrong.inputs)
        return bool(wrong_output(build.kernels, event, wrong.inputs, outputs, limits))

    found = search.among(listed, is_wrong)
    text = f"dispatch {event.index} ({event.export.name}) goes wrong: {wrong.mismatch.text}"
    if not found.wrong:
        text += (
            "\nevery snapshot that can be evaluated is right, but the compiled kernel is not; "
            "LLVM's code generation, which comes last, may also be at fault"
        )
    origins = run.dispatches[event.index].origins
    return replace(found.culprit(text), origins=origins, dispatch=event.index)


def _after_flow(found: _Range, run: Run, original: Original, limits: Limits) -> Culprit:
    """Return the culprit where no snapshot and no kernel is known to be wrong, but the run is."""
    actual = run.trace
    text = (
        f"{original.change(actual)}\nevery snapshot that can be evaluated is right, and no kernel "
        "was found wrong, but the compiled module is: look in the stream, hal and vm phases"
    )
    roots = actual.sources_of(original.wrong_results(actual)) or range(len(actual.values))
    divergence = Matcher(actual, original.trace, limits, by_value=True).first_divergence(roots)
    # The passes that follow `flow` are candidates too, so a list of the others would mislead.
    culprit = replace(found.culprit(text), candidates=())
    if divergence and (index := divergence.value.dispatch) is not None:
        text = f"dispatch {index} ({run.dispatches[index].name}) is the first to differ\n{text}"
        return replace(culprit, text=text, origins=divergence.value.origins, dispatch=index)
    place = actual.failure.at if actual.failure else None
    return replace(culprit, origins=(place,) if place else ())
