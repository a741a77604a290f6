// RUN: plan-schedules target=znver3
// Vectors of 256 bits lie along N. A schedule that a kernel already has is kept.
// CHECK: @matmul() {{.*}}#irscope.tiled<tile = [{{[0-9]+}}, {{[0-9]+}}]
// CHECK: linalg.generic {{.*}}#irscope.nest<unroll = [{{[0-9]+}}, {{[0-9]+}}, 1], vectorize = 1, lanes = 8
// CHECK: @planned() {{.*}}#irscope.tiled<tile = [3, 5]>
// CHECK-NOT: irscope.nest
flow.kernel @matmul() attributes {bindings = 3, shared_loops = 2} {
  %lhs = flow.read 0 : tensor<256x256xf32>
  %rhs = flow.read 1 : tensor<256x256xf32>
  %empty = tensor.empty() : tensor<256x256xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<256x256xf32>, tensor<256x256xf32>) outs(%empty : tensor<256x256xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<256x256xf32>
  flow.write %result to 2 : tensor<256x256xf32>
}
flow.kernel @planned() attributes {bindings = 3, shared_loops = 2, schedule = #irscope.tiled<tile = [3, 5]>} {
  %lhs = flow.read 0 : tensor<8x8xf32>
  %rhs = flow.read 1 : tensor<8x8xf32>
  %empty = tensor.empty() : tensor<8x8xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<8x8xf32>, tensor<8x8xf32>) outs(%empty : tensor<8x8xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<8x8xf32>
  flow.write %result to 2 : tensor<8x8xf32>
}
