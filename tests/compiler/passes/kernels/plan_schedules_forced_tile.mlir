// RUN: plan-schedules target=rdna2 tile=32,64,16
// CHECK: #irscope.blocked<tile = [32, 64, 16], {{.*}}forced = true>
flow.kernel @matmul() attributes {bindings = 3, shared_loops = 2} {
  %lhs = flow.read 0 : tensor<256x256xf32>
  %rhs = flow.read 1 : tensor<256x256xf32>
  %empty = tensor.empty() : tensor<256x256xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%lhs, %rhs : tensor<256x256xf32>, tensor<256x256xf32>) outs(%empty : tensor<256x256xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<256x256xf32>
  flow.write %result to 2 : tensor<256x256xf32>
}
