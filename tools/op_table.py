"""Writes docs/ops.md from the compiler's own tables: `python -m tools.op_table`."""

import importlib
import textwrap
from collections import defaultdict
from pathlib import Path

from irscope.compiler.frontends.passes import FRONT_ENDS, OWN_DIALECTS
from irscope.ir.definition import all_ops

PAGE = Path(__file__).parent.parent / "docs/ops.md"

INTRODUCTION = """\
# Supported ops

`python -m tools.op_table` writes this page from the code. A program with any other op gets one
message that lists them all with their lines. [front-ends.md](front-ends.md) gives the limits, and
[lowering.md](internals/lowering.md) says how to add an op.
"""

TITLES = {"stablehlo": "StableHLO", "torch": "PyTorch", "onnx": "ONNX"}
NOTES = {
    "stablehlo": "Each `stablehlo` op may be spelled `mhlo` too. In the name of a custom call, `?` "
    "stands for any of LAPACK's letters `s`, `d`, `c` and `z`.",
}
# Later phases make the other ops of these dialects.
INPUT_PARTS = {"flow": "flow.tensor.", "hal": "hal.tensor."}


def section(title: str, names: set[str], note: str = "") -> str:
    groups = defaultdict(list)
    for name in sorted(names, key=str.lower):
        *family, rest = name.split(".", 2 if name.startswith("torch.") else 1)
        groups[".".join(family)].append(rest)
    rows = [
        f"| `{family}` | {len(ops)} | {', '.join(f'`{op}`' for op in ops)} |"
        for family, ops in groups.items()
    ]
    lines = [f"## {title}", "", *([textwrap.fill(note, 100), ""] if note else [])]
    return "\n".join([*lines, "| Family | Count | Ops |", "|---|--:|---|", *rows, ""])


def page() -> str:
    sections = [INTRODUCTION]
    for name in sorted((each.lowering for each in FRONT_ENDS), key=list(TITLES).index):
        names = importlib.import_module(f"irscope.compiler.frontends.{name}").supported_ops()
        sections.append(section(TITLES[name], set(names), NOTES.get(name, "")))
    prefixes = tuple(INPUT_PARTS.get(dialect, f"{dialect}.") for dialect in OWN_DIALECTS)
    own = {name for name in all_ops() if name.startswith(prefixes)}
    return "\n".join([*sections, section("linalg and the dialects around it", own)])


if __name__ == "__main__":
    PAGE.write_text(page())
