"""Joins that are too wide, waits that never end, and work that no fence orders."""

from collections import Counter
from collections.abc import Iterator, Sequence

from irscope.analysis.fences import FenceGraph, Node, fence_graph, submission_name
from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.ordering import Touch, conflicts
from irscope.analysis.wording import SourceText, place_of
from irscope.capture.reader import Capture
from irscope.capture.records import Buffer, Dispatch, Gap, Snapshot, Submission
from irscope.importers.dialects.iree_fences import makers_of, widest_join
from irscope.importers.facts import Join
from irscope.importers.snapshots import backwards, brought_in_by
from irscope.support.text import count, some

MAX_JOIN_WIDTH = 32
"""IREE's runtime refuses more fences in one await."""
_LIMIT = (
    f"IREE's runtime refuses more than {MAX_JOIN_WIDTH} in an await, and before 2024 in a join too"
)
MAX_FINDINGS = 20


@rule("wide-fence-join", subject="fence joins", needs=needs.run_or_plan)
def wide_fence_join(capture: Capture) -> Iterator[Finding]:
    in_text = _wide_join_in_text(capture)
    culprit = _widened_by(capture, in_text[0]) if in_text else None
    refused = capture.failure is not None and capture.failure.rule == "wide-fence-join"
    graph = fence_graph(capture) if capture.step_count else None
    sites: dict[object, list[Node]] = {}
    for node in graph.nodes if graph else ():
        if node.kind in ("join", "wait") and len(node.waits_on) > MAX_JOIN_WIDTH:
            step = capture.step(node.step)
            sites.setdefault(step.instruction.id if step else node.key, []).append(node)
    for nodes in list(sites.values())[:MAX_FINDINGS] if graph else ():
        assert graph is not None
        node = max(nodes, key=lambda node: len(node.waits_on))
        evidence = [*_sources(graph, node), _LIMIT]
        if len(nodes) > 1:
            evidence.append(f"this instruction did so {len(nodes)} times")
        yield Finding(
            "wide-fence-join",
            "error" if refused else "warning",
            _width_message(node.kind == "wait", node.waits_on),
            tuple(evidence),
            _advice(capture, node.waits_on),
            node.origins,
            culprit.name if culprit else None,
            panel="fences",
            step=node.step,
            fence=(node.signals or node.waits_on)[0],
        )
    if in_text and not sites:
        snapshot, join = in_text
        by_line = capture.snapshot_origins(snapshot.index)
        yield Finding(
            "wide-fence-join",
            "warning",
            _width_message(join.is_wait, join.fences),
            (f"the op is {join.op}", *_text_sources(capture, snapshot, join), _LIMIT),
            _advice(capture, join.fences),
            by_line[join.line] if join.line < len(by_line) else (),
            culprit.name if culprit else None,
            snapshot=snapshot.index,
            line=join.line,
        )


def _width_message(is_wait: bool, fences: Sequence[object]) -> str:
    what = "an await" if is_wait else "a join"
    return f"{what} has {len(fences)} fences, {len(set(fences))} of them distinct"


def _advice(capture: Capture, fences: Sequence[object]) -> str:
    skipped = [f"`{name}`" for name in capture.program.given("--skip-pass")]
    if skipped and len(set(fences)) <= MAX_JOIN_WIDTH:
        return f"do not skip {some(skipped)}: one of the passes merges equal fences"
    return (
        f"wait in groups of at most {MAX_JOIN_WIDTH}, or carry one fence for all that is "
        "updated together"
    )


def _sources(graph: FenceGraph, node: Node) -> Iterator[str]:
    def maker(fence: int) -> str:
        source = graph.node_of.get(fence)
        if source is None:
            return "elsewhere"
        what = {"fence": "hal.fence.create", "join": "a join"}.get(source.kind)
        what = what or source.key.partition("#")[0]
        return f"{what} at {place_of(source.origins)}" if source.origins else what

    makers = Counter(map(maker, node.waits_on))
    if len(makers) > 3 and max(makers.values()) < len(node.waits_on) // 4:
        kinds = Counter(name.partition(" at ")[0] for name in makers.elements())
        for kind, times in kinds.most_common():
            places = [name.partition(" at ")[2] for name in makers if name.startswith(f"{kind} at")]
            yield f"{times} from {kind}" + (f" at {some(places, 2)}" if places else "")
        return
    for name, times in makers.most_common(3):
        yield f"{times} from {name}"
    if len(makers) > 3:
        yield f"the rest from {count(len(makers) - 3, 'other place')}"


def _text_sources(capture: Capture, snapshot: Snapshot, join: Join) -> Iterator[str]:
    for name, times in makers_of(join, capture.snapshot_text(snapshot.index)).most_common(3):
        yield f"{times} from {name}"


def _wide_join_in_text(capture: Capture) -> tuple[Snapshot, Join] | None:
    """Return a join that is too wide in the program as the last passes left it."""
    seen = set()
    for snapshot in backwards(capture):
        if snapshot.scope not in seen:
            seen.add(snapshot.scope)
            join = widest_join(capture.snapshot_text(snapshot.index))
            if join and len(join.fences) > MAX_JOIN_WIDTH:
                return snapshot, join
            if not snapshot.scope:
                break
    return None


def _widened_by(capture: Capture, last: Snapshot) -> Snapshot | None:
    scopes = set()

    def shows(snapshot: Snapshot) -> bool | None:
        join = widest_join(capture.snapshot_text(snapshot.index))
        if join and len(join.fences) > MAX_JOIN_WIDTH:
            scopes.add(snapshot.scope)
            return True
        # The dump of a function says nothing of a join in another.
        return None if snapshot.scope and snapshot.scope not in scopes else False

    return brought_in_by(capture, last.index, shows)


@rule("deadlock", subject="deadlocks", needs=needs.run)
def deadlock(capture: Capture) -> Iterator[Finding]:
    failure = capture.failure
    if failure is None or failure.rule != "deadlock":
        return
    graph, source = fence_graph(capture), SourceText(capture)
    waits = [node for node in graph.nodes if node.kind == "wait" and node.done_at is None]
    path = waits[-1:]
    on_path = {node.key for node in path}
    while path and (stuck := [n for n in graph.inputs(path[-1]) if n.state() == "pending"]):
        path.append(stuck[0])
        if stuck[0].key in on_path:
            break
        on_path.add(stuck[0].key)
    if len(path) < 2:
        return

    def named(node: Node) -> str:
        name = source.name(node.origins) if node.kind == "fence" else None
        return f"{node.key} ({name})" if name else node.key

    last = path[-1]
    if path.count(last) > 1:
        cycle = " → ".join(node.key for node in path[path.index(last) :])
        message = f"the host waits for ever, because work waits for itself: {cycle}"
        advice = "one of these waits must go, or name a fence that is signalled earlier"
    else:
        message = f"the host waits for ever, because nothing signals {named(last)}"
        advice = f"signal {named(last)}, give it to a submission to signal, or do not wait for it"
    chain = [
        f"step {node.step}: {node.label}"
        + (f", at {place_of(node.origins)}" if node.origins else "")
        for node in (path if len(path) < 12 else [*path[:5], *path[-5:]])
    ]
    others = [n for n in graph.inputs(path[0]) if n.kind == "fence" and n.state() == "pending"]
    if names := [named(node) for node in others if node is not last]:
        chain.append(f"nothing signals {some(names)} either")
    yield Finding(
        "deadlock",
        "error",
        message,
        tuple(chain),
        advice,
        last.origins or failure.origins,
        panel="fences",
        step=path[0].step,
        fence=last.signals[0],
    )


@rule("unordered-access", subject="queue order", needs=needs.run)
def unordered_access(capture: Capture) -> Iterator[Finding | NotChecked]:
    submissions = capture.submissions()
    # What a trace log leaves out may be the very wait that orders two operations.
    if capture.count(Gap):
        yield NotChecked("the log leaves out instructions; add --with-module F.vmfb")
        return
    if len(submissions) < 2 or needs.run(capture):
        return
    unsure = [each for each in submissions if any(a.writes is None for a in each.accesses)]
    if len(unsure) > 1:
        reason = "the kernels do not say what they write; check it with irscope's compiler"
        yield NotChecked(reason, "order of a buffer's later writes")
    source, reported = SourceText(capture), set()
    for earlier, later, after_release in conflicts(fence_graph(capture), submissions):
        kinds = earlier.submission.kind, later.submission.kind
        if kinds == ("dealloca", "dealloca"):
            continue  # No fence cures that; `double_release` reports it.
        # A loop makes the same mistake in each iteration.
        pair = [
            (t.submission.kind, t.submission.origins or t.submission.id) for t in (earlier, later)
        ]
        if tuple(pair) in reported:
            continue
        reported.add(tuple(pair))
        first, second = submission_name(earlier.submission), submission_name(later.submission)
        what = _buffer_name(capture, source, later.access.buffer)
        if after_release:
            message = f"{second} uses {what} after {first} released it"
        else:
            message = (
                f"{first} and {second} touch the same bytes of {what}, and no fence orders them"
            )
        # Whichever was queued first, a use belongs after the allocation and before the release.
        if kinds[0] == "dealloca" or kinds[1] == "alloca":
            advice = f"make {first} wait for {second}"
        else:
            signals = earlier.submission.signals
            advice = f"make {second} wait for " + (f"fence#{signals[0]}" if signals else first)
        yield Finding(
            "unordered-access",
            "error",
            message,
            (_describe(capture, earlier), _describe(capture, later)),
            advice,
            later.submission.origins,
            panel="fences",
            step=later.submission.queued_at,
            buffer=later.access.buffer,
            fence=next(iter(later.submission.signals), None),
        )
        if len(reported) == MAX_FINDINGS:
            return


@rule("double-release", subject="queue order", needs=needs.run)
def double_release(capture: Capture) -> Iterator[Finding]:
    """Report each buffer that is given to a second `dealloca`, ordered or not."""
    if capture.count(Gap):
        return  # `unordered_access` says that the subject is not checked.
    source, reported = SourceText(capture), set()
    released: dict[int, Touch] = {}
    for submission in capture.select(Submission, "WHERE kind = 'dealloca' ORDER BY 1"):
        for access in submission.accesses:
            again = Touch(submission, access)
            first = released.setdefault(access.buffer, again)
            step = capture.step(submission.queued_at) if first is not again else None
            # A loop makes the same mistake in each iteration.
            if step is None or step.instruction.id in reported:
                continue
            reported.add(step.instruction.id)
            names = [submission_name(each.submission) for each in (first, again)]
            yield Finding(
                "double-release",
                "error",
                f"{_buffer_name(capture, source, access.buffer)} is released twice, "
                f"by {' and by '.join(names)}",
                (_describe(capture, first), _describe(capture, again)),
                "remove one of the two, and make the other wait for every use of the buffer",
                submission.origins,
                panel="fences",
                step=submission.queued_at,
                buffer=access.buffer,
                fence=next(iter(submission.signals), None),
            )
            if len(reported) == MAX_FINDINGS:
                return


def _buffer_name(capture: Capture, source: SourceText, id: int) -> str:
    buffer = capture.get(Buffer, id)
    name = source.name(buffer.origins) if buffer else None
    return f"buffer#{id}" + (f" ({name})" if name else "")


def _describe(capture: Capture, touch: Touch) -> str:
    submission, access = touch
    verbs = {True: "writes", False: "reads", None: "binds"}
    verb = {"alloca": "allocates", "dealloca": "releases"}.get(
        submission.kind, verbs[access.writes]
    )
    clause = "WHERE submission = ? AND recorded_at = ? LIMIT 1"
    dispatch = next(iter(capture.select(Dispatch, clause, submission.id, access.recorded_at)), None)
    origins = (dispatch.origins if dispatch else ()) or submission.origins
    return (
        f"{submission_name(submission)}, queued at step {submission.queued_at}, {verb} "
        f"bytes {access.offset} to {access.offset + (access.length or 0)}"
        + (f" in {dispatch.name}" if dispatch else "")
        + (f", at {place_of(origins)}" if origins else "")
    )
