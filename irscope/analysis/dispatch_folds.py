"""The dispatches in order, folded by call and by layer, so that thousands fit on a screen."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from irscope.analysis.dataflow import producers
from irscope.analysis.dispatches import Launch
from irscope.capture.records import FunctionCall
from irscope.support.origin import layer_of, modules_around

MAX_PARTS = 100
"""A fold of more than this is cut into folds of so many."""


class _Member(NamedTuple):
    launch: Launch
    call: int | None
    path: tuple[str, ...]
    """The name of its call, and then of each module around its layer."""


class Fold(Struct, eq=False, dict=True):
    """Dispatches that ran one after another in a call or a layer; or a single dispatch."""

    name: str
    launches: Sequence[Launch]
    find_parts: Callable[[], list["Fold"]] = list
    call: int | None = None
    """0 for start-up; None if it has not run, or spans several."""
    is_call: bool = False

    @cached_property
    def parts(self) -> list["Fold"]:
        return self.find_parts()

    @property
    def is_single(self) -> bool:
        return len(self.launches) == 1

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last dispatch, by which a fold is known while the run grows."""
        return self.launches[0].index, self.launches[-1].index

    def holds(self, index: int) -> bool:
        return self.span[0] <= index <= self.span[1]

    @cached_property
    def inputs(self) -> set[int]:
        """The dispatches before it that wrote what it reads."""
        first = self.span[0]
        return {index for each in self.launches for index in producers(each) if index < first}

    @cached_property
    def seconds(self) -> float:
        return sum(launch.seconds or 0 for launch in self.launches)


def fold_dispatches(launches: Sequence[Launch], calls: Sequence[FunctionCall]) -> list[Fold]:
    """Return the outermost folds. Those within them are worked out when they are opened."""
    starts = [call.first_step for call in calls]
    names = ["start-up", *(f"call {call.index} @{call.function}" for call in calls)]
    modules = cache(modules_around)

    def member(launch: Launch) -> _Member:
        call = None if launch.step is None else bisect_right(starts, launch.step)
        layers = modules(layer_of(launch.origins) or "")
        return _Member(launch, call, ("" if call is None else names[call], *layers))

    folds = _parts(list(map(member, launches)), 0)
    return folds[0].parts if len(folds) == 1 and not folds[0].is_single else folds


def _parts(members: list[_Member], depth: int) -> list[Fold]:
    folds = []
    for step, group in groupby(members, lambda member: member.path[depth : depth + 1]):
        run = list(group)
        if step and len(run) > 1:
            folds.append(_fold(run, depth))
        else:
            folds += (Fold(layer_of(it.origins) or "", [it], call=call) for it, call, _ in run)
    while len(folds) > MAX_PARTS:
        folds = [_bundle(folds[at : at + MAX_PARTS]) for at in range(0, len(folds), MAX_PARTS)]
    return folds


def _fold(run: list[_Member], depth: int) -> Fold:
    """Return a run's fold, which is named for its call or the innermost module that holds it."""
    _, call, path = run[0]
    shared = depth + 1
    while shared < len(path) and all(it.path[: shared + 1] == path[: shared + 1] for it in run):
        shared += 1
    name, launches = path[shared - 1 if depth else 0], [member.launch for member in run]
    return Fold(name, launches, lambda: _parts(run, shared), call, is_call=not depth)


def _bundle(folds: list[Fold]) -> Fold:
    if len(folds) == 1:
        return folds[0]
    launches = [launch for fold in folds for launch in fold.launches]
    first, last = folds[0], folds[-1]
    name = f"{first.name} … {last.name}" if first.name and last.name else ""
    return Fold(name, launches, lambda: folds, first.call if first.call == last.call else None)


def outline(
    folds: Iterable[Fold], opened: Collection[tuple[int, int]], around: tuple[Fold, ...] = ()
) -> Iterator[tuple[Fold, tuple[Fold, ...]]]:
    """Yield each closed fold and each dispatch in an open one, with the open folds around it."""
    for fold in folds:
        if fold.span in opened:
            yield from outline(fold.parts, opened, (*around, fold))
        else:
            yield fold, around


def first_opened(folds: Sequence[Fold], max_rows: int) -> set[tuple[int, int]]:
    """Return the spans of as many whole levels of folds as can be open within so many rows."""
    opened: set[tuple[int, int]] = set()
    while closed := [fold for fold in folds if not fold.is_single]:
        folds = [part for fold in folds for part in fold.parts or [fold]]
        if len(folds) > max_rows:
            break
        opened |= {fold.span for fold in closed}
    return opened


def inputs_by_row(rows: Sequence[Fold]) -> list[set[int]]:
    """Return, for each of the folds that are in view, those of them that it reads from."""
    starts = [fold.span[0] for fold in rows]
    return [
        {bisect_right(starts, index) - 1 for index in fold.inputs if index >= starts[0]}
        for fold in rows
    ]
