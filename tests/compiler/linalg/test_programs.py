"""What whole programs bring: calls, globals, signatures, sizes, and ops that we lack."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from irscope.support.errors import CompileError
from irscope.vm.status import Trap
from tests.support import compile_module, load, run

X = np.arange(4, dtype="f4")


def test_sizes_that_an_op_needs_equal_are_checked():
    text = """func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %r = arith.addf %a, %b : tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    with load(text) as machine:
        np.testing.assert_array_equal(machine.call("main", [X, X])[0], 2 * X)
        with pytest.raises(Trap, match=r"axis 0 .* differs .*4 == 3|3 == 4"):
            machine.call("main", [X, X[:3]])


def test_recursion_stays_a_call():
    text = """func.func private @double(%x: tensor<4xf32>, %n: i32) -> tensor<4xf32> {
      %one = arith.constant 1 : i32
      %done = arith.cmpi slt, %n, %one : i32
      %r = scf.if %done -> tensor<4xf32> {
        scf.yield %x : tensor<4xf32>
      } else {
        %y = arith.addf %x, %x : tensor<4xf32>
        %m = arith.subi %n, %one : i32
        %z = func.call @double(%y, %m) : (tensor<4xf32>, i32) -> tensor<4xf32>
        scf.yield %z : tensor<4xf32>
      }
      return %r : tensor<4xf32>
    }
    func.func @main(%x: tensor<4xf32>, %n: i32) -> tensor<4xf32> {
      %r = call @double(%x, %n) : (tensor<4xf32>, i32) -> tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    np.testing.assert_array_equal(run(text, X, 3)[0], 8 * X)


def test_upstream_globals_keep_their_state():
    text = """ml_program.global private mutable @total(dense<1.0> : tensor<4xf32>) : tensor<4xf32>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %old = ml_program.global_load @total : tensor<4xf32>
      %new = arith.addf %old, %x : tensor<4xf32>
      ml_program.global_store @total = %new : tensor<4xf32>
      return %new : tensor<4xf32>
    }"""
    with load(text) as machine:
        machine.call("main", [X])
        np.testing.assert_array_equal(machine.call("main", [X])[0], 1 + 2 * X)


def test_unsigned_types_stay_in_the_signature():
    text = """func.func @main(%x: tensor<2xui8>) -> tensor<2xui8> {
      %limit = arith.constant dense<[200, 3]> : tensor<2xui8>
      %a = builtin.unrealized_conversion_cast %x : tensor<2xui8> to tensor<2xi8>
      %b = tensor.bitcast %limit : tensor<2xui8> to tensor<2xi8>
      %c = arith.maxui %a, %b : tensor<2xi8>
      %r = builtin.unrealized_conversion_cast %c : tensor<2xi8> to tensor<2xui8>
      return %r : tensor<2xui8>
    }"""
    (result,) = run(text, np.array([100, 250], "u1"))
    assert (result.dtype, result.tolist()) == (np.uint8, [200, 250])


def test_traced_tensors_are_printed_as_they_were(capsys):
    text = """func.func @main(%x: tensor<?xi32>, %one: tensor<1xi32>) -> tensor<?xi32> {
      %zero = arith.constant 0 : index
      %n = tensor.dim %x, %zero : tensor<?xi32>
      %y = arith.addi %x, %x : tensor<?xi32>
      flow.tensor.trace "doubled" = [%y : tensor<?xi32>{%n}, %one : tensor<1xi32>]
      %z = tensor.insert_slice %one into %y[0] [1] [1] : tensor<1xi32> into tensor<?xi32>
      %r = flow.tensor.barrier %z : tensor<?xi32>{%n} on #hal.device.promise<@__device_0>
      return %r : tensor<?xi32>
    }"""
    (made,) = run(text, np.array([1, 2, 3], "i4"), np.array([9], "i4"))
    assert made.tolist() == [9, 4, 6]
    assert capsys.readouterr().err.splitlines() == ["=== doubled ===", "3xi32=2 4 6", "1xi32=9"]


def test_entry_points_that_iree_has_wrapped():
    text = """
    util.func public @main$async(%v: !hal.buffer_view, %wait: !hal.fence, %done: !hal.fence)
        -> !hal.buffer_view attributes {inlining_policy = #util.inline.never, iree.abi.stub} {
      %d = hal.buffer_view.dim<%v : !hal.buffer_view>[0] : index
      %n = util.assume.int %d<umin = 1, umax = 64> : index
      %x = hal.tensor.import wait(%wait) => %v : !hal.buffer_view -> tensor<?xf32>{%n}
      %y = arith.negf %x : tensor<?xf32>
      %z = hal.tensor.barrier join(%y : tensor<?xf32>) => %done : !hal.fence
      %r = hal.tensor.export %z "output0" : tensor<?xf32>{%n} -> !hal.buffer_view
      util.return %r : !hal.buffer_view
    }
    util.func public @main(%v: !hal.buffer_view) -> !hal.buffer_view attributes {iree.abi.stub} {
      %none = util.null : !hal.fence
      %r = util.call @main$async(%v, %none, %none)
          : (!hal.buffer_view, !hal.fence, !hal.fence) -> !hal.buffer_view
      util.return %r : !hal.buffer_view
    }"""
    np.testing.assert_array_equal(run(text, X)[0], -X)


def test_work_on_parameters_gives_the_same_when_hoisted(tmp_path):

    save_file({"w": X}, tmp_path / "w.safetensors")
    text = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %w = util.global.load @w : tensor<4xf32>
      %root = math.sqrt %w : tensor<4xf32>
      %r = arith.mulf %x, %root : tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    with load(text, parameters=[("model", tmp_path / "w.safetensors")]) as machine:
        np.testing.assert_allclose(machine.call("main", [X])[0], X**1.5, 1e-6)


def test_all_ops_that_nothing_lowers_are_in_one_message():
    text = """func.func @main(%x: f32) -> f32 {
      %a = vector.broadcast %x : f32 to vector<4xf32>
      %b = vector.broadcast %x : f32 to vector<2xf32>
      %r = vector.reduction <add>, %a : vector<4xf32> into f32
      return %r : f32
    }"""
    with pytest.raises(CompileError) as raised:
        compile_module(text, path="my model.mlir")
    assert "vector.broadcast (lines 2, 3)\n  vector.reduction (line 4)" in raised.value.message
    assert raised.value.hint.endswith("irscope tui 'my model.mlir' --compiler iree")


def test_complex_numbers_in_a_body():
    type, pair = "tensor<3xcomplex<f32>>", "complex<f32>"
    text = f"""func.func @main(%a: {type}, %b: {type}) -> {type} {{
      %k = complex.constant [0.5 : f32, -2.0 : f32] : {pair}
      %r = linalg.map ins(%a, %b : {type}, {type}) outs(%a : {type}) (%x: {pair}, %y: {pair}) {{
        %0 = complex.div %x, %y : {pair}
        %1 = complex.log %x : {pair}
        %2 = complex.conj %1 : {pair}
        %3 = complex.mul %0, %2 : {pair}
        %4 = complex.exp %k : {pair}
        %5 = complex.sub %3, %4 : {pair}
        linalg.yield %5 : {pair}
      }}
      return %r : {type}
    }}"""
    a, b = np.array([[1 + 2j, -3e30j, 0.5], [2 - 1j, 1e30 + 1e30j, -4j]], "c8")
    expected = a.astype("c16") / b * np.log(a).conj() - np.exp(0.5 - 2j)
    np.testing.assert_allclose(run(text, a, b)[0], expected, 1e-5)


def test_unsigned_types_that_iree_has_noted():
    text = """func.func @main(%x: tensor<1xi8> {iree.abi.encoding = tensor<1xui8>})
        -> (tensor<1xi8> {iree.abi.encoding = tensor<1xui8>}) {
      %r = arith.addi %x, %x : tensor<1xi8>
      return %r : tensor<1xi8>
    }"""
    assert run(text, np.array([100], "u1"))[0].tolist() == [200]


def test_a_long_chain_of_views():
    type = "tensor<2x2xf32>"
    steps = "".join(
        f"%v{n + 1} = linalg.transpose ins(%v{n} : {type}) outs(%v0 : {type}) permutation = [1,0] "
        for n in range(1001)
    )
    text = f"func.func @main(%v0: {type}) -> {type} {{ {steps} return %v1001 : {type} }}"
    assert run(text, X.reshape(2, 2), verify_each=False)[0].tolist() == [[0, 2], [1, 3]]


def test_global_filled_with_a_byte_pattern():
    text = """util.global private @w = #util.byte_pattern<1> : tensor<3xi16>
    func.func @main() -> tensor<3xi16> {
      %w = util.global.load @w : tensor<3xi16>
      return %w : tensor<3xi16>
    }"""
    np.testing.assert_array_equal(run(text)[0], [0x0101] * 3)


@pytest.mark.parametrize("places", [[0, 1, 2], [3, 0, 2], [0, -1, 2]])
def test_constant_positions_may_count_from_the_end(places):
    text = f"""func.func @main(%x: tensor<4xf32>) -> tensor<3xf32> {{
      %places = arith.constant dense<{places}> : tensor<3xi64>
      %empty = tensor.empty() : tensor<3xf32>
      %r = linalg.map ins(%places : tensor<3xi64>) outs(%empty : tensor<3xf32>) (%at: i64) {{
        %zero = arith.constant 0 : i64
        %size = arith.constant 4 : i64
        %is_negative = arith.cmpi slt, %at, %zero : i64
        %wrapped = arith.addi %at, %size : i64
        %place = arith.select %is_negative, %wrapped, %at : i64
        %index = arith.index_cast %place : i64 to index
        %found = tensor.extract %x[%index] : tensor<4xf32>
        linalg.yield %found : f32
      }}
      return %r : tensor<3xf32>
    }}"""
    np.testing.assert_array_equal(run(text, X + 5)[0], X[places] + 5)
