"""Checks ops against their declarations, and values against the rules of SSA."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from irscope.ir.core import Block, Op, Region, Trait, Value
from irscope.ir.fields import ValueField
from irscope.ir.types import Type

T = TypeVar("T")


def verify(root: Op) -> None:
    """Raise a `CompileError` at the first op at fault."""
    _verify_op(root, set(), set())


def _verify_op(op: Op, visible: set[Value], accepted: set[object]) -> None:
    """`accepted` has each kind of op with the types that it has passed with, as most repeat."""
    for position, value in enumerate(op.operands):
        if value not in visible:
            op.fail(f"uses operand {position} where it is not yet, or not always, defined")
    types = [value.type for value in (*op.operands, *op.results)]
    if (signature := (type(op), op.segments, len(op.results), *types)) not in accepted:
        _check_counts(op)
        _check_types(op)
        accepted.add(signature)
    _check_parts(op)
    inner = set() if Trait.ISOLATED in op.traits else visible
    for region in op.regions:
        walk_dominators(region, partial(_verify_block, op, inner, accepted), inner.discard)
    op.verify()


def walk_dominators(
    region: Region, enter: Callable[[Block], list[T]], forget: Callable[[T], object]
) -> None:
    """Enter each block after those that dominate it.

    What `enter` returns is forgotten once the blocks that it dominates are done. This does not
    recurse, since the tree can be as deep as it is long.
    """
    children = dominated_blocks(region)
    work: list[Block | list[T]] = [*region.blocks[:1]]
    while work:
        if isinstance(item := work.pop(), Block):
            work += [enter(item), *children.get(item, ())]
        else:
            for each in item:
                forget(each)


def _verify_block(
    owner: Op, visible: set[Value], accepted: set[object], block: Block
) -> list[Value]:
    defined = list(block.arguments)
    visible.update(defined)
    ends = block.last is not None and Trait.TERMINATOR in block.last.traits
    if not ends and Trait.NO_TERMINATOR not in owner.traits:
        owner.fail("has a block that does not end in a terminator", "add a return or a yield")
    for op in block.ops:
        if op.next is not None and Trait.TERMINATOR in op.traits:
            op.fail("must be the last op of its block")
        _verify_op(op, visible, accepted)
        visible.update(op.results)
        defined += op.results
    return defined


def reachable_blocks(region: Region) -> list[Block]:
    """Return a region's blocks in reverse postorder: each comes after those that dominate it."""
    order: list[Block] = []
    seen = {region.entry}
    stack = [(region.entry, list(_successors(region.entry)))]
    while stack:
        _, pending = stack[-1]
        if not pending:
            order.append(stack.pop()[0])
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(_successors(successor))))
    return order[::-1]


def dominated_blocks(region: Region) -> dict[Block, list[Block]]:
    """Return the dominator tree, as each block's children."""
    if len(region.blocks) <= 1:
        return {}
    order = reachable_blocks(region)
    rank = {block: position for position, block in enumerate(order)}
    parents = {region.entry: region.entry}

    def meet(first: Block, second: Block) -> Block:
        while first is not second:
            if rank[first] > rank[second]:
                first = parents[first]
            else:
                second = parents[second]
        return first

    before = None
    while before != parents:
        before = parents.copy()
        for block in order:
            for successor in _successors(block):
                parents[successor] = meet(block, parents.get(successor, block))
    children: dict[Block, list[Block]] = {}
    for block in order[1:]:
        children.setdefault(parents[block], []).append(block)
    return children


def _successors(block: Block) -> tuple[Block, ...]:
    return block.last.successors if block.last else ()


def _check_counts(op: Op) -> None:
    definition = op.definition
    if op.segments is None:
        _check_count(op, "operands", len(op.operands), definition.operands)
    elif len(op.segments) != len(definition.operands) or sum(op.segments) != len(op.operands):
        op.fail(f"has {len(op.operands)} operands, but its segments are {list(op.segments)}")
    _check_count(op, "results", len(op.results), definition.results)


def _check_parts(op: Op) -> None:
    definition = op.definition
    extra_regions = len(op.regions) - len(definition.regions)
    if extra_regions < 0 or (extra_regions and not op.has_more_regions):
        op.fail(f"needs {len(definition.regions)} regions, not {len(op.regions)}")
    if len(op.successors) < len(definition.successors):
        op.fail(f"needs {len(definition.successors)} successors, not {len(op.successors)}")
    for declared, region in zip(definition.regions, op.regions):
        if declared.single_block and len(region.blocks) != 1:
            op.fail(f"needs exactly one block in its {declared.name}")
    for key, attribute in definition.attributes.items():
        if attribute.required and key not in op.attributes:
            op.fail(f"needs the attribute '{key}'")


def _check_count(op: Op, what: str, count: int, fields: Sequence[ValueField]) -> None:
    least = sum(not field.varies for field in fields)
    unbounded = any(field.variadic for field in fields)
    if count < least or (count > len(fields) and not unbounded):
        op.fail(f"needs {'at least ' if unbounded else ''}{least} {what}, not {count}")


def _check_types(op: Op) -> None:
    fields = (*op.definition.operands, *op.definition.results)
    groups = [(field, field.values(op)) for field in fields]
    known = {field.name: values[0].type for field, values in groups if values}
    for field, values in groups:
        constraint = field.constraint
        if not field.varies and len(values) != 1:
            op.fail(f"needs one value as its {field.name}, not {len(values)}")
        if constraint is Type:
            continue
        for value in values:
            if isinstance(constraint, type | tuple):
                if not isinstance(value.type, constraint):
                    classes = constraint if isinstance(constraint, tuple) else (constraint,)
                    wanted = " or ".join(kind.__name__.lower() for kind in classes)
                    op.fail(f"needs its {field.name} to be of {wanted} type, not {value.type}")
            elif (implied := field.implied_type(known)) not in (None, value.type):
                op.fail(f"needs its {field.name} to be {implied}, not {value.type}")


def expect_types(op: Op, what: str, values: Sequence[Value], wanted: Sequence[Type]) -> None:
    """Fail unless these values have exactly these types."""
    found = [value.type for value in values]
    if found != list(wanted):
        op.fail(f"needs its {what} to be {_listed(wanted)}, not {_listed(found)}")


def _listed(types: Sequence[Type]) -> str:
    return f"({', '.join(type.text for type in types)})"
