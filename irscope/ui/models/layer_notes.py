"""What the Layers panel says in words: the verdict, and the facts of the chosen layer."""

from collections import Counter
from collections.abc import Iterator, Sequence

from irscope.analysis.dispatches import Launch
from irscope.support.text import count
from irscope.triage.layers.results import Cause, Layer, LayersResult, Status
from irscope.ui.models import cells
from irscope.ui.models.layers import MARKS, Node, error_text
from irscope.ui.models.rows import Notes, Rows
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column, Table

_CAUSES: dict[Cause, str] = {
    "inputs": "the inputs",
    "export": "the export",
    "import": "the import",
    "pass": "a pass",
    "kernel": "a kernel",
    "rounding": "rounding",
}
_STATUSES: dict[Status, str] = {
    "differs": "differs even on right inputs",
    "inherits": "passes an earlier fault on",
    "agrees": "agrees",
    "unplaced": "not found in the program, so not checked",
}


def how_to_compare(key: str) -> Line:
    return [
        ("muted", "To find the first layer that differs from your framework's, press "),
        ("key", key),
        ("muted", " or type "),
        ("type", "compare --activations FILE"),
        ("muted", ", from irscope.export or your own hooks."),
    ]


def verdict(result: LayersResult) -> Line:
    if first := result.first_difference:
        where = f"{first.layer} differs first" if first.layer else "the results differ"
        causes = " or ".join(_CAUSES[cause] for cause in first.causes)
        blame = [("muted", f"from {causes}")] if causes else []
        return cells.facts([[("error", " ✗ "), ("strong", where)], blame])
    placed = sum(layer.matched for layer in result.layers)
    unplaced = len(result.layers) - placed
    return cells.facts(
        [
            [("good", " ✓ "), ("", f"equal to {result.against} in {count(placed, 'layer')}")],
            [("warning", f"{unplaced} not found")] if unplaced else [],
            [("muted", f"rounding in {result.narrow_type}")] if result.roundest else [],
        ]
    )


def tally(layers: Sequence[Layer]) -> str:
    counts = Counter(layer.status for layer in layers)
    order: list[Status] = ["differs", "unplaced", "inherits", "agrees"]
    return ", ".join(
        f"{counts[status]} {status if counts[status] == 1 else status.removesuffix('s')}"
        for status in order
        if counts[status]
    )


def about(node: Node) -> Rows:
    """Return what the comparison found of a layer or, with none, a row for each dispatch."""
    if layer := node.output:
        return Notes(_findings(layer))
    launches = node.all_launches
    digits = len(str(launches[-1].index)) if launches else 0
    columns: list[Column[Launch]] = [
        Column("", digits, _number, right=True),
        Column("", 8, lambda launch: cells.kernel_name(launch.name), grow=1),
    ]
    return Table(columns, launches, origins=lambda launch: launch.origins)


def _number(launch: Launch) -> Line:
    return [] if launch.step is None else [("muted", str(launch.index))]


def _findings(layer: Layer) -> Iterator[Line]:
    role, mark = MARKS[layer.status]
    yield [(role, f"{mark} {_STATUSES[layer.status]}")]
    if layer.max_abs_error is not None:
        own = "" if layer.own_error is None else f", own {error_text(layer.own_error)}"
        yield [("muted", f"max |error| {error_text(layer.max_abs_error)}{own}")]
    remark = [("note", "fused, so recomputed")] if layer.is_recomputed else []
    yield cells.facts([[("type", "x".join(map(str, layer.shape)))], remark])
