"""`linalg.softmax`, and IREE's attention, sort, scan and FFT, lowered as the frameworks' are."""

from irscope.compiler.frontends.composites import along_axes, attention
from irscope.compiler.frontends.composites.rules import RULES, apply_rule
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter

__all__ = ["along_axes", "attention", "lower"]


def lower(module: Module, rw: Rewriter) -> None:
    for op in module.walk():
        if type(op) in RULES:
            apply_rule(op, rw.before(op))
