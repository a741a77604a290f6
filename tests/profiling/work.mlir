// Each function does work that can be counted by hand.

func.func @matmul(%a: tensor<?x?xf32>, %b: tensor<?x24xf32>) -> tensor<?x24xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%rows) : tensor<?x24xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x24xf32>) -> tensor<?x24xf32>
  %product = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x24xf32>) outs(%zeros : tensor<?x24xf32>) -> tensor<?x24xf32> loc("block.0.linear")
  return %product : tensor<?x24xf32>
}

func.func @quantized(%a: tensor<8x16xi8>, %b: tensor<16x4xi8>) -> tensor<8x4xi32> {
  %zeros = arith.constant dense<0> : tensor<8x4xi32>
  %product = linalg.matmul ins(%a, %b : tensor<8x16xi8>, tensor<16x4xi8>) outs(%zeros : tensor<8x4xi32>) -> tensor<8x4xi32> loc("block.1.linear")
  return %product : tensor<8x4xi32>
}

func.func @gather(%table: tensor<1000x16xf32>, %ids: tensor<5xi32>) -> tensor<5x16xf32> {
  %empty = tensor.empty() : tensor<5x16xf32>
  %rows = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<5xi32>) outs(%empty : tensor<5x16xf32>) {
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<1000x16xf32>
    linalg.yield %element : f32
  } -> tensor<5x16xf32> loc("embed")
  return %rows : tensor<5x16xf32>
}

func.func @slice(%x: tensor<100x64xf32>) -> tensor<10x8xf32> {
  %part = tensor.extract_slice %x[3, 1] [10, 8] [2, 4] : tensor<100x64xf32> to tensor<10x8xf32>
  %exp = math.exp %part : tensor<10x8xf32>
  return %exp : tensor<10x8xf32>
}

func.func @strided(%x: tensor<1x9x9x4xf32>, %w: tensor<3x3x4x8xf32>) -> tensor<1x4x4x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x4x4x8xf32>
  %y = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%x, %w : tensor<1x9x9x4xf32>, tensor<3x3x4x8xf32>) outs(%zeros : tensor<1x4x4x8xf32>) -> tensor<1x4x4x8xf32>
  return %y : tensor<1x4x4x8xf32>
}

util.global private mutable @cache = dense<0.0> : tensor<500x16xf32>

func.func @update(%row: tensor<2x16xf32>, %at: index) {
  %cache = util.global.load @cache : tensor<500x16xf32>
  %negated = arith.negf %row : tensor<2x16xf32>
  %new = tensor.insert_slice %negated into %cache[%at, 0] [2, 16] [1, 1] : tensor<2x16xf32> into tensor<500x16xf32>
  util.global.store %new, @cache : tensor<500x16xf32>
  return
}

func.func @scatter(%rows: tensor<3x16xf32>, %at: tensor<3x1xi32>) {
  %cache = util.global.load @cache : tensor<500x16xf32>
  %new = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
      ins(%rows, %at : tensor<3x16xf32>, tensor<3x1xi32>) outs(%cache : tensor<500x16xf32>) {
  ^bb0(%update: f32, %old: f32):
    %sum = arith.addf %update, %old : f32
    iree_linalg_ext.yield %sum : f32
  } -> tensor<500x16xf32>
  util.global.store %new, @cache : tensor<500x16xf32>
  return
}
