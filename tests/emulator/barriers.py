"""Our own kernels with one barrier taken out."""

import numpy as np
from msgspec.structs import replace

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.driver.kernels import own_kernels
from irscope.emulator import Kernel, made_up_launch
from irscope.ir.dialects import gpu
from irscope.ir.rewriter import Rewriter
from irscope.triage.kernels.checking import chosen_workgroups
from irscope.triage.kernels.hazards import HazardSearch
from tests.devices import programs
from tests.devices.test_schedules import ONE_KERNEL, sizes

ROWS, ROW = "!torch.vtensor<[8,4096],f32>", "!torch.vtensor<[4096],f32>"
LAYER_NORM = f"""func.func @main(%x: {ROWS}, %w: {ROW}) -> {ROWS} {{
  %n = torch.constant.int 4096
  %shape = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  %epsilon = torch.constant.float 1.0e-5
  %no = torch.constant.bool false
  %r = torch.aten.layer_norm %x, %shape, %w, %w, %epsilon, %no
    : {ROWS}, !torch.list<int>, {ROW}, {ROW}, !torch.float, !torch.bool -> {ROWS}
  return %r : {ROWS}
}}"""
_NUMBERS = np.random.default_rng(0).random((8, 4096), "f4")
PROGRAMS = {
    "matmul f32": programs.contraction(sizes("m=128 n=128 k=128"), "mk,kn->mn"),
    "matmul f16": programs.contraction(sizes("m=256 n=256 k=320"), "mk,kn->mn", "f16"),
    "softmax": programs.softmax(sizes("i=8 j=4096"), "ij", "j"),
    "layer norm": (LAYER_NORM, [_NUMBERS, _NUMBERS[0]]),
}
"""Each is its text and its arguments."""


def compiled(name, target, without=None):
    """The module and its kernels' IR, planned for a small GPU so that tiles are large."""
    target, kernels = replace(target, multiprocessor_count=1), []

    def keep(phase, pass_name, module):
        if pass_name == "translate-kernels":
            if without is not None:
                Rewriter().erase(module.walk(gpu.Barrier)[without])
            kernels.extend(own_kernels(module, target))

    options = CompileOptions(target, skip_passes=ONE_KERNEL, cache=False)
    return compile_source(PROGRAMS[name][0], "test.mlir", options, None, keep).module, kernels


def barrier_count(kernels):
    return sum(kernel.text.count("gpu.barrier") for kernel in kernels)


def hazards_of(kernels):
    kinds = set()
    for kernel in map(Kernel, kernels):
        launch = made_up_launch(kernel)
        search = HazardSearch(kernel, launch, chosen_workgroups(launch.grid))
        search.run(lambda: False)
        kinds |= search.hazards.keys()
    return kinds
