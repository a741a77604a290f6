"""Runs elementwise ops over arrays, in one kernel, on any device."""

import numpy as np
import pytest
from msgspec import Struct

from irscope.ir.numbers import numpy_type
from irscope.ir.types import FLOATS, Integer
from irscope.targets import find_target
from tests.compiler.backends.running import needs, run


class Place(Struct, frozen=True):
    device: str
    lanes: int
    target: str | None = None

    def __str__(self):
        return f"{self.target or self.device}x{self.lanes}"


PLACES = [Place("cpu", 1), Place("cpu", 16), Place("vulkan", 1), Place("cuda", 2)]
OLDEST_CPU = Place("cpu", 4, "x86-64")


def everywhere(*more):
    return pytest.mark.parametrize("place", [*PLACES, *more], ids=str)


def dtype(name):
    return numpy_type(FLOATS.get(name) or Integer(int(name[1:])))


def compute(place, inputs, ops, **settings):
    """`inputs` are (type, array), named %x0, %x1...; `ops` are (text, result types).

    In an op's text, `[f32]` is that type in the place's number of lanes.
    """
    needs(place.device)
    threads = 1 if place.device == "cpu" else 64
    count, lanes = len(inputs[0][1]), place.lanes
    padded = -(-count // (threads * lanes)) * threads * lanes
    outputs = [type for _, results in ops for type in results]
    types = [type for type, _ in inputs] + outputs

    def access(kind, number):
        place = f"%b{number}[%i] : memref<?x{types[number]}>"
        return ("memref", place) if lanes == 1 else ("vector", f"{place}, [{types[number]}]")

    lines = [f"%b{n} = flow.buffer {n} : memref<?x{type}>{{%zero}}" for n, type in enumerate(types)]
    lines += ["%x{} = {}.load {}".format(n, *access("load", n)) for n in range(len(inputs))]
    number = len(inputs)
    for text, results in ops:
        numbers = range(number, number := number + len(results))
        lines.append(f"{', '.join(f'%y{n}' for n in numbers)} = {text}")
        lines += ["{1}.store %y{0}, {2}".format(n, *access("store", n)) for n in numbers]
    body = "\n".join(lines)
    for name in {*types, "i1"}:
        body = body.replace(f"[{name}]", name if lanes == 1 else f"vector<{lanes}x{name}>")
    start = "%item = gpu.block_id x" if threads == 1 else _ITEM_OF_THREAD
    text = f"""
    flow.kernel @k() attributes {{bindings = {len(types)}, workgroup_size = [{threads}, 1, 1],
                                  index_bits = {64 if threads == 1 else 32}}} {{
      %zero = arith.constant 0 : index
      %lanes = arith.constant {lanes} : index
      {start}
      %i = arith.muli %item, %lanes : index
      {body}
    }}"""
    arrays = [np.resize(array, padded) for _, array in inputs]
    arrays += [np.zeros(padded, dtype(type)) for type in outputs]
    target = place.target and find_target(place.target)
    grid = padded // (threads * lanes), 1, 1
    found = run(text, arrays, grid=grid, device=place.device, target=target, **settings)
    return [array[:count] for array in found[len(inputs) :]]


_ITEM_OF_THREAD = """
      %group = gpu.block_id x
      %thread = gpu.thread_id x
      %threads = arith.constant 64 : index
      %first = arith.muli %group, %threads : index
      %item = arith.addi %first, %thread : index"""
