"""Structured control flow as basic blocks."""

from irscope.compiler.backends.llvm.function import Function, Rules
from irscope.ir.dialects import scf
from irscope.ir.dialects.arith import integer_of

RULES = Rules()


@RULES.rule
def counted_loop(op: scf.For, code: Function) -> None:
    """Emit an `scf.for`.

    The test is at the bottom, which is the form that LLVM would spend a pass reaching.
    """
    type = code.type(op.lower.type)
    lower, upper, step, *initial = code.all(op.operands)
    body, done = code.label("loop", op.body.arguments), code.label("done", op.results)
    first, limit = integer_of(op.lower), integer_of(op.upper)
    if first is not None and limit is not None and first < limit:
        code.jump((body, [lower, *initial]))
    else:
        enters = code.let(f"icmp slt {type} {lower}, {upper}")
        code.branch(enters, (body, [lower, *initial]), (done, initial))
    code.begin(body)
    carried = code.block(op.body)
    counter = code.let(f"add nsw {type} {code.names[op.counter]}, {step}")
    repeats = code.let(f"icmp slt {type} {counter}, {upper}")
    code.branch(repeats, (body, [counter, *carried]), (done, carried))
    code.begin(done)


@RULES.rule
def conditional(op: scf.If, code: Function) -> None:
    arms = [(code.label("arm"), block) for region in op.regions for block in region.blocks]
    done = code.label("done", op.results)
    otherwise = arms[1][0] if len(arms) > 1 else done
    code.branch(code.names[op.condition], (arms[0][0], ()), (otherwise, ()))
    for label, block in arms:
        code.begin(label)
        code.jump((done, code.block(block)))
    code.begin(done)


@RULES.rule
def while_loop(op: scf.While, code: Function) -> None:
    test, body = code.label("test", op.before.arguments), code.label("loop", op.after.arguments)
    done = code.label("done", op.results)
    code.jump((test, code.all(op.initial)))
    code.begin(test)
    condition, *values = code.block(op.before)
    code.branch(condition, (body, values), (done, values))
    code.begin(body)
    code.jump((test, code.block(op.after)))
    code.begin(done)
