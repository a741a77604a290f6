// RUN: fuse-sibling-loops
// The squares and their sum share a loop. The division needs the whole sum, and so stays apart.
// CHECK: %[[FUSED:.*]]:2 = linalg.generic {{.*}}["parallel", "reduction"]
// CHECK: %[[SQUARE:.*]] = arith.mulf
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[SQUARE]]
// CHECK-NEXT: linalg.yield %[[SQUARE]], %[[SUM]]
// CHECK: linalg.generic {{.*}} ins(%[[FUSED]]#0, %[[FUSED]]#1
// CHECK-NOT: linalg.generic
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
flow.kernel @normalize() attributes {bindings = 2, shared_loops = 1} {
  %input = flow.read 0 : tensor<64x128xf32>
  %empty = tensor.empty() : tensor<64x128xf32>
  %zeros = tensor.empty() : tensor<64xf32>
  %squares = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%input : tensor<64x128xf32>) outs(%empty : tensor<64x128xf32>) {
  ^bb0(%x: f32, %out: f32):
    %square = arith.mulf %x, %x : f32
    linalg.yield %square : f32
  } -> tensor<64x128xf32>
  %sums = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%squares : tensor<64x128xf32>) outs(%zeros : tensor<64xf32>) {
  ^bb0(%square: f32, %sum: f32):
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> tensor<64xf32>
  %result = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%squares, %sums : tensor<64x128xf32>, tensor<64xf32>) outs(%empty : tensor<64x128xf32>) {
  ^bb0(%square: f32, %sum: f32, %out: f32):
    %share = arith.divf %square, %sum : f32
    linalg.yield %share : f32
  } -> tensor<64x128xf32>
  flow.write %result to 1 : tensor<64x128xf32>
}
