// RUN: lower-tensor-ops generalize-ops normalize-nests simplify-tensors hoist-matmuls
// CHECK: outs(%{{.*}} : tensor<20x8xf32>)
// CHECK: "reduction"
// CHECK-SAME: outs(%{{.*}} : tensor<20x8xf32>)
// CHECK: scf.for
// CHECK: tensor.extract %{{.*}} : tensor<20x8xf32>
// CHECK: "reduction"
// CHECK-SAME: outs(%{{.*}} : tensor<8xf32>)
// CHECK-NOT: "reduction"
!t = tensor<8xf32>
func.func @main(%inputs: tensor<20x8xf32>, %w: tensor<8x8xf32>, %first: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c20 = arith.constant 20 : index
  %zeros = arith.constant dense<0.0> : !t
  %last = scf.for %i = %c0 to %c20 step %c1 iter_args(%state = %first) -> !t {
    %x = tensor.extract_slice %inputs[%i, 0] [1, 8] [1, 1] : tensor<20x8xf32> to !t
    %a = linalg.matvec ins(%w, %x : tensor<8x8xf32>, !t) outs(%zeros : !t) -> !t
    %b = linalg.matvec ins(%w, %state : tensor<8x8xf32>, !t) outs(%a : !t) -> !t
    scf.yield %b : !t
  }
  return %last : !t
}
