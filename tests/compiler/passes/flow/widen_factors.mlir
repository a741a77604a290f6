// RUN: generalize-ops normalize-nests widen-factors
// The rows are widened once, and the parameter keeps its type.
// CHECK: %[[WEIGHTS:.*]] = util.global.load
// CHECK: %[[WIDE:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<8x32xf16>) outs({{.*}} : tensor<8x32xf32>)
// CHECK: linalg.generic {{.*}} ins(%[[WIDE]], %[[WEIGHTS]] : tensor<8x32xf32>, tensor<32x64xf16>)
util.global private @weights = #flow.parameter.named<"model"::"weights"> : tensor<32x64xf16>
func.func @main(%x: tensor<8x32xf16>, %start: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %weights = util.global.load @weights : tensor<32x64xf16>
  %y = linalg.matmul ins(%x, %weights : tensor<8x32xf16>, tensor<32x64xf16>)
    outs(%start : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}
