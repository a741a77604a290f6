"""The `merge-equal-kernels` pass."""

from collections.abc import Container, Hashable

from irscope.compiler.cleanup.cse import block_structure
from irscope.compiler.flow.limits import Limits
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects import arith, cf, flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32

_SCALING = arith.AddF | arith.SubF | arith.MulF | arith.DivF
MIN_TO_GENERALIZE = 3

Callers = dict[str, list[flow.Dispatch]]


class MergeEqualKernels(Pass, name="merge-equal-kernels", optional=True):
    """Keep one of each kernel, so that the layers of a model are compiled once."""

    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        callers: Callers = {}
        for dispatch in module.walk(flow.Dispatch):
            callers.setdefault(dispatch.kernel, []).append(dispatch)
        families: dict[Hashable, dict[flow.Kernel, list[arith.Constant]]] = {}
        for kernel in module.body.ops:
            if isinstance(kernel, flow.Kernel):
                scales = _scales(kernel)
                families.setdefault(_key(kernel, set(scales)), {})[kernel] = scales
        for family in families.values():
            variants: dict[Hashable, list[flow.Kernel]] = {}
            for kernel, scales in family.items():
                variants.setdefault(tuple(map(_number, scales)), []).append(kernel)
            if len(variants) >= MIN_TO_GENERALIZE and self._generalize(family, callers, rw):
                variants = {None: list(family)}
            for first, *others in variants.values():
                for kernel in others:
                    for dispatch in callers.get(kernel.name, ()):
                        rw.update(dispatch, kernel=first.name)
                    rw.erase(kernel)

    def _generalize(
        self, family: dict[flow.Kernel, list[arith.Constant]], callers: Callers, rw: Rewriter
    ) -> bool:
        """Pass the first kernel the constants that differ, as those of quantized layers do."""
        first = next(iter(family))
        differing = [same for same in zip(*family.values()) if len(set(map(_number, same))) > 1]
        if len(first.body.arguments) + len(differing) > self.limits.fused_scalars:
            return False
        for kernel, constants in zip(family, zip(*differing)):
            for dispatch in callers.get(kernel.name, ()):
                passed = [rw.before(dispatch).clone(op, {}).result for op in constants]
                rw.update(dispatch, arguments=[*dispatch.arguments, *passed])
        for constant, *_ in differing:
            rw.replace(constant, first.body.add_argument(F32))
        return True


def _scales(kernel: flow.Kernel) -> list[arith.Constant]:
    """Return the constants that no later pass gains by knowing."""
    floats = (op for op in kernel.walk(arith.Constant) if op.result.type is F32)
    return [op for op in floats if all(isinstance(user, _SCALING) for user in op.result.users)]


def _number(constant: arith.Constant) -> Hashable:
    number: Hashable = constant.attributes["value"]
    return number


def _key(kernel: flow.Kernel, free: Container[Op]) -> Hashable:
    """Return a key that equal kernels share. Assertions differ by line, since failures name it."""
    settings = frozenset(item for item in kernel.attributes.items() if item[0] != "sym_name")
    sites = tuple(op.origins for op in kernel.walk(cf.Assert))
    return settings, sites, block_structure(kernel.body, {}, free)
