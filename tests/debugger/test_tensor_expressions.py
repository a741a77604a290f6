"""Arithmetic on whole tensors, and files, in expressions. NumPy gives each expected value."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import irscope
from irscope.support.errors import UsageError

PROGRAM = """\
func.func @main(%x: tensor<2x3xf32>, %n: tensor<3xi8>) -> tensor<2x3xf32> {
  %twice = arith.addf %x, %x : tensor<2x3xf32>
  return %twice : tensor<2x3xf32>
}
"""
X, N = np.float32([[1, -2, 0.5], [4, 8, -16]]), np.int8([100, -7, 3])
HALVES = np.float16([60000, 1, 2])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("tensors")
    np.save(path / "x.npy", np.asfortranarray(X.astype(">f4")))
    np.save(path / "with space.npy", X.astype(ml_dtypes.bfloat16))
    np.savez_compressed(path / "acts.npz", **{"layers.0/fc": 2 * X + 0.25, "words": ["a"]})
    save_file({"h": HALVES}, path / "w.safetensors")
    (path / "cut.npy").write_bytes((path / "x.npy").read_bytes()[:-1])
    return path


@pytest.fixture(scope="module")
def finished():
    with irscope.open(PROGRAM, [X, N]) as debugger:
        debugger.run()
        yield debugger


@pytest.fixture
def debugger(finished, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return finished


VALUES = {
    "result0 - input0 * input1": 2 * X - X * N,
    "-input0 ** 2 / 4": -(X**2) / 4,
    "input1 + input1": [200, -14, 6],
    "input1 / 2": [50, -3, 1],
    "input1 %2": [0, -1, 1],
    "(input0 > 0) & (input1 > 0)": (X > 0) & (N > 0),
    "not input0 > 0": X <= 0,
    "sum((input0 > 0) + (input0 > 2))": 6,
    "max(abs(input0), axis=1)": [2, 16],
    "mean(input0, axis=-2)": X.mean(0),
    "argmax(input0)": 4,
    "argwhere(input0 < 0)": [[0, 1], [1, 2]],
    "input0[input0 < 0]": [-2, -16],
    "input0[..., ::2]": X[..., ::2],
    "input0[::-1, 1]": [8, -2],
    "(input0 + 1)[1, 1:].min": -15,
    "where(input0 > 0, input0, 0)": np.maximum(X, 0),
    "matmul(input0, transpose(input0))": X @ X.T,
    "reshape(transpose(input0, 1, 0), input0.shape)": X.T.reshape(2, 3),
    "cosine(input0, result0) > 0.999999 && allclose(input0 * 2, result0, atol=0)": 1,
    "f32(bf16(1.001))": 1,
    "2 ** 3 ** 2": 512,
    "@x.npy": X,
    "@./x.npy.max/2": 4,
    '@"with space.npy"[1]': X[1],
    'max(abs(%twice - @acts.npz["layers.0/fc"]))': 0.25,
    "@w.safetensors['h'] * 2": [120000, 2, 4],
    "%twice.max": 16,
}


@pytest.mark.parametrize("expression", VALUES)
def test_a_value_is_numpys(debugger, expression):
    value = debugger[expression]
    assert np.shape(value) == np.shape(VALUES[expression])
    np.testing.assert_array_equal(value, VALUES[expression])


ERRORS = {
    "input0 - transpose(input0)": "the shapes 2x3 and 3x2 do not fit for '-'",
    "maximum(input0, input1[:2])": "the shapes 2x3 and 2 do not fit for maximum",
    "matmul(input0, input0)": "columns of the first",
    "max(input0, 1)": r"usage: max\(T, \[axis=N\]\)",
    "max(input0, axis=2)": "axis 2 is out of bounds",
    "mxa(input0)": "no function 'mxa'",
    "input0 & 1": "does not take elements of that type",
    "input1 / 0": "divided by zero",
    "input0 > 0 && 1": "neither true nor false",
    "input0[input0]": "must be an integer",
    "mean(input0[:0])": "has no elements",
    "floor(2 ** 80)": "does not fit 64 bits",
    "input0[::0]": "cannot be 0",
    "@acts.npz": "holds 2 tensors; choose one",
    '@acts.npz["layers.0.fc"]': "has no tensor named 'layers.0.fc'",
    '@acts.npz["words"]': "no type of number",
    "@missing.npy": "cannot read missing.npy: No such file",
    "@cut.npy": "cannot read cut.npy: it needs",
}


@pytest.mark.parametrize("expression", ERRORS)
def test_an_error_names_its_cause(debugger, expression):
    with pytest.raises(UsageError, match=ERRORS[expression]):
        debugger[expression]


def test_a_broadcast_that_would_fill_memory_is_refused(debugger):
    np.save("long.npy", np.zeros(1 << 16, np.float32))
    with pytest.raises(UsageError, match="65536x65536 has more than"):
        debugger["reshape(@long.npy, -1, 1) + @long.npy"]


def test_functions_files_and_their_names_are_completed(debugger):
    complete = debugger._console.complete
    assert complete("print max(ab") == ["print max(abs("]
    assert complete("print %twice - @ac") == ['print %twice - @acts.npz["']
    assert complete('break 2 if any(@acts.npz["l') == ['break 2 if any(@acts.npz["layers.0/fc"]']
    assert complete("break ab") == []


def test_a_condition_computes_with_a_file(debugger):
    debugger.break_at("dispatch:* if any(input0 != @x.npy)")
    assert debugger.resume(reverse=True) == "beginning"
    debugger.break_at("dispatch:* if all(input0 == @x.npy)")
    assert debugger.resume() == "breakpoint"
    debugger.execute("delete")
    debugger.resume()
