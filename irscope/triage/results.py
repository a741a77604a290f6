"""What `compare`, `bisect`, `extract` and `reduce` return, and how each is printed.

These hold no tensor and need no compiler, so they pass cheaply from one process to another.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from irscope.analysis.wording import location, short_location
from irscope.support.origin import Origins, layer_of
from irscope.support.text import count, exact_bytes, some

Kind = Literal["kernel", "rewritten", "differs", "unmatched", "result", "failure", "layer"]
"""`kernel` is wrong on its own inputs; `rewritten` does as its IR says, and that is wrong.

`layer` is a difference from the framework that is not the compiler's doing.
"""
Outcome = Literal["introduced", "mended", "always", "never"]
"""`always` and `never` say that the oldest and the newest release are both bad, or both good."""

_VERDICTS = {
    "kernel": "it is wrong on its own inputs",
    "rewritten": "it does what its kernel's IR says, so an earlier pass changed the program",
    "differs": "it is the first to differ on the way to the results",
    "unmatched": "it is the first whose output the other side never computes",
    "result": "no earlier value could be matched",
    "failure": "",
}


class NotChecked(NamedTuple):
    subject: str
    reason: str


class FirstDifference(Struct, frozen=True):
    kind: Kind
    message: str
    max_abs_error: float | None
    origins: Origins
    dispatch: int | None
    name: str | None
    side: Literal["file", "other"]
    """Whose dispatch it is."""
    also_wrong: list[int]
    """That side's other dispatches that are wrong on their own inputs."""
    handed_down: int
    """How many later dispatches differ though they are right on their own inputs."""
    next_step: str | None = None

    @property
    def location(self) -> str | None:
        return location(self.origins)

    def document(self) -> dict[str, Any]:
        names = ("dispatch", "location", "max_abs_error", "name", "kind", "side", "message")
        fields = {name: getattr(self, name) for name in names}
        fields["layer"] = layer_of(self.origins)
        return {**fields, "locations": list(map(str, self.origins))}

    def lines(self) -> Iterator[str]:
        if self.dispatch is None:
            yield f"first difference: {self.message}"
        else:
            whose = " of the other side" if self.side == "other" else ""
            yield f"first difference: dispatch {self.dispatch}{whose} ({self.name})"
            yield f"    {_VERDICTS[self.kind]}"
            yield f"    {self.message}"
        if layer := layer_of(self.origins):
            yield f"  layer: {layer}"
        if self.origins:
            yield f"  at: {self.origins[0]}"
        if fused := [short_location((origin,)) for origin in self.origins[1:]]:
            yield f"  with: {some(fused, 6)}"
        if others := list(map(str, self.also_wrong)):
            yield f"  also wrong on their own inputs: {some(others, 12)}"
        if self.handed_down:
            yield f"  handed down to: {count(self.handed_down, 'later dispatch')}"
        if self.next_step:
            yield f"  next: {self.next_step}"


class WrongResult(Struct, frozen=True):
    index: int
    max_abs_error: float | None
    message: str


class Changes(Struct, frozen=True):
    """How two builds differ apart from their values. Each pair is of the file and the other."""

    dispatches: tuple[int, int]
    peak_bytes: tuple[int | None, int | None]
    start_up_peak_bytes: tuple[int | None, int | None]
    call_peak_bytes: tuple[int | None, int | None]
    """With what start-up left. `peak_bytes` is of the whole run."""
    shared_memory_bytes: tuple[int | None, int | None]
    kernels: tuple[list[str], list[str]]
    """Those that only this side has."""

    def lines(self) -> Iterator[str]:
        figures = {
            "dispatches": self.dispatches,
            "peak memory in calls": self.call_peak_bytes,
            "peak memory in start-up": self.start_up_peak_bytes,
            "most shared memory": self.shared_memory_bytes,
        }
        for title, (mine, other) in figures.items():
            show = str if title == "dispatches" else exact_bytes
            if mine or other:
                contrast = ", the same" if mine == other else f" against {show(other)}"
                yield f"{title}: {show(mine)}{contrast}"
        for title, kernels in zip(("here", "there"), self.kernels):
            if kernels:
                yield f"kernels only {title}: {some(kernels)}"


class CompareResult(Struct, frozen=True):
    first_difference: FirstDifference | None
    result_count: int
    results: list[WrongResult]
    """Those that differ."""
    wrong_dispatches: list[int]
    unchecked_dispatches: list[int]
    changes: Changes | None
    """None if the other side is the reference."""
    not_checked: list[NotChecked]

    @property
    def equal(self) -> bool:
        return self.first_difference is None

    def document(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        first = self.first_difference
        return {
            "equal": self.equal,
            "first_difference": first.document() if first else None,
            "results": [{"index": r.index, "max_abs_error": r.max_abs_error} for r in self.results],
            "wrong_dispatches": self.wrong_dispatches,
            "unchecked_dispatches": self.unchecked_dispatches,
            "changes": asdict(self.changes) if self.changes else None,
            "not_checked": [each._asdict() for each in self.not_checked],
        }

    def lines(self) -> Iterator[str]:
        if first := self.first_difference:
            yield from first.lines()
        else:
            other = "the other side" if self.changes else "the reference"
            yield f"equal: {count(self.result_count, 'result')} within tolerance of {other}"
        for wrong in self.results:
            yield f"result {wrong.index}: {wrong.message}"
        if first and first.kind != "failure" and not self.results:
            yield "the results are within tolerance all the same"
        if self.changes:
            yield from self.changes.lines()
        yield from not_checked_lines(self.not_checked)


class BisectResult(Struct, frozen=True):
    equal: bool
    """No pass changes what the program computes."""
    not_checked: list[NotChecked]
    pass_name: str | None = None
    """None also if the fault lies among passes whose IR the reference does not run."""
    message: str | None = None
    origins: Origins = ()
    dispatch: int | None = None
    candidates: Sequence[str] = ()
    """Where no one pass can be named, those that remain, in the order in which they ran."""
    last_right: str | None = None
    """With IREE's compiler, the last pass whose IR is known to be right."""

    @property
    def location(self) -> str | None:
        return location(self.origins)

    def document(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "equal": self.equal,
            "pass": self.pass_name,
            "candidates": list(self.candidates),
            "last_right": self.last_right,
            "layer": layer_of(self.origins),
            "location": self.location,
            "locations": list(map(str, self.origins)),
            "dispatch": self.dispatch,
            "message": self.message,
            "not_checked": [each._asdict() for each in self.not_checked],
        }

    def lines(self) -> Iterator[str]:
        if self.equal:
            yield "no pass changes what the program computes"
        else:
            yield f"first wrong after: {self.pass_name or self._range}"
            yield from (f"    {line}" for line in (self.message or "").split("\n"))
            if self.origins:
                yield f"  at: {self.origins[0]}"
            if self.last_right:
                yield f"  last right after: {self.last_right}"
        yield from not_checked_lines(self.not_checked)

    @property
    def _range(self) -> str:
        if not self.candidates:
            return "a pass that the reference cannot follow"
        first, last = self.candidates[0], self.candidates[-1]
        return f"one of {len(self.candidates)} passes, from {first} to {last}"


class TriedRelease(NamedTuple):
    release: str
    verdict: Literal["good", "bad", "skipped"]
    message: str


class ReleasesResult(Struct, frozen=True):
    outcome: Outcome
    release: str | None
    """The first that is known to have the fault; or, if it was mended, to be without it."""
    previous: str | None
    """The last before `release` that could be judged."""
    candidates: list[str]
    """Those between the two, which were skipped. The change may have come with any of them."""
    fault: str | None
    tried: list[TriedRelease]
    """From the oldest to the newest."""
    not_checked: list[NotChecked]

    @property
    def equal(self) -> bool:
        return self.outcome == "never"

    def document(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "equal": self.equal,
            **asdict(self),
            "tried": [each._asdict() for each in self.tried],
            "not_checked": [each._asdict() for each in self.not_checked],
        }

    def lines(self) -> Iterator[str]:
        judged = [each.release for each in self.tried if each.verdict != "skipped"]
        oldest, newest = judged[0], judged[-1]
        if self.outcome == "introduced":
            yield f"first bad release: {self.release}; the last good one is {self.previous}"
        elif self.outcome == "mended":
            yield f"mended in: {self.release}; the last bad release is {self.previous}"
            yield f"    {oldest} is already bad, and {newest} is good"
        elif self.outcome == "always":
            yield f"no first bad release: {oldest} is already bad, and so is {newest}"
        else:
            yield f"no bad release: {oldest} and {newest} are both good"
        if self.candidates:
            yield f"    it may also be {some(self.candidates, 12)}, which had to be skipped"
        if self.fault:
            yield f"    the fault: {self.fault}"
        width = max(len(each.release) for each in self.tried)
        for release, verdict, message in self.tried:
            yield f"  {release:{width}}  {verdict}: {message}"
        yield from not_checked_lines(self.not_checked)


class ExtractResult(Struct, frozen=True):
    folder: Path
    commands: list[str]
    """They run the dispatch from within the folder."""

    def lines(self) -> Iterator[str]:
        return iter(self.commands)


class ReduceResult(Struct, frozen=True):
    path: Path
    symptom: str
    ops: int
    ops_before: int
    tries: int
    ending: Literal["finished", "timed-out", "interrupted"]

    def lines(self) -> Iterator[str]:
        line = f"{self.path}: {self.ops} ops, from {self.ops_before}, after {self.tries} tries"
        if self.ending != "finished":
            cause = "the time ran out" if self.ending == "timed-out" else "interrupted"
            line += f"; {cause}, so it may shrink more"
        yield line


def not_checked_lines(gaps: Iterable[NotChecked]) -> Iterator[str]:
    return (f"not checked: {subject}: {reason}" for subject, reason in gaps)
