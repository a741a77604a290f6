"""Inputs as people write them, and whether they fit a function."""

import ml_dtypes
import numpy as np
import pytest

from irscope.support.errors import UsageError
from irscope.vm.signature import Declared, Signature
from irscope.vm.values import format_value, parse_values
from tests.vm.building import fixture, machine_on

X = np.arange(8, dtype="f4").reshape(2, 4)


def parse_value(spec):
    return parse_values([spec])[0]


@pytest.fixture(scope="module")
def machine():
    with machine_on("cpu", fixture("tour.cpu.3.14.0")) as machine:
        yield machine


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("2x2xf32=1", "2x2xf32=[1 1][1 1]"),
        ('"2x2xi32=[[1, 2], [3, 4]]"', "2x2xi32=[1 2][3 4]"),
        ("'2xf16=0.5 -inf'", "2xf16=0.5 -INF"),
        ('2xf32="1 2"', "2xf32=1 2"),
        (" 2xbf16 = 1e2,nan ", "2xbf16=100 NAN"),
        ("2xi8=255,-1", "2xi8=-1 -1"),
        ("2xi1=true,False", "2xi1=1 0"),
        ("1xi64=9223372036854775807", "1xi64=9223372036854775807"),
        ("tensor<2xf32>=3", "2xf32=3 3"),
        ("1xcomplex<f32>=(1,2)", "1xcomplex<f32>=(1,2)"),
        ("3xi32", "3xi32=0 0 0"),
        ("0x4xf32", "0x4xf32="),
        ("f32=2.5", "f32=2.5"),
        ("0x10", "16"),
        ("0xf32", "0xf32="),
        ("2xf32=-0,-0.0", "2xf32=-0 -0"),
        ("2xi64=9007199254740993.0,1e18", "2xi64=9007199254740993 1000000000000000000"),
        ("ui64=1.8446744073709551615e19", "ui64=18446744073709551615"),
        ("2xcomplex<f32>=1,2", "2xcomplex<f32>=(1,0) (2,0)"),
        ("2xcomplex<f32>=(1,2)", "2xcomplex<f32>=(1,2) (1,2)"),
        ("2xcomplex<f32>=1,2,3,4", "2xcomplex<f32>=(1,2) (3,4)"),
        ("2xf32=3.4028235e38,1e-50", "2xf32=3.40282E+38 0"),
        ("-1.5e3", "-1500"),
        ("true", "1"),
        ("(null)", "(null)"),
    ],
)
def test_a_value_is_read(spec, text):
    assert format_value(parse_value(spec)) == text


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("2xf33=1", "'f33' is not an element type"),
        ("3xf32=1,2", "2 elements, and its shape needs 3"),
        ("1xi8=256", "256 is not a value of i8"),
        ("1xsi8=200", "200 is not a value of si8"),
        ("1xui8=-1", "-1 is not a value of ui8"),
        ("1xi64=9007199254740992.5", "is not a value of i64"),
        ("1xi32=010", "octal"),
        ("1xf32=0xFF800000", "bit pattern"),
        ("1xf16=70000", "beyond the range of f16"),
        ("1xf64=1e999", "beyond the range"),
        ("1xf8E4M3FN=inf", "beyond the range of f8E4M3FN"),
        ("1xcomplex<f32>=(1,1e39)", "beyond the range"),
        ("2xcomplex<f32>=(1,2),3,4", "is a pair"),
        ("1xi32=1.5", "1.5 is not a value of i32"),
        ("1xi32=nan", "nan is not a value of i32"),
        ("1xf32=one", "'one' is not a number"),
        ("?x4xf32=1", "needs a number for each dimension"),
        ("x.npy", "@x.npy"),
        ("@absent.npy", "cannot read absent.npy"),
        ("99999999999x99999999999xf32=1", "cannot read the value"),
    ],
)
def test_a_wrong_value_is_explained(spec, message):
    with pytest.raises(UsageError, match=message):
        parse_value(spec)


@pytest.mark.parametrize("array", [np.asfortranarray(X), X.astype(">f4")], ids=["fortran", "big"])
def test_an_npy_file_may_have_any_layout(machine, array, tmp_path):
    np.save(tmp_path / "x y.npy", array)
    given = parse_value(f'@"{tmp_path}/x y.npy"')
    assert machine.call("layers", [given])[0].tolist() == machine.call("layers", [X])[0].tolist()


@pytest.mark.parametrize(
    ("declared", "given"),
    [
        (Declared("i", "i8"), 300),
        (Declared("i", "i1"), 2),
        (Declared("f", "f32"), 1e39),
        (Declared("r", "tensor<i8>"), 300.0),
        (Declared("r", "tensor<i1>"), 2),
        (Declared("r", "tensor<f16>"), 70000),
        (Declared("r", "tensor<1xi1>"), np.int8([2])),
        (Declared("r", "tensor<1xsi8>"), np.uint8([200])),
        (Declared("r", "tensor<1xf16>"), np.ones(1, ml_dtypes.bfloat16).view("V2")),
        (Declared("r", "tensor<1xf8E5M2>"), np.ones(1, ml_dtypes.float8_e4m3b11fnuz)),
    ],
    ids=str,
)
def test_an_argument_is_not_wrapped_or_taken_for_another_type(declared, given):
    with pytest.raises(UsageError, match=f"must be {declared}"):
        Signature("f", (declared,), ()).check([given])


def test_an_npy_file_holds_bf16_as_opaque_bytes(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(ml_dtypes.bfloat16))
    signature = Signature("f", (Declared("r", "tensor<2x4xbf16>"),), ())
    for spec in (f"@{tmp_path}/x.npy", f"2x4xbf16=@{tmp_path}/x.npy"):
        assert signature.parse([spec])[0].tolist() == X.tolist()


def test_raw_bytes_take_their_type_from_the_spec(tmp_path):
    X.tofile(tmp_path / "x.bin")
    assert parse_value(f"2x4xf32=@{tmp_path}/x.bin").tolist() == X.tolist()
    with pytest.raises(UsageError, match="needs 16 bytes; the file has 32"):
        parse_value(f"4xf32=@{tmp_path}/x.bin")


def test_a_typed_npy_file_must_have_that_type(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert parse_value(f"2x4xf32=@{tmp_path}/x.npy").tolist() == X.tolist()
    with pytest.raises(UsageError, match="the file holds 2x4xf32"):
        parse_value(f"8xf32=@{tmp_path}/x.npy")


def test_a_cut_or_pickled_npy_file_is_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    whole = path.read_bytes()
    np.save(path, np.array([{}]))
    for data in (path.read_bytes(), whole[:7], whole[:40], whole[:-4], whole.replace(b")", b"(")):
        path.write_bytes(data)
        with pytest.raises(UsageError, match="cannot read the value"):
            parse_value(f"@{path}")


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("layers", [], "takes 1 input, and is given 0"),
        ("layers", [X.T], "must be tensor<2x4xf32>, and is tensor<4x2xf32>"),
        ("layers", [X.astype("f8")], "and is tensor<2x4xf64>"),
        ("doubling", [X[0], 1.5], "input 1 of @doubling must be i32"),
        ("doubling", [X[0], 1 << 32], "input 1 of @doubling must be i32"),
        ("layer", [X], "--function with layers"),
        (None, [X], "several functions, and no main"),
    ],
)
def test_a_wrong_call_is_explained(machine, name, inputs, message):
    with pytest.raises(UsageError, match=message):
        machine.call(name, inputs)
