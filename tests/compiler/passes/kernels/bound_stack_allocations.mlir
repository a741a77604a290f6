// RUN: bound-stack-allocations
// CHECK: @bounded({{.*}}bindings = 1
// CHECK: memref.alloca() : memref<16xf32>
// CHECK: @unbounded({{.*}}bindings = 2{{.*}}scratch_bytes = affine_map<()[s0] ->
// CHECK-NOT: memref.alloca
// CHECK: %[[SCRATCH:.*]] = flow.buffer 1
// CHECK-NOT: memref.alloca
// CHECK: memref.load %[[SCRATCH]]
flow.kernel @bounded(%n: index) attributes {bindings = 1, workgroup_count = affine_map<()[n] -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %c16 = arith.constant 16 : index
  %size = arith.minsi %n, %c16 : index
  %stack = memref.alloca(%size) : memref<?xf32>
  memref.store %x, %stack[%c0] : memref<?xf32>
  %y = memref.load %stack[%c0] : memref<?xf32>
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
flow.kernel @unbounded(%n: index) attributes {bindings = 1, workgroup_count = affine_map<()[n] -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %stack = memref.alloca(%n) : memref<?xf32>
  memref.store %x, %stack[%c0] : memref<?xf32>
  %y = memref.load %stack[%c0] : memref<?xf32>
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
