"""What a debugger is told about each instruction, allocation, dispatch and assertion."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from irscope.compiler.stream.table import tensor_entries
from irscope.ir.core import Op, Value
from irscope.ir.dialects import hal, stream, vm
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import Tensor
from irscope.support.origin import Origin
from irscope.vm import debug_info
from irscope.vm.convention import Register
from irscope.vm.debug_info import DebugInfo, Formula, KernelInfo, Site, TensorInfo
from irscope.vm.module import FileLocation, Location, NameLocation


class Describer:
    def __init__(self, module: Module, target: str, tensor_ir: Mapping[str, str]) -> None:
        self.info = DebugInfo(target)
        self._tensors = [_tensor(entry) for entry in tensor_entries(module)]
        for executable in module.body.ops:
            if isinstance(executable, hal.Executable):
                for export in executable.walk(hal.ExecutableExport):
                    kernel = msgspec.json.decode(export.info.array.tobytes(), type=KernelInfo)
                    text = tensor_ir.get(export.kernel, "")
                    self.info.kernels[export.kernel] = replace(kernel, tensor_ir=text)

    def describe(self, op: Op, site: Site, registers: Mapping[Value, Register]) -> None:
        info, tensors = self.info, self._tensors
        if op.origins:
            info.instructions[site] = op.origins
        if isinstance(op, vm.Fail) and (op.comparison or op.check or op.kernel):
            left, right = [str(registers[value]) for value in op.compared] or (None, None)
            check = msgspec.convert(op.check, debug_info.CheckKind) if op.check else None
            launch = str(registers[op.launch]) if op.launch else None
            info.assertions[site] = debug_info.AssertionInfo(
                left, op.comparison, right, check, op.kernel, launch
            )
        elif isinstance(op, vm.Call) and op.kernel:
            bindings = tuple(tensors[number] for number in op.tensors)
            info.dispatches[site] = debug_info.DispatchInfo(
                op.kernel, op.origins, bindings, op.written
            )
        elif isinstance(op, vm.Call) and op.contents:
            lifetime, size, numbers, offsets = op.contents
            held = (replace(tensors[n], offset=_formula(at)) for n, at in zip(numbers, offsets))
            category = msgspec.convert(lifetime, debug_info.Category)
            info.allocations[site] = debug_info.AllocationInfo(
                category, _formula(size), tuple(held)
            )


def location(origin: Origin) -> Location:
    place = FileLocation(origin.file, origin.line, origin.column)
    return NameLocation(origin.layer, place) if origin.layer else place


def _tensor(entry: stream.TensorEntry) -> TensorInfo:
    type, dims = entry.tensor_type, map(_formula, entry.dims)
    assert isinstance(type, Tensor)
    shape = tuple(next(dims) if size is None else size for size in type.shape)
    size, name = _formula(entry.size), entry.label or None
    return TensorInfo(
        type.text, entry.origins, 0, size, shape, entry.is_temporary, name, entry.iteration
    )


def _formula(text: str) -> Formula | None:
    return int(text) if text.isdecimal() else None if text == stream.UNKNOWN else text
