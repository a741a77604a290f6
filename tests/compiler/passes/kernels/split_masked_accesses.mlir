// RUN: split-masked-accesses target=sm_90
// CHECK: scf.if
// CHECK-NEXT: memref.store
// CHECK: scf.if
// CHECK-NEXT: memref.store
// CHECK-NOT: vector.maskedstore
flow.kernel @k(%n: index) attributes {bindings = 1} {
  %c0 = arith.constant 0 : index
  %ones = arith.constant dense<1.0> : vector<2xf32>
  %buffer = flow.buffer 0 : memref<?xf32>{%n}
  %mask = vector.create_mask %n : vector<2xi1>
  vector.maskedstore %buffer[%c0], %mask, %ones : memref<?xf32>, vector<2xi1>, vector<2xf32>
}
