"""Times kernels and models on each GPU that is present, beside PyTorch and IREE.

    python -m benchmarks gpu [FOLDER...]

A folder is a case as in tests/data/corpus; tools/export/full_size.py makes MiniLM and ResNet-18.
IREE's side is compiled here, or else read from the folder's iree_cuda.vmfb.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.gpu_kernels import SAMPLED, Work, works
from benchmarks.models import Model
from benchmarks.processes import measure, tool
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.vm.hal.device import Barrier, Batch, Device, Dispatch, open_device
from irscope.vm.machine import Machine
from irscope.vm.status import Trap

ROUNDS = 5
LAUNCHES = 20


def loaded(text: bytes | str, device: Device) -> Machine:
    module = compile_source(text, "benchmark.mlir", CompileOptions(device.target)).module
    assert module
    return Machine(module, [device])


def dispatches_of(machine: Machine, arguments: list[Any]) -> tuple[list[Any], list[Dispatch]]:
    """The results of a call, and what it launched. Their memory stays in the device's pool."""
    device: Any = machine.devices[0]
    seen, submit = [], device.submit

    def spy(batch: Batch) -> Any:
        seen.extend(command for command in batch.commands if isinstance(command, Dispatch))
        return submit(batch)

    machine.initialize()
    device.submit = spy
    results = machine.call(None, arguments)
    device.submit = submit
    return results, seen


def launcher(device: Device, dispatches: list[Dispatch]) -> Callable[[], None]:
    batch = Batch([command for each in dispatches for command in (each, Barrier())])
    return lambda: device.wait([device.submit(batch) for _ in range(LAUNCHES)][-1])


def interleaved(runs: dict[str, Callable[[], object]], calls: int = 1) -> dict[str, float]:
    """The median milliseconds of each, which runs `calls` times in each round."""

    def timed(run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) * 1000

    rounds = [
        [median(timed(run) for _ in range(calls)) for run in runs.values()]
        for _ in range(ROUNDS + 1)
    ]
    return dict(zip(runs, map(median, zip(*rounds[1:]))))


def torch_on_cuda() -> Any:
    if not find_spec("torch"):
        return None
    import torch

    torch.backends.cudnn.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def kernel(name: str, work: Work) -> None:
    """With its operands on the device."""
    device = open_device(name)
    with loaded(work.text, device) as machine:
        (result,), dispatches = dispatches_of(machine, work.arguments)
        tolerance = 2e-5 * abs(work.expected).max()
        np.testing.assert_allclose(result[SAMPLED], work.expected, atol=tolerance)
        runs: dict[str, Callable[[], object]] = {"irscope": launcher(device, dispatches)}
        if torch := torch_on_cuda():
            tensors = [torch.from_numpy(each).cuda() for each in work.arguments]

            def launch() -> None:
                for _ in range(LAUNCHES):
                    work.peer(*tensors)
                torch.cuda.synchronize()

            runs[work.peer_name] = launch
        # The median of three leaves out the GPU's switch from the other's context.
        times = {who: total / LAUNCHES for who, total in interleaved(runs, 3).items()}
    show(work.name, name, times)


def model(name: str, case: Model) -> None:
    """Whole calls, from arrays on the host to arrays on the host. IREE's leave out the copies."""
    arguments = [np.load(case.folder / file) for file in case.case["inputs"]]
    with loaded(case.source.read_bytes(), open_device(name)) as machine:
        case.compare(machine.call(None, arguments))
        runs: dict[str, Callable[[], object]] = {"irscope": lambda: machine.call(None, arguments)}
        if eager := in_pytorch(case.folder.name, arguments):
            runs["PyTorch"] = eager
        times = interleaved(runs, LAUNCHES)
    if name == "cuda" and (peer := in_iree(case)):
        times["IREE"] = peer
    show(case.folder.name, name, times)


def in_pytorch(name: str, arguments: list[Any]) -> Callable[[], object] | None:
    """The same architecture, with random weights."""
    torch = torch_on_cuda()
    if torch and name == "minilm" and find_spec("transformers"):
        from transformers import BertConfig, BertModel

        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        network = BertModel(BertConfig(**sizes), add_pooling_layer=False)
    elif torch and name == "resnet18" and find_spec("torchvision"):
        from torchvision.models import resnet18

        network = resnet18()
    else:
        return None
    network = network.eval().cuda()

    def call() -> object:
        with torch.inference_mode():
            return network(*(torch.from_numpy(each).cuda() for each in arguments))[0].cpu()

    return call


def in_iree(case: Model) -> float | None:
    with tempfile.TemporaryDirectory() as scratch:
        module = case.folder / "iree_cuda.vmfb"
        if not module.exists():
            if not shutil.which("iree-compile", path=Path(sys.executable).parent):
                return None
            module = Path(scratch) / module.name
            flags = "--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"
            measure(tool("iree-compile"), case.source, *flags, "-o", module)
        flags = "--benchmark_format=json", "--benchmark_time_unit=ms"
        command = tool("iree-benchmark-module"), f"--module={module}", "--device=cuda"
        printed = measure(*command, *case.call, *flags).output
    return float(json.loads(printed)["benchmarks"][0]["real_time"])


def show(work: str, device: str, times: dict[str, float]) -> None:
    ours = times.pop("irscope")
    peers = (f"  {who} {theirs:.3f} ms ({ours / theirs:.2f} x)" for who, theirs in times.items())
    print(f"  {work:44}{device:8}{ours:8.3f} ms{''.join(peers)}", flush=True)


def is_present(name: str) -> bool:
    try:
        device = open_device(name)
    except Trap as trap:
        print(f"{name}: {trap.message}")
        return False
    device.close()
    print(f"{name}: {device.target.name}" + " is not a GPU" * device.target.is_software)
    return not device.target.is_software


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    folders = parser.parse_args().folders
    gpus = list(filter(is_present, ("cuda", "vulkan")))
    for work in works() if gpus else ():
        for name in gpus:
            kernel(name, work)
    for folder in folders:
        for name in gpus:
            model(name, Model(folder))


if __name__ == "__main__":
    main()
