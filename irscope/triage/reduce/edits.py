"""Ways to make a program smaller. Each gives a changed copy, in which the types still agree."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from irscope.compiler.input.inlining import InlineCalls
from irscope.compiler.passes import PassManager
from irscope.ir.core import Op, Trait, Value
from irscope.ir.dialects import flow_tensor, tensor
from irscope.ir.dialects.builtin import Symbol
from irscope.ir.elements import Array, Elements
from irscope.ir.rewriter import Rewriter
from irscope.triage.reduce.program import Program, constants_of, has_weights, tensor_of
from irscope.triage.reduce.standins import as_constant, is_shape

_UNSET = (tensor.Empty, flow_tensor.Empty)


class Editor(Struct, frozen=True):
    program: Program
    values: Mapping[Value, Array]
    """The real elements of its tensors, where they are known."""
    adds_arguments: bool
    """Or else the function keeps its arguments, so that the same inputs still fit it."""
    suspects: Collection[Op] = ()
    """The blamed ops and those that depend on them, if any are blamed."""

    def tidied(self) -> Program:
        return self.program.copy()[0].tidy(arguments=self.adds_arguments)

    def inlined(self) -> Program:
        copy, _ = self.program.copy()
        PassManager().run(copy.module, [InlineCalls()], "input")
        return Program(copy.module, copy.entry).tidy()

    def merged(self) -> Program:
        """Return the program with equal constants and lists merged, which exporters repeat."""
        copy, _ = self.program.copy()
        known: dict[object, Value] = {}
        for op in copy.top_level:
            is_small = len(op.results) == 1 and not (op.regions or tensor_of(op.result.type))
            if is_small and (Trait.PURE in op.traits or op.op_name == "torch.prim.ListConstruct"):
                key = op.op_name, op.operands, str(op.attributes), op.result.type
                op.result.replace_uses(known.setdefault(key, op.result))
        return copy.tidy(arguments=self.adds_arguments)

    def cuttable(self) -> list[Op]:
        """Return the ops that may be cut. Sizes, lists and small constants stay while in use."""

        def is_cuttable(op: Op) -> bool:
            if not any(value.users for value in op.results):
                return True
            if not (op.operands or op.regions):
                return self.adds_arguments and has_weights(op)
            return not isinstance(op, _UNSET) and all(tensor_of(v.type) for v in op.results)

        return list(filter(is_cuttable, self.program.top_level))

    def cut(self, ops: Collection[Op]) -> Program:
        """Remove the ops. Their users get stand-ins, and what only they used is returned."""
        copy, twins = self.program.copy()
        gone, rw = {twins[op] for op in ops}, Rewriter()
        returned = [v for v in copy.results if isinstance(v.owner, Op) and v.owner not in gone]
        wanted = (op for op in self.cuttable() if op in self.suspects or not self.suspects)
        held = [
            value
            for twin in (twins[op] for op in wanted if op.operands)
            for value in twin.results
            if twin not in gone and value.users and tensor_of(value.type)
        ]
        copy.set_results([*returned, *held])
        for op in reversed(self.program.top_level):
            if (twin := twins[op]) in gone:
                for value, result in zip(op.results, twin.results):
                    if result.users:
                        result.replace_uses(self._standin(copy, rw.before(twin), value))
                rw.erase(twin)
        copy.tidy()
        sinks = [value for value in held if len(value.users) == 1]
        copy.set_results(dict.fromkeys([*returned, *sinks]))
        return copy.tidy(arguments=self.adds_arguments)

    def _standin(self, copy: Program, rw: Rewriter, value: Value) -> Value:
        array = self.values.get(value)
        if self.adds_arguments and not is_shape(value, array):
            return copy.function.entry.add_argument(value.type)
        return as_constant(rw, value, array)

    def results(self) -> list[int]:
        return list(range(len(self.program.results)))

    def drop_results(self, positions: Collection[int]) -> Program:
        copy, _ = self.program.copy()
        copy.set_results(value for n, value in enumerate(copy.results) if n not in positions)
        return copy.tidy(arguments=self.adds_arguments)

    def bypassable(self) -> list[Op]:
        """Return the ops, at any depth, whose operands could stand for their results."""
        ops = (op for op in self.program.module.walk() if Trait.TERMINATOR not in op.traits)
        return [op for op in ops if not isinstance(op, Symbol) and _bypass_of(op) is not None]

    def bypass(self, ops: Collection[Op]) -> Program:
        copy, twins = self.program.copy()
        for twin in (twins[op] for op in ops):
            if twin.parent and (pairs := _bypass_of(twin)) is not None:
                for result, operand in pairs:
                    result.replace_uses(operand)
                Rewriter().erase(twin)
        return copy.tidy(arguments=self.adds_arguments)

    def weights(self) -> list[Op]:
        return list(filter(has_weights, self.program.module.walk()))

    def flatten(self, ops: Collection[Op]) -> Program:
        """Return the program with the weights of these ops set to all ones."""
        copy, twins = self.program.copy()
        for op in ops:
            for key, held in constants_of(op).items():
                twins[op].attributes[key] = Elements.of(held.type, 1)
        return copy


def _bypass_of(op: Op) -> list[tuple[Value, Value]] | None:
    """Pair each result that is used with an operand of its type that holds something."""
    operands = [value for value in op.operands if not isinstance(value.owner, _UNSET)]
    pairs = []
    for result in (value for value in op.results if value.users):
        if not (alike := [value for value in operands if value.type is result.type]):
            return None
        pairs.append((result, alike[0]))
    return pairs
