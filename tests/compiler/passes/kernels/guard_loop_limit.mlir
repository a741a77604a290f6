// RUN: guard-loop-limit target=vulkan-baseline software=true
// CHECK: func.func @main
// CHECK: %[[LIMIT:.*]] = arith.constant 65535
// CHECK: %[[FITS:.*]] = arith.cmpi slt, %{{.*}}, %[[LIMIT]]
// CHECK-NEXT: cf.assert %[[FITS]], "k has longer loops than lavapipe runs"
// CHECK-NEXT: stream.cmd.execute
flow.kernel @k(%n: index) attributes {bindings = 1, workgroup_count = affine_map<()[n] -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> f32 {
    %next = arith.addf %sum, %x : f32
    scf.yield %next : f32
  }
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
func.func @main(%n: index) {
  %done = stream.cmd.execute {
    stream.cmd.dispatch @k[%n : index]()
  } => !stream.timepoint
  return
}
