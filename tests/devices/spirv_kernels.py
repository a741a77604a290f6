"""Emit SPIR-V from kernel IR written by hand, check it with spirv-val, and run it."""

import subprocess

import numpy as np
from msgspec.structs import replace

from irscope.compiler.backends.spirv.emit import emit
from irscope.ir.dialects import flow
from irscope.ir.text.reading import parse_module
from irscope.vm.executables import vulkan
from irscope.vm.hal.device import Batch, Dispatch
from tests.devices.test_commands import download, upload
from tests.support import tool

THREADS = 64
NARROW = ("has_f16", "has_i16", "has_i8", "has_16bit_storage", "has_8bit_storage")


def without_narrow_types(target):
    return replace(target, **dict.fromkeys(NARROW, False))


def parse_kernel(body, types, arguments="", index_bits=32):
    """`body` sees the bindings as %b0, %b1..., its thread as %t, its place in the grid as %i."""
    buffers = "\n".join(
        f"%b{number} = flow.buffer {number} : memref<?x{type}>{{%c0}}"
        for number, type in enumerate(types)
    )
    text = f"""
    flow.kernel @k({arguments}) attributes {{bindings = {len(types)}, index_bits = {index_bits},
        workgroup_size = array<i64: {THREADS}, 1, 1>}} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %threads = arith.constant {THREADS} : index
      {buffers}
      %t = gpu.thread_id x
      %group = gpu.block_id x
      %first = arith.muli %group, %threads : index
      %i = arith.addi %first, %t : index
      {body}
    }}"""
    return parse_module(text).walk(flow.Kernel)[0]


def validate(code):
    command = [tool("spirv-val"), "--target-env", "vulkan1.1", "-"]
    done = subprocess.run(command, input=code, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return code


def run(device, kernel, arrays, *, threads=THREADS, constants=(), target=None):
    """What the bindings hold afterwards."""
    code = validate(emit(kernel, target or device.target))
    described = vulkan.VulkanKernel("k", code, len(constants), (tuple(range(len(arrays))),))
    (loaded,) = device.load(vulkan.FORMAT, memoryview(vulkan.write([described])), b"")
    places = tuple(upload(device, np.ascontiguousarray(array).view(np.uint8)) for array in arrays)
    device.submit(Batch([Dispatch(loaded, (threads // THREADS, 1, 1), constants, places, "k")]))
    return [download(device, place, array.dtype) for place, array in zip(places, arrays)]
