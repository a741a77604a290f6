"""Numbers, lists, control flow and mutable tensors, against what Python and NumPy do."""

import math
import operator

import numpy as np
import pytest

from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.support.errors import IrscopeError
from tests.support import load

ALIASES = """
!int = !torch.int
!float = !torch.float
!bool = !torch.bool
!ints = !torch.list<int>
!vector = !torch.vtensor<[?],f32>
!memory = !torch.tensor<[?],f32>
"""

PROGRAM = f"""{ALIASES}
func.func @same(%x: !torch.vtensor<[2],ui8>) -> !torch.vtensor<[2], ui8> {{
  return %x : !torch.vtensor<[2],ui8>
}}
func.func @branch(%x: !vector, %limit: !int) -> (!vector, !float) {{
  %n = torch.aten.numel %x : !vector -> !int
  %long = torch.aten.gt.int %n, %limit : !int, !int -> !bool
  %0:2 = torch.prim.If %long -> (!vector, !float) {{
    %zero = torch.constant.int 0
    %head = torch.aten.narrow %x, %zero, %zero, %limit : !vector, !int, !int, !int -> !vector
    %share = torch.aten.div.int %limit, %n : !int, !int -> !float
    torch.prim.If.yield %head, %share : !vector, !float
  }} else {{
    %all = torch.constant.float 1.0
    torch.prim.If.yield %x, %all : !vector, !float
  }}
  return %0#0, %0#1 : !vector, !float
}}
func.func @grow(%x: !vector, %trips: !int) -> (!vector, !int) {{
  %true = torch.constant.bool true
  %zero = torch.constant.int 0
  %0:2 = torch.prim.Loop %trips, %true, init(%x, %zero) {{
  ^bb0(%i: !int, %all: !vector, %sum: !int):
    %more = torch.aten.mul.Scalar %x, %i : !vector, !int -> !vector
    %pair = torch.prim.ListConstruct %all, %more : (!vector, !vector) -> !torch.list<vtensor>
    %longer = torch.aten.cat %pair, %zero : !torch.list<!torch.vtensor>, !int -> !vector
    %next = torch.aten.add.int %sum, %i : !int, !int -> !int
    torch.prim.Loop.condition %true, iter(%longer, %next : !vector, !int)
  }} : (!int, !bool, !vector, !int) -> (!vector, !int)
  return %0#0, %0#1 : !vector, !int
}}
func.func @lists(%x: !torch.vtensor<[?,3],f32>)
    -> (!int, !int, !bool, !bool, !torch.vtensor<[2],si64>) {{
  %none = torch.constant.none
  %one = torch.constant.int 1
  %five = torch.constant.number 5 : si64
  %false = torch.constant.bool false
  %shape = torch.aten.size %x : !torch.vtensor<[?,3],f32> -> !ints
  %twice = torch.aten.add.t %shape, %shape : !ints, !ints -> !ints
  %0 = torch.aten.append.t %twice, %five : !ints, !torch.number -> !ints
  %count = torch.aten.len.t %twice : !ints -> !int
  %most = torch.prim.max.self_int %twice : !ints -> !int
  %tail = torch.aten.slice.t %twice, %one, %none, %one : !ints, !int, !torch.none, !int -> !ints
  %same = torch.aten.eq.int_list %shape, %tail : !ints, !ints -> !bool
  %maybe = torch.derefine %one : !int to !torch.optional<int>
  %given = torch.aten.__isnot__ %maybe, %none : !torch.optional<int>, !torch.none -> !bool
  %sizes = torch.aten.tensor %shape, %none, %none, %false
    : !ints, !torch.none, !torch.none, !bool -> !torch.vtensor<[2],si64>
  return %count, %most, %same, %given, %sizes : !int, !int, !bool, !bool, !torch.vtensor<[2],si64>
}}
func.func @builtin(%x: tensor<?xf32>, %n: i64, %scale: f64) -> (tensor<?xf32>, i1) {{
  %0 = torch_c.from_builtin_tensor %x : tensor<?xf32> -> !vector
  %1 = torch_c.from_i64 %n
  %2 = torch_c.from_f64 %scale
  %3 = torch.aten.add.Scalar %0, %1, %2 : !vector, !int, !float -> !torch.vtensor
  %4 = torch.tensor_static_info_cast %3 : !torch.vtensor to !vector
  %5 = torch_c.to_builtin_tensor %4 : !vector -> tensor<?xf32>
  %6 = torch.aten.Bool.int %1 : !int -> !bool
  %7 = torch_c.to_i1 %6
  return %5, %7 : tensor<?xf32>, i1
}}
func.func @mutable(%x: !vector) -> (!vector, !vector) {{
  %memory = torch.copy.to_tensor %x : !memory
  %0 = torch.aten.neg_ %memory : !memory -> !memory
  %first = torch.copy.to_vtensor %memory : !vector
  %1 = torch.operator "torch.aten.exp.default"(%first) : (!vector) -> !vector
  torch.overwrite.tensor.contents %1 overwrites %memory : !vector, !memory
  %second = torch.copy.to_vtensor %0 : !vector
  return %first, %second : !vector, !vector
}}
func.func @checked(%x: !vector, %at: !int) -> !torch.vtensor<[],f32> {{
  %zero = torch.constant.int 0
  %given = torch.aten.ne.int %at, %zero : !int, !int -> !bool
  torch.runtime.assert %given, "not the first"
  %0 = torch.aten.select.int %x, %zero, %at : !vector, !int, !int -> !torch.vtensor<[],f32>
  return %0 : !torch.vtensor<[],f32>
}}
"""
X = np.array([1.5, -2, 0.25, 4], "f4")


@pytest.fixture(scope="module")
def machine():
    with load(PROGRAM) as machine:
        yield machine


def assert_gives(machine, function, arguments, *wanted):
    for got, expected in zip(machine.call(function, arguments), wanted, strict=True):
        assert np.shape(got) == np.shape(expected)
        np.testing.assert_allclose(got, expected, 1e-6)


@pytest.mark.parametrize("generic", [False, True])
def test_printing_parses_back(generic):
    module = parse_module(PROGRAM)
    assert print_op(parse_module(print_op(module, generic=generic))) == print_op(module)


def test_a_function_with_no_ops_keeps_its_types():
    with load(PROGRAM[: PROGRAM.index("func.func @branch")]) as alone:
        (got,) = alone.call("same", [np.array([1, 200], "u1")])
    np.testing.assert_array_equal(got, np.array([1, 200], "u1"), strict=True)


def test_branch(machine):
    assert_gives(machine, "branch", [X, 3], X[:3], 0.75)
    assert_gives(machine, "branch", [X, 4], X, 1)


@pytest.mark.parametrize("trips", [0, 3])
def test_a_loop_may_change_sizes(machine, trips):
    grown = np.concatenate([X, *(X * n for n in range(trips))])
    assert_gives(machine, "grow", [X, trips], grown, sum(range(trips)))


@pytest.mark.parametrize("rows", [2, 9])
def test_lists(machine, rows):
    assert_gives(machine, "lists", [np.ones((rows, 3), "f4")], 5, max(rows, 5), 0, 1, [rows, 3])


def test_casts_to_and_from_builtin_types(machine):
    assert_gives(machine, "builtin", [X, 3, 0.5], X + 1.5, 1)


def test_a_value_is_kept_when_its_memory_changes(machine):
    assert_gives(machine, "mutable", [X], -X, np.exp(-X))


def test_assertions(machine):
    assert_gives(machine, "checked", [X, -2], X[-2])
    for position, message in (0, "not the first"), (4, "out of range"), (-5, "out of range"):
        with pytest.raises(IrscopeError, match=message):
            machine.call("checked", [X, position])


ARITHMETIC = [
    *((f"aten.{name}.int", getattr(operator, name), -7, 2) for name in ("add", "sub", "mul")),
    *((f"aten.{name}.float", getattr(operator, name), 0.1, 3.0) for name in ("add", "sub", "mul")),
    *((f"aten.{name}.int", getattr(operator, name), 3, 3) for name in ("eq", "ne", "le", "gt")),
    *((f"aten.{name}.float_int", getattr(operator, name), 2.5, 2) for name in ("lt", "ge", "add")),
    ("aten.floordiv.int", operator.floordiv, -7, 2),
    ("aten.floordiv.float", operator.floordiv, 7.5, -2.0),
    ("aten.remainder.int", operator.mod, -7, 3),
    ("aten.fmod.int", operator.mod, 7, 4),
    ("aten.div.int", operator.truediv, 1, 3),
    ("aten.pow.int_float", operator.pow, 9, 0.5),
    ("aten.neg.int", operator.neg, 4),
    ("aten.sqrt.int", math.sqrt, 2),
    ("aten.log.int", math.log, 5),
    ("aten.ceil.float", math.ceil, -2.5),
    ("aten.floor.float", math.floor, -2.5),
    ("aten.Int.float", int, -2.7),
    ("aten.Int.bool", int, True),
    ("aten.Float.Scalar", float, 2**40 + 1),
    ("aten.Bool.float", bool, 0.5),
    ("aten.__not__", operator.not_, False),
    ("aten.__and__.bool", operator.and_, True, False),
    ("prim.min.int", min, 4, -1),
    ("prim.max.int", max, 4, -1),
    ("prim.abs.Scalar", abs, -4),
    ("aten.__range_length", lambda *bounds: len(range(*bounds)), 9, 2, -3),
]


def arithmetic(number, name, function, *operands):
    """Once on arguments, and once on constants, which the compiler folds."""
    kinds, made = [type(x).__name__ for x in operands], type(function(*operands)).__name__
    types = f"{', '.join('!' + kind for kind in kinds)} -> !{made}"
    constants = "".join(
        f"%c{n} = torch.constant.{kind} {str(x).lower()}\n"
        for n, (kind, x) in enumerate(zip(kinds, operands))
    )
    arguments = ", ".join(f"%a{n}: !{kind}" for n, kind in enumerate(kinds))
    late, early = (", ".join(f"%{stem}{n}" for n in range(len(kinds))) for stem in "ac")
    return f"""func.func @f{number}({arguments}) -> (!{made}, !{made}) {{
      {constants}
      %0 = torch.{name} {late} : {types}
      %1 = torch.{name} {early} : {types}
      return %0, %1 : !{made}, !{made}
    }}"""


def test_arithmetic_is_pythons():
    with load(
        ALIASES + "".join(arithmetic(n, *row) for n, row in enumerate(ARITHMETIC))
    ) as machine:
        for number, (name, function, *operands) in enumerate(ARITHMETIC):
            assert machine.call(f"f{number}", operands) == [function(*operands)] * 2, name
