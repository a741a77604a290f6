func.func @main(%a: tensor<4xf64>) -> tensor<4xi64> {
  %0 = tensor.bitcast %a : tensor<4xf64> to tensor<4xi64>
  return %0 : tensor<4xi64>
}
