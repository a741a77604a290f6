"""The dialects that models arrive in, and the one message for ops that nothing lowers."""

import importlib
from typing import ClassVar

from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.func import Function
from irscope.ir.other_dialects import advice_for_ops
from irscope.ir.text.unknown_ops import describe_unsupported
from irscope.support.errors import CompileError
from irscope.support.origin import Origin

OWN_DIALECTS = {
    *("builtin", "func", "util", "ml_program", "scf", "cf", "check", "hal", "flow"),
    *("arith", "math", "complex", "affine", "tensor", "memref", "linalg", "iree_linalg_ext"),
    *("iree_encoding", "iree_tensor_ext"),
}


def _dialect(op: Op) -> str:
    return op.op_name.partition(".")[0]


class FrontEnd(Pass):
    """Calls `lower(module, rw)` of a Python module, which loads only if the program needs it."""

    lowering: ClassVar[str]
    prefixes: ClassVar[tuple[str, ...]]
    """Of the names of the ops that it lowers."""

    def is_needed_by(self, op: Op) -> bool:
        return op.known_as.startswith(self.prefixes)

    def run(self, module: Module, rw: PassRewriter) -> None:
        if any(map(self.is_needed_by, module.walk())):
            importlib.import_module(f"irscope.compiler.frontends.{self.lowering}").lower(module, rw)


class LowerStableHLO(FrontEnd, name="lower-stablehlo"):
    lowering = "stablehlo"
    prefixes = ("stablehlo.", "chlo.", "mhlo.", "sdy.", "shape.", "check.expect_close")


class LowerOnnx(FrontEnd, name="lower-onnx"):
    lowering = "onnx"
    prefixes = ("onnx.",)


class LowerTorch(FrontEnd, name="lower-torch"):
    lowering = "torch"
    prefixes = ("torch.", "torch_c.")

    def is_needed_by(self, op: Op) -> bool:
        """A function that only returns its arguments has torch's types and none of its ops."""
        if isinstance(op, Function) and "!torch." in op.signature.text:
            return True
        return op.op_name.startswith(self.prefixes)


class LowerComposites(FrontEnd, name="lower-composites"):
    """Lower softmax, attention, sorts, scans and FFT stages as those of the frameworks are."""

    lowering = "composites"
    prefixes = (
        "linalg.softmax",
        *("iree_linalg_ext.attention", "iree_linalg_ext.online_attention", "iree_linalg_ext.fft"),
        *("iree_linalg_ext.scan", "iree_linalg_ext.sort", "iree_linalg_ext.topk_v2"),
    )


FRONT_ENDS: list[FrontEnd] = [LowerStableHLO(), LowerOnnx(), LowerTorch()]


class CheckSupport(Pass, name="check-support"):
    """Fail, naming them all, if ops are left that no later pass takes."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        if left := [op for op in module.walk() if _dialect(op) not in OWN_DIALECTS]:
            raise unsupported(left)


def unsupported(ops: list[Op]) -> CompileError:
    lines: dict[str, list[int]] = {}
    places: list[Origin] = []
    for op in ops:
        origins = next((each.origins for each in (op, *op.ancestors()) if each.origins), ())
        places += origins[:1]
        numbers = lines.setdefault(op.known_as, [])
        numbers += [origin.line for origin in origins[:1] if origin.line not in numbers]
    return CompileError(
        describe_unsupported(lines),
        at=places[0] if places else None,
        hint=advice_for_ops((op.op_name for op in ops), places[0].file if places else ""),
    )
