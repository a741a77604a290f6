"""Lowers ONNX as iree-import-onnx writes it. Importing a module of rules is what registers them."""

from collections.abc import Iterable

from irscope.compiler.frontends.onnx import (  # noqa: F401
    attention,
    contractions,
    contrib,
    control,
    convolutions,
    creation,
    detection,
    indexing,
    losses,
    norms,
    ordering,
    pointwise,
    pooling,
    quantized,
    recurrent,
    reductions,
    resize,
    sequences,
    shapes,
    signals,
    slicing,
)
from irscope.compiler.frontends.onnx.rules import RULES
from irscope.compiler.frontends.onnx.translator import OnnxTranslator
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter


def lower(module: Module, rw: Rewriter) -> None:
    OnnxTranslator(module, rw).translate()


def supported_ops() -> Iterable[str]:
    return sorted(RULES)
