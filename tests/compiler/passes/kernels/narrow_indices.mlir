// RUN: narrow-indices target=ampere
// An index of 2^32 must not wrap round to 0.
// CHECK-LABEL: @narrow
// CHECK: arith.constant 2147483647 : i64
// CHECK: arith.minsi
// CHECK: %[[CLAMPED:.*]] = arith.maxsi
// CHECK-NEXT: arith.index_cast %[[CLAMPED]]
// CHECK-LABEL: @wide
// CHECK-NOT: arith.minsi
flow.kernel @narrow() attributes {bindings = 1, index_bits = 32, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xi64>
  %x = memref.load %buffer[%c0] : memref<8xi64>
  %at = arith.index_cast %x : i64 to index
  %y = memref.load %buffer[%at] : memref<8xi64>
  memref.store %y, %buffer[%c0] : memref<8xi64>
}
flow.kernel @wide() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xi64>
  %x = memref.load %buffer[%c0] : memref<8xi64>
  %at = arith.index_cast %x : i64 to index
  %y = memref.load %buffer[%at] : memref<8xi64>
  memref.store %y, %buffer[%c0] : memref<8xi64>
}
