// RUN: lower-composites generalize-ops normalize-nests simplify-tensors fuse-elementwise fuse-attention form-dispatches outline-kernels
// CHECK: flow.kernel @main_dispatch_0_attention_2x100x300x8_f32() attributes {attention
// CHECK-NOT: flow.kernel
// CHECK: flow.dispatch {{.*}} -> tensor<2x100x4xf32>
func.func @main(%q: tensor<2x100x8xf32>, %k: tensor<2x8x300xf32>, %v: tensor<2x300x4xf32>) -> tensor<2x100x4xf32> {
  %no_scores = arith.constant dense<0.0> : tensor<2x100x300xf32>
  %no_result = arith.constant dense<0.0> : tensor<2x100x4xf32>
  %s = linalg.batch_matmul ins(%q, %k : tensor<2x100x8xf32>, tensor<2x8x300xf32>) outs(%no_scores : tensor<2x100x300xf32>) -> tensor<2x100x300xf32>
  %w = linalg.softmax dimension(2) ins(%s : tensor<2x100x300xf32>) outs(%s : tensor<2x100x300xf32>) -> tensor<2x100x300xf32>
  %r = linalg.batch_matmul ins(%w, %v : tensor<2x100x300xf32>, tensor<2x300x4xf32>) outs(%no_result : tensor<2x100x4xf32>) -> tensor<2x100x4xf32>
  return %r : tensor<2x100x4xf32>
}
