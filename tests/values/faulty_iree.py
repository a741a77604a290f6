"""Stands in for an `iree-compile` one of whose passes turns each addition into a subtraction.

Usage: faulty_iree.py IREE_COMPILE PASS ARGUMENTS...
"""

import subprocess
import sys
import tempfile
from pathlib import Path

RIGHT, WRONG = "arith.addf", "arith.subf"


def folder_of(flag, arguments):
    return next((Path(word.partition("=")[2]) for word in arguments if word.startswith(flag)), None)


def change(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def main(program, faulty_pass, *arguments):
    dumps = folder_of("--mlir-print-ir-tree-dir", arguments)
    if dumps and folder_of("--compile-to", arguments):  # Only `bisect` stops at a phase.
        from irscope.importers.formats.mlir_dumps import tree_files

        subprocess.run([program, *arguments], check=True)
        has_run = False
        for dump in tree_files(dumps):
            has_run = has_run or dump.stem.endswith(f"_{faulty_pass}")
            if has_run:
                change(dump, RIGHT, WRONG)
        return
    *flags, source, option, output = arguments
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as changed:
        changed.write(Path(source).read_text().replace(RIGHT, WRONG))
        changed.flush()
        subprocess.run([program, *flags, changed.name, option, output], check=True)
    if "codegen" in faulty_pass or "llvm" in faulty_pass:
        for phase in folder_of("--dump-compilation-phases-to", arguments).glob("*sources.mlir"):
            change(phase, WRONG, RIGHT)


if __name__ == "__main__":
    main(*sys.argv[1:])
