"""A kernel's IR as text, which can be stored and shown, and as ops, which can be run."""

import io
import math
from functools import cached_property
from typing import Self

from msgspec import Struct

from irscope.compiler.backends.interface import MIN_SUBGROUP, workgroup_size
from irscope.emulator.faults import UnevaluableError, unsupported
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import cf, flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.text.kernel_parser import KernelParser, UnknownOp
from irscope.ir.text.printer import Printer
from irscope.ir.text.reading import read_module
from irscope.ir.text.source import Source
from irscope.ir.types import MemRef
from irscope.support.errors import CompileError
from irscope.support.origin import Origins
from irscope.targets import Target

Triple = tuple[int, int, int]
_NO_ACCESS = ("memref.dealloc", "memref.dim", "memref.assume_alignment", "scf.yield")


class KernelIr(Struct, frozen=True):
    """A kernel's last IR before LLVM or SPIR-V."""

    name: str
    text: str
    """Its function, after any globals that it uses. It has no aliases and no locations."""
    origins: tuple[Origins, ...]
    """For each line of the text, where it came from."""
    workgroup_size: Triple
    subgroup_size: int
    architecture: str | None = None
    """The name of its target, such as `sm_80` or `gfx942`."""
    grid: Triple | None = None
    """The workgroups of every launch, if the IR tells them."""
    resources: str = ""
    """The section that holds the data of the text's `dense_resource` constants."""

    @classmethod
    def of(cls, kernel: flow.Kernel, target: Target) -> Self:
        """Return one of our own kernels, at any time after it has been scheduled."""
        printer, resources = Printer(), io.StringIO()
        printer.op(kernel)
        printer.write_resources(resources)
        return cls(
            kernel.name,
            printer.text,
            tuple(printer.line_origins),
            workgroup_size(kernel),
            subgroup_size_of(target),
            target.name,
            resources=resources.getvalue(),
        )


def subgroup_size_of(target: Target) -> int:
    """Return the size that our own kernels count on."""
    return max(target.subgroup_size, MIN_SUBGROUP) if target.is_gpu else 1


class Kernel:
    """The ops of a `KernelIr`. Each has the origins of its line."""

    def __init__(self, ir: KernelIr) -> None:
        """Parse the text, and raise `UnevaluableError` if that cannot be done."""
        self.ir, self.threads = ir, math.prod(ir.workgroup_size)
        parser = KernelParser(Source(ir.text + ir.resources, ir.name))
        try:
            self.module: Module = read_module(parser)
        except UnknownOp as error:
            raise unsupported(error.name, at=error.at) from error
        except CompileError as error:
            message = f"irscope cannot read the kernel's IR: {error.message}"
            raise UnevaluableError(message, at=error.at) from error
        self.function = self.module.body.terminator
        self.names = parser.names
        """The name that the text gives each value, such as `%12`."""
        self.lines: dict[Op, int] = {}
        """The line of each op in the text, from 1."""
        for op in self.module.walk():
            self.lines[op] = line = op.origins[0].line if op.origins else 1
            op.origins = ir.origins[line - 1] if line <= len(ir.origins) else ()

    @cached_property
    def globals(self) -> dict[str, Op]:
        return {op.attributes["symbol"]: op for op in self.module.body.ops[:-1]}

    @cached_property
    def outliving(self) -> set[Value]:
        """The values that are used after a branch has left their block."""
        blocks = (op.block for op in self.function.walk(cf.Branching))
        values = (value for block in blocks for op in block.ops for value in op.results)
        return {value for value in values if any(_is_after(value.block, u) for u in value.users)}


def is_access(op: Op) -> bool:
    """Return whether the op reads or writes a buffer, and does not just describe or pass one."""
    is_view = any(isinstance(value.type, MemRef) for value in op.results)
    has_buffer = any(isinstance(value.type, MemRef) for value in op.operands)
    return has_buffer and not (is_view or op.regions or op.successors or op.known_as in _NO_ACCESS)


def _is_after(block: Block, user: Op) -> bool:
    return all(each.parent is not block for each in (user, *user.ancestors()))
