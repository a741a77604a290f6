// RUN: check-limits
// CHECK: error: unbounded has a stack buffer whose size is known only at run time
flow.kernel @unbounded(%n: index) attributes {bindings = 1, workgroup_count = affine_map<()[n] -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %stack = memref.alloca(%n) : memref<?xf32>
  memref.store %x, %stack[%c0] : memref<?xf32>
  %y = memref.load %stack[%c0] : memref<?xf32>
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
