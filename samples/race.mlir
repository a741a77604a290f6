// A GPU kernel that lacks a barrier. Press 7 for the finding, then Enter to step into the race.
// It transposes four 8x8 matrices through one tile of shared memory, and is written as IREE
// dumps a kernel before LLVM. A second gpu.barrier, at the end of the loop, mends it.
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
func.func @transpose() attributes {translation_info = #iree_codegen.translation_info<pipeline = None workgroup_size = [8, 8, 1] subgroup_size = 32>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %input = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) flags(ReadOnly) : memref<4x8x8xf32>
  %output = hal.interface.binding.subspan layout(#layout) binding(1) alignment(64) offset(%c0) : memref<4x8x8xf32>
  %tile = memref.alloc() : memref<8x8xf32, #gpu.address_space<workgroup>>
  %x = gpu.thread_id x upper_bound 8
  %y = gpu.thread_id y upper_bound 8
  scf.for %matrix = %c0 to %c4 step %c1 {
    %element = memref.load %input[%matrix, %y, %x] : memref<4x8x8xf32>
    memref.store %element, %tile[%y, %x] : memref<8x8xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %mirrored = memref.load %tile[%x, %y] : memref<8x8xf32, #gpu.address_space<workgroup>>
    memref.store %mirrored, %output[%matrix, %y, %x] : memref<4x8x8xf32>
  }
  return
}
