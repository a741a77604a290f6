// RUN: apply-schedules target=rdna3
// Cooperative matrices hide which thread holds what, so the result leaves through shared memory.
// CHECK: scf.for
// CHECK-COUNT-2: gpu.subgroup_mma_load_matrix
// CHECK: gpu.subgroup_mma_compute
// CHECK: scf.yield
// CHECK: gpu.subgroup_mma_store_matrix
// CHECK: gpu.barrier
// CHECK: vector.store
flow.kernel @matmul() attributes {bindings = 3, shared_loops = 2, schedule = #irscope.blocked<tile = [32, 32, 16], part = [16, 16], mma = true>} {
  %lhs = flow.read 0 : tensor<128x128xf16>
  %rhs = flow.read 1 : tensor<128x128xf16>
  %empty = tensor.empty() : tensor<128x128xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<128x128xf16>, tensor<128x128xf16>) outs(%empty : tensor<128x128xf32>) {
  ^bb0(%a: f16, %b: f16, %sum: f32):
    %wide_a = arith.extf %a : f16 to f32
    %wide_b = arith.extf %b : f16 to f32
    %product = arith.mulf %wide_a, %wide_b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<128x128xf32>
  flow.write %result to 2 : tensor<128x128xf32>
}
