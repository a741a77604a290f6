// RUN: translate-kernels target=sm_90
// CHECK: @square() {{.*}}binary = dense_resource<square_code>
// PTX begins with a comment.
// CHECK: square_code begins with 2F2F
flow.kernel @square() attributes {bindings = 1, index_bits = 32, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %y = arith.mulf %x, %x : f32
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
