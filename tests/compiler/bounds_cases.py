"""Ops with one call that just fits their tensors and one that does not, from every front end."""

from typing import NamedTuple

import numpy as np

from tests.compiler.onnx.test_programs import one_op
from tests.compiler.torch.recorded import Call, tensor


class Case(NamedTuple):
    """The op under test is on the line before `return`."""

    text: str
    fitting: list
    outside: list
    shown: str
    """The value and the bound, as the failure gives them."""


def ones(*shape):
    return np.ones(shape, "f4")


def ints(*numbers):
    return np.int64(numbers)


def case(text, shown, *arguments):
    """An argument that is a pair differs between the two calls."""
    calls = ([each[n] if isinstance(each, tuple) else each for each in arguments] for n in (0, 1))
    return Case(text, *calls, shown)


def mlir(types, op, result):
    """The arguments are `%a`, `%b` and so on. `$a` is the type of `%a`, and `$r` the result's."""
    spelled = [each if each in ("index", "f32") else f"tensor<{each}>" for each in types.split()]
    named = dict(zip("abcd", spelled))
    arguments = ", ".join(f"%{name}: {type}" for name, type in named.items())
    named["r"] = result if result == "f32" else f"tensor<{result}>"
    text = f"func.func @main({arguments}) -> $r {{\n%r = {op}\nreturn %r : $r\n}}"
    for name, type in named.items():
        text = text.replace(f"${name}", type)
    return text


def torch(op, result, shown, *operands):
    """Sizes above 1 are dynamic. `result` is like that of the call that fits."""
    fitting = [each[0] if isinstance(each, tuple) else each for each in operands]

    def recorded(value):
        if isinstance(value, list):
            return [*map(recorded, value)]
        return tensor(value) if isinstance(value, np.ndarray) else value

    text = Call(f"torch.aten.{op}", recorded(fitting), [tensor(result)]).function("main", True)
    arrays = [each for each in operands if isinstance(each, tuple | np.ndarray)]
    return case(text, shown, *arrays)


def onnx(op, result, shown, *arguments, **attributes):
    """The sizes of floats are dynamic."""

    def type_of(array):
        if array.dtype.kind == "i":
            return f"[{','.join(map(str, array.shape))}],si64"
        return f"[{','.join('?' * array.ndim)}],f32"

    types = [type_of(each[0] if isinstance(each, tuple) else each) for each in arguments]
    return case(one_op(op, types, f"[{result}],f32", **attributes), shown, *arguments)


ADD = "{ ^bb0(%x: f32, %y: f32): %z = arith.addf %x, %y : f32  iree_linalg_ext.yield %z : f32 }"
WINDOWS = "{strides = dense<2> : tensor<1xi64>, dilations = dense<1> : tensor<1xi64>}"
PAST_FOUR, BEFORE_FOUR = (ints(0, 3), ints(0, 4)), (ints(0, -4), ints(0, -5))

# fmt: off
LINALG = {
    "extract": case(
        mlir("?xf32 index", "tensor.extract %a[%b] : $a", "f32"),
        "index -1 against size 4", ones(4), (0, -1)),
    "insert": case(
        mlir("4xf32 index f32", "tensor.insert %c into %a[%b] : $a", "4xf32"),
        "index 4 against size 4", ones(4), (3, 4), 1.0),
    "slice_size": case(
        mlir("8xf32 index", "tensor.extract_slice %a[2] [%b] [1] : $a to $r", "?xf32"),
        "index 8 against size 8", ones(8), (6, 7)),
    "slice_stride": case(
        mlir("8xf32 index", "tensor.extract_slice %a[1] [3] [%b] : $a to $r", "3xf32"),
        "index 9 against size 8", ones(8), (3, 4)),
    "slice_of_a_short_tensor": case(
        mlir("?xf32", "tensor.extract_slice %a[0] [4] [1] : $a to $r", "4xf32"),
        "index 3 against size 3", (ones(4), ones(3))),
    "negative_size": case(
        mlir("f32 index", "tensor.splat %a[%b] : $r", "?xf32"), "-2 >= 0", 1.0, (0, -2)),
    "reshape": case(
        mlir("?xf32 2xi64", "tensor.reshape %a(%b) : ($a, $b) -> $r", "?x?xf32"),
        "6 == 8", ones(6), (ints(2, 3), ints(2, 4))),
    "concat": case(
        mlir("?x?xf32 ?x?xf32", "tensor.concat dim(0) %a, %b : ($a, $b) -> $r", "?x?xf32"),
        "2 == 3", ones(1, 3), (ones(1, 3), ones(1, 2))),
    "tensor_gather": case(
        mlir("4xf32 2x1xi64", "tensor.gather %a[%b] gather_dims([0]) : ($a, $b) -> $r", "2xf32"),
        "index 4 against size 4", ones(4), tuple(each[:, None] for each in PAST_FOUR)),
    "gather": case(
        mlir("4xf32 2xi64 2xf32", "iree_linalg_ext.gather dimension_map = [0]"
             " ins(%a, %b : $a, $b) outs(%c : $c) -> $r", "2xf32"),
        "index 4 against size 4", ones(4), PAST_FOUR, ones(2)),
    "scatter": case(
        mlir("2xf32 2xi64 4xf32", "iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)"
             f" ins(%a, %b : $a, $b) outs(%c : $c) {ADD} -> $r", "4xf32"),
        "index 4 against size 4", ones(2), PAST_FOUR, ones(4)),
    "pooling": case(
        mlir("1x?x1xf32 3xf32 1x?x1xf32", f"linalg.pooling_nwc_sum {WINDOWS}"
             " ins(%a, %b : $a, $b) outs(%c : $c) -> $r", "1x?x1xf32"),
        "index 6 against size 6", (ones(1, 7, 1), ones(1, 6, 1)), ones(3), ones(1, 3, 1)),
    "matmul": case(
        mlir("2x?xf32 ?x2xf32 2x2xf32", "linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $r",
             "2x2xf32"),
        "3 == 2", ones(2, 3), (ones(3, 2), ones(2, 2)), ones(2, 2)),
}

STABLEHLO = {
    "dynamic_reshape": case(
        mlir("?xf32 2xi64", "stablehlo.dynamic_reshape %a, %b : ($a, $b) -> $r", "?x?xf32"),
        "6 == 8", ones(6), (ints(2, 3), ints(2, 4))),
    "negative_sizes": case(
        mlir("?xf32 2xi64", "stablehlo.dynamic_reshape %a, %b : ($a, $b) -> $r", "?x?xf32"),
        "0 <= -2", ones(6), (ints(2, 3), ints(-2, -3))),
    "hlo_slice": case(
        mlir("?xf32", "stablehlo.slice %a [1:4] : ($a) -> $r", "3xf32"),
        "index 3 against size 3", (ones(4), ones(3))),
    "slice_longer_than_its_tensor": case(
        mlir("?xf32 i64", "stablehlo.dynamic_slice %a, %b, sizes = [4] : ($a, $b) -> $r", "4xf32"),
        "against size 3", (ones(4), ones(3)), np.array(0)),
    "hlo_cast": case(
        mlir("?xf32", "stablehlo.convert %a : ($a) -> $r", "4xf32"), "3 == 4", (ones(4), ones(3))),
}

TORCH = {
    "embedding": torch(
        "embedding", ones(2, 2), "index 4 against size 4", ones(4, 2), PAST_FOUR, -1, False, False),
    "index_select": torch(
        "index_select", ones(2), "index -1 against size 4", ones(4), 0, (ints(0, 3), ints(0, -1))),
    "take": torch("take", ones(2), "index -5 against size 4", ones(4), BEFORE_FOUR),
    "torch_gather": torch(
        "gather", ones(2), "index 4294967296 against size 4",
        ones(4), 0, (ints(0, 3), ints(0, 2**32)), False),
    "scatter_add": torch(
        "scatter_add", ones(4), "index 4 against size 4", ones(4), 0, PAST_FOUR, ones(2)),
    "index_copy": torch(
        "index_copy", ones(4), "index 4 against size 4", ones(4), 0, PAST_FOUR, ones(2)),
    "select": torch(
        "select.int", ones(2), "index 3 against size 3", (ones(4, 2), ones(3, 2)), 0, 3),
    "narrow": torch("narrow", ones(3), "4 <= 3", (ones(4), ones(3)), 0, 1, 3),
    "view": torch("view", ones(2, 3), "8 == 6", (ones(6), ones(8)), [2, 3]),
    "one_hot": torch("one_hot", np.eye(2, 4, dtype="i8"), "index 4 against size 4", PAST_FOUR, 4),
    "nll_loss": torch(
        "nll_loss", ones(2), "index 4 against size 4", ones(2, 4), PAST_FOUR, None, 0, -100),
    "max_unpool": torch(
        "max_unpool2d", ones(1, 1, 4), "index 4 against size 4",
        ones(1, 1, 2), tuple(each[None, None] for each in PAST_FOUR), [1, 4]),
    "output_size": torch(
        "repeat_interleave.self_Tensor", ones(3), "4 == 3", ones(2), PAST_FOUR, 0, 3),
    "negative_repeats": torch(
        "repeat_interleave.self_Tensor", ones(3), "-1 >= 0",
        ones(2), (ints(0, 3), ints(-1, 3)), 0, None),
    "offsets": torch(
        "_embedding_bag", ones(2, 2), "index 4 against size 4",
        ones(2, 2), ints(0, 1, 1), PAST_FOUR, False, 0, False, None, False, -1),
    "convolution": torch(
        "conv1d", ones(1, 1, 1), "3 <= 2",
        (ones(1, 1, 3), ones(1, 1, 2)), ones(1, 1, 3), None, [1], [0], [1], 1),
}

ONNX = {
    "Gather": onnx("Gather", "2", "index -5 against size 4", ones(4), BEFORE_FOUR),
    "GatherElements": onnx("GatherElements", "2", "index 4 against size 4", ones(4), PAST_FOUR),
    "GatherND": onnx(
        "GatherND", "", "index 4 against size 4", ones(4, 4), PAST_FOUR),
    "ScatterElements": onnx(
        "ScatterElements", "?", "index 4 against size 4", ones(4), PAST_FOUR, ones(2)),
    "ScatterND": onnx(
        "ScatterND", "?,?", "index 4 against size 4", ones(4, 4), PAST_FOUR, ones()),
    "Reshape": onnx("Reshape", "?,?", "6 == 8", ones(6), (ints(2, 3), ints(2, 4))),
    "Tile": onnx("Tile", "?", "0 <= -1", ones(2), (ints(2), ints(-1))),
    "Expand": onnx("Expand", "?", "0 <= -3", ones(1), (ints(3), ints(-3))),
    "Slice": onnx(
        "Slice", "?", "0 != 0", ones(4), ints(0), ints(9), ints(0), (ints(1), ints(0))),
    "ReverseSequence": onnx(
        "ReverseSequence", "?,?", "index 4 against size 4", ones(4, 2), (ints(1, 4), ints(1, 5))),
    "Conv": onnx("Conv", "?,?,?", "3 <= 2", (ones(1, 1, 3), ones(1, 1, 2)), ones(1, 1, 3)),
}
# fmt: on

FRONT_ENDS = {"linalg": LINALG, "stablehlo": STABLEHLO, "torch": TORCH, "onnx": ONNX}
