"""A pass that is wrong on purpose, put at a random place in the pipeline."""

import random
from contextlib import contextmanager
from unittest import mock

from irscope.compiler import pipeline
from irscope.compiler.passes import Pass
from irscope.ir.dialects import arith, flow, linalg, math
from irscope.ir.text.reading import parse_module

_VICTIMS = (arith.AddF, arith.SubF, arith.MulF, arith.DivF, math.Exp, math.Erf, math.Rsqrt)


class Plant(Pass, name="plant"):
    """Bends the result of one op. A layer norm would undo scaling or shifting it."""

    seed: int
    places: list = []
    """Gains the origin of that op, and the name of its kernel if it has one yet."""

    def run(self, module, rw):
        ops = [op for op in module.walk() if isinstance(op, _VICTIMS) and op.origins]
        ops = [op for op in ops if op.enclosing(linalg.Generic) or op.enclosing(flow.Kernel)]
        op = random.Random(self.seed).choice([op for op in ops if not _is_a_total(op)])
        users, type = list(op.result.users), op.result.type
        bent = rw.after(op)(math.Tanh, op.result)
        wrong = rw(arith.AddF, op.result, rw(arith.MulF, bent, rw.constant(0.5, type)))
        for user in users:
            rw.set_operands(user, [wrong if each is op.result else each for each in user.operands])
        kernel = op.enclosing(flow.Kernel)
        self.places.append((op.origins[0], kernel and kernel.name))


def _is_a_total(op):
    """Changing one would make the result depend on the order of a reduction."""
    nest = op.enclosing(linalg.Generic)
    return nest and any(each in nest.body.arguments[len(nest.inputs) :] for each in op.operands)


def holders(path, name):
    """For the origin of each op of a file, that of the function's op which it lies in."""
    tops = [
        op
        for function in parse_module(path.read_text(), name).body.ops
        for op in function.walk()
        if op.parent_op is function
    ]
    return {
        inner.origins[0]: op.origins[0]
        for op in tops
        for inner in (op, *op.walk())
        if inner.origins
    }


@contextmanager
def planted(phase, seed):
    """In `kernels` it comes before legalizing, and in `input` after lowering."""
    plant, original = Plant(seed), pipeline.phase_passes

    def phase_passes(name, options):
        passes = original(name, options)
        if name == phase:
            names = [each.name for each in passes]
            first = len(passes) if name == "input" else 0
            last = names.index("check-limits") if name == "kernels" else len(passes)
            passes.insert(random.Random(seed).randint(first, last), plant)
        return passes

    with mock.patch.object(pipeline, "phase_passes", phase_passes):
        yield plant
