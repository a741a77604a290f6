"""What every schedule's lowering starts from: a new body, with its scalars and bindings."""

from collections.abc import Sequence
from functools import reduce

from irscope.compiler.kernels.emit.body import Body
from irscope.compiler.kernels.emit.code import Code
from irscope.compiler.kernels.emit.indices import Indices, times
from irscope.compiler.kernels.emit.memory import Memory, View
from irscope.compiler.kernels.structure import in_arguments, multiple_of, sizes_of, writes_of
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.dialects import arith, flow, gpu, linalg, tensor
from irscope.ir.dialects.tensor import Size
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import MemRef, Scalar, element_of
from irscope.targets import Target


class Lowering:
    def __init__(self, kernel: flow.Kernel, target: Target) -> None:
        self.kernel = kernel
        self.target = target
        self._entry = Block(value.type for value in kernel.body.arguments)
        self.code = Code(self._entry, kernel.origins)
        self.indices = Indices(self.code)
        self.memory = Memory(self.indices)
        self.body = Body(self.memory, {}, dict(zip(kernel.body.arguments, self._entry.arguments)))
        self._grid = (affine(1),) * 3
        self._threads = 1
        self.scratch_bytes: AffineMap | None = None
        """If set, the kernel gains a last binding: a transient of this size."""
        self.max_registers = 0

    def prepare(self, ops: Sequence[Op]) -> None:
        """Emit the kernel's top-level `ops`, except those that make or write tensors."""
        for op in ops:
            self.code.origins = op.origins or self.kernel.origins
            if isinstance(op, flow.Read):
                self.body.views[op.output] = self._bound(op.binding, op.output, op.sizes)
            elif isinstance(op, flow.Buffer):
                sizes = tensor.mixed(op.buffer.memref.shape, op.dynamic_sizes)
                self.body.views[op.buffer] = self._bound(op.binding, op.buffer, sizes)
            elif not isinstance(op, tensor.Empty | linalg.Structured | flow.Write | flow.Return):
                self.body.emit(op)
        self.code.origins = self.kernel.origins

    def size(self, size: Size) -> Affine:
        if isinstance(size, int):
            return affine(size)
        value, multiple = self.body.value(size), multiple_of(size) if self.target.is_gpu else 1
        if multiple > 1 and arith.integer_of(value) is None:
            parts = self.code(arith.DivUI, value, self.code.constant(multiple))
            return self.indices.counter(parts) * multiple
        return self.indices.counter(value)

    def outputs(self, value: Value) -> list[View]:
        """Return the places in bindings that a tensor is written to."""
        views = []
        for write in writes_of(value):
            view = self.whole_binding(write)
            if write.window:
                view = view.window(*([*map(self.body.index, each)] for each in write.window[:2]))
            views.append(view)
        return views

    def whole_binding(self, write: flow.Write) -> View:
        sizes = write.window[2] if write.window else sizes_of(write.value)
        return self._bound(write.binding, write.value, sizes)

    def launch(self, workgroups: Affine, threads: int = 1) -> Affine:
        """Ask for at least that many workgroups, and give the number of the one that is running.

        `workgroups` is in the kernel's arguments. Past the target's limit they are folded into
        rows, and the last row may have some too many: `has_spare_workgroups` tells.
        """
        code, limit = self.code, self.target.max_workgroup_count[0]
        self._threads = threads
        number = code(gpu.BlockId, axis="x")
        if (workgroups.is_constant and workgroups.constant <= limit) or limit >= 2**31 - 1:
            self._grid = workgroups, affine(1), affine(1)
        else:
            rows = workgroups // limit + 1
            self._grid = workgroups.ceildiv(rows), rows, affine(1)
            row = code(arith.MulI, code(gpu.BlockId, axis="y"), code(gpu.GridDim, axis="x"))
            number = code(arith.AddI, row, number)
        launched = self._grid[0] * self._grid[1]
        return self.indices.counter(number, launched.constant if launched.is_constant else None)

    @property
    def has_spare_workgroups(self) -> bool:
        return self._grid[1] != affine(1)

    def thread(self) -> Affine:
        """Return the running thread's number within its workgroup."""
        if self._threads == 1:
            return Affine()
        return self.indices.counter(self.code(gpu.ThreadId, axis="x"), self._threads)

    def on_host(self, size: Size) -> Affine | None:
        return in_arguments(size, self.kernel)

    def unflatten(self, number: Affine, counts: Sequence[Affine]) -> list[Affine]:
        """Return the digits of `number`, which is less than the product of `counts`."""
        indices, digits = self.indices, []
        for position in reversed(range(len(counts))):
            count = counts[position]
            is_first = all(outer == affine(1) for outer in counts[:position])
            digit = Affine()
            if count != affine(1):
                digit = number if is_first else number % count
            value = indices.scalar(indices.simplify(digit))
            digits.append(indices.counter(value, count.constant if count.is_constant else None))
            if not is_first and count != affine(1):
                number = indices.counter(indices.scalar(indices.simplify(number // count)))
        return digits[::-1]

    def finish(self, rw: Rewriter) -> None:
        """Put the new body in place of the old."""
        kernel = self.kernel
        self.code.create(flow.Return)
        kernel.regions = [Region([self._entry])]
        kernel.regions[0].parent = kernel
        for op in reversed(kernel.walk()):
            if op.parent and is_dead(op):
                rw.erase(op)
        if self.scratch_bytes:
            rw.update(kernel, bindings=kernel.bindings + 1, scratch_bytes=self.scratch_bytes)
        if self.max_registers:
            rw.update(kernel, max_registers=self.max_registers)
        count = AffineMap(0, self._grid, len(self._entry.arguments))
        rw.update(
            kernel, workgroup_count=count, workgroup_size=(self._threads, 1, 1), shared_loops=None
        )

    def _bound(self, binding: int, value: Value, sizes: Sequence[Size]) -> View:
        extents = [self.size(size) for size in sizes]
        return View.dense(self._buffer(binding, element_of(value.type), extents), extents)

    def _buffer(self, binding: int, element: Scalar, extents: Sequence[Affine]) -> Value:
        count = reduce(times, extents, affine(1))
        type = MemRef((count.constant if count.is_constant else None,), element)
        dynamic = None if count.is_constant else self.indices.scalar(count)
        return self.code(flow.Buffer, dynamic, binding=binding, type=type)
