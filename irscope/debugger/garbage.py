"""Python's collector of cycles, in the processes that compile, run or analyse programs."""

import gc


def collect_seldom() -> None:
    """Modules, IR, bytecode and rows all live on, so a collection mostly walks them in vain."""
    gc.set_threshold(100_000, 20, 20)
