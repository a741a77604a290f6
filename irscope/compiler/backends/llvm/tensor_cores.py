"""NVIDIA's matrix instructions and asynchronous copies. Pairs of 16-bit floats travel as words."""

from collections.abc import Sequence

from irscope.compiler.backends.llvm.function import Function, Rules
from irscope.compiler.backends.llvm.memory import address
from irscope.ir.core import Op, Value
from irscope.ir.dialects import nvgpu, nvvm, ptx
from irscope.ir.types import I32, INDEX

RULES = Rules()

_SWIZZLE_128 = 1 << 62
_FENCES: dict[type[Op], str] = {
    ptx.BeginMmas: "wgmma.fence.sync.aligned",
    ptx.CommitMmas: "wgmma.commit_group.sync.aligned",
    ptx.ProxyFence: "fence.proxy.async.shared::cta",
}


@RULES.rule
def load_matrices(op: nvgpu.LoadMatrices, code: Function) -> str:
    name = f"@llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{op.count}{'.trans' * op.transpose}.b16"
    pointer = f"{code.pointers[op.buffer]} {address(op.buffer, op.indices, code)}"
    words = _as_vector(code, "i32", op.count, f"{name}({pointer})")
    return code.let(f"bitcast <{op.count} x i32> {words} to {code.type(op.value.type)}")


@RULES.rule
def multiply(op: nvgpu.MmaSync, code: Function) -> str:
    (m, n, k), element = op.shape, op.lhs.shaped.element
    groups = [
        _words(code, op.lhs),
        _words(code, op.rhs),
        _lanes(code, code.typed(op.addend), "float", 4),
    ]
    numbers = iter(range(4 + sum(map(len, groups))))
    registers = ", ".join(
        "{" + ",".join(f"${next(numbers)}" for _ in group) + "}" for group in (groups[2], *groups)
    )
    instruction = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.f32.{element}.{element}.f32 {registers};"
    constraints = ",".join(["=f"] * 4 + ["r"] * len(groups[0] + groups[1]) + ["f"] * 4)
    arguments = ", ".join(argument for group in groups for argument in group)
    return _as_vector(
        code, "float", 4, f'asm sideeffect "{instruction}", "{constraints}"({arguments})'
    )


@RULES.rule
def copy(op: nvgpu.AsyncCopy, code: Function) -> None:
    size = op.source.memref.element.bytes
    places = (op.destination, op.destination_indices), (op.source, op.source_indices)
    arguments = [f"{code.pointers[buffer]} {address(buffer, at, code)}" for buffer, at in places]
    name = f"@llvm.nvvm.cp.async.{'cg' if op.bypasses_l1 else 'ca'}.shared.global.{op.count * size}"
    if op.present:
        present = code.resize(code.names[op.present], INDEX, I32, "zext")
        arguments.append(f"i32 {code.let(f'mul i32 {present}, {size}')}")
        name += ".s"
    code.do(f"call void {name}({', '.join(arguments)})")


@RULES.rule
def commit(op: nvvm.CommitCopies, code: Function) -> None:
    code.do("call void @llvm.nvvm.cp.async.commit.group()")


@RULES.rule
def await_copies(op: nvvm.AwaitCopies, code: Function) -> None:
    code.do(f"call void @llvm.nvvm.cp.async.wait.group(i32 {op.pending})")


@RULES.rule
def multiply_in_warpgroup(op: ptx.WarpgroupMma, code: Function) -> str:
    count, element = op.accumulators.shaped.count, op.lhs.memref.element
    registers = ",".join(f"${number}" for number in range(count))
    instruction = (
        f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{element}.{element} {{{registers}}}, "
        f"${2 * count}, ${2 * count + 1}, 1, 1, 1, {op.transpose_lhs:d}, {op.transpose_rhs:d};"
    )
    operands = _descriptor(code, op.lhs, op.lhs_indices), _descriptor(code, op.rhs, op.rhs_indices)
    return _updating(code, instruction, op.accumulators, *operands)


@RULES.rule
def await_in_warpgroup(op: ptx.AwaitMmas, code: Function) -> str:
    return _updating(code, f"wgmma.wait_group.sync.aligned {op.pending};", op.accumulators)


@RULES.rule
def fence(op: ptx.BeginMmas | ptx.CommitMmas | ptx.ProxyFence, code: Function) -> None:
    code.do(f'call void asm sideeffect "{_FENCES[type(op)]};", "~{{memory}}"()')


def _updating(code: Function, instruction: str, accumulators: Value, *wide: str) -> str:
    """Emit an instruction that changes the accumulators in their registers."""
    count = accumulators.shaped.count
    constraints = ["=f"] * count + list(map(str, range(count))) + ["l"] * len(wide) + ["~{memory}"]
    arguments = ", ".join([*_lanes(code, code.typed(accumulators), "float", count), *wide])
    call = f'asm sideeffect "{instruction}", "{",".join(constraints)}"({arguments})'
    return _as_vector(code, "float", count, call)


def _descriptor(code: Function, buffer: Value, indices: Sequence[Value]) -> str:
    """Return the address in units of 16 bytes, under the distances between panels and between 8
    rows.
    """
    row_units = ptx.PANEL * 2 // 16
    layout = _SWIZZLE_128 | 8 * row_units << 32 | ptx.PANEL * row_units << 16
    start = code.let(f"ptrtoint {code.pointers[buffer]} {address(buffer, indices, code)} to i64")
    units = code.let(f"and i64 {code.let(f'lshr i64 {start}, 4')}, {0x3FFF}")
    return f"i64 {code.let(f'or i64 {units}, {layout}')}"


def _words(code: Function, value: Value) -> list[str]:
    count = value.shaped.count // 2
    words = code.let(f"bitcast {code.typed(value)} to <{count} x i32>")
    return _lanes(code, f"<{count} x i32> {words}", "i32", count)


def _lanes(code: Function, vector: str, element: str, count: int) -> list[str]:
    return [f"{element} {code.let(f'extractelement {vector}, i32 {n}')}" for n in range(count)]


def _as_vector(code: Function, element: str, count: int, call: str) -> str:
    """Return the results of a call that gives a structure."""
    structure, vector = "{" + ", ".join([element] * count) + "}", "poison"
    results = code.let(f"call {structure} {call}")
    for lane in range(count):
        member = code.let(f"extractvalue {structure} {results}, {lane}")
        vector = code.let(
            f"insertelement <{count} x {element}> {vector}, {element} {member}, i32 {lane}"
        )
    return vector
