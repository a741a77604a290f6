"""Runs every benchmark, or one with its arguments: `python -m benchmarks [NAME [ARGUMENT...]]`."""

import compileall
import pkgutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules([str(FOLDER)]))
    files = (FOLDER / f"{name}.py" for name in modules if not name.startswith("_"))
    return [file.stem for file in files if file.exists() and '"__main__"' in file.read_text()]


def main() -> int:
    """Each has a process of its own, so that none inherits another's threads or memory."""
    chosen, arguments = sys.argv[1:2], sys.argv[2:]
    if not set(chosen) <= set(names()):
        sys.exit(f"usage: python -m benchmarks [{'|'.join(names())}] [ARGUMENT...]")
    # An installed irscope has its bytecode, and an editable one may not.
    compileall.compile_dir(FOLDER.parent / "irscope", quiet=1)
    failures = 0
    for name in chosen or names():
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
        failures += bool(subprocess.run(command, cwd=FOLDER.parent).returncode)
    return int(bool(failures))


sys.exit(main())
