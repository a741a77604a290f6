// RUN: widen-floats target=znver3
// This CPU converts f16 by an instruction. A bf16 is the upper half of an f32.
// CHECK-LABEL: @half
// CHECK: arith.extf {{.*}} : f16 to f32
// CHECK: %[[SQUARE:.*]] = arith.mulf {{.*}} : f32
// CHECK-NEXT: arith.truncf %[[SQUARE]] : f32 to f16
// CHECK-LABEL: @brain
// CHECK: arith.shli
// CHECK: arith.mulf {{.*}} : f32
// CHECK-NOT: arith.truncf
// CHECK: arith.bitcast {{.*}} : i16 to bf16
flow.kernel @half() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf16>
  %x = memref.load %buffer[%c0] : memref<8xf16>
  %y = arith.mulf %x, %x : f16
  memref.store %y, %buffer[%c0] : memref<8xf16>
}
flow.kernel @brain() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xbf16>
  %x = memref.load %buffer[%c0] : memref<8xbf16>
  %y = arith.mulf %x, %x : bf16
  memref.store %y, %buffer[%c0] : memref<8xbf16>
}
