"""Functions and globals, as the VM has them."""

from collections.abc import Hashable, Sequence

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import edges_into
from irscope.compiler.vm.calls import Calls
from irscope.compiler.vm.emitter import Emitter, Symbols, register_type, view_of
from irscope.compiler.vm.floats import NARROW_FORMATS, rounded
from irscope.compiler.vm.integers import RULES, wrapped
from irscope.ir.attributes import Number
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.dialects import arith, cf, func, hal, util, vm
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, DialectType, Float, FunctionType, Integer, Type
from irscope.vm.module import DECLARATION
from irscope.vm.status import Status

_ASSERTION_FAILED = Status.FAILED_PRECONDITION


class ConvertToVm(Pass, name="convert-to-vm"):
    """Turn each op into instructions on 32- and 64-bit registers, or into a call of an import."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        symbols = Symbols(module, rw)
        code = {op.name: op for op in module.body.ops if isinstance(op, hal.Executable)}
        for op in module.body.ops:
            rw.before(op)
            if isinstance(op, util.Global):
                rw.create(vm.Global, name=op.name, value_type=_checked(op.type, op))
                rw.erase(op)
            elif isinstance(op, func.Function):
                _Function(op, Emitter(symbols, rw), code, rw).convert()
                rw.erase(op)


def _checked(type: Type, op: Op) -> Type:
    """Return the type of the register for a value."""
    is_integer = isinstance(type, Integer) and type.bits <= 64
    is_float = type in (F32, F64) or type.text in NARROW_FORMATS
    if not (is_integer or is_float or isinstance(type, DialectType)):
        op.fail(f"needs a value of type {type} on the host, which has no register for one")
    return register_type(type)


class _Function:
    def __init__(
        self, old: func.Function, emit: Emitter, code: dict[str, hal.Executable], rw: Rewriter
    ) -> None:
        self.old, self.emit, self.rw = old, emit, rw
        self.values: dict[Value, Value | Number] = {}
        self.calls = Calls(emit, self.values, code)
        self.body, self.failures = Region(), list[Block]()
        self.blocks = {block: Block(self._types(block.arguments, old)) for block in old.body.blocks}

    def convert(self) -> None:
        old, rw = self.old, self.rw
        inputs, results = (
            tuple(_checked(type, old) for type in side)
            for side in (old.signature.inputs, old.signature.results)
        )
        rw.create(
            vm.Func,
            name=old.name,
            visibility=old.visibility,
            signature=FunctionType(inputs, results),
            regions=[self.body],
            **{DECLARATION: old.attributes.get(DECLARATION)},
        )
        incoming = edges_into(old.body)
        at_hand: dict[Block, dict[Hashable, Value]] = {}
        for block, new in self.blocks.items():
            rw.at_end(self.body.add(new)).origins = old.origins
            self.values.update(zip(block.arguments, new.arguments))
            if block is old.entry and old.is_public:
                self._narrow_arguments()
            edges = incoming[block]
            self.emit.constants = dict(
                at_hand.get(edges[0].branch.block, ()) if len(edges) == 1 else ()
            )
            for op in block.ops:
                rw.origins = op.origins or old.origins
                self.values.update(zip(op.results, self._convert(op), strict=True))
            at_hand[block] = self.emit.constants if len(self.emit.constants) < 64 else {}
        for failure in self.failures:
            self.body.add(failure)

    def _narrow_arguments(self) -> None:
        """Wrap narrow arguments to their types.

        A caller passes a whole register, whatever the type.
        """
        for argument in self.old.entry.arguments:
            if isinstance(type := argument.type, Integer):
                self.values[argument] = wrapped(self.emit, self._value(argument), type.bits)
            elif isinstance(type, Float):
                self.values[argument] = rounded(self.emit, self._value(argument), type)

    def _types(self, values: Sequence[Value], op: Op) -> list[Type]:
        return [_checked(value.type, op) for value in values]

    def _value(self, value: Value) -> Value:
        found = self.values[value]
        if isinstance(found, Value):
            return found
        return self.emit.value(found, view_of(register_type(value.type)))

    def _all(self, values: Sequence[Value]) -> list[Value]:
        return [self._value(value) for value in values]

    def _convert(self, op: Op) -> Sequence[Value | Number]:
        rw, emit = self.rw, self.emit
        if isinstance(op, arith.Constant) and isinstance(op.value, Number):
            return [op.value]
        if isinstance(op, hal.Command):
            return self.calls.convert(op)
        types = self._types(op.results, op)
        if rule := RULES.get(type(op)):
            self._types(op.operands, op)
            made = rule(emit, op, *self._all(op.operands))
            return [made] if isinstance(made, Value) else made
        match op:
            case arith.Select():
                operands = self._all(op.operands)
                return emit.instruction(f"select.{view_of(types[0])}", operands, types[0]).results
            case util.OptimizationBarrier():
                return self._all(op.inputs)
            case util.GlobalLoad():
                mnemonic = f"global.load.{view_of(types[0])}"
                return emit.instruction(mnemonic, (), types[0], symbol=op.name).results
            case util.GlobalStore():
                value = self._value(op.value)
                emit.instruction(
                    f"global.store.{view_of(value.type)}", [value], None, symbol=op.name
                )
            case func.Call():
                return rw.create(
                    vm.Call, self._all(op.arguments), callee=op.callee, types=types
                ).results
            case func.Return():
                rw.create(vm.Return, self._all(op.values))
            case cf.Branch():
                rw.create(vm.Branch, self._all(op.values), successors=[self.blocks[op.target]])
            case cf.ConditionalBranch():
                sides = self._all(op.true_values), self._all(op.false_values)
                targets = [self.blocks[block] for block in op.successors]
                rw.create(
                    vm.ConditionalBranch, self._value(op.condition), *sides, successors=targets
                )
            case cf.Assert():
                self._assert(op)
            case hal.CheckStatus():
                self._fail_if(op.status, True, self._value(op.status), op.message)
            case hal.FailIf():
                shown = op.compared, op.predicate
                self._fail_if(
                    op.condition,
                    True,
                    _ASSERTION_FAILED,
                    op.message,
                    *shown,
                    check=op.check,
                    kernel=op.kernel,
                    launch=op.launch,
                )
            case _:
                return self.calls.convert(op)
        return ()

    def _assert(self, op: cf.Assert) -> None:
        test = op.comparison()
        shown = (test.operands, test.predicate) if test else ((), None)
        self._fail_if(op.condition, False, _ASSERTION_FAILED, op.message, *shown, check=op.check)

    def _fail_if(
        self,
        condition: Value,
        fails_on: bool,
        status: Value | int,
        message: str,
        compared: Sequence[Value] = (),
        predicate: str | None = None,
        *,
        check: str | None = None,
        kernel: str | None = None,
        launch: Value | None = None,
    ) -> None:
        """Branch to a `vm.fail` on a condition.

        Failures go after all other blocks, out of a reader's way.
        """
        rw, failure, rest = self.rw, Block(), self.body.add(Block())
        targets = [failure, rest] if fails_on else [rest, failure]
        values, launch = self._all(compared), launch and self._value(launch)
        rw.create(vm.ConditionalBranch, self._value(condition), (), (), successors=targets)
        self.failures.append(failure)
        rw.at_end(failure)
        code = Emitter(self.emit.symbols, rw).value(status, "i32")
        sign = predicate and arith.sign_of(predicate)
        rw.create(
            vm.Fail,
            code,
            values,
            launch,
            message=message,
            comparison=sign,
            check=check,
            kernel=kernel,
        )
        rw.at_end(rest)
