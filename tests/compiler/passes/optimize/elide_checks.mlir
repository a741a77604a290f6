// RUN: check-bounds elide-checks
// A loop's counter and a clamped index need no check. One step further, the check stays.
// CHECK-LABEL: @within
// CHECK-NOT: cf.assert
// CHECK-LABEL: @one_past
// CHECK: cf.assert
// CHECK-LABEL: @may_be_empty
// CHECK: cf.assert
func.func @within(%x: tensor<?xf32>, %y: tensor<4xf32>, %at: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %clamped = arith.minui %at, %c3 : index
  %first = tensor.extract %y[%clamped] : tensor<4xf32>
  %last = scf.for %i = %c0 to %size step %c1 iter_args(%before = %first) -> f32 {
    %item = tensor.extract %x[%i] : tensor<?xf32>
    scf.yield %item : f32
  }
  return %last : f32
}
func.func @one_past(%y: tensor<4xf32>, %at: index) -> f32 {
  %c4 = arith.constant 4 : index
  %clamped = arith.minui %at, %c4 : index
  %item = tensor.extract %y[%clamped] : tensor<4xf32>
  return %item : f32
}
func.func @may_be_empty(%x: tensor<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %item = tensor.extract %x[%c0] : tensor<?xf32>
  return %item : f32
}
