"""The matrix units, with the layouts that NVIDIA's PTX manual and AMD's ISA guides give.

A layout tells, for each element of each lane, its place in the matrix that the lanes hold together.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import as_signed, as_unsigned
from irscope.emulator import copies
from irscope.emulator.buffers import run_of
from irscope.emulator.faults import Fault, place_of, unsupported
from irscope.emulator.machine import Emulator, rule
from irscope.emulator.memory import Access, View
from irscope.emulator.subgroups import lane_ids
from irscope.emulator.vectors import counters, shape_of
from irscope.ir.core import Op, Value
from irscope.ir.dialects import ptx
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import F64, FLOATS, Float, Integer, Scalar, element_of

Layout = tuple[Any, ...]
"""The position along each axis of a matrix, as arrays that broadcast to (element, lane)."""

_WARP, _WAVE, _WARPGROUP = 32, 64, 128
_TF32_BITS = np.uint32(0xFFFFE000)
_COOPERATIVE = re.compile(r"mma_matrix<(\d+)x(\d+)x([su]?)(\w+),")
# fmt: off
_ELEMENTWISE: dict[str, Any] = {
    "addf": np.add, "addi": np.add, "subf": np.subtract, "subi": np.subtract,
    "mulf": np.multiply, "muli": np.multiply, "divf": np.divide, "maxf": np.maximum,
    "minf": np.minimum, "negatef": np.negative, "negates": np.negative,
    "extf": np.asarray, "truncf": np.asarray,
}
# fmt: on


def _grid(count: int, lanes: int) -> tuple[Array, Array]:
    """Return the numbers of the elements and of the lanes, from which layouts are computed."""
    return np.arange(count)[:, None], np.arange(lanes)[None]


def _count(value: Array) -> int:
    return math.prod(value.shape[:-2])


def _matrices(emulator: Emulator, op: Op, value: Array, layout: Layout) -> Array:
    """Return the matrix of each group of lanes, as (workgroup, group, *matrix)."""
    layout = tuple(np.broadcast_arrays(*layout))
    (count, size), threads = layout[0].shape, emulator.lanes[1]
    if threads % size:
        raise Fault(op, f"'{op.known_as}' needs groups of {size} threads, but there are {threads}")
    held = value.reshape(count, *value.shape[-2:])
    held = np.broadcast_to(held, (*held.shape[:2], threads)).reshape(
        count, -1, threads // size, size
    )
    made: Any = np.zeros((*held.shape[1:3], *(axis.max() + 1 for axis in layout)), value.dtype)
    made[..., *layout] = held.transpose(1, 2, 0, 3)
    return np.asarray(made)


def _spread(matrices: Any, layout: Layout, shape: Sequence[int]) -> Array:
    """Return the value in which each lane has its part of the matrices."""
    held = matrices[:, :, *np.broadcast_arrays(*layout)].transpose(2, 0, 1, 3)
    return np.reshape(held, (*shape, len(matrices), -1))


def _numbers(value: Array, element: Scalar, is_unsigned: bool = False) -> Array:
    if isinstance(element, Float):
        return value.astype(np.float64 if element is F64 else np.float32, copy=False)
    return (as_unsigned if is_unsigned else as_signed)(value, element).astype(np.int64)


def _multiply(
    emulator: Emulator, op: Op, operands: Sequence[Array], layouts: Sequence[Layout]
) -> Array:
    """Return `lhs * rhs + addend`, in the layout of the addend."""
    lhs, rhs = (_matrices(emulator, op, *pair) for pair in zip(operands[:2], layouts))
    return _spread(lhs @ rhs, layouts[2], operands[2].shape[:-2]) + operands[2]


def _operands(op: Op, values: Sequence[Array]) -> list[Array]:
    signs = (bool(op.attributes.get(key)) for key in ("unsignedA", "unsignedB", ""))
    return list(map(_numbers, values, (element_of(each.type) for each in op.operands), signs))


@rule("nvgpu.mma.sync")
def _mma_sync(emulator: Emulator, op: KernelOp, given: list[Array]) -> Array:
    operands, layouts = _operands(op, given), []
    if op.attributes.get("tf32Enabled"):
        operands[:2] = ((x.view(np.uint32) & _TF32_BITS).view(np.float32) for x in operands[:2])
    halves = op.attributes["mmaShape"][0] // 8
    for role, value in zip("ABC", given):
        (number, lane), width = _grid(_count(value), _WARP), value.shape[1]
        register, group, within = number // width, lane // 4, lane % 4 * width + number % width
        if role == "B":
            layouts.append((register * 4 * width + within, group))
        else:
            layouts.append((group + register % halves * 8, register // halves * 4 * width + within))
    return _multiply(emulator, op, operands, layouts)


@rule("nvgpu.ldmatrix")
def _ldmatrix(emulator: Emulator, op: KernelOp, view: View, indices: Any) -> Array:
    """Load 8x8 tiles. Eight lanes name the 16-byte rows of each, and each lane gets 4 bytes."""
    (tiles, width), dtype = shape_of(op), numpy_type(view.element)
    addresses = run_of(view, indices, [4 * width], dtype.itemsize)
    rows = emulator.load(op, view, addresses, dtype, lane_ids(emulator) < 8 * tiles)
    column, lane = _grid(4 * width, _WARP)
    matrices = _matrices(emulator, op, rows, (lane // 8, lane % 8, column))
    number = _grid(tiles * width, _WARP)[0]
    place = lane // 4, lane % 4 * width + number % width
    place = place[::-1] if op.attributes.get("transpose") else place
    return _spread(matrices, (number // width, *place), (tiles, width))


@rule("ptx.wgmma")
def _wgmma(emulator: Emulator, op: ptx.WarpgroupMma, *operands: Array) -> Array:
    accumulators, started = operands[-1], list[Access]()
    lhs, rhs = (
        _panel(emulator, op, buffer, indices, size, is_transposed, started)
        for buffer, indices, size, is_transposed in (
            (op.lhs, op.lhs_indices, ptx.PANEL, op.transpose_lhs),
            (op.rhs, op.rhs_indices, 2 * len(accumulators), op.transpose_rhs),
        )
    )
    copies.start(emulator, copies.PRODUCTS, started, lambda lanes: None)
    number, lane = _grid(len(accumulators), _WARPGROUP)
    row = lane // _WARP * 16 + lane % _WARP // 4 + number // 2 % 2 * 8
    layout = row, number // 4 * 8 + lane % 4 * 2 + number % 2
    return _spread(lhs @ rhs.mT, layout, [len(accumulators)]) + accumulators


def _panel(
    emulator: Emulator,
    op: Op,
    buffer: Value,
    indices: Sequence[Value],
    size: int,
    is_transposed: bool,
    started: list[Access],
) -> Array:
    """Return an operand as (workgroup, warpgroup, size, 16), read with the 128-byte swizzle."""
    view, (number, lane) = emulator.values[buffer], _grid(size * 16 // _WARPGROUP, _WARPGROUP)
    own, deep = np.divmod(lane * len(number) + number, 16)
    offsets = own * ptx.PANEL + deep
    if is_transposed:
        offsets = (own // ptx.PANEL * ptx.PANEL + deep) * ptx.PANEL + own % ptx.PANEL
    offsets = offsets[:, None, emulator.thread[0] % _WARPGROUP] * view.element_bytes
    addresses = view.address(emulator.read(indices)) + offsets
    addresses ^= (addresses >> 7 & 7) << 4
    values = emulator.load(op, view, addresses, numpy_type(view.element), None, started)
    return _matrices(emulator, op, values.astype(np.float32), (own, deep))


def _mfma_layouts(op: KernelOp, count: int, accumulators: Array) -> list[Layout]:
    plain = {"cbsz": 0, "abid": 0, "blgp": "none", "negateA": 0, "negateB": 0, "negateC": 0}
    if any(op.attributes.get(key, usual) != usual for key, usual in plain.items()):
        raise unsupported(op.known_as, " with broadcasts or negations", place_of(op))
    side, (number, lane) = op.attributes["m"], _grid(count, _WAVE)
    block, deep = np.divmod(lane // side * count + number, op.attributes["k"])
    # Four rows in a lane, then the lanes, then more rows; f64 has one row in place of four.
    number, run = _grid(_count(accumulators), _WAVE)[0], 1 if accumulators.itemsize == 8 else 4
    rows = (number // run * (_WAVE // side) + lane // side) * run + number % run
    own = lane % side
    return [(block, own, deep), (block, deep, own), (*np.divmod(rows, side), own)]


@rule("amdgpu.mfma")
def _mfma(emulator: Emulator, op: KernelOp, *given: Array) -> Array:
    layouts = _mfma_layouts(op, _count(given[0]), given[2])
    return _multiply(emulator, op, _operands(op, given), layouts)


@rule("amdgpu.sparse_mfma")
def _sparse_mfma(emulator: Emulator, op: KernelOp, *given: Array) -> Array:
    """Multiply by an LHS that holds two of each four elements, and two bits for their places."""
    if len(given[1]) * given[1].itemsize > 16:
        raise unsupported(op.known_as, " in the wider shapes of CDNA4", place_of(op))
    (packed, rhs, addend), places = _operands(op, given), emulator.field(op, "sparse")
    parts, width = places.reshape(-1, *places.shape[-2:]).astype(np.int64), 8 * places.itemsize
    bits = sum(part % (1 << width) << (width * number) for number, part in enumerate(parts))
    positions = counters([len(rhs)])[0]
    lhs = sum(
        np.where(positions == number // 2 * 4 + (bits >> (2 * number) & 3), element, 0)
        for number, element in enumerate(packed)
    )
    layouts = _mfma_layouts(op, len(rhs), addend)
    return _multiply(emulator, op, [np.asarray(lhs), rhs, addend], layouts)


@rule("amdgpu.wmma")
def _wmma(emulator: Emulator, op: KernelOp, *given: Array) -> Array:
    """Multiply as RDNA3 does, where each lane has a whole row of an operand, or as RDNA4 does."""
    size, count, depth = emulator.subgroup_size, _count(given[0]), op.attributes.get("k", 16)
    (number, lane), operands = _grid(count, size), _operands(op, given)
    deep, held = (lane // 16 * count + number) % depth, _grid(256 // size, size)[0]
    row = held * (size // 16) + lane // 16 if count == depth else lane // 16 * len(held) + held
    layouts = (lane % 16, deep), (deep, lane % 16), (row, lane % 16)
    # RDNA3 keeps a 16-bit accumulator in one half of a register.
    used = slice(op.attributes.get("subwordOffset", 0), None, len(given[2]) // len(held))
    made = np.broadcast_to(operands[2], (len(given[2]), *emulator.lanes)).copy()
    made[used] = _multiply(emulator, op, [*operands[:2], operands[2][used]], layouts)
    return made


@rule("amdgpu.transpose_load")
def _transpose_load(emulator: Emulator, op: KernelOp, view: View, indices: Any) -> Array:
    """Load a matrix of 16 columns in each 16 lanes, row by row, and give each lane a column."""
    (count,), dtype = shape_of(op), numpy_type(element_of(op.result.type))
    if element_of(op.result.type).bits not in (8, 16) or emulator.subgroup_size != _WAVE:
        raise unsupported(op.known_as, " in this form", place_of(op))
    rows = emulator.load(op, view, run_of(view, indices, [count], dtype.itemsize), dtype)
    number, lane = _grid(count, 16)
    matrices = _matrices(emulator, op, rows, np.divmod(lane * count + number, 16))
    return _spread(matrices, (number, lane), [count])


def _cooperative(emulator: Emulator, value: Value) -> tuple[Layout, np.dtype[Any]]:
    """Return a layout, which Vulkan leaves to the driver, and the type of the elements."""
    found = _COOPERATIVE.search(value.type.text)
    assert found, value.type
    rows, columns, sign, name = int(found[1]), int(found[2]), found[3], found[4]
    element = FLOATS.get(name) or Integer(int(name[1:]), "u" if sign == "u" else "")
    number, lane = _grid(rows * columns // emulator.subgroup_size, emulator.subgroup_size)
    return np.divmod(lane * len(number) + number, columns), numpy_type(element)


def _cooperative_addresses(
    emulator: Emulator, op: KernelOp, matrix: Value, view: View, indices: Any
) -> Array:
    layout, dtype = _cooperative(emulator, matrix)
    row, column = layout[::-1] if op.attributes.get("transpose") else layout
    offsets = row * op.attributes["leadDimension"] * view.element_bytes + column * dtype.itemsize
    addresses: Array = view.address(indices) + offsets[:, lane_ids(emulator)]
    return addresses


@rule("gpu.subgroup_mma_load_matrix")
def _load_matrix(emulator: Emulator, op: KernelOp, view: View, indices: Any) -> Array:
    addresses = _cooperative_addresses(emulator, op, op.result, view, indices)
    return emulator.load(op, view, addresses, _cooperative(emulator, op.result)[1])


@rule("gpu.subgroup_mma_store_matrix")
def _store_matrix(emulator: Emulator, op: KernelOp, value: Array, view: View, indices: Any) -> None:
    addresses = _cooperative_addresses(emulator, op, op.operands[0], view, indices)
    emulator.store(op, view, addresses, value)


@rule("gpu.subgroup_mma_constant_matrix")
def _constant_matrix(emulator: Emulator, op: KernelOp, value: Array) -> Array:
    layout, dtype = _cooperative(emulator, op.result)
    return np.broadcast_to(value.astype(dtype), (len(layout[0]), *value.shape))


@rule("gpu.subgroup_mma_compute")
def _multiply_matrices(emulator: Emulator, op: KernelOp, *given: Array) -> Array:
    wide = np.int64 if given[2].dtype.kind in "iu" else np.float32
    layouts = [_cooperative(emulator, each)[0] for each in op.operands]
    made = _multiply(emulator, op, [each.astype(wide, copy=False) for each in given], layouts)
    return made.astype(given[2].dtype, copy=False)


@rule("gpu.subgroup_mma_elementwise")
def _elementwise(emulator: Emulator, op: KernelOp, *given: Array) -> Array:
    (function,) = (_ELEMENTWISE[name] for name in op.attributes if name in _ELEMENTWISE)
    made: Array = function(*given)
    return made.astype(_cooperative(emulator, op.result)[1], copy=False)
