"""The debugger within a loop that runs in batches of iterations."""

import numpy as np

import irscope

PROGRAM = """\
func.func @main(%table: tensor<40x4xf32>, %picks: tensor<40xi32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c40 = arith.constant 40 : index
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %last = scf.for %i = %c0 to %c40 step %c1 iter_args(%sum = %zeros) -> tensor<4xf32> {
    %row = tensor.generate {
    ^bb0(%column: index):
      %pick = tensor.extract %picks[%i] : tensor<40xi32>
      %at = arith.index_cast %pick : i32 to index
      %element = tensor.extract %table[%at, %column] : tensor<40x4xf32>
      tensor.yield %element : f32
    } : tensor<4xf32>
    %next = arith.addf %sum, %row : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %last : tensor<4xf32>
}
"""
TABLE = np.arange(160, dtype=np.float32).reshape(40, 4)
PICKS = np.arange(40, dtype=np.int32)
SUMS = TABLE.cumsum(0)


def test_a_breakpoint_stops_in_any_iteration_and_a_name_means_the_latest():
    with irscope.open(PROGRAM, [TABLE, PICKS]) as debugger:
        debugger.execute("break dispatch:main_dispatch_0*")
        debugger.execute("ignore 1 20")
        debugger.run()
        np.testing.assert_array_equal(debugger["%next"], SUMS[19])
        debugger.execute("finish")
        np.testing.assert_array_equal(debugger["%next"], SUMS[20])
        debugger.execute("condition 1 %next[0] > 2000")
        debugger.resume()
        np.testing.assert_array_equal(debugger["%next"], SUMS[SUMS[:, 0] > 2000][0])
        debugger.execute("goto after dispatch 3")
        np.testing.assert_array_equal(debugger["%next"], SUMS[3])


def test_a_failed_check_in_a_kernel_blames_its_own_iteration():
    picks = np.where(PICKS == 27, 99, PICKS)
    with irscope.open(PROGRAM, [TABLE, picks]) as debugger:
        debugger.run()
        (finding,) = debugger.check()["findings"]
        assert "index 99 against size 40" in finding["message"]
        assert ":11:" in finding["location"]
        debugger.execute(f"goto dispatch {finding['dispatch']}")
        np.testing.assert_array_equal(debugger["%next"], SUMS[26])
