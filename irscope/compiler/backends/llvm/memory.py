"""Buffers, and every way of reading and writing them."""

from collections.abc import Sequence

from irscope.compiler.backends.llvm.function import Function, Rules
from irscope.ir.core import Value
from irscope.ir.dialects import flow, memref, vector
from irscope.ir.types import F32, F64, I64, Integer, Type, like

RULES = Rules()


@RULES.rule
def binding(op: flow.Buffer, code: Function) -> str:
    code.pointers[op.buffer] = code.binding_pointer
    return f"%binding{op.binding}"


@RULES.rule
def stack(op: memref.Alloca, code: Function) -> str:
    buffer, name = op.buffer.memref, code.fresh("%stack")
    if not buffer.is_static:
        op.fail(f"of {buffer} has a size that is known only at run time")
    element = code.type(_stored(code, buffer.element))
    code.prologue.append(f"  {name} = alloca [{buffer.count} x {element}], align 64")
    code.pointers[op.buffer] = "ptr"
    return name


@RULES.rule
def load(op: memref.Load | vector.Load, code: Function) -> str:
    stored = _stored(code, op.value.type)
    pointer = f"{code.pointers[op.buffer]} {address(op.buffer, op.indices, code)}"
    name = code.let(f"load {code.type(stored)}, {pointer}, align {_alignment(op, code)}")
    return code.resize(name, stored, op.value.type, "zext")


@RULES.rule
def store(op: memref.Store | vector.Store, code: Function) -> None:
    pointer = f"{code.pointers[op.buffer]} {address(op.buffer, op.indices, code)}"
    code.do(f"store {_to_store(code, op.value)}, {pointer}, align {_alignment(op, code)}")


@RULES.rule
def prefetch(op: memref.Prefetch, code: Function) -> None:
    code.do(
        f"call void @llvm.prefetch(ptr {address(op.buffer, op.indices, code)}, i32 0, i32 2, i32 1)"
    )


@RULES.rule
def masked_load(op: vector.MaskedLoad | vector.Gather, code: Function) -> str:
    stored = _stored(code, op.value.type)
    intrinsic = "gather" if isinstance(op, vector.Gather) else "load"
    arguments = f"{_lanes(op, code)}, {code.typed(op.mask)}, {_to_store(code, op.otherwise)}"
    name = code.let(f"call {code.type(stored)} @llvm.masked.{intrinsic}({arguments})")
    return code.resize(name, stored, op.value.type, "zext")


@RULES.rule
def masked_store(op: vector.MaskedStore | vector.Scatter, code: Function) -> None:
    intrinsic = "scatter" if isinstance(op, vector.Scatter) else "store"
    may_truncate = code.has_truncating_stores and code.element(op.value.type) not in (F32, F64)
    mask = _opaque(op.mask, code) if may_truncate else code.typed(op.mask)
    arguments = f"{_to_store(code, op.value)}, {_lanes(op, code)}, {mask}"
    code.do(f"call void @llvm.masked.{intrinsic}({arguments})")


def _opaque(mask: Value, code: Function) -> str:
    """Return a mask as a typed operand whose lanes LLVM cannot know while it compiles.

    LLVM 22.1.0 merges a truncation into a masked store. If it then finds that the mask has one
    lane, it stores that lane at its width before the truncation, over the next elements
    (llvm-project issue 179489). An empty `asm` hides the mask, and adds no instruction of its own.
    """
    type, bits = code.type(mask.type), Integer(mask.shaped.count)
    word = code.resize(code.let(f"bitcast {code.typed(mask)} to {bits}"), bits, I64, "zext")
    hidden = code.let(f'call i64 asm "", "=r,0"(i64 {word}) memory(none)')
    lanes = code.resize(hidden, I64, bits, "zext")
    return f"{type} {code.let(f'bitcast {bits} {lanes} to {type}')}"


def address(buffer: Value, indices: Sequence[Value], code: Function) -> str:
    if not indices:
        return code.names[buffer]
    row = code.type(_stored(code, buffer.memref.element))
    for size in reversed(buffer.memref.shape[1:]):
        row = f"[{size} x {row}]"
    base = f"{code.pointers[buffer]} {code.names[buffer]}"
    return code.let(f"getelementptr {row}, {base}, {', '.join(map(code.typed, indices))}")


def _lanes(op: vector.VectorAccess, code: Function) -> str:
    """Return the argument that tells a masked intrinsic where its lanes lie."""
    type, name = code.pointers[op.buffer], address(op.buffer, op.indices, code)
    if not isinstance(op, vector.Gather | vector.Scatter):
        return f"{type} align {_alignment(op, code)} {name}"
    element = _stored(code, op.buffer.memref.element)
    name = code.let(f"getelementptr {code.type(element)}, {type} {name}, {code.typed(op.offsets)}")
    return f"<{op.offsets.shaped.count} x {type}> align {code.element(element).bytes} {name}"


def _alignment(op: memref.Access, code: Function) -> int:
    known = op.alignment if isinstance(op, vector.VectorAccess) else None
    return known or code.element(op.buffer.type).bytes


def _stored(code: Function, type: Type) -> Type:
    """Return the type that a value has in memory.

    In memory each element takes whole bytes, where LLVM would pack a vector of `i1`.
    """
    element = code.element(type)
    return type if element.bits == 8 * element.bytes else like(type, Integer(8 * element.bytes))


def _to_store(code: Function, value: Value) -> str:
    stored = _stored(code, value.type)
    return f"{code.type(stored)} {code.resize(code.names[value], value.type, stored, 'zext')}"
