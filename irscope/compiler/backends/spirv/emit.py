"""Translate one legalized kernel to a SPIR-V module."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

from irscope.compiler.backends.combiners import combiner_of
from irscope.compiler.backends.interface import argument_words, constant_count, uses_matrices
from irscope.compiler.backends.spirv import control, elementwise, matrices
from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.buffers import Buffers
from irscope.compiler.backends.spirv.built_ins import BuiltIns
from irscope.compiler.backends.spirv.code import Code
from irscope.compiler.backends.spirv.integers import Integers
from irscope.compiler.backends.spirv.memory import SUBGROUP_SCOPE
from irscope.compiler.backends.spirv.words import from_words, to_words
from irscope.ir.attributes import Number
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, gpu, memref, scf, vector
from irscope.ir.numbers import bits_of
from irscope.ir.types import F32, F64, INDEX, Integer, Scalar, Vector, element_of
from irscope.targets import Target
from irscope.targets.gpus import is_portable


def emit(kernel: flow.Kernel, target: Target) -> bytes:
    """Return a kernel as SPIR-V. Binding n is binding n of set 0, and the arguments are push
    constants.
    """
    return _Emitter(kernel, target).module()


class _Emitter:
    def __init__(self, kernel: flow.Kernel, target: Target) -> None:
        self.kernel, self.target = kernel, target
        self.code = Code(has_vulkan_memory_model=uses_matrices(kernel))
        self.buffers = Buffers(self.code, kernel, target)
        self.lanes: dict[Value, list[Id]] = {}
        self.built_ins = BuiltIns(self.code, kernel, target)
        self.hidden_zero: Id | None = None

    def module(self) -> bytes:
        code, kernel = self.code, self.kernel
        code.once("Capability", "Shader")
        if code.has_vulkan_memory_model:
            code.once("Capability", "VulkanMemoryModel")
            code.once("Extension", "SPV_KHR_vulkan_memory_model")
        code.add("MemoryModel", "Logical", "Vulkan" if code.has_vulkan_memory_model else "GLSL450")
        void = code.declare("TypeVoid")
        function = code.value(
            "Function", void, control.NO_HINT, code.declare("TypeFunction", void), section="entry"
        )
        code.add("Label", code.block, section="entry")
        if _may_fold_zeros(self.target):
            self.hidden_zero = self.built_ins.hidden_zero()
        self.arguments()
        self.block(kernel.body)
        code.add("Return")
        code.add("FunctionEnd")
        code.add(
            "EntryPoint", "GLCompute", function, kernel.name, *self.built_ins.variables.values()
        )
        code.add("ExecutionMode", function, "LocalSize", *kernel.workgroup_size)
        is_kept = {32: self.target.keeps_special_floats, 64: self.target.keeps_special_doubles}
        for bits in (each.bits for each in code.floats.values() if is_kept[each.bits]):
            code.once("Capability", "SignedZeroInfNanPreserve")
            code.once("Extension", "SPV_KHR_float_controls")
            code.add("ExecutionMode", function, "SignedZeroInfNanPreserve", bits)
        return code.finish()

    def scalar(self, value: Value, user: Op) -> Scalar:
        """Return the element type of a value, with `index` at the width it has in this kernel."""
        type = element_of(value.type)
        type = Integer(self.kernel.index_bits) if type is INDEX else type
        if isinstance(type, Integer):
            is_held = type.bits <= (64 if self.target.has_i64 else 32)
        else:
            is_held = type is not F64 or self.target.has_f64
        if not is_held:
            hint = "--demote-f64 computes it as f32" if type is F64 else None
            user.fail(f"uses {type}, which {self.target.name} does not have", hint)
        return type

    def one(self, value: Value) -> Id:
        return self.lanes[value][0]

    def flatten(self, values: Iterable[Value]) -> list[Id]:
        return [lane for value in values for lane in self.lanes[value]]

    def bind(self, values: Sequence[Value], lanes: Iterable[Id]) -> None:
        remaining = iter(lanes)
        self.lanes |= {value: list(islice(remaining, _lane_count(value))) for value in values}

    def arguments(self) -> None:
        for argument, positions in zip(self.kernel.body.arguments, argument_words(self.kernel)):
            if argument.users:
                type = self.scalar(argument, self.kernel)
                used = positions[:2] if type.bits > 32 else positions[:1]
                words = list(map(self.constant_word, used))
                if type.bits < 32:
                    self.lanes[argument] = [Integers(self.code, type.bits).wrap(words[0])]
                else:
                    self.lanes[argument] = [self.code.join(words, self.code.holder(type))]

    @cached_property
    def push_constants(self) -> Id:
        words = [self.code.u32] * constant_count(self.kernel)
        return self.code.variable(
            "PushConstant", self.code.block_type(words, "arguments"), "arguments"
        )

    def constant_word(self, position: int) -> Id:
        code = self.code
        path = self.push_constants, code.word(position)
        return code.load(code.pointer("PushConstant", code.u32, *path))

    def block(self, block: Block) -> list[Id]:
        """Write a block's ops, and return what its terminator passes on."""
        for op in block.ops[:-1]:
            lanes = self.op(op)
            self.bind(op.results, self.hide_floats(lanes) if _makes_floats(op) else lanes)
        return self.flatten(block.terminator.operands)

    def hide_floats(self, lanes: list[Id]) -> list[Id]:
        """Return the same values, in a form from which a driver cannot learn what a float is.

        lavapipe 22.3 folds `x * 0` and `x / 0` even when asked not to. It is not enough to hide
        the zeros, since it makes its own from other constants and from the counters of loops.
        """
        code, zero, hidden = self.code, self.hidden_zero, {}
        for lane in dict.fromkeys(lanes):
            if zero and lane.type in code.floats:
                words = [code.op("BitwiseXor", word, zero) for word in code.split(lane)]
                hidden[lane] = code.join(words, lane.type)
        return [hidden.get(lane, lane) for lane in lanes]

    def op(self, op: Op) -> list[Id]:
        """Emit an op, and return the lanes of all of its results."""
        code = self.code
        match op:
            case arith.Elementwise() | arith.Widening():
                return self.elementwise(op)
            case arith.Constant():
                return self.constant(op)
            case flow.Buffer() | memref.Allocation():
                self.buffers.declare(op, self.scalar(op.buffer, op))
            case memref.Load() | vector.Load():
                return self.buffers.load(op, self.flatten(op.indices))
            case memref.Store() | vector.Store():
                self.buffers.store(op, self.flatten(op.indices), self.lanes[op.value])
            case vector.Broadcast():
                return self.lanes[op.value] * _lane_count(op.output)
            case vector.FromElements():
                return self.flatten(op.elements)
            case vector.Extract(static_position=(int(lane),)):
                return [self.lanes[op.source][lane]]
            case vector.Extract():
                return [self.chosen_lane(op)]
            case gpu.ConstantMatrix() | gpu.MultiplyMatrices():
                return [matrices.compute(code, op, self.flatten(op.operands))]
            case gpu.MatrixAccess():
                place = self.buffers.matrix_place(op, self.flatten(op.indices))
                if isinstance(op, gpu.LoadMatrix):
                    return [matrices.load(code, op, *place)]
                matrices.store(code, self.one(op.operands[0]), *place)
            case vector.Shuffle():
                lanes = self.flatten(op.operands)
                return [lanes[lane] for lane in op.lanes]
            case vector.Bitcast():
                words = to_words(code, self.lanes[op.source], self.scalar(op.source, op))
                return from_words(code, words, self.scalar(op.output, op))
            case vector.Step():
                holder = code.holder(self.scalar(op.output, op))
                return [code.literal(holder, lane) for lane in range(_lane_count(op.output))]
            case vector.Reduction():
                return [self.reduction(op)]
            case flow.Word():
                return [self.constant_word(op.position)]
            case gpu.Position():
                holder = code.holder(self.scalar(op.output, op))
                return [code.cast("UConvert", self.built_ins.position(op), holder)]
            case gpu.Barrier():
                self.buffers.barrier(op)
            case gpu.Shuffle():
                code.once("Capability", "GroupNonUniformShuffle")
                value, scope = self.one(op.value), code.word(SUBGROUP_SCOPE)
                mask = self.one(op.offset)
                shuffled = code.value("GroupNonUniformShuffleXor", value.type, scope, value, mask)
                return [shuffled, code.test("ULessThan", mask, self.one(op.width))]
            case scf.If():
                return self.branch(op)
            case scf.For():
                return self.counted_loop(op)
            case scf.While():
                return self.while_loop(op)
            case _:
                elementwise.unsupported(op)
        return []

    def elementwise(self, op: Op) -> list[Id]:
        count = _lane_count(op.results[0])
        source, made = self.scalar(op.operands[-1], op), self.scalar(op.results[0], op)
        # A select may have one condition for all of its lanes.
        columns = [self.lanes[value] * (count // _lane_count(value)) for value in op.operands]
        rows = [
            elementwise.compute(self.code, op, list(row), source, made) for row in zip(*columns)
        ]
        return [lane for result in zip(*rows) for lane in result]

    def chosen_lane(self, op: vector.Extract) -> Id:
        position, (found, *others) = self.one(op.dynamic_position[0]), self.lanes[op.source]
        for number, lane in enumerate(others, 1):
            found = self.code.select(self.code.test("IEqual", position, number), lane, found)
        return found

    def reduction(self, op: vector.Reduction) -> Id:
        type = self.scalar(op.source, op)
        combiner = combiner_of(op.kind, type)
        total, *rest = self.lanes[op.source]
        for lane in rest:
            (total,) = elementwise.combine(self.code, combiner, [total, lane], type)
        return total

    def constant(self, op: arith.Constant) -> list[Id]:
        if not op.output.users:
            return []
        held, type = op.value, self.scalar(op.output, op)
        numbers = [held.value] if isinstance(held, Number) else held.array.ravel().tolist()
        if type not in (F32, F64):
            numbers = [bits_of(number, type) for number in numbers]
        return [self.code.literal(self.code.holder(type), number) for number in numbers]

    def branch(self, op: scf.If) -> list[Id]:
        return control.branch(
            self.code,
            self.one(op.condition),
            lambda: self.block(op.then),
            lambda: self.block(op.otherwise.entry) if op.otherwise.blocks else [],
        )

    def counted_loop(self, op: scf.For) -> list[Id]:
        integers = Integers(self.code, self.scalar(op.counter, op).bits)

        def test(carried: list[Id]) -> Id:
            self.bind(op.body.arguments, carried)
            return integers.compare("slt", self.one(op.counter), self.one(op.upper))

        def body() -> list[Id]:
            yielded = self.block(op.body)
            counter = self.code.op("IAdd", self.one(op.counter), self.one(op.step))
            return [integers.wrap(counter), *yielded]

        # Matrices fill the registers, and a driver that unrolls their loop spills.
        hint = control.DO_NOT_UNROLL if op.walk(gpu.MultiplyMatrices) else control.NO_HINT
        control.loop(self.code, self.flatten([op.lower, *op.initial]), test, body, hint)
        return self.flatten(op.carried)

    def while_loop(self, op: scf.While) -> list[Id]:
        def test(carried: list[Id]) -> Id:
            self.bind(op.before.arguments, carried)
            condition, *passed = self.block(op.before)
            self.bind(op.after.arguments, passed)
            return condition

        control.loop(self.code, self.flatten(op.initial), test, lambda: self.block(op.after))
        return self.flatten(op.after.arguments)


def _may_fold_zeros(target: Target) -> bool:
    """Return whether the code may meet lavapipe, or a driver that cannot be asked to keep NaN."""
    return target.is_software or is_portable(target) or not target.keeps_special_floats


def _makes_floats(op: Op) -> bool:
    """Return whether the op may give a float that comes from no other, and not from memory."""
    return isinstance(op, arith.Constant | arith.Cast | vector.Bitcast)


def _lane_count(value: Value) -> int:
    return value.type.count if isinstance(value.type, Vector) else 1
