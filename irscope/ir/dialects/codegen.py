"""The ops within kernels on their way to LLVM or SPIR-V, which are run and never compiled.

Their syntax moves from release to release, so `ir/text/kernel_parser.py` reads them all alike.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.dialects.func import Yielding
from irscope.ir.fields import block, operands, results
from irscope.ir.types import MemRef, Shape


class LaidOut(MemRef, frozen=True):
    """A `memref` as other compilers have them."""

    strides: Shape | None = None
    """In elements; None where it is dense."""
    element_shape: tuple[int, ...] = ()
    """The shape of each element, if those are vectors."""

    @cached_property
    def text(self) -> str:
        element = "".join(f"{size}x" for size in self.element_shape) + self.element.text
        body = self._body.removesuffix(self.element.text)
        body += f"vector<{element}>" if self.element_shape else element
        if self.strides is not None:
            strides = ", ".join("?" if each is None else str(each) for each in self.strides)
            body += f", strided<[{strides}]>"
        return f"memref<{body}{', #gpu.address_space<workgroup>' if self.shared else ''}>"


class Slot(Struct, frozen=True):
    """Stands for an operand among the things that an op's text lists."""

    operand: int


@define("codegen.op")
class KernelOp(Op):
    """Any op of `kernel_parser.RESULTS`. Its attributes are plain numbers, words and lists.

    What the text gives under a keyword is the attribute of that name, and a bare keyword is True.
    """

    inputs = operands()
    outputs = results()

    @property
    def known_as(self) -> str:
        name: str = self.attributes["op"]
        return name

    def items(self, values: Sequence[Any]) -> list[Any]:
        """Return what the text lists with no keyword, with `values` in place of the operands."""
        return [_filled(item, values) for item in self.attributes["items"]]

    def field(self, name: str, values: Sequence[Any], default: Any = None) -> Any:
        """Return what the text gives under a keyword, with `values` in place of the operands."""
        return _filled(self.attributes.get(name, default), values)


def _filled(item: Any, values: Sequence[Any]) -> Any:
    if isinstance(item, Slot):
        return values[item.operand]
    return [_filled(part, values) for part in item] if isinstance(item, tuple) else item


@define("codegen.yield")
class Yield(Yielding):
    pass


@define("codegen.mask")
class Masked(Op):
    """`vector.mask`. Its operands are the mask, and perhaps what the rest of its result holds."""

    inputs = operands()
    outputs = results()
    body = block()


@define("codegen.on_buffers")
class OnBuffers(Op):
    """A structured op on buffers, which it holds as the same op on tensors."""

    inputs = operands()
    """The last are the outputs, one for each value that the body yields."""
    body = block()

    @property
    def known_as(self) -> str:
        return self.body.ops[0].known_as
