"""NaN, infinity and the sign of zero survive arithmetic with values that a driver can know."""

import ml_dtypes
import numpy as np
import pytest

from irscope.targets import find_target
from irscope.vm.hal.device import open_device
from tests.devices.compiling import machine
from tests.support import compile_module

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
SPECIAL = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan]
INPUTS = [*SPECIAL, -2.0, 0.5]


def extreme(choose, sign_of_tie):
    """`maximumf` or `minimumf`, for which -0 is less than 0."""
    return lambda a, b: np.where(a == b, np.where(np.signbit(a) == sign_of_tie, a, b), choose(a, b))


def choice(predicate, holds):
    text = f"%c = arith.cmpf {predicate}, A, B : TYPE\n%r = arith.select %c, A, B : TYPE"
    return text, lambda a, b: np.where(holds(a, b), a, b)


OPS = {
    "add": ("%r = arith.addf A, B : TYPE", np.add),
    "sub": ("%r = arith.subf A, B : TYPE", np.subtract),
    "mul": ("%r = arith.mulf A, B : TYPE", np.multiply),
    "div": ("%r = arith.divf A, B : TYPE", np.divide),
    "fma": ("%r = math.fma A, B, A : TYPE", lambda a, b: a * b + a),
    "max": ("%r = arith.maximumf A, B : TYPE", extreme(np.maximum, False)),
    "min": ("%r = arith.minimumf A, B : TYPE", extreme(np.minimum, True)),
    "olt": choice("olt", np.less),
    "ult": choice("ult", lambda a, b: ~(a >= b)),
    "oeq": choice("oeq", np.equal),
    "one": choice("one", lambda a, b: (a < b) | (a > b)),
}


def program(type, lines, results):
    """Element `j` of result row `i` is `results[j]`, which `lines` compute from `%x = input[i]`."""
    chosen = [f"%pick0 = arith.negf %x : {type}"]
    for number, name in enumerate(results):
        chosen += [
            f"%n{number} = arith.constant {number} : index",
            f"%is{number} = arith.cmpi eq, %j, %n{number} : index",
            f"%pick{number + 1} = arith.select %is{number}, {name}, %pick{number} : {type}",
        ]
    source, made = f"tensor<{len(INPUTS)}x{type}>", f"tensor<{len(INPUTS)}x{len(results)}x{type}>"
    body = "\n".join([*lines, *chosen]).replace("TYPE", type)
    return f"""
    func.func @main(%input: {source}) -> {made} {{
      %empty = tensor.empty() : {made}
      %all = linalg.generic {{iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]}}
          ins(%input : {source}) outs(%empty : {made}) {{
      ^bb0(%x: {type}, %unused: {type}):
        %j = linalg.index 1 : index
        {body}
        linalg.yield %pick{len(results)} : {type}
      }} -> {made}
      return %all : {made}
    }}"""


def spelt(array):
    return [str(float(number)) for number in array]


def check(device, folder, type, lines, expected, target=None):
    """`expected` gives the values that each named result must have."""
    loaded = machine(program(type, lines, expected), device, folder, target=target)
    (found,) = loaded.call(None, [np.array(INPUTS, TYPES[type])])
    assert dict(zip(expected, map(spelt, found.T))) == {k: spelt(v) for k, v in expected.items()}


@pytest.mark.parametrize(
    ("type", "target"), [*((type, None) for type in TYPES), ("f32", "vulkan-baseline")]
)
def test_each_op_with_each_special_constant(device, tmp_path, type, target):
    if target and device.name != "vulkan":
        pytest.skip("it is a Vulkan target")
    check_each_op(device, tmp_path, type, target)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_each_op_on_the_cpu(tmp_path, type):
    check_each_op(open_device("cpu"), tmp_path, type, None)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_a_select_between_zeros_is_no_minimum_in_ptx(tmp_path, type):
    """PTX's `min` takes -0 to be less than 0, and a comparison does not."""
    select = OPS["olt"][0].replace("A", "%x").replace("B", "%zero")
    text = program(type, ["%zero = arith.constant 0.0 : TYPE", select], ["%r"])
    compile_module(text, target=find_target("sm_90"), dump_kernels=tmp_path)
    (listing,) = (path.read_text() for path in tmp_path.glob("*.ptx"))
    assert f"setp.lt.{type}" in listing and f"min.{type}" not in listing


def check_each_op(device, tmp_path, type, target):
    x = np.array(INPUTS, TYPES[type])
    values, lines, expected = {"x": x}, [], {}
    for number, constant in enumerate(SPECIAL):
        values[f"k{number}"] = k = np.full_like(x, constant)
        bits = k.view(f"u{k.itemsize}")[0]
        lines.append(f"%k{number} = arith.constant 0x{bits:0{2 * k.itemsize}X} : TYPE")
    pairs = dict.fromkeys(pair for name in values for pair in [("x", name), (name, "x")])
    for op, (text, compute) in OPS.items():
        for a, b in pairs:
            name = f"%{op}_{a}_{b}"
            line = text.replace("%r", name).replace("%c", f"{name}_holds")
            lines.append(line.replace("A", f"%{a}").replace("B", f"%{b}"))
            with np.errstate(all="ignore"):
                expected[name] = compute(values[a], values[b])
    check(device, tmp_path, type, lines, expected, target and find_target(target))


def test_zeros_that_a_driver_makes_as_it_unrolls_a_loop(device, tmp_path):
    lines = """
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c2 = arith.constant 2 : i32
      %one = arith.constant 1.0 : f32
      %half = arith.constant 0.5 : f32
      %spent, %counted, %cast = scf.for %i = %c0 to %c2 step %c1
          iter_args(%left = %one, %a = %x, %b = %x) -> (f32, f32, f32) : i32 {
        %less = arith.subf %left, %half : f32
        %down = arith.subi %c1, %i : i32
        %number = arith.sitofp %down : i32 to f32
        %bits = arith.bitcast %down : i32 to f32
        scf.yield %less, %number, %bits : f32, f32, f32
      }
    """.splitlines()
    x, expected = np.array(INPUTS, "f4"), {}
    for zero in ("%spent", "%counted", "%cast"):
        lines += [f"{zero}_{op} = arith.{op} %x, {zero} : f32" for op in ("mulf", "divf")]
        with np.errstate(all="ignore"):
            expected |= {f"{zero}_mulf": x * 0, f"{zero}_divf": x / 0}
    check(device, tmp_path, "f32", lines, expected)
