"""What a run has for each value of its source, however the compiler fused it or laid it out."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from irscope.evaluator.program import as_declared
from irscope.ir.core import Op, Value
from irscope.ir.dialects import func, torch, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Scalar, Tensor, Type
from irscope.support.errors import UsageError
from irscope.triage.layers.comparing import called_part
from irscope.triage.layers.dataflow import Dataflow, Node
from irscope.triage.layers.measuring import RunValues
from irscope.triage.layers.results import SourceValue
from irscope.triage.layers.running import Spill, record
from irscope.triage.runs import Build

MAX_KEPT = 4
"""So many values are kept, since a breakpoint's condition asks for the same ones at each hit."""


class _Probe(NamedTuple):
    symbol: str
    type: Type


class SourceValues:
    """The values of the last call of a build. It runs the program once, unchanged."""

    def __init__(self, build: Build, folder: Path) -> None:
        spill = Spill(folder / "tensors")
        run, source = record(build, spill), called_part(build)
        self._probes = _add_probes(source)
        self._graph = graph = Dataflow(source, build.call)
        probed = {node for probe in self._probes.values() for node in graph.stored[probe.symbol]}
        self._run = RunValues(graph, run, probed, spill, lazy=True)
        self._array = lru_cache(MAX_KEPT)(self._run.value)

    def find(self, line: int, result: int, finished: int) -> SourceValue:
        """Return a result of the op on a line, once `finished` dispatches have run.

        Of a function that is called several times, it is the latest that exists by then.
        """
        if (probe := self._probes.get((line, result))) is None:
            raise UsageError("it is not a tensor or a number that the program computes")
        if not (nodes := self._graph.stored[probe.symbol]):
            raise UsageError("it is in a function that is called in a loop, in a branch or never")
        node = next((n for n in reversed(nodes) if self._run.needs(n) <= finished), nodes[0])
        array = self._value(node, probe.type) if self._run.needs(node) <= finished else None
        return SourceValue(array, self._run.dispatch_of(node), self._run.is_recomputed(node))

    def _value(self, node: Node, type: Type) -> Array:
        return as_declared(self._array(node), torch.tensor_type(type) or type)


def _add_probes(module: Module) -> dict[tuple[int, int], _Probe]:
    """Store each value in a global of its own, by which it is found again once it is lowered.

    Return them by their op's line and their number among its results.
    """
    probes, rw = dict[tuple[int, int], _Probe](), Rewriter()
    ops = [op for f in module.walk(func.Function) for block in f.body.blocks for op in block.ops]
    for op in ops:
        for value in op.results if op.origins else ():
            key = op.origins[0].line, value.index
            if key not in probes and _can_probe(op, value):
                probes[key] = probe = _Probe(f"irscope.probe{len(probes)}", value.type)
                variable = rw.at_start(module.body).create(
                    util.Global, name=probe.symbol, visibility="private", is_mutable=True
                )
                variable.attributes["type"], rw.origins = value.type, op.origins
                rw.after(op).create(util.GlobalStore, value, name=probe.symbol)
    return probes


def _can_probe(op: Op, value: Value) -> bool:
    """A front end need not compute an unused later result, nor a size that is only declared."""
    if value.index and not value.users:
        return False
    if value.type in (torch.INT_TYPE, torch.FLOAT_TYPE, torch.BOOL_TYPE):
        return bool(op.operands) or isinstance(op, torch.Constant)
    return isinstance(value.type, Tensor | Scalar) or torch.tensor_type(value.type) is not None
