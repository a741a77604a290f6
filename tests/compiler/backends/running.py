"""Takes hand-written kernels through legalization, translation and linking, and runs them."""

from contextlib import closing

import numpy as np
import pytest

from irscope.compiler.backends.linking import link
from irscope.compiler.backends.translate import TranslateKernels
from irscope.compiler.kernels.passes.legalize.pipeline import passes
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import PassManager
from irscope.ir.dialects.flow import Kernel
from irscope.ir.text.reading import parse_module
from irscope.vm.hal.device import Batch, Dispatch, Range, open_device
from tests.devices.conftest import why_unavailable
from tests.support import missing


def needs(device):
    """Skip without a CUDA device. CI must have Vulkan."""
    if device != "cpu" and (reason := why_unavailable(device)):
        missing("a Vulkan driver") if device == "vulkan" else pytest.skip(reason)


def translated(text, target, **settings):
    options = CompileOptions(target, **{"cache": False} | settings)
    module = parse_module(text)
    steps = [*passes(options), TranslateKernels(options)]
    PassManager(verify_each=True).run(module, steps, "kernels")
    return module.walk(Kernel)


def run(text, arrays, words=(), grid=(1, 1, 1), device="cpu", target=None, **settings):
    """What each binding holds after one dispatch of the first kernel."""
    with closing(open_device(device)) as opened:
        target = target or opened.target
        kernels = translated(text, target, **settings)
        format, data = link(kernels, target)
        kernel = opened.load(format, memoryview(data), b"")[0]
        ranges = [Range(opened.allocate(-(-a.nbytes // 4) * 4), 0, a.nbytes) for a in arrays]
        for place, array in zip(ranges, arrays):
            opened.write(place, memoryview(array.tobytes()))
        bindings = tuple(place._replace(length=-(-place.length // 4) * 4) for place in ranges)
        opened.wait(opened.submit(Batch([Dispatch(kernel, grid, tuple(words), bindings, "test")])))
        return [np.frombuffer(bytes(opened.read(p)), a.dtype) for p, a in zip(ranges, arrays)]
