"""Holds `irscope profile` against its peers: PyTorch's counts, `benchmark`, and Nsight Compute.

    python -m benchmarks profiles [--device DEVICE]... [--compiler iree] [FOLDER...]
    python -m benchmarks profiles --nsight

A folder is a case as in tests/data/corpus; tools/export/full_size.py makes minilm and resnet18,
whose FLOPs PyTorch counts too if it is installed with transformers. With no folder, the program is
one of large kernels, which --nsight also runs under `ncu` on CUDA.
"""

import argparse
import csv
import json
import sys
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.models import Model
from benchmarks.processes import measure, tool

MIN_COMPARED_MICROSECONDS = 20
TURNS = 3
_UNDER_NSIGHT = """
import sys, irscope, irscope.vm.values
program = irscope.compile(sys.argv[1], device="cuda")
inputs = irscope.vm.values.parse_values(sys.argv[2:])
for _ in range(3):
    program(*inputs)
"""


def large_kernels(path: Path, scale: int) -> list[str]:
    """Write a program of kernels that are bound in each way, and return the specs of its inputs."""
    shapes, body, results = [], [], []

    def given(shape: str) -> str:
        shapes.append(shape)
        return f"%input{len(shapes) - 1}"

    def keep(op: str, sizes: list[int]) -> None:
        number, type = len(results), f"tensor<{'x'.join(map(str, sizes))}xf32>"
        zeros, ones = (", ".join([each] * len(sizes)) for each in "01")
        op = op.replace("OUTS", f"outs(%zeros{number} : TYPE)").replace("TYPE", type)
        body.append(f"""
          %zeros{number} = arith.constant dense<0.0> : {type}
          %made{number} = {op}
          %whole{number} = util.optimization_barrier %made{number} : {type}
          %first{number} = tensor.extract_slice %whole{number}[{zeros}] [{ones}] [{ones}]
              : {type} to tensor<f32>""")
        results.append(f"%first{number}")

    for size, element in ((scale // 4, "f32"), (scale // 2, "f32"), (scale, "f32"), (scale, "f16")):
        shape = f"{size}x{size}x{element}"
        operand, type = given(shape), f"tensor<{shape}>"
        keep(f"linalg.matmul ins({operand}, {operand} : {type}, {type}) OUTS -> TYPE", [size, size])
    for rows in (scale // 8, scale, 4 * scale):
        operand = given(f"{rows}x{2 * scale}xf32")
        keep(f"math.exp {operand} : TYPE", [rows, 2 * scale])
        keep(f"linalg.softmax dimension(1) ins({operand} : TYPE) OUTS -> TYPE", [rows, 2 * scale])
    arguments = ", ".join(f"%input{n}: tensor<{shape}>" for n, shape in enumerate(shapes))
    types = ", ".join(["tensor<f32>"] * len(results))
    returned = f"return {', '.join(results)} : {types}"
    path.write_text(f"func.func @main({arguments}) -> ({types}) {{{''.join(body)}\n{returned}\n}}")
    return [f"{shape}=1" for shape in shapes]


def irscope(command: str, *words: object) -> dict:
    return json.loads(measure(tool("irscope"), command, *words, "--json").output)


def pytorch_flops(name: str) -> int | None:
    """Return what PyTorch counts for a model's contractions, which needs no weights."""
    if name not in ("minilm", "resnet18") or not (find_spec("torch") and find_spec("transformers")):
        return None
    import torch
    import transformers
    from torch.utils.flop_counter import FlopCounterMode

    if name == "minilm":
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        config = transformers.BertConfig(**sizes, attn_implementation="eager")
        model = transformers.BertModel(config, add_pooling_layer=False)
        example = torch.zeros(1, 128, dtype=torch.long)
    else:
        sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "num_labels": 1000}
        config = transformers.ResNetConfig(**sizes, layer_type="basic")
        model, example = (
            transformers.ResNetForImageClassification(config),
            torch.zeros(1, 3, 224, 224),
        )
    with FlopCounterMode(display=False) as counter:
        model.eval()(example)
    return counter.get_total_flops()


def parts_of(profile: dict) -> tuple[float, float, float]:
    """The host's part is without the delays, which only fill up."""
    host = profile["host_ms"] - profile["delays_ms"]
    return profile["kernels_ms"], profile["transfers_ms"], host


def print_parts(name: str, device: str, words: list[object]) -> dict:
    """Print the parts beside `benchmark`. They take turns, and the quickest run of each counts."""
    runs = [(irscope("profile", *words), irscope("benchmark", *words)) for _ in range(TURNS)]
    found = min((profile for profile, _ in runs), key=lambda each: sum(parts_of(each)))
    parts, whole = parts_of(found), min(timed["median_ms"] for _, timed in runs)
    figures = " | ".join(f"{each:.3f}" for each in (*parts, sum(parts), whole))
    print(f"| {name} | {device} | {figures} | {sum(parts) / whole:.3f} |", flush=True)
    return found


def print_cost(
    name: str, source: Path, words: list[object], options: list[str], folder: Path
) -> None:
    """Print both commands' times with empty caches, and then with only the peaks in them."""
    for known in ("nothing", "the peaks"):
        caches = [{"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)} for _ in range(2)]
        if known == "the peaks":
            small = Path(__file__).parent.parent / "samples/mlp.mlir"
            measure(tool("irscope"), "profile", small, *options, environment=caches[1])
        output = "-o", folder / "module.vmfb"
        built = measure(
            tool("irscope"), "compile", source, *options, *output, environment=caches[0]
        )
        timed = measure(tool("irscope"), "profile", *words, environment=caches[1])
        figures = built.seconds, timed.seconds, timed.seconds - built.seconds
        print(f"| {name} | {known} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)


def print_nsight(path: Path, inputs: list[str], found: dict) -> None:
    """Nsight Compute is told to leave the clocks and the caches alone, as a real call does."""
    log = path.with_suffix(".csv")
    measure(
        *(tool("ncu"), "--clock-control=none", "--cache-control=none", "--csv", "--log-file", log),
        *("--metrics=gpu__time_duration.sum", "--print-units=base"),
        *(sys.executable, "-c", _UNDER_NSIGHT, path, *inputs),
    )
    theirs = defaultdict(list)
    for row in csv.DictReader(line for line in log.read_text().split("\n") if line.startswith('"')):
        theirs[row["Kernel Name"]].append(float(row["Metric Value"].replace(",", "")) / 1e3)
    print("\n| kernel | irscope, µs | Nsight Compute, µs | ratio | bound |\n|---|---|---|---|---|")
    errors = []
    for row in found["kernels"]:
        ours, peer = row["total_ms"] * 1e3 / row["launches"], median(theirs[row["name"]] or [0])
        ratio = ours / peer if peer else float("nan")
        print(f"| {row['name']} | {ours:.1f} | {peer:.1f} | {ratio:.3f} | {row['bound']} |")
        if peer > MIN_COMPARED_MICROSECONDS:
            errors.append(abs(ratio - 1))
    over = f"{len(errors)} kernels over {MIN_COMPARED_MICROSECONDS} µs"
    print(f"\nThe {over} differ by at most {max(errors, default=0):.1%}. Peaks: {found['peaks']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--device", action="append")
    parser.add_argument("--compiler", default="irscope")
    parser.add_argument("--nsight", action="store_true")
    parser.add_argument("--size", type=int, help="of the large kernels' matrices")
    given = parser.parse_args()
    devices = given.device or ["cuda" if given.nsight else "cpu"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, profiles, commands = Path(scratch), {}, {}
        inputs = large_kernels(
            path := folder / "large.mlir", given.size or (2048 if given.nsight else 256)
        )
        programs = {each.name: (Model(each).source, Model(each).call) for each in given.folders}
        programs = programs or {"large kernels": (path, [f"--input={each}" for each in inputs])}
        print("| model | device | kernels, ms | transfers | host | sum | benchmark | ratio |")
        print("|---|---|---|---|---|---|---|---|")
        for name, (source, call) in programs.items():
            for device in devices:
                options = [f"--compiler={given.compiler}", f"--device={device}"]
                profiles[name, device] = print_parts(name, device, [source, *call, *options])
                commands.setdefault(name, (source, [source, *call, *options], options))
        if given.nsight:
            print_nsight(path, inputs, profiles["large kernels", "cuda"])
        for name in programs:
            if counted := pytorch_flops(name):
                rows = profiles[name, devices[0]]["kernels"]
                ours = sum(row["contraction_flops"] for row in rows)
                print(f"\n{name}: {ours} FLOPs in contractions; PyTorch counts {counted}")
        if given.folders:
            print("\n| model | cached | compile, s | profile | more |\n|---|---|---|---|---|")
            for name, command in commands.items():
                print_cost(name, *command, folder)


if __name__ == "__main__":
    main()
