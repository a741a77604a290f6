"""`check --kernels` for gfx942, with nothing cached, beside `iree-compile` alone.

python -m benchmarks kernels [FOLDER...]
"""

import argparse
import os
from pathlib import Path

from benchmarks.models import CORPUS, Model
from benchmarks.processes import measure, tool

IREE_FLAGS = "--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"
FLAGS = "--kernels", "--compiler=iree", "--target=gfx942", "--device=sim", "--no-cache"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CORPUS / "bert_tiny"])
    for folder in parser.parse_args().folders:
        source = Model(folder).source
        peer = measure(tool("iree-compile"), source, *IREE_FLAGS, "-o", os.devnull)
        ours = measure(tool("irscope"), "check", source, *FLAGS)
        print(
            f"{folder.name}: iree-compile {peer.seconds:.1f} s; irscope {ours.seconds:.1f} s "
            f"({ours.seconds / peer.seconds:.2f} x; {ours.cpu_seconds / peer.cpu_seconds:.2f} x of "
            f"CPU time), {ours.megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main()
