"""Times a language model: `prefill` beside PyTorch, and `decode` beside the speed of memory.

    python -m benchmarks language_model [--device NAME] [--only prefill|decode] EXPORT...

An export is the NAME that tools/export/stateful_llm.py was given. Whole calls are timed, from
arrays on the host to arrays on the host. `decode` is timed with its cache full. Each of its peers
reads as many bytes as the weights and the cache have, so the quickest tells the bandwidth.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.attention import launcher
from benchmarks.gpu import dispatches_of, interleaved, loaded, show, torch_on_cuda
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine
from irscope.vm.parameters import read_parameters

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PREFILL_LENGTH, MAX_LENGTH = 512, 2303
DECODE_CALLS = 15
ROW = 1024
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
"""As shares of the largest logit."""

ROW_SUMS = """
func.func @main(%rows: tensor<{count}x{row}xf32>) -> tensor<{count}xf32> {{
  %zeros = arith.constant dense<0.0> : tensor<{count}xf32>
  %sums = linalg.reduce {{arith.addf}} ins(%rows : tensor<{count}x{row}xf32>)
    outs(%zeros : tensor<{count}xf32>) dimensions = [1]
  return %sums : tensor<{count}xf32>
}}
"""

Run = Callable[[], object]


def check(logits: Any, expected: Any) -> None:
    expected = np.asarray(expected, "f4")
    tolerance = TOLERANCES[logits.dtype.name] * abs(expected).max()
    np.testing.assert_allclose(logits.astype("f4"), expected, atol=tolerance, equal_nan=False)


def compiled(export: str, device_name: str) -> Machine:
    device, source = open_device(device_name), Path(f"{export}.mlir")
    module = compile_source(source.read_bytes(), source.name, CompileOptions(device.target)).module
    assert module
    return Machine(module, [device], parameters=[("model", f"{export}.irpa")])


def torch_for(machine: Machine) -> tuple[Any, str]:
    """Return PyTorch, or None if it cannot use the machine's kind of device, and its name there."""
    if machine.devices[0].target.is_gpu:
        return torch_on_cuda(), "cuda"
    return import_module("torch") if find_spec("torch") else None, "cpu"


def prefill_in_pytorch(export: str, machine: Machine, ids: Any, type: str) -> Run | None:
    """Return the published model's call, which also fills a cache and gives the last logits."""
    torch, device = torch_for(machine)
    if not torch or not find_spec("transformers"):
        return None
    from transformers import AutoModelForCausalLM

    layers = sum(key.endswith("q_proj.weight") for key in read_parameters(f"{export}.irpa"))
    model = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=getattr(torch, type))
    model.model.layers, model.config.num_hidden_layers = model.model.layers[:layers], layers
    model.eval().to(device)

    def call() -> object:
        with torch.inference_mode():
            output = model(torch.from_numpy(ids).to(device), logits_to_keep=1)
            return output.logits[:, -1].float().cpu()

    return call


def time_prefill(export: str, machine: Machine, prompt: Any) -> None:
    ids = np.resize(prompt, (1, PREFILL_LENGTH))
    (logits,) = machine.call("prefill", [ids])
    runs: dict[str, Run] = {"irscope": partial(machine.call, "prefill", [ids])}
    if peer := prefill_in_pytorch(export, machine, ids, logits.dtype.name):
        check(logits, peer())
        runs["PyTorch"] = peer
    work = f"{Path(export).name}, prefill of {PREFILL_LENGTH}"
    show(work, machine.devices[0].name, interleaved(runs))


def readers(rows: Any, summing: Machine) -> dict[str, Run]:
    """Return ways to read the rows once, on the device of the machine that sums them."""
    (sums,), dispatches = dispatches_of(summing, [rows])
    np.testing.assert_array_equal(sums, ROW)
    runs = {"our sum": launcher(summing.devices[0], dispatches, 1)}
    torch, device = torch_for(summing)
    if torch:
        matrix = torch.from_numpy(rows).to(device)
        runs["PyTorch's sum"] = lambda: matrix.sum().item()
        runs["PyTorch's mv"] = lambda: matrix.mv(matrix[0])[0].item()
    return runs


def time_decode(export: str, machine: Machine, prompt: Any) -> None:
    ids, name = np.resize(prompt, (1, MAX_LENGTH)), machine.devices[0].name
    decode = partial(machine.call, "decode", [ids[:, -1:], np.array([MAX_LENGTH - 1])])
    (expected,) = machine.call("prefill", [ids])
    check(decode()[0], expected)
    size = sum(machine.runtime.parameters.requested.values())
    rows = np.ones((size // (4 * ROW), ROW), "f4")
    with loaded(ROW_SUMS.format(count=len(rows), row=ROW), open_device(name)) as summing:
        times = interleaved({"irscope": decode, **readers(rows, summing)}, DECODE_CALLS)
    show(f"{Path(export).name}, decode of {size / 1e6:.0f} MB", name, times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=["prefill", "decode"])
    options = parser.parse_args()
    if not options.exports:
        print(__doc__)
    for export in options.exports:
        prompt = np.load(f"{export}_ids.npy")
        with compiled(export, options.device) as machine:
            check(machine.call("prefill", [prompt])[0], np.load(f"{export}_logits.npy"))
            if options.only != "decode":
                time_prefill(export, machine, prompt)
            if options.only != "prefill":
                time_decode(export, machine, prompt)


if __name__ == "__main__":
    main()
