// RUN: generalize-ops normalize-nests simplify-tensors form-dispatches outline-kernels batch-iterations
// CHECK: flow.kernel @main_dispatch_0_elementwise_4_i32(%arg0: i64)
// CHECK-NEXT: flow.read 1 : tensor<i64>
// CHECK: arith.trunci
// CHECK: flow.kernel @main_loop_0_counter
// CHECK: scf.for %arg1 = %c0 to %c16 step %c4
// CHECK: iteration = 0
// CHECK: iteration = 3
// CHECK: flow.dispatch @main_loop_0_counter[%c4_i64
// CHECK: scf.for %arg4 = %c16 to %c17
// CHECK: iteration = 0
// CHECK-NOT: iteration = 1
func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %count = arith.constant 17 : i32
  %last = scf.for %i = %zero to %count step %one iter_args(%sum = %x) -> tensor<4xi32> : i32 {
    %each = tensor.splat %i : tensor<4xi32>
    %next = arith.addi %sum, %each : tensor<4xi32>
    scf.yield %next : tensor<4xi32>
  }
  return %last : tensor<4xi32>
}
