"""SPIR-V's structured branches and loops. The values that flow through them become phis."""

from collections.abc import Callable

from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code

NO_HINT, DO_NOT_UNROLL = 0, 2


def branch(
    code: Code, condition: Id, then: Callable[[], list[Id]], otherwise: Callable[[], list[Id]]
) -> list[Id]:
    """Emit an if and an else, and return the merged values.

    Each side writes its code and returns what it yields.
    """
    labels, merge = [code.new_id(), code.new_id()], code.new_id()
    code.add("SelectionMerge", merge, NO_HINT)
    code.add("BranchConditional", condition, *labels)
    sides = []
    for label, write in zip(labels, (then, otherwise)):
        code.start_block(label)
        sides.append([(value, code.block) for value in write()])
        code.add("Branch", merge)
    code.start_block(merge)
    return [code.value("Phi", first[0].type, *first, *second) for first, second in zip(*sides)]


def loop(
    code: Code,
    initial: list[Id],
    test: Callable[[list[Id]], Id],
    body: Callable[[], list[Id]],
    hint: int = NO_HINT,
) -> None:
    """Emit a structured loop.

    `test` gets the carried values and says whether to go on; `body` returns the next ones. What
    `test` computed the last time that it ran can be used after the loop.
    """
    header, testing, working, latch, merge = (code.new_id() for _ in range(5))
    before, following = code.block, [code.new_id() for _ in initial]
    code.add("Branch", header)
    code.start_block(header)
    carried = [
        code.value("Phi", first.type, first, before, later, latch)
        for first, later in zip(initial, following)
    ]
    code.add("LoopMerge", merge, latch, hint)
    code.add("Branch", testing)
    code.start_block(testing)
    code.add("BranchConditional", test(carried), working, merge)
    code.start_block(working)
    yielded = body()
    code.add("Branch", latch)
    code.start_block(latch)
    for later, value in zip(following, yielded):  # the phis have named these ids already
        code.add("CopyObject", value.type, later, value)
    code.add("Branch", header)
    code.start_block(merge)
