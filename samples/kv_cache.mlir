// A cache that lasts from call to call, as a language model's does. Press c, then 9 for the calls.
// `decode` appends a row to it, and returns the sum of all rows so far, scaled.
util.global private mutable @cache = dense<0.0> : tensor<1024x8xf32>
util.global private mutable @length = 0 : index

func.func @decode(%token: tensor<8xf32>) -> tensor<8xf32> {
  %one = arith.constant 1 : index
  %at = util.global.load @length : index
  %old = util.global.load @cache : tensor<1024x8xf32>
  %key = math.cos %token : tensor<8xf32>
  %new = tensor.insert_slice %key into %old[%at, 0] [1, 8] [1, 1]
      : tensor<8xf32> into tensor<1024x8xf32>
  %longer = arith.addi %at, %one : index
  util.global.store %new, @cache : tensor<1024x8xf32>
  util.global.store %longer, @length : index
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %sums = linalg.reduce { arith.addf } ins(%new : tensor<1024x8xf32>) outs(%zeros : tensor<8xf32>)
      dimensions = [0]
  %scale = arith.constant dense<0.125> : tensor<8xf32>
  %next = arith.mulf %sums, %scale : tensor<8xf32>
  return %next : tensor<8xf32>
}
