"""`irscope report fences`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from irscope.analysis.fence_folds import find_folds
from irscope.analysis.fence_layout import draw
from irscope.analysis.fences import FenceGraph
from irscope.analysis.wording import dot_text, location, plan_note, short_location
from irscope.support.tables import table
from irscope.support.text import count

_SHAPES = {"submission": "box", "join": "diamond", "fence": "ellipse", "wait": "invhouse"}
_COLOURS = {"signalled": "darkgreen", "pending": "darkorange", "failed": "red"}


def document(graph: FenceGraph) -> dict[str, Any]:
    return {
        "max_join_width": graph.max_join_width,
        "fences": [
            {
                "id": fence.id,
                "device": fence.device,
                "state": None if fence.state == "unknown" else fence.state,
                "waits_on": fence.waits_on,
                "signalled_by": fence.signalled_by,
                "location": location(fence.origins),
            }
            for fence in graph.fences.values()
        ],
        "waits": [
            {
                "step": None if node.planned else node.step,
                "fences": node.waits_on,
                "location": location(node.origins),
            }
            for node in graph.nodes
            if node.kind == "wait"
        ],
    }


def lines(graph: FenceGraph, unfolded: bool = False) -> Iterator[str]:
    if not graph.nodes:
        yield "no fences"
        return
    yield from plan_note(graph.snapshot)
    drawing = draw(graph, folds=() if unfolded else find_folds(graph))
    planned = graph.snapshot is not None
    yield from table(
        ("line" if planned else "step", drawing.header, "what", "state", "location"),
        [
            (
                *(row.node.step, row.rails, row.label),
                *("" if planned else row.node.state(), short_location(row.node.origins)),
            )
            for row in drawing.rows
        ],
    )
    states = Counter(fence.state for fence in graph.fences.values() if not planned)
    summary = "".join(f", {number} {state}" for state, number in states.items())
    yield ""
    yield f"{count(len(graph.fences), 'fence')}{summary}; widest join: {graph.max_join_width}"
    if any(row.folded for row in drawing.rows):
        yield "--all opens what is folded"


def dot(graph: FenceGraph) -> Iterator[str]:
    yield "digraph fences {"
    for number, lane in enumerate(graph.lanes):
        yield f"  subgraph cluster_{number} {{"
        yield f"    label={dot_text(lane)};"
        for node in graph.nodes:
            if node.lane == lane:
                label = dot_text(node.label, short_location(node.origins))
                look = f"shape={_SHAPES[node.kind]}, color={_COLOURS.get(node.state(), 'black')}"
                yield f"    {dot_text(node.key)} [label={label}, {look}];"
        yield "  }"
    for node in graph.nodes:
        for source in graph.inputs(node):
            yield f"  {dot_text(source.key)} -> {dot_text(node.key)};"
    yield "}"
