// RUN: expand-math
// CHECK-LABEL: @exponential
// CHECK-NOT: math.exp
// CHECK: math.fma
// CHECK-NOT: math.exp
// CHECK-LABEL: @cube
// CHECK: %[[X:.*]] = memref.load
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: %[[CUBE:.*]] = arith.mulf %[[SQUARE]], %[[X]]
// CHECK-NEXT: memref.store %[[CUBE]]
flow.kernel @exponential() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %y = math.exp %x : f32
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
flow.kernel @cube() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %three = arith.constant 3.0 : f32
  %y = math.powf %x, %three : f32
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
