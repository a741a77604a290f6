"""Checks every conversion between element types at every length from 1 to 300, with guard bytes.

    python -m tools.sweep_lengths host x86-64-v3 vulkan

Each static length needs kernels of its own, so a target takes about a quarter of an hour. The
tests run a sample of the same cases. Run this after a change to LLVM's release or to a back end.
"""

import argparse

from irscope.targets import find_target
from irscope.vm.status import Trap
from tests.compiler.backends.conversions import LENGTHS, TYPES, X86_TARGETS, check_lengths


def sweep(name: str, share: int) -> None:
    where = {"device": name} if name in ("vulkan", "cuda") else {"target": find_target(name)}
    shifts = range(len(TYPES))
    cases = [(n, shift) for n in LENGTHS for shift in shifts if (n + shift) % share == 0]
    check_lengths(cases, dynamic=True, cache=False, **where)
    for length in LENGTHS:
        check_lengths([case for case in cases if case[0] == length], cache=False, **where)
    print(f"{name}: {len(cases) * len(TYPES)} conversions are right, static and dynamic")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("targets", nargs="*", default=["host", *X86_TARGETS, "vulkan"])
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="of each length's cases")
    arguments = parser.parse_args()
    for name in arguments.targets:
        try:
            sweep(name, arguments.one_in)
        except Trap as trap:
            if trap.rule != "device-mismatch":
                raise
            print(f"{name}: skipped, since {trap.message}")


if __name__ == "__main__":
    main()
