"""Widened integers against constants, which a driver may rewrite to narrow arithmetic."""

import operator

import numpy as np
import pytest

from tests.support import run

CONSTANTS = [-(2**40), -2, 3, 2**40]
ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
OPS = {
    **{f"arith.cmpi s{name},": order for name, order in ORDERS.items()},
    **{
        f"arith.cmpi u{name},": lambda a, b, order=order: order(a % 2**64, b % 2**64)
        for name, order in ORDERS.items()
    },
    "arith.cmpi eq,": operator.eq,
    "arith.minsi": min,
    "arith.maxsi": max,
    "arith.floordivsi": operator.floordiv,
}
CASES = [(op, k, is_left) for op in OPS for k in CONSTANTS for is_left in (False, True)]


def program(narrow):
    lines = [f"%x = arith.extsi %in : {narrow} to i64", "%j = linalg.index 1 : index"]
    chosen = "%x"
    for n, (op, k, is_left) in enumerate(CASES):
        result = f"%r{n}"
        lines += [
            f"%k{n} = arith.constant {k} : i64",
            f"{result} = {op} {f'%k{n}, %x' if is_left else f'%x, %k{n}'} : i64",
        ]
        if "cmpi" in op:
            result = f"%e{n}"
            lines.append(f"{result} = arith.extui %r{n} : i1 to i64")
        lines += [
            f"%n{n} = arith.constant {n} : index",
            f"%is{n} = arith.cmpi eq, %j, %n{n} : index",
            f"%pick{n} = arith.select %is{n}, {result}, {chosen} : i64",
        ]
        chosen = f"%pick{n}"
    body, made = "\n".join(lines), f"tensor<5x{len(CASES)}xi64>"
    return f"""func.func @main(%a: tensor<5x{narrow}>) -> {made} {{
      %empty = tensor.empty() : {made}
      %out = linalg.generic {{iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]}}
          ins(%a : tensor<5x{narrow}>) outs(%empty : {made}) {{
      ^bb0(%in: {narrow}, %unused: i64):
        {body}
        linalg.yield {chosen} : i64
      }} -> {made}
      return %out : {made}
    }}"""


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
@pytest.mark.parametrize("bits", [8, 32])
def test_against_python(device, bits):
    values = [-5, -2, 1, 3, 7]
    (got,) = run(program(f"i{bits}"), np.array(values, f"int{bits}"), device=device)
    wanted = [
        [int(OPS[op](k, x) if is_left else OPS[op](x, k)) for op, k, is_left in CASES]
        for x in values
    ]
    assert got.tolist() == wanted
