"""What `compare --activations` costs beside `run`, and how many activations it places.

    python -m benchmarks activations MODEL.mlir ACTIVATIONS [OPTION...]

The options are those of both commands, such as `--input`. Paths are from the project's root.
"""

import json
import sys

from benchmarks.processes import measure, tool


def main() -> None:
    if len(sys.argv) < 3:
        print(__doc__)
        return
    model, activations, *options = sys.argv[1:]
    run = tool("irscope"), "run", model, *options
    compare = tool("irscope"), "compare", model, "--activations", activations, "--json", *options
    measure(*run)  # Both then find the module in the cache, so that no compile flatters the ratio.
    costs = {"run": measure(*run), "compare --activations": measure(*compare)}
    print("| | seconds | CPU seconds | peak MiB |\n|---|---|---|---|")
    for name, cost in costs.items():
        print(f"| {name} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.megabytes:.0f} |")
    ran, compared = costs.values()
    ratios = (f"{ours / theirs:.1f}" for ours, theirs in zip(compared[:3], ran[:3]))
    print(f"| ratio | {' | '.join(ratios)} |")
    layers = json.loads(compared.output)["layers"]
    unplaced = [layer["name"] for layer in layers if not layer["matched"]]
    print(f"\n{len(layers) - len(unplaced)} of {len(layers)} placed; not: {', '.join(unplaced)}")


if __name__ == "__main__":
    main()
