"""Finds the ops of the source that a pass changed, to point within a fused op or a kernel."""

from collections import Counter, defaultdict

from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow
from irscope.ir.dialects.builtin import Module
from irscope.support.origin import Origin, Origins

MAX_CHANGED = 4
"""A pass that changes more of a kernel than this has rebuilt it, which points at nothing."""


def narrowed(blamed: Origins, before: Module, after: Module, kernel: str | None = None) -> Origins:
    """Return `blamed`, led by an op within it that differs between the modules, if few do."""
    holders = [
        op
        for op in after.walk()
        if (op.name == kernel if isinstance(op, flow.Kernel) else op.origins[:1] == blamed[:1])
    ]
    symbols = after.symbols()
    holders += [symbols[op.kernel] for op in holders if hasattr(op, "kernel")]
    inner = (op for holder in holders for op in holder.walk() if not op.regions and op.operands)
    old, new = _made_of(before), _made_of(after)
    within = dict.fromkeys(origin for op in inner for origin in op.origins[:1])
    changed = [origin for origin in within if old[origin] != new[origin]]
    if len(changed) > MAX_CHANGED:
        return blamed
    return tuple(dict.fromkeys([*changed[:1], *blamed]))


def _made_of(module: Module) -> defaultdict[Origin, Counter[object]]:
    found = defaultdict[Origin, Counter[object]](Counter)
    for op in module.walk():
        if op.origins and not op.regions:
            found[op.origins[0]][_described(op), *map(_source, op.operands)] += 1
    return found


def _described(op: Op) -> object:
    return op.op_name, str(op.attributes)


def _source(value: Value) -> object:
    return _described(value.owner) if isinstance(value.owner, Op) else value.index
