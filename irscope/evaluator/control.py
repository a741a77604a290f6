"""Branches, loops and assertions. Where points go different ways, each way is run under a mask."""

import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from irscope.emulator.faults import Fault
from irscope.evaluator.frame import FailedCheck, Frame, rule
from irscope.ir.core import Op, Region
from irscope.ir.dialects import arith, cf, check, flow_tensor, scf, util
from irscope.ir.elements import Array
from irscope.vm.assertions import FailedAssertion
from irscope.vm.debug_info import CheckKind


def run_region(frame: Frame, region: Region, arguments: Sequence[Any]) -> list[Any]:
    block = region.entry
    while True:
        results = frame.run(block, arguments)
        end = block.terminator
        if not isinstance(end, cf.Branching):
            return results
        way = 0
        if isinstance(end, cf.ConditionalBranch):
            way = 0 if results[0] else 1
        elif isinstance(end, cf.Switch) and int(results[0]) in (cases := end.cases or ()):
            way = 1 + cases.index(int(results[0]))
        block, passed = end.edges[way]
        arguments = frame.read(passed)


def _merged(condition: Array, taken: Sequence[Array], others: Sequence[Array]) -> list[Array]:
    return [np.where(condition, new, old) for new, old in zip(taken, others)]


def _choose(frame: Frame, ways: Sequence[tuple[Array, Region]]) -> list[Any]:
    """Run each region where its condition holds. Exactly one holds at each point."""
    results: list[Any] | None = None
    taken = [way for way in ways if frame.among(way[0]).any()] or ways[:1]
    for condition, region in taken:
        inner = frame if len(taken) == 1 else frame.only(condition)
        made = inner.run(region.entry) if region.blocks else []
        results = made if results is None else _merged(condition, made, results)
    return results or []


@rule(scf.If)
def _if(frame: Frame, op: scf.If, condition: Array) -> list[Any]:
    return _choose(frame, list(zip((condition, ~condition), op.regions)))


@rule(scf.IndexSwitch)
def _switch(frame: Frame, op: scf.IndexSwitch, flag: Array) -> list[Any]:
    conditions = [~np.isin(flag, op.cases), *(flag == case for case in op.cases)]
    return _choose(frame, list(zip(conditions, op.regions)))


@rule(scf.ExecuteRegion)
def _execute(frame: Frame, op: scf.ExecuteRegion) -> list[Any]:
    return run_region(frame, op.body, [])


@rule(scf.For)
def _for(
    frame: Frame, op: scf.For, counter: Array, upper: Array, step: Array, *start: Any
) -> list[Any]:
    carried = list(start)
    while frame.among(going := counter < upper).any():
        if going.all():
            carried = frame.run(op.body, [counter, *carried])
        else:
            carried = _merged(going, frame.only(going).run(op.body, [counter, *carried]), carried)
        counter = np.asarray(counter + step)
    return carried


@rule(scf.While)
def _while(frame: Frame, op: scf.While, *start: Any) -> list[Any]:
    going, *results = frame.run(op.before, start)
    while frame.among(going).any():
        inner = frame if going.all() else frame.only(going)
        again, *made = inner.run(op.before, inner.run(op.after, results))
        results = made if inner is frame else _merged(going, made, results)
        going = going & again
    return results


@rule(scf.Parallel)
def _parallel(frame: Frame, op: scf.Parallel, *_: Array) -> None:
    bounds = map(frame.integers, (op.lower, op.upper, op.step))
    ranges = [np.arange(*each) for each in zip(*bounds)]
    if frame.thread.ndim:
        for point in itertools.product(*ranges):
            frame.run(op.body, map(np.asarray, point))
    elif count := int(np.prod(shape := [each.size for each in ranges])):
        replace(frame, thread=np.arange(count).reshape(shape)).run(op.body, np.ix_(*ranges))


@rule(cf.Assert)
def _assert(frame: Frame, op: cf.Assert, holds: Array) -> None:
    if not (failing := frame.among(~holds)).any():
        return
    if not op.check:
        raise Fault(op, op.message)
    compared = None
    if test := op.comparison():
        sides = (np.broadcast_to(side, failing.shape) for side in frame.read(test.operands))
        left, right = (int(side[failing].flat[0]) for side in sides)
        compared = left, arith.sign_of(test.predicate), right
    raise FailedCheck(op, FailedAssertion(msgspec.convert(op.check, CheckKind), None, compared))


@rule(util.OptimizationBarrier, util.Assume)
def _same(frame: Frame, op: Op, *values: Any) -> list[Any]:
    return list(values)


@rule(flow_tensor.Trace)
def _trace(frame: Frame, op: flow_tensor.Trace, *values: Any) -> None:
    """Do nothing, since the compiled program is what prints."""


@rule(check.Expectation)
def _expect(frame: Frame, op: check.Expectation, actual: Array, *other: Array) -> None:
    expected = [op.attributes["value"].array] if "value" in op.attributes else other
    if isinstance(op, check.Tolerant):
        ours, theirs = actual.astype(float), expected[0].astype(float)
        holds = np.allclose(ours, theirs, op.rtol, op.absolute_tolerance, equal_nan=True)
    elif expected:
        are_nans = np.isnan(actual) & np.isnan(expected[0])
        holds = bool(((actual == expected[0]) | are_nans).all())
    else:
        holds = bool(actual.all()) != isinstance(op, check.ExpectFalse)
    if not holds:
        raise Fault(op, f"{op.op_name} failed")
