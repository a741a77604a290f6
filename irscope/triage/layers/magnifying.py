"""Where a program whose layers are all right makes much of rounding, as a quantizer does."""

import math
from collections.abc import Mapping

from irscope.triage.layers.dataflow import Dataflow, Node

MAX_RESULT_ERROR = 1e-3
"""A result in f32 whose relative error is larger is not equal, whatever the reason."""
_ORDINARY_ERROR = 1e-6
_STEEP = 20


def magnifiers(graph: Dataflow, errors: Mapping[Node, float]) -> list[Node]:
    """Return in order the layers at which the error that reaches a result grows steeply.

    `errors` are relative. A mean that cancels has a large one which the next layer drops, so a
    layer counts with no more error than it hands on along some path to a result.
    """
    lasting = dict.fromkeys(graph.results, math.inf)
    nodes = sorted(graph.upstream(graph.results))
    for node in reversed(nodes):
        later = (lasting.get(each, 0) for each in (node, *graph.users[node]))
        lasting[node] = min(max(later), errors.get(node, math.inf))
    found = []
    reaching: dict[Node, float] = {}
    for node in nodes:
        given = max((reaching[each] for each in graph.inputs[node]), default=0)
        reaching[node] = lasting[node] if node in errors else given
        if reaching[node] > _STEEP * max(given, _ORDINARY_ERROR):
            found.append(node)
    return found if any(reaching[each] > MAX_RESULT_ERROR for each in graph.results) else []
