// RUN: expand-arith target=znver3
// CHECK-LABEL: @floor_division
// CHECK: %[[QUOTIENT:.*]] = arith.divsi
// CHECK: %[[ROUNDED:.*]] = arith.select {{.*}}, %[[QUOTIENT]] : i32
// CHECK-NEXT: memref.store %[[ROUNDED]]
// This CPU has an instruction that rounds.
// CHECK-LABEL: @floor
// CHECK: math.floor
flow.kernel @floor_division() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xi32>
  %x = memref.load %buffer[%c0] : memref<8xi32>
  %seven = arith.constant 7 : i32
  %y = arith.floordivsi %x, %seven : i32
  memref.store %y, %buffer[%c0] : memref<8xi32>
}
flow.kernel @floor() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %y = math.floor %x : f32
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
