"""Lowers each `stream` op to the calls of the HAL that carry it out."""

from collections.abc import Sequence
from functools import singledispatchmethod

from irscope.compiler.generics.scalar_loops import only_if
from irscope.compiler.hal.executables import evaluate, kernels_of
from irscope.compiler.hal.setup import Setup
from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Host, erase_dead, host_code, host_ops, set_signature
from irscope.compiler.stream.scalars import Scalars, known
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, func, hal, scf, stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import mixed
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, I32, I64, INDEX, DialectType, Integer, Scalar, Tensor, Type
from irscope.targets import Target

_FOREVER = -1
_SITE, _LEFT, _RIGHT = 0, 8, 16
"""Offsets in a status buffer."""

Results = Sequence[Value] | None


class ConvertToHal(Pass, name="convert-to-hal"):
    """Resources become buffers, timepoints fences, and regions command buffers."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        setup, kernels = Setup(module, self.target, rw), kernels_of(module)
        for op in module.body.ops:
            if isinstance(op, util.Global):
                rw.update(op, type=_converted(op.type))
        for host in host_code(module):
            _Conversion(host, setup, kernels, rw).run()
            erase_dead(host, rw)
        setup.finish()


def _converted(type: Type) -> Type:
    if type is stream.TIMEPOINT:
        return hal.FENCE
    is_resource = isinstance(type, DialectType) and type.name == stream.RESOURCE.name
    return hal.BUFFER if is_resource else type


class _Conversion:
    def __init__(
        self, host: Host, setup: Setup, kernels: dict[str, flow.Kernel], rw: Rewriter
    ) -> None:
        self.host, self.setup, self.kernels, self.rw = host, setup, kernels, rw
        self.scalars = Scalars(host, rw)

    def run(self) -> None:
        host, rw = self.host, self.rw
        for op in host_ops(host):
            if op.op_name.startswith("stream."):
                rw.before(op)
                rw.replace(op, self._convert(op) or ())
            else:
                for value in op.results:
                    rw.retype(value, _converted(value.type))
        for value in (value for block in host.body.blocks for value in block.arguments):
            rw.retype(value, _converted(value.type))
        if isinstance(host, func.Function):
            set_signature(host, map(_converted, host.signature.results), rw)

    def _device(self, op: stream.Placed) -> Value:
        return self.setup.device(op.device, self.scalars)

    def _no_fence(self) -> Value:
        return self.scalars.once(hal.Null, lambda: self.rw(hal.Null, type=hal.FENCE))

    def _queue(self, op: stream.Queued) -> tuple[Value, Value, Value]:
        """Return the device, the fence to wait for and the one to signal."""
        device = self._device(op)
        signal = self.rw(hal.CreateFence, device) if op.results[-1].users else self._no_fence()
        return device, op.after or self._no_fence(), signal

    def _wait(self, fences: Sequence[Value]) -> None:
        status = self.rw(hal.Await, self.scalars.of(_FOREVER, I32), fences)
        self.rw.create(hal.CheckStatus, status, message="the work that the host waited for failed")

    def _range(self, buffer: Value, offset: Value) -> tuple[Value, Value]:
        """Return a buffer and an offset, looking through a subspan, which then need not be made."""
        if isinstance(part := buffer.owner, hal.Subspan):
            return part.source, self.scalars.add(part.offset, offset)
        return buffer, offset

    @singledispatchmethod
    def _convert(self, op: Op) -> Results:
        op.fail("cannot be part of a program's host code")

    @_convert.register
    def _import(self, op: stream.Import) -> Results:
        rw, type = self.rw, op.tensor_type
        assert isinstance(type, Tensor)
        dims = [rw(hal.ViewDim, op.view, axis=axis) for axis in type.dynamic_axes]
        shape = [self.scalars.of(size) for size in mixed(type.shape, dims)]
        rw.create(hal.AssertView, op.view, shape, label=op.label, element=type.element)
        return [rw(hal.ViewBuffer, op.view), *dims]

    @_convert.register
    def _export(self, op: stream.Export) -> Results:
        type, start = op.tensor_type, self._range(op.source, self.scalars.of(0))
        assert isinstance(type, Tensor)
        shape = [self.scalars.of(size) for size in mixed(type.shape, op.dims)]
        return [self.rw(hal.CreateView, *start, op.size, shape, element=type.element)]

    @_convert.register
    def _expect(self, op: stream.Expect) -> Results:
        self.rw.create(hal.Expect, self._device(op), op.values, test=op.test)
        return None

    @_convert.register
    def _subview(self, op: stream.Subview) -> Results:
        whole = op.source.owner
        if isinstance(whole, hal.Alloca) and whole.size is op.size and known(op.offset) == 0:
            return [op.source]
        return [self.rw(hal.Subspan, op.source, op.offset, op.size)]

    @_convert.register
    def _load(self, op: stream.Load) -> Results:
        assert isinstance(op.value.type, Scalar)
        return [self._read(*self._range(op.source, op.offset), op.value.type)]

    def _read(self, buffer: Value, offset: Value, type: Scalar) -> Value:
        rw, scalars = self.rw, self.scalars
        bits = rw(hal.Load, buffer, offset, type=Integer(min(8 * type.bytes, 32)))
        if type.bits > 32:
            high = rw(hal.Load, buffer, scalars.add(offset, 4), type=I32)
            high = rw(arith.ShLI, rw(arith.ExtUI, high, type=I64), scalars.of(32, I64))
            bits = rw(arith.OrI, rw(arith.ExtUI, bits, type=I64), high)
        bits = scalars.cast(arith.TruncI, bits, Integer(type.bits))
        return scalars.cast(arith.IndexCast if type is INDEX else arith.Bitcast, bits, type)

    @_convert.register
    def _constants(self, op: stream.Constants) -> Results:
        """Bring a constant pool to the device: in place if it can use the module's bytes, else by
        an upload.
        """
        rw, device, no_fence = self.rw, self._device(op), self._no_fence()
        allocator = rw(hal.GetAllocator, device)
        data = rw(hal.Bytes, values=op.values, offsets=op.offsets)
        mapped = rw(hal.TryImport, allocator, data, op.size, contents=op.contents)
        keep, upload = Block(), Block()
        pool = rw(scf.If, rw(hal.IsPresent, mapped), regions=[keep, upload], type=hal.BUFFER)
        with rw.inside(keep):
            rw.create(scf.Yield, [mapped])
        with rw.inside(upload):
            buffer = rw(hal.Allocate, allocator, op.size, contents=op.contents)
            file, done = rw(hal.FileFromMemory, device, data, op.size), rw(hal.CreateFence, device)
            rw.create(hal.Read, device, no_fence, done, file, buffer, op.size)
            self._wait([done])
            rw.create(scf.Yield, [buffer])
        return [pool]

    @_convert.register
    def _parameter(self, op: stream.Parameter) -> Results:
        rw, device = self.rw, self._device(op)
        done = rw(hal.CreateFence, device)
        queue = device, self._no_fence(), done
        named = {"scope": op.scope, "key": op.key, "size": op.size}
        if op.contents.lifetime == "variable":
            allocator, size = rw(hal.GetAllocator, device), self.scalars.of(op.size)
            buffer = rw(hal.Allocate, allocator, size, contents=op.contents)
            rw.create(hal.ReadParameter, *queue, buffer, **named)
        else:
            buffer = rw(hal.LoadParameter, *queue, contents=op.contents, **named)
        self._wait([done])
        return [buffer]

    @_convert.register
    def _status(self, op: stream.Status) -> Results:
        of, allocator = self.scalars.of, self.rw(hal.GetAllocator, self._device(op))
        size = of(flow.STATUS_WORDS * I32.bytes)
        status = self.rw(hal.Allocate, allocator, size, contents=op.contents, is_mappable=True)
        self.rw.create(hal.Store, of(0, I32), status, of(_SITE))
        return [status]

    @_convert.register
    def _check(self, op: stream.Check) -> Results:
        """Read a kernel's status back, unless the device is simulated.

        A simulated device runs no kernel, and so has no status to read.
        """
        rw, of = self.rw, self.scalars.of
        is_simulated = self.setup.is_simulated(op.device, self.scalars)
        with only_if(self.rw, rw(arith.XOrI, is_simulated, of(1, I1))):
            word = rw(hal.Load, op.status, of(_SITE), type=I32)
            with only_if(self.rw, rw(arith.CmpI, word, of(0, I32), predicate="ne")):
                site = rw(arith.AndI, word, of(2**flow.SITE_BITS - 1, I32))
                launch = rw(arith.ShRUI, word, of(flow.SITE_BITS, I32))
                compared = [self._read(op.status, of(at), I64) for at in (_LEFT, _RIGHT)]
                rw.create(hal.Store, of(0, I32), op.status, of(_SITE))
                for each in op.walk(stream.Assertion):
                    rw.origins = each.origins
                    is_it = rw(arith.CmpI, site, of(each.site, I32), predicate="eq")
                    shown = compared if each.predicate else ()
                    rw.create(
                        hal.FailIf,
                        is_it,
                        shown,
                        launch,
                        message=each.message,
                        predicate=each.predicate,
                        check=each.check,
                        kernel=each.kernel,
                    )
                rw.origins = op.origins
                rw.create(hal.FailIf, of(1, I1), message="a kernel wrote over its status buffer")
        return None

    @_convert.register
    def _alloca(self, op: stream.Alloca) -> Results:
        queue = self._queue(op)
        is_mappable = op.contents.lifetime == "staging"
        buffer = self.rw(hal.Alloca, *queue, op.size, contents=op.contents, is_mappable=is_mappable)
        return [buffer, queue[-1]]

    @_convert.register
    def _dealloca(self, op: stream.Dealloca) -> Results:
        queue = self._queue(op)
        self.rw.create(hal.Dealloca, *queue, op.memory)
        return [queue[-1]]

    @_convert.register
    def _commands(self, op: stream.Commands) -> Results:
        rw = self.rw
        commands = rw(hal.CreateCommands, self._device(op))
        for command in op.body.ops:
            rw.origins = command.origins
            match command:
                case stream.Barrier():
                    rw.create(hal.Barrier, commands)
                case stream.Fill():
                    rw.create(hal.Fill, commands, *command.operands)
                case stream.Copy():
                    rw.create(hal.Copy, commands, *command.operands)
                case stream.Launch():
                    self._launch(command, commands, op.device)
        rw.origins = op.origins
        rw.create(hal.Finalize, commands)
        queue = self._queue(op)
        rw.create(hal.Execute, *queue, commands)
        return [queue[-1]]

    def _launch(self, op: stream.Launch, commands: Value, device: int) -> None:
        scalars, arguments = self.scalars, op.arguments
        executable, *chosen = self._kernel_and_grid(op, op.kernel, device)
        for name, condition in reversed([*zip(op.variants, op.conditions)]):
            # The bindings are the same whichever runs, and scratch memory is one of them.
            if self.kernels[name].scratch_bytes == self.kernels[op.kernel].scratch_bytes:
                pairs = zip(self._kernel_and_grid(op, name, device)[1:], chosen)
                chosen = [a if a is b else self.rw(arith.Select, condition, a, b) for a, b in pairs]
        self.rw.create(
            hal.Dispatch,
            commands,
            executable,
            chosen[0],
            chosen[1:],
            [word for value in arguments for word in scalars.words(value, narrowest=32)],
            op.buffers,
            op.offsets,
            op.lengths,
            kernel=op.kernel,
            tensors=op.tensors,
            written=op.written,
        )

    def _kernel_and_grid(self, op: stream.Launch, name: str, device: int) -> list[Value]:
        """Return the executable, the kernel's number in it, and the three counts of workgroups."""
        if (grid := self.kernels[name].workgroup_count) is None:
            op.fail(f"launches @{name}, which has no workgroup count", "run the kernels phase")
        kernel = self.setup.kernel(device, name, self.scalars)
        return [*kernel, *(evaluate(count, op.arguments, self.scalars) for count in grid.results)]

    @_convert.register
    def _immediate(self, op: stream.Immediate) -> Results:
        return [self._no_fence()]

    @_convert.register
    def _join(self, op: stream.Join) -> Results:
        return [self.rw(hal.Join, op.timepoints)]

    @_convert.register
    def _await(self, op: stream.Await) -> Results:
        self._wait(op.timepoints)
        return None
