"""Choose a form for each buffer of a kernel from the way it is used, and reach into it."""

from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.compiler.backends.spirv.memory import WORKGROUP_SCOPE, Binding, Run, Shared, Stack
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow, gpu, memref, vector
from irscope.ir.types import Scalar
from irscope.targets import Target

Load = memref.Load | vector.Load
Store = memref.Store | vector.Store

_ACQUIRE_RELEASE, _BINDING_MEMORY, _SHARED_MEMORY = 0x8, 0x40, 0x100
_AVAILABLE_AND_VISIBLE = 0x6000


class Buffers:
    def __init__(self, code: Code, kernel: flow.Kernel, target: Target) -> None:
        self._code, self._target = code, target
        self._forms: dict[Value, Binding | Shared | Stack] = {}
        self._barriers = kernel.walk(gpu.Barrier)
        self._positions = {
            inner: position
            for position, op in enumerate(kernel.body.ops)
            for inner in (op, *op.walk())
        }
        """For each op, the position of the top-level op that holds it."""
        self._fencing: set[gpu.Barrier] = set()

    def declare(self, op: flow.Buffer | memref.Allocation, element: Scalar) -> None:
        code, buffer = self._code, op.buffer
        loads = [user for user in buffer.users if isinstance(user, Load)]
        stores = [user for user in buffer.users if isinstance(user, Store)]
        if isinstance(op, flow.Buffer):
            between = self._barriers_between(stores, loads)
            self._fencing.update(between)
            decorations = []
            if between:
                decorations.append("Coherent")
            elif not stores:
                decorations.append("NonWritable")
            self._forms[buffer] = Binding(code, element, self._target, op.binding, decorations)
        elif not buffer.memref.is_static:
            op.fail(
                f"makes a {buffer.type}, and SPIR-V has no array whose size is set at run time",
                "bound-stack-allocations gives such a buffer a fixed size",
            )
        elif isinstance(op, memref.Alloc):
            runs = list(map(_run, loads)), list(map(_run, stores))
            self._forms[buffer] = Shared(code, element, self._target, buffer.memref.count, *runs)
        else:
            self._forms[buffer] = Stack(code, element, buffer.memref.count)

    def load(self, op: Load, indices: list[Id]) -> list[Id]:
        return self._forms[op.buffer].load(self._offset(op, indices), _run(op))

    def store(self, op: Store, indices: list[Id], values: list[Id]) -> None:
        self._forms[op.buffer].store(self._offset(op, indices), _run(op), values)

    def matrix_place(self, op: gpu.MatrixAccess, indices: list[Id]) -> tuple[Id, Id]:
        form = self._forms[op.buffer]
        if not isinstance(form, Shared):
            op.fail("needs its matrix to be in shared memory")
        return form.matrix_place(self._offset(op, indices), op.row_length)

    def barrier(self, op: gpu.Barrier) -> None:
        semantics = _ACQUIRE_RELEASE | _SHARED_MEMORY
        if op in self._fencing:
            semantics |= _BINDING_MEMORY
        if self._code.has_vulkan_memory_model:
            semantics |= _AVAILABLE_AND_VISIBLE
        scope = self._code.word(WORKGROUP_SCOPE)
        self._code.add("ControlBarrier", scope, scope, self._code.word(semantics))

    def _barriers_between(self, stores: list[Store], loads: list[Load]) -> list[gpu.Barrier]:
        """Return the barriers across which threads may pass data through a binding.

        Only they fence its memory.
        """
        if not (stores and loads):
            return []
        first = min(self._positions[op] for op in stores)
        last = max(self._positions[op] for op in loads)
        return [barrier for barrier in self._barriers if first <= self._positions[barrier] <= last]

    def _offset(self, op: memref.Access, indices: list[Id]) -> Id:
        """Return an access's offset in elements.

        No binding reaches 4 GiB, so a word will do whatever `index` is.
        """
        code = self._code
        offset, *rest = [code.cast("UConvert", index, code.u32) for index in indices] or [
            code.word(0)
        ]
        for size, index in zip(op.buffer.memref.shape[1:], rest):
            if size is None:
                op.fail(f"needs {op.buffer.type} to have been flattened")
            offset = code.op("IAdd", code.op("IMul", offset, size), index)
        return offset


def _run(op: Op) -> Run:
    if isinstance(op, vector.Load | vector.Store):
        return Run(op.value.shaped.count, op.alignment or 1)
    return Run(1, 1)
