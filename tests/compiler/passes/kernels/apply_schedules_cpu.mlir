// RUN: apply-schedules target=znver3
// Each of 4 x 1 workgroups keeps two rows in registers, and masks the lanes past column 7.
// CHECK: workgroup_count = affine_map<() -> (4, 1, 1)>
// CHECK-NOT: linalg.generic
// CHECK: %[[MASK:.*]] = vector.create_mask
// CHECK: scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>)
// CHECK-COUNT-2: math.fma {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK-COUNT-2: vector.maskedstore {{.*}}, %[[MASK]],
flow.kernel @matmul() attributes {bindings = 3, shared_loops = 2, schedule = #irscope.tiled<tile = [2, 8]>} {
  %lhs = flow.read 0 : tensor<8x16xf32>
  %rhs = flow.read 1 : tensor<16x7xf32>
  %empty = tensor.empty() : tensor<8x7xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"], schedule = #irscope.nest<unroll = [2, 1, 1], vectorize = 1, lanes = 8>
  } ins(%lhs, %rhs : tensor<8x16xf32>, tensor<16x7xf32>) outs(%empty : tensor<8x7xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<8x7xf32>
  flow.write %result to 2 : tensor<8x7xf32>
}
