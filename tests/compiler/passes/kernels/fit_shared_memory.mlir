// RUN: fit-shared-memory target=vulkan-baseline
// Each tile takes 64 KiB of the 16 that there are. A forced one stays, and names one that would fit.
// CHECK-LABEL: @planned
// CHECK-NOT: tile = [128, 128, 64]
// CHECK-LABEL: @forced
// CHECK-SAME: tile = [128, 128, 64]{{.*}}would_fit = [
// A row of 32 KiB moves to a transient.
// CHECK: @normalize() {{.*}}spilled = true
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
flow.kernel @planned() attributes {bindings = 3, shared_loops = 2, schedule = #irscope.blocked<tile = [128, 128, 64], part = [16, 8]>} {
  %lhs = flow.read 0 : tensor<512x512xf32>
  %rhs = flow.read 1 : tensor<512x512xf32>
  %empty = tensor.empty() : tensor<512x512xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<512x512xf32>, tensor<512x512xf32>) outs(%empty : tensor<512x512xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<512x512xf32>
  flow.write %result to 2 : tensor<512x512xf32>
}
flow.kernel @forced() attributes {bindings = 3, shared_loops = 2, schedule = #irscope.blocked<tile = [128, 128, 64], part = [16, 8], forced = true>} {
  %lhs = flow.read 0 : tensor<512x512xf32>
  %rhs = flow.read 1 : tensor<512x512xf32>
  %empty = tensor.empty() : tensor<512x512xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<512x512xf32>, tensor<512x512xf32>) outs(%empty : tensor<512x512xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<512x512xf32>
  flow.write %result to 2 : tensor<512x512xf32>
}
flow.kernel @normalize() attributes {bindings = 2, shared_loops = 1, schedule = #irscope.teams<threads = 64, team = 64>} {
  %input = flow.read 0 : tensor<64x8192xf32>
  %empty = tensor.empty() : tensor<64x8192xf32>
  %zeros = tensor.empty() : tensor<64xf32>
  %squares = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%input : tensor<64x8192xf32>) outs(%empty : tensor<64x8192xf32>) {
  ^bb0(%x: f32, %out: f32):
    %square = arith.mulf %x, %x : f32
    linalg.yield %square : f32
  } -> tensor<64x8192xf32>
  %sums = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%squares : tensor<64x8192xf32>) outs(%zeros : tensor<64xf32>) {
  ^bb0(%square: f32, %sum: f32):
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> tensor<64xf32>
  %result = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%squares, %sums : tensor<64x8192xf32>, tensor<64xf32>) outs(%empty : tensor<64x8192xf32>) {
  ^bb0(%square: f32, %sum: f32, %out: f32):
    %share = arith.divf %square, %sum : f32
    linalg.yield %share : f32
  } -> tensor<64x8192xf32>
  flow.write %result to 1 : tensor<64x8192xf32>
}
