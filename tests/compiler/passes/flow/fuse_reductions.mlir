// RUN: lower-composites generalize-ops normalize-nests simplify-tensors fuse-elementwise fuse-reductions form-dispatches merge-loops outline-kernels
// CHECK: flow.kernel @main_dispatch_0_softmax_2x8x64_f32() {{.*}}shared_loops = 1
// CHECK: flow.read 0 : tensor<16x64xf32>
// CHECK-NOT: flow.kernel
// CHECK: flow.dispatch {{.*}} -> tensor<2x8x64xf32>
func.func @main(%x: tensor<2x8x64xf32>) -> tensor<2x8x64xf32> {
  %r = linalg.softmax dimension(2) ins(%x : tensor<2x8x64xf32>) outs(%x : tensor<2x8x64xf32>) -> tensor<2x8x64xf32>
  return %r : tensor<2x8x64xf32>
}
