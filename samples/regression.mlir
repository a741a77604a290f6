// Two builds of one program side by side. The first has lost its fusion, and is slower for it.
// It projects 256 points, and gives each a soft assignment to the nearest of 256 centres.
#point = affine_map<(point, centre, axis) -> (point, axis)>
#centre = affine_map<(point, centre, axis) -> (centre, axis)>
#all = affine_map<(point, centre, axis) -> (point, centre, axis)>
#pair = affine_map<(point, centre, axis) -> (point, centre)>
func.func @main(%x: tensor<256x64xf32>, %basis: tensor<64x64xf32>, %centres: tensor<256x64xf32>) -> tensor<256x256xf32> {
  %no_points = arith.constant dense<0.0> : tensor<256x64xf32>
  %points = linalg.matmul ins(%x, %basis : tensor<256x64xf32>, tensor<64x64xf32>)
                          outs(%no_points : tensor<256x64xf32>) -> tensor<256x64xf32> loc("projection")

  %cube = tensor.empty() : tensor<256x256x64xf32>
  %offsets = linalg.generic {indexing_maps = [#point, #centre, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%points, %centres : tensor<256x64xf32>, tensor<256x64xf32>) outs(%cube : tensor<256x256x64xf32>) {
  ^bb0(%point: f32, %centre: f32, %out: f32):
    %offset = arith.subf %point, %centre : f32
    linalg.yield %offset : f32
  } -> tensor<256x256x64xf32> loc("distances/offsets")
  %squares = arith.mulf %offsets, %offsets : tensor<256x256x64xf32> loc("distances/squares")

  %zeros = arith.constant dense<0.0> : tensor<256x256xf32>
  %distances = linalg.generic {indexing_maps = [#all, #pair], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%squares : tensor<256x256x64xf32>) outs(%zeros : tensor<256x256xf32>) {
  ^bb0(%square: f32, %sum: f32):
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<256x256xf32> loc("distances/sum")

  %scores = arith.negf %distances : tensor<256x256xf32> loc("assignment/scores")
  %table = tensor.empty() : tensor<256x256xf32>
  %shares = linalg.softmax dimension(1) ins(%scores : tensor<256x256xf32>)
                           outs(%table : tensor<256x256xf32>) -> tensor<256x256xf32> loc("assignment/softmax")
  return %shares : tensor<256x256xf32>
}
