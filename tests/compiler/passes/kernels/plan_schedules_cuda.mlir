// RUN: plan-schedules target=sm_90
// Only 16-bit floats go to the matrix units, and a reduction is shared within a thread group.
// CHECK: @floats() {{.*}}index_bits = 32{{.*}}#irscope.blocked<
// CHECK-NOT: mma
// CHECK-LABEL: @halves
// CHECK-SAME: #irscope.blocked<{{.*}}mma = true, warpgroups = true
// CHECK: @normalize() {{.*}}#irscope.teams<threads = {{[0-9]+}}, team = {{[0-9]+}}
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
flow.kernel @floats() attributes {bindings = 3, shared_loops = 2} {
  %lhs = flow.read 0 : tensor<4096x4096xf32>
  %rhs = flow.read 1 : tensor<4096x4096xf32>
  %empty = tensor.empty() : tensor<4096x4096xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<4096x4096xf32>, tensor<4096x4096xf32>) outs(%empty : tensor<4096x4096xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4096x4096xf32>
  flow.write %result to 2 : tensor<4096x4096xf32>
}
flow.kernel @halves() attributes {bindings = 3, shared_loops = 2} {
  %lhs = flow.read 0 : tensor<4096x4096xf16>
  %rhs = flow.read 1 : tensor<4096x4096xf16>
  %empty = tensor.empty() : tensor<4096x4096xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<4096x4096xf16>, tensor<4096x4096xf16>) outs(%empty : tensor<4096x4096xf32>) {
  ^bb0(%a: f16, %b: f16, %sum: f32):
    %wide_a = arith.extf %a : f16 to f32
    %wide_b = arith.extf %b : f16 to f32
    %product = arith.mulf %wide_a, %wide_b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4096x4096xf32>
  flow.write %result to 2 : tensor<4096x4096xf32>
}
flow.kernel @normalize() attributes {bindings = 2, shared_loops = 1} {
  %input = flow.read 0 : tensor<64x1024xf32>
  %empty = tensor.empty() : tensor<64x1024xf32>
  %zeros = tensor.empty() : tensor<64xf32>
  %squares = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%input : tensor<64x1024xf32>) outs(%empty : tensor<64x1024xf32>) {
  ^bb0(%x: f32, %out: f32):
    %square = arith.mulf %x, %x : f32
    linalg.yield %square : f32
  } -> tensor<64x1024xf32>
  %sums = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%squares : tensor<64x1024xf32>) outs(%zeros : tensor<64xf32>) {
  ^bb0(%square: f32, %sum: f32):
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> tensor<64xf32>
  %result = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%squares, %sums : tensor<64x1024xf32>, tensor<64xf32>) outs(%empty : tensor<64x1024xf32>) {
  ^bb0(%square: f32, %sum: f32, %out: f32):
    %share = arith.divf %square, %sum : f32
    linalg.yield %share : f32
  } -> tensor<64x1024xf32>
  flow.write %result to 1 : tensor<64x1024xf32>
}
