// RUN: lower-tensor-ops generalize-ops normalize-nests simplify-tensors propagate-reshapes
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<?x?x4xf32>)
// CHECK-NOT: flow.reshape
// CHECK: linalg.generic {{.*}} : tensor<?x?x4xf32>) outs
// CHECK: flow.reshape {{.*}} -> tensor<?x4xf32>
func.func @main(%x: tensor<?x?x4xf32>) -> tensor<?x4xf32> {
  %a = math.exp %x : tensor<?x?x4xf32>
  %rows = tensor.collapse_shape %a [[0, 1], [2]] : tensor<?x?x4xf32> into tensor<?x4xf32>
  %b = math.sqrt %rows : tensor<?x4xf32>
  return %b : tensor<?x4xf32>
}

// The rows are both the first size of %x and %rows. The second reshape knows them only as %rows.
// CHECK-LABEL: func.func @renamed
// CHECK: math.sqrt
// CHECK-NOT: flow.reshape
// CHECK: linalg.generic {{.*}} : tensor<?x?xf32>) outs
// CHECK: math.log
func.func @renamed(%x: tensor<?xf32>, %y: tensor<?xf32>, %rows: index) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %columns = tensor.dim %y, %zero : tensor<?xf32>
  %a = math.exp %x : tensor<?xf32>
  %named = flow.reshape %a : tensor<?xf32> -> tensor<?xf32>{%rows}
  %empty = tensor.empty(%rows, %columns) : tensor<?x?xf32>
  %b = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%named : tensor<?xf32>) outs(%empty : tensor<?x?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %root = math.sqrt %in : f32
    linalg.yield %root : f32
  } -> tensor<?x?xf32>
  %count = arith.muli %rows, %columns : index
  %flat = flow.reshape %b : tensor<?x?xf32> -> tensor<?xf32>{%count}
  %c = math.log %flat : tensor<?xf32>
  return %c : tensor<?xf32>
}
