// RUN: check-limits target=rdna2
// CHECK: error: over needs 65552 bytes of shared memory, and rdna2 has 65536
flow.kernel @exact() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %tile = memref.alloc() : memref<16384xf32, #gpu.address_space<workgroup>>
  %y = memref.load %tile[%c0] : memref<16384xf32, #gpu.address_space<workgroup>>
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
flow.kernel @over() attributes {bindings = 1, workgroup_count = affine_map<() -> (1, 1, 1)>} {
  %c0 = arith.constant 0 : index
  %buffer = flow.buffer 0 : memref<8xf32>
  %x = memref.load %buffer[%c0] : memref<8xf32>
  %tile = memref.alloc() : memref<16388xf32, #gpu.address_space<workgroup>>
  %y = memref.load %tile[%c0] : memref<16388xf32, #gpu.address_space<workgroup>>
  memref.store %y, %buffer[%c0] : memref<8xf32>
}
