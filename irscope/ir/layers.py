"""The layers of an export with no names on its ops, as far as the names of its weights tell.

An export lists its ops in the order of execution. So an op that takes `a.b.weight` is in the module
`a.b`, and one that lies between two such ops is within the module that holds both.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from irscope.ir.attributes import DialectAttribute
from irscope.ir.dialects import util
from irscope.ir.dialects.builtin import Module
from irscope.ir.skeleton import ops as skeleton
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import OP_START
from irscope.support.origin import Origin, frames_of, modules_around, python_line

_KEY = re.compile(r'"([^"\\]+)"\s*[,>]')
_SYMBOL = re.compile(r'@([\w$.-]+|"[^"]*")')
_TURBINE_GLOBAL = re.compile(r"(?:__auto|_params|_buffers)\.(?!constant_)(.+)")


class Step(NamedTuple):
    """An op that stands directly in a function, from the parser's IR or from a skeleton."""

    origin: Origin
    operands: Sequence[Hashable]
    results: Sequence[Hashable]
    weight: str | None
    """The name of the weight that it loads, if any."""


def weight_name(symbol: str, initial_value: str) -> str | None:
    """Return the name of a global in the model, if its key or its symbol has a module's path."""
    _, is_parameter, reference = initial_value.partition(".parameter.named<")
    name = _KEY.search(reference) if is_parameter else _TURBINE_GLOBAL.fullmatch(symbol)
    return name[1] if name and _owner(name[1]) else None


def infer_layers(module: Module) -> None:
    """Fill in `inferred_layer` in the origins of a module that was just parsed."""
    weights = {}
    for op in module.body.ops:
        if isinstance(op, util.Global):
            value = op.initial_value
            text = f"{value.name}<{value.parameters}>" if type(value) is DialectAttribute else ""
            weights[op.name] = name = weight_name(op.name, text)
            op.origins = tuple(o._replace(inferred_layer=_owner(name or "")) for o in op.origins)
    if not any(weights.values()):
        return
    for function in module.body.ops:
        blocks = [block for region in function.regions for block in region.blocks]
        ops = [op for block in blocks for op in block.ops if op.origins]
        steps = [
            Step(
                op.origins[0],
                op.operands,
                op.results,
                weights.get(op.name) if isinstance(op, util.GlobalLoad) else None,
            )
            for op in ops
        ]
        arguments = [argument for block in blocks for argument in block.arguments]
        for op, layer in zip(ops, _inferred_layers(steps, arguments)):
            for each in [op, *op.walk()] if layer else ():
                each.origins = tuple(o._replace(inferred_layer=layer) for o in each.origins)
                if each.results:
                    each.results[0].origin = each.origins[0]


def skeleton_origins(text: Skeleton, file: str) -> dict[skeleton.Op, Origin]:
    """Return the origins of a text's ops, which our parser need not know, with their layers."""
    origins = {}
    for op in text.ops:
        start = OP_START.match(text.lines[op.line])
        column = start.start("name") + 1 if start else 1
        origins[op] = Origin(file, op.line + 1, column, text.location(op))
    _infer_skeleton_layers(origins)
    return origins


def _infer_skeleton_layers(origins: dict[skeleton.Op, Origin]) -> None:
    weights = {}
    for op, origin in origins.items():
        if op.name == "util.global" and op.symbol:
            weights[op.symbol] = name = weight_name(op.symbol, op.text)
            origins[op] = origin._replace(inferred_layer=_owner(name or ""))
    if not any(weights.values()):
        return
    for function in (op for op in origins if op.name in ("func.func", "util.func")):
        steps = []
        for op in function.children:
            loaded = _SYMBOL.search(op.text) if op.name == "util.global.load" else None
            weight = weights.get(loaded[1].strip('"')) if loaded else None
            steps.append(Step(origins[op], [use.value for use in op.operands], op.results, weight))
        for op, layer in zip(function.children, _inferred_layers(steps, function.arguments)):
            for each in [op, *op.walk()]:
                origins[each] = origins[each]._replace(inferred_layer=layer)


def _inferred_layers(steps: Sequence[Step], arguments: Iterable[Hashable]) -> list[str]:
    """Return the layer of each step of a function. It is empty where no weight tells."""
    layers = [""] * len(steps)
    if any(step.origin.layer for step in steps):
        return layers
    weights = _weights_taken(steps, arguments)
    for index, taken in weights.items():
        layers[index] = taken.name if taken.is_shared else _owner(taken.name)
    users = [index for index, taken in weights.items() if taken.with_data and not taken.is_shared]
    for before, after in pairwise([-1, *users]):
        # iree-turbine gives an op that has no stack the location of the op before it.
        stale = steps[before].origin.loc if before >= 0 else ""
        scope = _common_module(layers[before], layers[after]) if before >= 0 else ""
        later, is_lead = steps[after].origin.loc, True
        for index in range(after - 1, before, -1):
            if index in weights:
                continue
            loc = steps[index].origin.loc
            # A module's earlier statements, such as the mean of a norm, take no weight.
            is_lead = is_lead and loc != stale and _leads_to(loc, later)
            if is_lead:
                layers[index], later = layers[after], loc
            elif scope:
                line = None if loc == stale else python_line(loc)
                layers[index] = f"{scope}/{line}" if line else scope
    return layers


class _Taken(NamedTuple):
    name: str
    with_data: bool
    """The step applies it to something that comes from the function's arguments."""
    is_shared: bool
    """It was applied before another module's, as a tied weight is, so its owner tells nothing."""


def _weights_taken(steps: Sequence[Step], arguments: Iterable[Hashable]) -> dict[int, _Taken]:
    """Return, by index, the steps that take a weight or something made from one alone."""
    data = set(arguments)
    names: dict[Hashable, str] = {}
    applied: set[str] = set()
    taken, owner = {}, ""
    for index, step in enumerate(steps):
        name = step.weight or next(filter(None, map(names.get, step.operands)), None)
        with_data = not data.isdisjoint(step.operands)
        if with_data:
            data.update(step.results)
        if name is None:
            continue
        taken[index] = _Taken(name, with_data, name in applied and _owner(name) != owner)
        if with_data:
            applied.add(name)
            owner = _owner(name)
        else:
            names.update(dict.fromkeys(step.results, name))
    return taken


def _owner(weight: str) -> str:
    return weight.rpartition(".")[0]


def _common_module(first: str, second: str) -> str:
    """Return the innermost module that holds both. A list, such as `layers`, runs no op."""
    around = modules_around(second)
    return next((module for module in reversed(modules_around(first)) if module in around), "")


def _leads_to(earlier: str, later: str) -> bool:
    """Return whether two locations are one statement, or successive lines of one call."""
    first, second = frames_of(earlier), frames_of(later)
    if not (first and second and first[1:] == second[1:]):
        return False
    return first[0][0] == second[0][0] and 0 <= second[0][1] - first[0][1] <= 1
