"""FLOPs and bytes, against counts made by hand, for both compilers."""

from contextlib import closing
from pathlib import Path

import pytest

from irscope.driver.options import Options, parse_call
from irscope.inputs.files import InputFile
from irscope.triage.profiling.profiler import ProgramProfiler
from irscope.triage.profiling.results import Work
from tests.support import tool

PROGRAM = Path(__file__).with_name("work.mlir")
EXPECTED = {
    "matmul 7x5xf32=1 5x24xf32=1": Work({"f32": 2 * 7 * 5 * 24}, {}, 4 * (35 + 120), 4 * 7 * 24),
    "matmul 40x3xf32=1 3x24xf32=1": Work({"f32": 2 * 40 * 3 * 24}, {}, 4 * (120 + 72), 4 * 40 * 24),
    "quantized 8x16xi8=1 16x4xi8=1": Work({"i8": 2 * 8 * 16 * 4}, {}, 128 + 64, 4 * 32),
    "gather 1000x16xf32=1 5xi32=3": Work({}, {}, 4 * (5 * 16 + 5), 4 * 5 * 16),
    "slice 100x64xf32=1": Work({}, {"f32": 80}, 4 * 80, 4 * 80),
    "strided 1x9x9x4xf32=1 3x3x4x8xf32=1": Work(
        {"f32": 2 * 128 * 36}, {}, 4 * (324 + 288), 4 * 128
    ),
    "update 2x16xf32=1 7": Work({}, {"f32": 32}, 4 * 32, 4 * 32),
    "scatter 3x16xf32=1 3x1xi32=1,5,9": Work({}, {"f32": 48}, 4 * (48 + 3 + 48), 4 * 48),
}


def counted(path, folder, **keywords):
    options = Options(devices=("sim",), **keywords)
    with closing(
        ProgramProfiler(InputFile(path.name, path, "mlir"), options, folder, print)
    ) as side:
        return side.times().launches


@pytest.fixture(scope="module", params=["irscope", pytest.param("iree", marks=pytest.mark.slow)])
def launches(request, tmp_path_factory):
    if request.param == "iree":
        tool("iree-compile")
    calls = tuple(map(parse_call, EXPECTED))
    return counted(PROGRAM, tmp_path_factory.mktemp("work"), calls=calls, compiler=request.param)


@pytest.mark.parametrize(("number", "call"), list(enumerate(EXPECTED, 1)))
def test_work_is_that_of_the_launchs_own_sizes(launches, number, call):
    assert Work.total([each.work for each in launches if each.call == number]) == EXPECTED[call]


def test_arithmetic_in_a_loop_of_unknown_length_is_unknown(tmp_path):
    (path := tmp_path / "halving.mlir").write_text("""
    func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%x : tensor<8xf32>) {
      ^bb0(%start: f32):
        %half = arith.constant 0.5 : f32
        %end = scf.while (%now = %start) : (f32) -> f32 {
          %is_large = arith.cmpf ogt, %now, %half : f32
          scf.condition(%is_large) %now : f32
        } do {
        ^bb0(%now: f32):
          %next = arith.mulf %now, %half : f32
          scf.yield %next : f32
        }
        linalg.yield %end : f32
      } -> tensor<8xf32>
      return %y : tensor<8xf32>
    }""")
    assert [each.work for each in counted(path, tmp_path)] == [None]
