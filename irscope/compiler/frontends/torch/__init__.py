"""Lowers the torch dialect. Importing a module of rules is what registers them."""

from collections.abc import Iterable

from irscope.compiler.frontends.torch import (  # noqa: F401
    activations,
    attention,
    contractions,
    control,
    convolutions,
    creation,
    distances,
    fourier,
    gradients,
    indexing,
    joins,
    losses,
    matrices,
    norms,
    numbers,
    ordering,
    pointwise,
    pooling,
    quantized,
    random,
    recurrent,
    reductions,
    resampling,
    scatters,
    transformers,
    views,
)
from irscope.compiler.frontends.torch.rules import RULES
from irscope.compiler.frontends.torch.translator import TorchTranslator
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter


def lower(module: Module, rw: Rewriter) -> None:
    TorchTranslator(module, rw).translate()


def supported_ops() -> Iterable[str]:
    return sorted(RULES)
