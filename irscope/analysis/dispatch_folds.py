"""The dispatches in order, folded by call and by layer, so that thousands fit on a screen."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby

from msgspec import Struct

from irscope.analysis.dataflow import producers
from irscope.analysis.dispatches import Launch
from irscope.capture.records import FunctionCall
from irscope.support.origin import layer_of, modules_around

MAX_PARTS = 100
"""A fold of more than this is cut into folds of so many."""

_Path = tuple[str, ...]
"""A dispatch's call, and then each module around its layer."""


class Fold(Struct, eq=False, dict=True):
    """Dispatches that ran one after another in a call or a layer; or a single dispatch."""

    name: str
    launches: Sequence[Launch]
    find_parts: Callable[[], list["Fold"]] = list
    call: str = ""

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

    def path(launch: Launch) -> _Path:
        call = "" if launch.step is None else names[bisect_right(starts, launch.step)]
        return call, *modules(layer_of(launch.origins) or "")

    folds = _parts([(path(launch), launch) for launch in launches], 0)
    return folds[0].parts if len(folds) == 1 and not folds[0].is_single else folds


def _parts(members: list[tuple[_Path, Launch]], depth: int) -> list[Fold]:
    folds = []
    for step, group in groupby(members, lambda member: member[0][depth : depth + 1]):
        run = list(group)
        if step and len(run) > 1:
            folds.append(_fold(run, depth))
        else:
            folds += (Fold(layer_of(it.origins) or "", [it], call=path[0]) for path, it in run)
    while len(folds) > MAX_PARTS:
        folds = [_bundle(folds[at : at + MAX_PARTS]) for at in range(0, len(folds), MAX_PARTS)]
    return folds


def _fold(run: list[tuple[_Path, Launch]], depth: int) -> Fold:
    """Return a run's fold, which is named for the innermost module that holds all of it."""
    first, name = run[0][0], run[0][0][depth]
    shared = depth + 1
    while shared < len(first) and all(path[: shared + 1] == first[: shared + 1] for path, _ in run):
        shared += 1
    launches = [launch for _, launch in run]
    name = first[shared - 1] if depth else name
    return Fold(name, launches, lambda: _parts(run, shared), first[0])


def _bundle(folds: list[Fold]) -> Fold:
    if len(folds) == 1:
        return folds[0]
    launches = [launch for fold in folds for launch in fold.launches]
    first, last = folds[0], folds[-1]
    name = f"{first.name} … {last.name}" if first.name and last.name else ""
    return Fold(name, launches, lambda: folds, first.call if first.call == last.call else "")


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
