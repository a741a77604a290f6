"""Runs programs and hand-written kernels on the emulator."""

import numpy as np

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.driver.kernels import kernels_of, own_kernels
from irscope.emulator import Kernel, Launch, emulate
from irscope.emulator.device import EmulatedDevice
from irscope.vm.machine import Machine


def emulated(text, target, **options):
    """A machine that runs what our compiler makes for a target, and the IR of those kernels."""
    kernels = []

    def keep(phase, name, module):
        if name == "translate-kernels":
            kernels.extend(own_kernels(module, target))

    module = compile_source(text, "test.mlir", CompileOptions(target, **options), None, keep).module
    return Machine(module, [EmulatedDevice(target, kernels)]), kernels


def kernel_text(body, threads=64, subgroup=32, type="i32"):
    """A kernel whose body has its thread `%t` and `%id`, and the buffers `%in` and `%out`."""
    return f"""
func.func @kernel() attributes {{workgroup_size = [{threads}, 1, 1], subgroup_size = {subgroup}}} {{
  %in = hal.interface.binding.subspan binding(0) : memref<{threads}x{type}>
  %out = hal.interface.binding.subspan binding(1) : memref<{threads}x{type}>
  %t = gpu.thread_id x
  %id = arith.index_cast %t : index to i32
{body}
  return
}}
"""


def kernel_of(*arguments, **sizes):
    (ir,) = kernels_of(kernel_text(*arguments, **sizes))
    return Kernel(ir)


def launch_on(*arrays, grid=(1, 1, 1)):
    return Launch(grid, [], [array.reshape(-1).view(np.uint8) for array in arrays])


def output_of(kernel, given=None, observer=None):
    given = np.arange(kernel.threads, dtype=np.int32) if given is None else given
    made = np.zeros_like(given)
    emulate(kernel, launch_on(given, made), observer=observer)
    return made
