// RUN: apply-schedules target=sm_80
// Four warps multiply padded tiles, of which three pipeline stages are in shared memory.
// CHECK: @matmul() {{.*}}workgroup_count = affine_map<() -> (16, 1, 1)>, workgroup_size = array<i64: 128, 1, 1>
// CHECK: memref.alloc() {{.*}}memref<3x32x24xf16
// CHECK: memref.alloc() {{.*}}memref<3x16x40xf16
// CHECK: nvgpu.device_async_copy
// CHECK: scf.for
// CHECK: gpu.barrier
// CHECK: nvgpu.ldmatrix
// CHECK-COUNT-2: nvgpu.mma.sync
// The 32 lanes of a row sum it in five shuffles.
// CHECK: @normalize() {{.*}}workgroup_count = affine_map<() -> (32, 1, 1)>
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle
// CHECK: arith.divf
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
flow.kernel @matmul() attributes {bindings = 3, shared_loops = 2, schedule = #irscope.blocked<tile = [32, 32, 16], part = [16, 16], mma = true, prefetch = true, copies = 3, asynchronous = true>} {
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
flow.kernel @normalize() attributes {bindings = 2, shared_loops = 1, schedule = #irscope.teams<threads = 64, team = 32>} {
  %input = flow.read 0 : tensor<64x32xf32>
  %empty = tensor.empty() : tensor<64x32xf32>
  %zeros = tensor.empty() : tensor<64xf32>
  %squares = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%input : tensor<64x32xf32>) outs(%empty : tensor<64x32xf32>) {
  ^bb0(%x: f32, %out: f32):
    %square = arith.mulf %x, %x : f32
    linalg.yield %square : f32
  } -> tensor<64x32xf32>
  %sums = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%squares : tensor<64x32xf32>) outs(%zeros : tensor<64xf32>) {
  ^bb0(%square: f32, %sum: f32):
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> tensor<64xf32>
  %result = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%squares, %sums : tensor<64x32xf32>, tensor<64xf32>) outs(%empty : tensor<64x32xf32>) {
  ^bb0(%square: f32, %sum: f32, %out: f32):
    %share = arith.divf %square, %sum : f32
    linalg.yield %share : f32
  } -> tensor<64x32xf32>
  flow.write %result to 1 : tensor<64x32xf32>
}
