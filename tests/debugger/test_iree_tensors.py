"""The tensors that IREE packs into pools and globals have types and names, and NumPy's values."""

import numpy as np
import pytest

import irscope
from irscope.vm.packing import binding_numbers
from tests.support import tool

PROGRAM = """
util.global private mutable @keys = dense<1.0> : tensor<4x8xf32>
util.global private mutable @values = dense<2.0> : tensor<4x8xf32>
util.global private mutable @turns = 3 : i32
func.func @main(%x: !rows, %w: !w) -> !rows {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !rows
  %empty = tensor.empty(%rows) : !rows
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !rows) -> !rows
  %first = linalg.matmul ins(%x, %w : !rows, !w) outs(%zeros : !rows) -> !rows
  %second = linalg.matmul ins(%first, %w : !rows, !w) outs(%zeros : !rows) -> !rows
  %third = linalg.matmul ins(%second, %w : !rows, !w) outs(%zeros : !rows) -> !rows
  %fourth = linalg.matmul ins(%third, %w : !rows, !w) outs(%zeros : !rows) -> !rows
  %product = linalg.matmul ins(%fourth, %w : !rows, !w) outs(%third : !rows) -> !rows
  %k = util.global.load @keys : tensor<4x8xf32>
  %v = util.global.load @values : tensor<4x8xf32>
  %sum = arith.addf %k, %v : tensor<4x8xf32>
  %difference = arith.subf %k, %v : tensor<4x8xf32>
  util.global.store %sum, @keys : tensor<4x8xf32>
  util.global.store %difference, @values : tensor<4x8xf32>
  %n = util.global.load @turns : i32
  %twice = arith.addi %n, %n : i32
  util.global.store %twice, @turns : i32
  return %product : !rows
}""".replace("!rows", "tensor<?x8xf32>").replace("!w", "tensor<8x8xf32>")
X, W = (np.random.default_rng(0).integers(-2, 3, (n, 8)).astype(np.float32) for n in (5, 8))


@pytest.fixture(scope="module")
def debugger(tmp_path_factory):
    """It has made two calls, of 5 rows and of 3."""
    tool("iree-compile")
    (path := tmp_path_factory.mktemp("packed") / "m.mlir").write_text(PROGRAM)
    with irscope.open(path, inputs=[X, W], compiler="iree") as debugger:
        assert debugger.run() == debugger.call("main", X[:3], W) == "finished"
        yield debugger


def test_each_tensor_of_a_pool_has_its_name_though_kernel_and_bytes_are_shared(debugger):
    expected = X[:3]
    for name in ("%first", "%second", "%third", "%fourth"):
        expected = expected @ W
        np.testing.assert_array_equal(debugger[name], expected)


def test_packed_globals_are_told_apart_and_followed_to_new_buffers(debugger):
    np.testing.assert_array_equal(debugger["@keys"], np.full((4, 8), 2))
    np.testing.assert_array_equal(debugger["@values"], np.full((4, 8), 4))
    assert debugger["@turns"] == 12
    assert "@turns" in debugger.execute("info globals")


def test_bindings_have_the_types_of_their_launch(debugger):
    launches = debugger.report("dispatches")["dispatches"]
    types = [[binding["type"] for binding in each["bindings"]] for each in launches]
    assert all(map(all, types))
    for rows in (5, 3):
        assert [f"tensor<{rows}x8xf32>", "tensor<8x8xf32>", f"tensor<{rows}x8xf32>"] in types


def test_a_binding_is_its_own_part_of_the_pool(debugger):
    line = next(n for n, text in enumerate(PROGRAM.split("\n"), 1) if "%third =" in text)
    debugger.break_at(f"m.mlir:{line} if dispatch >= 0")
    assert debugger.run() == "breakpoint"
    np.testing.assert_array_equal(debugger["binding0"], X @ W @ W)
    debugger.execute("finish")
    np.testing.assert_array_equal(debugger["binding2"], X @ W @ W @ W)


def test_further_tensors_of_a_binding_follow_the_last():
    assert binding_numbers([0, 0, 1, 0, 2], 3) == [0, 3, 1, 4, 2]
