// RUN: emulate-i64 target=vulkan-baseline
// The high words take the carry of the low ones.
// CHECK: flow.buffer 0 : memref<16xi32>
// CHECK: vector.load {{.*}} vector<2xi32>
// CHECK: %[[LOW:.*]] = arith.addi {{.*}} : i32
// CHECK: arith.cmpi ult, %[[LOW]]
// CHECK: vector.store {{.*}} vector<2xi32>
flow.kernel @k() attributes {bindings = 1, index_bits = 32, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xi64>
  %x = memref.load %buffer[%c0] : memref<8xi64>
  %y = arith.addi %x, %x : i64
  memref.store %y, %buffer[%c0] : memref<8xi64>
}
