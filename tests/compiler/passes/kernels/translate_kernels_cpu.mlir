// RUN: translate-kernels target=znver3
// CHECK: @square() {{.*}}binary = dense_resource<square_code>
// It begins as an ELF file does.
// CHECK: square_code begins with 7F454C46
flow.kernel @square() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %y = arith.mulf %x, %x : f32
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
