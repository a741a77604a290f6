"""The source program as a graph, of which the reference evaluates any part from any values."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from irscope.emulator.faults import place_of
from irscope.evaluator import Perturbation, Reference, UnevaluableError
from irscope.evaluator.frame import Frame
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, func, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Float, Tensor, Type, element_of
from irscope.support.dtypes import epsilon
from irscope.support.errors import CompileError
from irscope.support.origin import Origins
from irscope.triage.numerics.traces import Call

Node = int
"""One value of one call. Nodes count up in the order of execution."""
Slot = Value | str
"""A value of the IR, or the name of a global."""
Substitutes = Mapping[Node, Callable[[], Array]]
"""For each of these nodes, later ops get what its function returns, in any shape and type."""


class _Step(NamedTuple):
    op: Op
    reads: dict[Slot, Node]
    makes: dict[Slot, Node]


class Dataflow:
    """The ops at the top of each called function. A loop or a branch counts as one op."""

    def __init__(self, module: Module, call: Call) -> None:
        try:
            self._reference = Reference(module, parameters=call.parameters)
        except CompileError as error:
            message = f"the reference evaluator cannot run this program: {error.message}"
            raise UnevaluableError(message, at=error.at) from error
        self._reference.initialize()
        self._steps: dict[Node, _Step] = {}
        self._types: list[Type | None] = []
        self._given: dict[Node, Any] = {}
        self._dims: dict[Node, Array] = {}
        self._globals: dict[str, Node] = {}
        self.inputs: list[Sequence[Node]] = []
        """For each node, those whose elements it is made from."""
        self.users = defaultdict[Node, list[Node]](list)
        self.shapes: dict[Node, tuple[int, ...]] = {}
        """Of the tensors that have been evaluated."""
        self.arguments: list[Node] = []
        """Those that the user gave to the judged calls."""
        self.tensors: list[Node] = []
        """Those of the judged calls."""
        self.stored = defaultdict[str, list[Node]](list)
        """What the judged calls store in each global, outside of loops and branches."""
        self.results: list[Node] = call.make(self._add_call)

    def origins(self, node: Node) -> Origins:
        return self._steps[node].op.origins if node in self._steps else ()

    def dtype(self, node: Node) -> np.dtype[Any]:
        type = self._types[node]
        assert type
        return numpy_type(element_of(type))

    @cached_property
    def coarsest_type(self) -> Float | None:
        """The float type of 16 bits or more that the program rounds most in."""
        computed = (self._types[node] for node in self.tensors if self.inputs[node])
        elements = {element_of(type) for type in computed if type}
        floats = [each for each in elements if isinstance(each, Float) and each.bits >= 16]
        return max(floats, key=lambda each: epsilon(numpy_type(each)), default=None)

    def is_temporary(self, node: Node) -> bool:
        """Return whether only the lowering of one source op uses it, so no framework has it."""
        own, users = self.origins(node)[:1], self.users[node]
        is_inner = all(self.origins(user)[:1] == own for user in users)
        return bool(own and users) and is_inner and node not in self.results

    def is_only_rounded(self, node: Node) -> bool:
        """Return whether nothing uses it but an op that rounds it to a narrower type."""
        users = [self._steps[user].op for user in self.users[node]]
        inner = [each for op in users for each in op.walk() if each.results]
        return len(users) == len(inner) == 1 and isinstance(inner[0], arith.TruncF)

    def reads_matrix(self, node: Node) -> bool:
        """Return whether the op applies a weight with several axes, as a linear layer does."""
        weights = (each for each in self.inputs[node] if each in self._weights)
        return node not in self._weights and any(
            sum(size > 1 for size in self.shapes.get(each, ())) > 1 for each in weights
        )

    def is_bias_or_reshape(self, node: Node) -> bool:
        """Return whether the op may end a linear layer: it adds a weight, or changes the shape."""
        op = self._steps[node].op
        is_sum = any(isinstance(each, arith.AddF) for each in op.walk())
        has_weight = not self._weights.isdisjoint(self.inputs[node])
        is_bias = is_sum and has_weight and not self.reads_matrix(node)
        return is_bias or isinstance(op, flow.Reshape)

    def is_reshape_of(self, node: Node, others: Container[Node]) -> bool:
        step = self._steps.get(node)
        if step is None or not isinstance(step.op, flow.Reshape):
            return False
        source = step.reads[step.op.source]
        return source in others or self.is_reshape_of(source, others)

    def upstream(self, nodes: Collection[Node], stops: Container[Node] = ()) -> set[Node]:
        """Return the nodes and all that they are made from, as far as the first of `stops`."""
        found, pending = set(nodes), list(nodes)
        while pending:
            for source in self.inputs[pending.pop()]:
                if source not in found:
                    found.add(source)
                    if source not in stops:
                        pending.append(source)
        return found

    def downstream(self, nodes: Iterable[Node], stops: Container[Node] = ()) -> Iterator[Node]:
        """Yield in order what is made from the nodes, as far as the first of `stops`."""
        pending = sorted({user for node in nodes for user in self.users[node]})
        found = set(pending)
        while pending:
            yield (node := heappop(pending))
            for user in () if node in stops else self.users[node]:
                if user not in found:
                    found.add(user)
                    heappush(pending, user)

    def evaluate(
        self,
        targets: Iterable[Node],
        substitutes: Substitutes,
        perturbation: Perturbation | None = None,
        *,
        with_scalars: bool = False,
    ) -> Iterator[tuple[Node, Array]]:
        """Yield each target as its op computes it, in order. A value lives until its last use."""
        wanted = set(targets)
        needed = self._needed(wanted, substitutes)
        steps = list({id(s): s for node in sorted(needed) if (s := self._steps.get(node))}.values())
        last_uses = {node: step for step in steps for node in step.reads.values()}
        reference = self._reference.restarted(perturbation)
        frame, live = Frame(reference), dict[Node, Any]()

        def read(node: Node) -> Any:
            if node in substitutes:
                return frame.held(substitutes[node](), self._type(node)).reshape(self.shapes[node])
            if node in self._given:
                return self._argument(frame, node)
            return live[node]

        for node in sorted(wanted & self._given.keys()):
            yield node, self._noted(node, self._argument(frame, node))
        for step in steps:
            nodes = step.makes.values()
            if self._is_known_dim(step) and not needed.issuperset(step.reads.values()):
                made = [self._dims[node] for node in nodes]
            else:
                made = self._execute(frame, step, read)
            for node in step.reads.values():
                if last_uses[node] is step:
                    live.pop(node, None)
            for node, value in zip(nodes, made):
                if node in last_uses and node not in substitutes:
                    live[node] = value
                if node in wanted and (with_scalars or isinstance(self._types[node], Tensor)):
                    yield node, self._noted(node, np.asarray(value))

    def _needed(self, wanted: Collection[Node], substitutes: Container[Node]) -> set[Node]:
        needed, pending = set(wanted), list(wanted)
        while pending:
            step = self._steps.get(pending.pop())
            for source in step.reads.values() if step and not self._is_known_dim(step) else ():
                if source not in needed and source not in substitutes:
                    needed.add(source)
                    pending.append(source)
        return needed

    def _is_known_dim(self, step: _Step) -> bool:
        """A size that has been seen once is no reason to compute its tensor again."""
        return isinstance(step.op, tensor.Dim) and step.makes[step.op.result] in self._dims

    def _execute(self, frame: Frame, step: _Step, read: Callable[[Node], Any]) -> list[Any]:
        values, globals = dict[Value, Any](), dict(self._reference.globals)
        for slot, node in step.reads.items():
            if isinstance(slot, Value):
                values[slot] = read(node)
            elif (stored := read(node)) is not None:
                globals[slot] = stored
        frame.values, frame.program.globals = values, globals
        with np.errstate(all="ignore"):
            frame.execute([step.op])
        frame.values, frame.program.globals = {}, {}
        if isinstance(step.op, tensor.Dim):
            self._dims[step.makes[step.op.result]] = values[step.op.result]
        return [values[s] if isinstance(s, Value) else globals.get(s) for s in step.makes]

    def _argument(self, frame: Frame, node: Node) -> Any:
        return frame.program.argument(self._given[node], self._type(node))

    def _type(self, node: Node) -> Type:
        type = self._types[node]
        assert type
        return type

    def _noted(self, node: Node, array: Array) -> Array:
        self.shapes.setdefault(node, array.shape)
        return array

    @cached_property
    def _weights(self) -> set[Node]:
        """The stored tensors, and what is made from those alone."""
        weights, varying = set[Node](), set(self._given)
        for node, step in self._steps.items():
            if not varying.isdisjoint(self.inputs[node]):
                varying.add(node)
            elif _is_stored(step.op) or not weights.isdisjoint(self.inputs[node]):
                weights.add(node)
        return weights

    def _add_call(self, name: str, arguments: Sequence[Any], is_judged: bool) -> list[Any]:
        """Add the ops of a call, and return its results as nodes, which later calls may take."""
        function = self._reference.symbols[name]
        block, *others = function.regions[0].blocks
        if others:
            message = f"layers cannot be placed in @{name}, which has more than one block"
            raise UnevaluableError(message, at=place_of(function))
        first, nodes = len(self._types), dict[Value, Node]()
        for value, given in zip(block.arguments, arguments):
            if isinstance(given, _Result):
                nodes[value] = int(given)
            else:
                nodes[value] = node = self._add_node(value.type, ())
                self._given[node] = given
                if is_judged:
                    self.arguments.append(node)
        for op in block.ops[:-1]:
            self._add_step(op, nodes)
            if is_judged and isinstance(op, util.GlobalStore):
                self.stored[op.name].append(nodes[op.operands[0]])
        if is_judged:
            self.tensors += filter(self._is_tensor, range(first, len(self._types)))
        return [_Result(nodes[value]) for value in block.terminator.operands]

    def _add_step(self, op: Op, nodes: dict[Value, Node]) -> None:
        step = _Step(op, {value: nodes[value] for value in (*op.operands, *op.captures())}, {})
        accesses = list(self._accesses(op))
        for each in accesses:
            if each.name in self._globals and not isinstance(op, util.GlobalStore):
                step.reads[each.name] = self._globals[each.name]
        sources = () if isinstance(op, tensor.Dim) else list(dict.fromkeys(step.reads.values()))
        for value in op.results:
            step.makes[value] = nodes[value] = self._add_node(value.type, sources)
        for name in {each.name for each in accesses if isinstance(each, util.GlobalStore)}:
            step.makes[name] = self._globals[name] = self._add_node(None, sources)
        self._steps.update(dict.fromkeys(step.makes.values(), step))

    def _add_node(self, type: Type | None, sources: Sequence[Node]) -> Node:
        node = len(self._types)
        self._types.append(type)
        self.inputs.append(sources)
        for source in sources:
            self.users[source].append(node)
        return node

    def _accesses(self, op: Op) -> Iterator[util.GlobalLoad | util.GlobalStore]:
        """Yield the loads and stores of globals in an op, its regions and what they call."""
        pending, called = [op], set[str]()
        while pending:
            outer = pending.pop()
            for each in (outer, *outer.walk()):
                if isinstance(each, util.GlobalLoad | util.GlobalStore):
                    yield each
                elif isinstance(each, func.Call) and each.callee not in called:
                    called.add(each.callee)
                    pending.append(self._reference.symbols[each.callee])

    def _is_tensor(self, node: Node) -> bool:
        is_empty = node in self._steps and isinstance(self._steps[node].op, tensor.Empty)
        return isinstance(self._types[node], Tensor) and not is_empty


class _Result(int):
    """A node that a call returned, as opposed to a number that the user gave."""


def _is_stored(op: Op) -> bool:
    if isinstance(op, arith.Constant):
        return isinstance(op.value, Elements) and not op.value.is_splat
    return isinstance(op, util.GlobalLoad)
