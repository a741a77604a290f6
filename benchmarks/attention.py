"""Times causal attention with and without `fuse-attention`, beside PyTorch's fused kernel.

    python -m benchmarks attention [--device NAME]... [--lengths N...] [--head-sizes N...]

It has 16 heads, in f16 on a GPU and in f32 on the CPU, with its operands on the device. By default
it runs on the CPU and on each GPU that is present. Each result is checked against NumPy.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.gpu import dispatches_of, interleaved, is_present, show, torch_on_cuda
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.vm.hal.device import Barrier, Batch, Device, Dispatch, open_device
from irscope.vm.machine import Machine

HEADS = 16
CPU_LENGTHS, GPU_LENGTHS = (512, 2048), (1024, 4096, 16384)
MAX_UNFUSED_LENGTH = 4096
"""Its scores then take 1 GiB."""
GPU_LAUNCHES = 10
_CHECKED_ROWS = 16

PROGRAM = """
func.func @main(%q: {type}, %k: {type}, %v: {type}) -> {type} {{
  %none = torch.constant.none
  %zero = torch.constant.float 0.0
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y = torch.aten.scaled_dot_product_attention %q, %k, %v, %none, %zero, %true, %none, %false
    : {type}, {type}, {type}, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool
    -> {type}
  return %y : {type}
}}
"""


def operands(length: int, size: int, device: Device) -> list[Any]:
    numbers = np.random.default_rng(0).standard_normal((3, 1, HEADS, length, size), "f4")
    return list(numbers.astype("f2" if device.target.is_gpu else "f4"))


def loaded(query: Any, device: Device, *skipped: str) -> Machine:
    shape = ",".join(map(str, query.shape))
    text = PROGRAM.format(type=f"!torch.vtensor<[{shape}],f{8 * query.itemsize}>")
    options = CompileOptions(device.target, skip_passes=frozenset(skipped))
    module = compile_source(text, "attention.mlir", options).module
    assert module
    return Machine(module, [device])


def check(result: Any, arguments: list[Any]) -> None:
    """Compare some rows of the result, the first and the last among them, with NumPy's."""
    query, key, value = (each.astype("f4") for each in arguments)
    length, size = query.shape[-2:]
    rows = np.linspace(0, length - 1, _CHECKED_ROWS).astype(int)
    scores = (query[..., rows, :] @ key.swapaxes(-1, -2)).astype("f8") / np.sqrt(size)
    powers = np.where(np.arange(length) <= rows[:, None], np.exp(scores), 0)
    expected = (powers / powers.sum(-1, keepdims=True)).astype("f4") @ value
    errors = abs(result[..., rows, :] - expected).max(-1) / abs(expected).max(-1)
    assert errors.max() < (3e-3 if result.itemsize == 2 else 2e-5), errors.max()


def launcher(device: Device, dispatches: list[Dispatch], count: int) -> Callable[[], object]:
    batch = Batch([command for each in dispatches for command in (each, Barrier())])
    return lambda: device.wait([device.submit(batch) for _ in range(count)][-1])


def in_pytorch(arguments: list[Any], is_gpu: bool, count: int) -> Callable[[], object] | None:
    if not find_spec("torch") or (is_gpu and not torch_on_cuda()):
        return None
    import torch

    tensors = [torch.from_numpy(each).to("cuda" if is_gpu else "cpu") for each in arguments]

    def launch() -> None:
        for _ in range(count):
            torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True)
        if is_gpu:
            torch.cuda.synchronize()

    return launch


def time_attention(name: str, length: int, size: int) -> None:
    builds = {"irscope": (), "unfused": ("fuse-attention",)}
    if length > MAX_UNFUSED_LENGTH:
        del builds["unfused"]
    runs: dict[str, Callable[[], object]] = {}
    with ExitStack() as machines:
        for who, skipped in builds.items():
            device = open_device(name)
            arguments = operands(length, size, device)
            machine = machines.enter_context(loaded(arguments[0], device, *skipped))
            count = GPU_LAUNCHES if device.target.is_gpu else 1
            (result,), dispatches = dispatches_of(machine, arguments)
            check(result, arguments)
            runs[who] = launcher(device, dispatches, count)
        if peer := in_pytorch(arguments, device.target.is_gpu, count):
            runs["PyTorch"] = peer
        times = {who: total / count for who, total in interleaved(runs, 3).items()}
    show(f"{HEADS} heads of {size}, length {length}", name, times)


def measure_growth(name: str, length: int, size: int) -> None:
    peaks = []
    for each in length, 10 * length:
        device = open_device(name)
        arguments = operands(each, size, device)
        with loaded(arguments[0], device) as machine:
            check(machine.call(None, arguments)[0], arguments)
            peaks.append(machine.peak_bytes)
    work = f"peak memory, length {10 * length} over {length}"
    print(f"  {work:44}{name:8}{peaks[1] / peaks[0]:8.2f} x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append")
    parser.add_argument("--lengths", nargs="+", type=int)
    parser.add_argument("--head-sizes", nargs="+", type=int, default=[64, 128])
    options = parser.parse_args()
    for name in options.device or ["cpu", *filter(is_present, ("cuda", "vulkan"))]:
        lengths = options.lengths or (CPU_LENGTHS if name == "cpu" else GPU_LENGTHS)
        for size in options.head_sizes:
            for length in lengths:
                time_attention(name, length, size)
        measure_growth(name, lengths[0], options.head_sizes[0])


if __name__ == "__main__":
    main()
