"""A CPU kernel: one function that the device calls for each workgroup."""

from irscope.compiler.backends.interface import constant_count, read_only_bindings
from irscope.compiler.backends.llvm.codegen import Machine
from irscope.compiler.backends.llvm.common import COMMON
from irscope.compiler.backends.llvm.function import SYMBOL, Function, Rules
from irscope.ir.dialects import flow, gpu
from irscope.ir.types import I16, I32, INDEX
from irscope.targets import Target

RULES = Rules(COMMON)

# Byte offsets in the state of a dispatch. That of a workgroup begins with its id.
_COUNTS, _CONSTANTS, _BINDINGS = 12, 24, 32


def machine(target: Target) -> Machine:
    return Machine(f"{target.machine}-unknown-unknown-elf", target.architecture, target.features)


def emit(kernel: flow.Kernel, target: Target) -> str:
    """Return a kernel as LLVM IR. The body is a function of its own until it is inlined, as only
    parameters can be noalias.
    """
    parameters, loads = ["ptr %dispatch", "ptr %workgroup"], []
    for number, read_only in enumerate(read_only_bindings(kernel)):
        parameters.append(f"ptr noalias{' readonly' * read_only} align 64 %binding{number}")
        loads += _load(f"%binding{number}", "ptr", "%bindings", 8 * number)
    for number in range(constant_count(kernel)):
        parameters.append(f"i32 %word{number}")
        loads += _load(f"%word{number}", "i32", "%words", 4 * number)
    function = Function(kernel, RULES)
    function.lacks_extremes = target.machine == "x86_64"
    function.has_truncating_stores = target.machine == "x86_64" and target.vector_bits == 512
    lines = [
        f"define internal void @body({', '.join(parameters)}) alwaysinline #0 {{",
        function.body(),
        "  ret void",
        "}",
        "",
        f"define hidden i32 @{SYMBOL}(ptr %environment, ptr %dispatch, ptr %workgroup) #0 {{",
        *_load("%words", "ptr", "%dispatch", _CONSTANTS),
        *_load("%bindings", "ptr", "%dispatch", _BINDINGS),
        *loads,
        f"  call void @body({', '.join(parameters)})",
        "  ret i32 0",
        "}",
        "",
        # Left alone, LLVM splits 512-bit vectors in two on most processors that have them.
        f'attributes #0 = {{ nounwind "no-builtins" "prefer-vector-width"="{target.vector_bits}"'
        f' "min-legal-vector-width"="{target.vector_bits}" }}',
    ]
    return "\n".join(lines) + "\n"


@RULES.rule
def position(op: gpu.BlockId | gpu.GridDim, code: Function) -> str:
    state, start = ("%workgroup", 0) if isinstance(op, gpu.BlockId) else ("%dispatch", _COUNTS)
    type = I16 if op.axis == "z" else I32
    field = code.let(f"getelementptr i8, ptr {state}, i32 {start + 4 * gpu.AXES.index(op.axis)}")
    return code.resize(code.let(f"load {type}, ptr {field}"), type, INDEX, "zext")


def _load(name: str, type: str, base: str, offset: int) -> list[str]:
    return [
        f"  {name}.at = getelementptr i8, ptr {base}, i32 {offset}",
        f"  {name} = load {type}, ptr {name}.at",
    ]
