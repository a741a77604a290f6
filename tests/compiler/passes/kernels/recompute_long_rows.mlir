// RUN: recompute-long-rows target=sm_90
// A row of 400 KB cannot wait in shared memory, so each reader squares it again.
// CHECK-LABEL: @long
// CHECK: linalg.generic {{.*}}["parallel", "reduction"]
// CHECK: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK: linalg.generic
// CHECK: arith.mulf
// CHECK-NEXT: arith.divf
// CHECK-LABEL: @short
// CHECK: arith.mulf
// CHECK-NEXT: linalg.yield
// CHECK-NOT: arith.mulf
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
flow.kernel @long() attributes {bindings = 2, shared_loops = 1} {
  %input = flow.read 0 : tensor<64x100000xf32>
  %empty = tensor.empty() : tensor<64x100000xf32>
  %zeros = tensor.empty() : tensor<64xf32>
  %squares = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%input : tensor<64x100000xf32>) outs(%empty : tensor<64x100000xf32>) {
  ^bb0(%x: f32, %out: f32):
    %square = arith.mulf %x, %x : f32
    linalg.yield %square : f32
  } -> tensor<64x100000xf32>
  %sums = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%squares : tensor<64x100000xf32>) outs(%zeros : tensor<64xf32>) {
  ^bb0(%square: f32, %sum: f32):
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> tensor<64xf32>
  %result = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%squares, %sums : tensor<64x100000xf32>, tensor<64xf32>) outs(%empty : tensor<64x100000xf32>) {
  ^bb0(%square: f32, %sum: f32, %out: f32):
    %share = arith.divf %square, %sum : f32
    linalg.yield %share : f32
  } -> tensor<64x100000xf32>
  flow.write %result to 1 : tensor<64x100000xf32>
}
flow.kernel @short() attributes {bindings = 2, shared_loops = 1} {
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
