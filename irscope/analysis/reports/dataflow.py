"""The edges between dispatches: as text, as JSON, and as a graph for Graphviz."""

from collections.abc import Iterator, Sequence
from typing import Any

from irscope.analysis.dataflow import WHY_UNKNOWN
from irscope.analysis.dispatch_folds import (
    Fold,
    first_opened,
    fold_dispatches,
    inputs_by_row,
    outline,
)
from irscope.analysis.dispatches import Binding, Flow, Launch
from irscope.analysis.wording import dot_text
from irscope.capture.records import FunctionCall
from irscope.support.tables import table
from irscope.support.text import count, some

MAX_NODES = 200
MAX_EDGES = 8
"""How many writers or readers of a binding are named in text. JSON has them all."""


def document(flow: Flow) -> dict[str, Any]:
    return {
        "name": flow.name,
        "written_by": list(flow.written_by),
        "sources": list(flow.sources),
        "read_by": list(flow.read_by),
        "result": flow.result,
        "edges_are_complete": flow.is_complete,
    }


def access(binding: Binding, flow: Flow) -> str:
    """Return `read`, `write` or `update`; or `binds` if the file does not tell."""
    if binding.writes is None:
        return "binds"
    if not binding.writes:
        return "read"
    return "update" if flow.reads and flow.is_complete else "write"


def writers(flow: Flow) -> list[str]:
    return [*(f"#{index}" for index in flow.written_by), *flow.sources]


def readers(flow: Flow) -> list[str]:
    return [*filter(None, [flow.result]), *(f"#{index}" for index in flow.read_by)]


def _edges(flow: Flow) -> str:
    ends = (("←", writers(flow)), ("→", readers(flow)))
    parts = [f"{arrow} {some(names, MAX_EDGES)}" for arrow, names in ends if names]
    return " ".join(parts if flow.is_complete else [*parts, "?"])


def lines(launches: Sequence[Launch], *, numbered: bool = True) -> Iterator[str]:
    """Yield a row for each binding, as `#28  read  %156  ← #27`."""
    known = [launch for launch in launches if any(flow != Flow() for flow in launch.flows)]
    rows = [
        (
            f"#{launch.index}" if numbered and not number else "",
            access(binding, flow),
            flow.name or f"binding{number}",
            _edges(flow),
        )
        for launch in known
        for number, (binding, flow) in enumerate(zip(launch.bindings, launch.flows))
    ]
    yield from table((), rows)
    if any(not flow.is_complete for launch in launches for flow in launch.flows):
        yield f"{'? marks edges that are' if known else 'the edges are'} unknown: {WHY_UNKNOWN}"


def dot(
    launches: Sequence[Launch], calls: Sequence[FunctionCall], unfolded: bool = False
) -> Iterator[str]:
    """Yield a graph with a cluster for each layer. A large one has a node for each instead."""
    folds = fold_dispatches(launches, calls)
    opened = first_opened(folds, len(launches) if unfolded else MAX_NODES)
    rows = [fold for fold, _ in outline(folds, opened)]
    yield "digraph dispatches {"
    yield "  node [shape=box];"
    yield from _nodes(folds, opened, "  ")
    for fold, sources in zip(rows, inputs_by_row(rows)):
        for source in (rows[row] for row in sorted(sources)):
            label = dot_text(some(_tensors_between(source, fold), 2))
            yield f"  d{source.span[0]} -> d{fold.span[0]} [label={label}];"
    yield "}"


def _nodes(folds: Sequence[Fold], opened: set[tuple[int, int]], margin: str) -> Iterator[str]:
    for fold in folds:
        first, last = fold.span
        if fold.span in opened:
            yield f"{margin}subgraph cluster_{first}_{last} {{"
            yield f"{margin}  label={dot_text(fold.name)};"
            yield from _nodes(fold.parts, opened, f"{margin}  ")
            yield f"{margin}}}"
        elif fold.is_single:
            label = dot_text(f"#{first} {fold.launches[0].name}", fold.name)
            yield f"{margin}d{first} [label={label}];"
        else:
            size = f"#{first} to #{last}, {count(len(fold.launches), 'dispatch')}"
            yield f"{margin}d{first} [label={dot_text(fold.name, size)}, shape=box3d];"


def _tensors_between(source: Fold, reader: Fold) -> list[str]:
    flows = (flow for launch in reader.launches for flow in launch.flows)
    names = (flow.name for flow in flows if any(map(source.holds, flow.written_by)))
    return list(dict.fromkeys(filter(None, names)))
