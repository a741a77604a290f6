"""Arithmetic in host code, for every type, against NumPy and Python's integers, in both VMs."""

import itertools
import math
import operator

import ml_dtypes
import numpy as np
import pytest

from irscope.ir.numbers import signed, unsigned
from irscope.support.errors import CompileError
from irscope.vm.machine import Machine
from tests.support import compile_module
from tests.vm.building import IreeVm

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.3, 1e-7, 6.1e-5, 300.7, 65519.0, 65520.0, 1e30]
REALS += [math.inf, -math.inf, math.nan]


def function(name, inputs, result, text):
    arguments = ", ".join(f"%{letter}: {type}" for letter, type in zip("abc", inputs))
    return f'func.func @"{name}"({arguments}) -> {result} {{ {text}\n return %r : {result} }}'


class Both:
    def __init__(self, functions):
        module = compile_module("\n".join(functions))
        self.machines = Machine(module), IreeVm(module)

    def results(self, name, *arguments):
        return [machine.call(name, arguments)[0] for machine in self.machines]


def held(value, bits):
    return value % 2 if bits == 1 else signed(value, bits)


def integers(bits):
    top = 1 << bits - 1
    return sorted({signed(each, bits) for each in (0, 1, -1, 2, 3, -7, 5259886592, top, top - 1)})


def integer_ops(bits):
    """Each takes signed values, and gives None where MLIR leaves the result open."""

    def u(value):
        return unsigned(value, bits)

    def divides(function):
        return lambda a, b: function(a, b) if b and (a, b) != (-1 << bits - 1, -1) else None

    def shifts(function):
        return lambda a, b: function(a, u(b)) if u(b) < bits else None

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    return {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
        "minsi": min,
        "maxsi": max,
        "divsi": divides(quotient),
        "minui": lambda a, b: min(u(a), u(b)),
        "maxui": lambda a, b: max(u(a), u(b)),
        "remsi": divides(lambda a, b: a - quotient(a, b) * b),
        "divui": divides(lambda a, b: u(a) // u(b)),
        "remui": divides(lambda a, b: u(a) % u(b)),
        "floordivsi": divides(operator.floordiv),
        "ceildivsi": divides(lambda a, b: -(-a // b)),
        "ceildivui": divides(lambda a, b: -(-u(a) // u(b))),
        "shli": shifts(operator.lshift),
        "shrsi": shifts(operator.rshift),
        "shrui": shifts(lambda a, b: u(a) >> b),
        "mulsi_extended": lambda a, b: a * b >> bits,
        "mului_extended": lambda a, b: u(a) * u(b) >> bits,
        "absi": lambda a, _: abs(a),
        "ctlz": lambda a, _: bits - u(a).bit_length(),
        "cttz": lambda a, _: (a & -a).bit_length() - 1 if a else bits,
        "ctpop": lambda a, _: u(a).bit_count(),
        "ipowi": lambda a, b: pow(a, b, 1 << bits) if b >= 0 else a ** (b % 2) * (abs(a) == 1),
    }


def integer_text(name, type):
    if name in ("absi", "ctlz", "cttz", "ctpop", "ipowi"):
        return f"%r = math.{name} %a{', %b' * (name == 'ipowi')} : {type}"
    return f"{'%low, ' * name.endswith('extended')}%r = arith.{name} %a, %b : {type}"


@pytest.mark.parametrize("bits", [1, 4, 8, 16, 32, 48, 64])
def test_integers(bits):
    type, ops = f"i{bits}", integer_ops(bits)
    tests = {"eq": operator.eq, "ne": operator.ne}
    tests |= {s + o: getattr(operator, o) for s in "su" for o in ("lt", "le", "gt", "ge")}
    both = Both(
        [function(name, [type] * 2, type, integer_text(name, type)) for name in ops]
        + [function(p, [type] * 2, "i1", f"%r = arith.cmpi {p}, %a, %b : {type}") for p in tests]
    )
    for a, b in itertools.product(integers(bits), repeat=2):
        for name, meaning in ops.items():
            if (expected := meaning(a, b)) is not None:
                assert both.results(name, a, b) == [held(expected, bits)] * 2, (name, a, b)
        for name, meaning in tests.items():
            sides = (unsigned(each, bits) if name[0] == "u" else each for each in (a, b))
            assert both.results(name, a, b) == [meaning(*sides)] * 2, (name, a, b)


def test_casts_between_integers():
    widths = (1, 8, 24, 32, 64)
    casts = [
        (name, source, target)
        for source, target in itertools.permutations(widths, 2)
        for name in (("extsi", "extui") if source < target else ("trunci",))
    ]
    both = Both(
        function(f"{n}{s}_{t}", [f"i{s}"], f"i{t}", f"%r = arith.{n} %a : i{s} to i{t}")
        for n, s, t in casts
    )
    for name, source, target in casts:
        for value in integers(source):
            expected = held(unsigned(value, source) if name == "extui" else value, target)
            assert both.results(f"{name}{source}_{target}", value) == [expected] * 2


def exact(name):
    return np.vectorize(getattr(math, name))


UNARY = {name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")}
UNARY |= {name: getattr(np, name) for name in ("log1p", "sqrt", "cbrt", "floor", "ceil", "trunc")}
UNARY |= {name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
UNARY |= {f"a{n}": getattr(np, f"arc{n}") for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
UNARY |= {"erf": exact("erf"), "erfc": exact("erfc"), "absf": np.abs, "roundeven": np.rint}
UNARY |= {"rsqrt": lambda x: 1 / np.sqrt(x)}
BINARY = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
BINARY |= {"remf": np.fmod, "minimumf": np.minimum, "maximumf": np.maximum}
BINARY |= {"minnumf": np.fmin, "maxnumf": np.fmax}
ORDERS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
ORDERS |= {"gt": np.greater, "ge": np.greater_equal}


def narrowed(value, type):
    return float(np.array(value, np.float64).astype(FLOATS[type]))


@pytest.mark.parametrize("type", FLOATS)
@np.errstate(all="ignore")
def test_floats(type):
    predicates = [nan + order for nan in "ou" for order in ORDERS]
    both = Both(
        [function(name, [type], type, f"%r = math.{name} %a : {type}") for name in UNARY]
        + [function(n, [type] * 2, type, f"%r = arith.{n} %a, %b : {type}") for n in BINARY]
        + [
            function(p, [type] * 2, "i1", f"%r = arith.cmpf {p}, %a, %b : {type}")
            for p in predicates
        ]
    )
    values = [narrowed(value, type) for value in REALS]
    tolerance = 1e-13 if type == "f64" else 2 * float(ml_dtypes.finfo(FLOATS[type]).eps)
    for a in values:
        for name, meaning in UNARY.items():
            expected = narrowed(meaning(np.float64(a)), type)
            np.testing.assert_allclose(both.results(name, a), expected, tolerance, err_msg=name)
    for name, meaning in BINARY.items():
        pairs = list(itertools.product(values, repeat=2))
        expected = [[narrowed(meaning(a, b), type)] * 2 for a, b in pairs]
        np.testing.assert_array_equal([both.results(name, *p) for p in pairs], expected, name)
    for name, (a, b) in itertools.product(predicates, pairs):
        expected = name[0] == "u" if math.isnan(a) or math.isnan(b) else ORDERS[name[1:]](a, b)
        assert both.results(name, a, b) == [expected] * 2, (name, a, b)


@pytest.mark.parametrize("type", FLOATS)
@np.errstate(all="ignore")
def test_casts_of_floats(type):
    size = np.dtype(FLOATS[type]).itemsize
    casts = {
        "bits": ("bitcast", type, f"i{8 * size}"),
        "from_bits": ("bitcast", f"i{8 * size}", type),
        "whole": ("fptosi", type, "i64"),
        "byte": ("fptoui", type, "i8"),
        "signed": ("sitofp", "i16", type),
        "unsigned": ("uitofp", "i16", type),
        "narrow": ("truncf" if size < 8 else "bitcast", "f64", type),
    }
    both = Both(
        function(name, [source], target, f"%r = arith.{op} %a : {source} to {target}")
        for name, (op, source, target) in casts.items()
    )
    for real in REALS:
        value = narrowed(real, type)
        bits = int(np.array(value, FLOATS[type]).view(f"i{size}"))
        np.testing.assert_array_equal(both.results("narrow", real), value)
        np.testing.assert_array_equal(both.results("from_bits", bits), value)
        assert both.results("bits", value) == [bits] * 2
        if abs(value) < 2**63:
            assert both.results("whole", value) == [int(value)] * 2
    assert both.results("byte", 200.75) == [signed(int(narrowed(200.75, type)), 8)] * 2
    for value in integers(16):
        assert both.results("signed", value) == [narrowed(value, type)] * 2
        assert both.results("unsigned", value) == [narrowed(value % 65536, type)] * 2


def test_a_loop_can_rotate_values_of_all_widths():
    types = "i64, i64, i64, i32, i32"
    body = f"""
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %one = arith.constant 1 : i64  %big = arith.constant 5259886592 : i64
      %two = arith.constant 2 : i32  %three = arith.constant 3 : i32
      %s:5 = scf.for %i = %c0 to %a step %c1
          iter_args(%p = %b, %q = %one, %t = %big, %u = %two, %v = %three) -> ({types}) {{
        scf.yield %q, %t, %p, %v, %u : {types}
      }}
      %w = arith.extsi %s#3 : i32 to i64
      %r = arith.muli %s#0, %w : i64"""
    both = Both([function("f", ["index", "i64"], "i64", body)])
    for count in range(6):
        assert (
            both.results("f", count, -9) == [(-9, 1, 5259886592)[count % 3] * (2 + count % 2)] * 2
        )


def test_a_type_without_a_register_is_named():
    with pytest.raises(CompileError, match=r"test.mlir:1.*i128 on the host"):
        compile_module(function("f", ["i128"], "i128", "%r = arith.addi %a, %a : i128"))
