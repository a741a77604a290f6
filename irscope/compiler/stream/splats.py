"""Tensors of one repeated value. A device fills them, if the value has at most 32 bits."""

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import fresh_name, host_code, host_ops
from irscope.compiler.stream.scalars import Scalars
from irscope.ir.affine import AffineMap
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Elements
from irscope.ir.numbers import bits_of
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Scalar, Tensor

MAX_STORED_SIZE = 4096
"""A constant splat of up to this many bytes costs less to keep than to fill on each call."""


class OutlineWideSplats(Pass, name="outline-wide-splats"):
    """Make large constant splats at run time, and by a kernel where no fill can."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        taken = set(module.symbols())
        kernels: dict[Scalar, str] = {}
        for host in host_code(module):
            scalars = Scalars(host, rw)
            for op in host_ops(host):
                splat = _as_splat(op, scalars)
                if splat is None or _is_fillable(splat.value):
                    continue
                type = splat.output.tensor
                if type.element not in kernels:
                    name = kernels[type.element] = fresh_name(f"splat_{type.element}", taken)
                    _add_kernel(name, type.element, rw.before(splat).at_end(module.body))
                rw.before(splat)
                count = scalars.product(tensor.mixed(type.shape, splat.dynamic_sizes))
                arguments, kernel = [count, splat.value], kernels[type.element]
                rw.replace(
                    splat,
                    rw(flow.Dispatch, arguments, (), splat.dynamic_sizes, kernel=kernel, type=type),
                )


def _as_splat(op: Op, scalars: Scalars) -> tensor.Splat | None:
    if isinstance(op, arith.Constant) and isinstance(op.value, Elements):
        number, type = op.value.splat, op.output.tensor
        if number is not None and type.count * type.element.bytes > MAX_STORED_SIZE:
            rw = scalars.rw.before(op)
            made = rw.create(tensor.Splat, rw.constant(number, type.element), type=type)
            rw.replace(op, made.output)
            return made
    return op if isinstance(op, tensor.Splat) else None


def _is_fillable(value: Value) -> bool:
    assert isinstance(value.type, Scalar)
    if value.type.bits <= 32:
        return True
    number = arith.constant_of(value)
    return number is not None and len({*divmod(bits_of(number, value.type), 1 << 32)}) == 1


def _add_kernel(name: str, element: Scalar, rw: Rewriter) -> None:
    body, payload, type = Block([INDEX, element]), Block([element]), Tensor((None,), element)
    count, value = body.arguments
    rw.create(flow.Kernel, name=name, bindings=1, shared_loops=1, regions=[body])
    rw.at_end(payload).create(linalg.Yield, [value])
    empty = rw.at_end(body)(tensor.Empty, [count], type=type)
    maps, iterators = [AffineMap.identity(1)], ["parallel"]
    filled = rw(
        linalg.Generic, (), [empty], maps=maps, iterators=iterators, regions=[payload], type=type
    )
    rw.create(flow.Write, filled, binding=0)
    rw.create(flow.Return)
