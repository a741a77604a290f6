"""A CUDA kernel: its parameters, its shared memory, and how its threads meet."""

from irscope.compiler.backends.interface import (
    constant_count,
    read_only_bindings,
    shared_bytes,
)
from irscope.compiler.backends.llvm import tensor_cores
from irscope.compiler.backends.llvm.codegen import Machine
from irscope.compiler.backends.llvm.common import COMMON
from irscope.compiler.backends.llvm.function import SYMBOL, Function, Rules
from irscope.ir.core import Op
from irscope.ir.dialects import flow, gpu, math, memref
from irscope.ir.dialects.ptx import WarpgroupMma
from irscope.ir.types import I32, INDEX
from irscope.targets import Target

RULES = Rules(COMMON | tensor_cores.RULES)

_GLOBAL, _SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
_SWIZZLE_BYTES = 1024  # `wgmma` repeats its pattern at this distance, counted from address 0
_REGISTERS: dict[type[Op], str] = {gpu.ThreadId: "tid", gpu.BlockId: "ctaid", gpu.GridDim: "nctaid"}


def machine(kernel: flow.Kernel, target: Target) -> Machine:
    """Return LLVM's name and features for the GPU. PTX 7.8 is the oldest that knows every target up
    to sm_90, and 8.7 the oldest that knows both later ones.
    """
    if kernel.walk(WarpgroupMma):
        return Machine("nvptx64-nvidia-cuda", "sm_90a", "+ptx80")
    version = "+ptx87" if target.compute_capability >= 100 else "+ptx78"
    return Machine("nvptx64-nvidia-cuda", target.architecture, version)


def emit(kernel: flow.Kernel, target: Target) -> str:
    parameters = [
        f"{_GLOBAL} noalias{' readonly' * read_only} align 16 %binding{number}"
        for number, read_only in enumerate(read_only_bindings(kernel))
    ]
    parameters += [f"i32 %word{number}" for number in range(constant_count(kernel))]
    threads = ",".join(map(str, kernel.workgroup_size))
    bounds = f'"nvvm.reqntid"="{threads}"'
    if kernel.max_registers:
        bounds += f' "nvvm.maxnreg"="{kernel.max_registers}"'
    lines = [
        f"@shared_memory = external addrspace(3) global [0 x i8], align {_SWIZZLE_BYTES}",
        "",
        f"define ptx_kernel void @{SYMBOL}({', '.join(parameters)}) #0 {{",
        Function(kernel, RULES, _GLOBAL).body(),
        "  ret void",
        "}",
        "",
        f'attributes #0 = {{ convergent nounwind "no-builtins" {bounds} }}',
    ]
    return "\n".join(lines) + "\n"


@RULES.rule
def shared(op: memref.Alloc, code: Function) -> str:
    offset = code.shared_bytes
    code.shared_bytes += shared_bytes(op.buffer.memref)
    code.pointers[op.buffer] = _SHARED
    return code.let(f"getelementptr i8, {_SHARED} @shared_memory, i32 {offset}")


@RULES.rule
def position(op: gpu.ThreadId | gpu.BlockId | gpu.GridDim, code: Function) -> str:
    known = ""
    if isinstance(op, gpu.ThreadId):
        known = f"range(i32 0, {code.kernel.workgroup_size[gpu.AXES.index(op.axis)]}) "
    name = code.let(f"call {known}i32 @llvm.nvvm.read.ptx.sreg.{_REGISTERS[type(op)]}.{op.axis}()")
    return code.resize(name, I32, INDEX, "zext")


@RULES.rule
def exp2(op: math.Exp2, code: Function) -> str:
    return code.let(f'call float asm "ex2.approx.ftz.f32 $0, $1;", "=f,f"({code.typed(op.input)})')


@RULES.rule
def barrier(op: gpu.Barrier, code: Function) -> None:
    code.do("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)")


@RULES.rule
def shuffle(op: gpu.Shuffle, code: Function) -> None:
    type, offset = code.type(op.value.type), code.names[op.offset]
    if type not in ("i32", "float"):
        op.fail(f"moves 32-bit values, not {op.value.type}")
    intrinsic = f"@llvm.nvvm.shfl.sync.bfly.{'i32' if type == 'i32' else 'f32'}"
    code.names[op.output] = code.let(
        f"call {type} {intrinsic}(i32 -1, {code.typed(op.value)}, i32 {offset}, i32 31)"
    )
    if op.valid.users:
        lane = code.let("call i32 @llvm.nvvm.read.ptx.sreg.laneid()")
        source = code.let(f"xor i32 {lane}, {offset}")
        code.names[op.valid] = code.let(f"icmp ult i32 {source}, {code.names[op.width]}")
