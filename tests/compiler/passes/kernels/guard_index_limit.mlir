// RUN: guard-index-limit target=ampere
// A binding may have 4 GiB, so only a tensor of bytes can have 2^31 elements.
// CHECK: func.func @main(%[[N:.*]]: index)
// CHECK: %[[LIMIT:.*]] = arith.constant 2147483648
// CHECK: %[[FITS:.*]] = arith.cmpi slt, %[[N]], %[[LIMIT]]
// CHECK-NEXT: cf.assert %[[FITS]], "k has a tensor of more elements
// CHECK-NEXT: stream.cmd.execute
flow.kernel @k(%n: index) attributes {bindings = 2} {
  %twice = arith.addi %n, %n : index
  %bytes = flow.buffer 0 : memref<?xi8>{%n}
  %floats = flow.buffer 1 : memref<?xf32>{%twice}
}
func.func @main(%n: index) {
  %done = stream.cmd.execute {
    stream.cmd.dispatch @k[%n : index]()
  } => !stream.timepoint
  return
}
