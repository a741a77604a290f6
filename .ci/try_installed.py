"""Tries an irscope that has no extra: each sample opens, and what needs an extra names it."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import irscope.ui.launch  # Once, and not in each forked process.
from irscope.cli.main import invoke

TIMEOUT = 300
TERMINAL = {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
FILES = {
    "m.mlir": b"func.func @f(%x: i32) -> i32 { return %x : i32 }",
    "m.mlirbc": b"ML\xefR\x0d",
    "m.onnx": b"\x08\x08\x12\x07pytorch\x1a\x032.0:\x00",
}
NEEDS = {
    "run m.mlir --compiler iree": "iree",
    "iree-compile m.mlir": "iree",
    "check m.mlirbc": "iree",
    "check m.onnx": "iree",
    "compare m.onnx --against onnxruntime": "iree",
    "run m.mlir --device cuda": "cuda",
}


def open_on_a_terminal(sample: str) -> None:
    """Open the sample, wait until its IR is on the screen, and quit."""
    process, terminal = pty.fork()
    if process == 0:
        os.environ.update(TERMINAL)
        sys.stdout = os.fdopen(1, "w")  # The old one remembers whether it could seek.
        os._exit(invoke(["demo", sample]))
    screen = b""
    with contextlib.suppress(OSError):  # That is how a terminal tells that the program is gone.
        while b"IR after" not in screen:
            screen += os.read(terminal, 65536)
        os.write(terminal, b"q")
        while more := os.read(terminal, 65536):
            screen += more
    status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    assert status == 0 and b"IR after" in screen, (sample, status, screen[-1000:])


def require_named_extras() -> None:
    for name, content in FILES.items():
        Path(name).write_bytes(content)
    for line, extra in NEEDS.items():
        done = subprocess.run(["irscope", *line.split()], capture_output=True, text=True)
        assert done.returncode and f"irscope[{extra}]" in done.stderr, (line, done.stderr)
    try:
        irscope.export(abs, (1,), "exported")
    except irscope.UsageError as error:
        assert "irscope[jax]" in str(error), error
    else:
        raise AssertionError("a function was exported without JAX")


if __name__ == "__main__":
    signal.alarm(TIMEOUT)
    samples = [path.stem for path in Path(sys.argv[1]).glob("*.mlir")]
    for sample in samples:
        open_on_a_terminal(sample)
    require_named_extras()
    print(f"{len(samples)} samples open, and {len(NEEDS) + 1} uses of an extra name it")
