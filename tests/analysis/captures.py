"""Captures for tests: of logs, read in this process, and of programs, run by the engine."""

import io
import lzma
import os
import re
import subprocess
from contextlib import contextmanager
from functools import cache
from itertools import count

from irscope.analysis.findings import find_all
from irscope.capture.records import Program
from irscope.capture.writer import CaptureWriter
from irscope.compiler.options import PHASES, CompileOptions
from irscope.compiler.passes import PassManager
from irscope.compiler.pipeline import phase_passes
from irscope.compiler.vm.serialize import serialize
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.importers.pass_log import import_ir_dump, import_pass_log
from irscope.importers.replay_file import import_replay_file
from irscope.importers.terminal_text import import_terminal_text
from irscope.importers.trace_log import import_trace_log
from irscope.ir.text.reading import parse_module
from irscope.targets import find_target
from irscope.vm import vmfb
from tests.support import FAULTS, LOGS, tool

CPU = ("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
CUDA = ("--iree-hal-target-backends=cuda", "--iree-cuda-target=sm_80")
AFTER_CHANGE = ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change")
FUZZ_ROUNDS = int(os.environ.get("IRSCOPE_FUZZ_ROUNDS", 25))

_serial = count()


@cache
def log_text(name):
    (path,) = LOGS.glob(f"{name}.*.log*")
    data = path.read_bytes()
    return (lzma.decompress(data) if path.suffix == ".xz" else data).decode()


def module_of(name):
    (path,) = LOGS.glob(f"{name}.*.vmfb")
    return path


def iree_log(program, *flags):
    """What `iree-compile` prints for a program of tests/data/faults, whether or not it fails."""
    command = [tool("iree-compile"), f"{program}.mlir", *flags, "-o", "/dev/null"]
    return subprocess.run(command, cwd=FAULTS, capture_output=True, text=True, timeout=300).stderr


def new_writer(folder, kind, options=()):
    program = Program(str(folder / "log"), kind, options=options)
    return CaptureWriter.create(folder / f"{next(_serial)}.irscope", program)


def _imported(folder, content, kind, importer, *arguments, options=()):
    path = content
    if isinstance(content, (str, bytes)):
        path = folder / f"{next(_serial)}.log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    writer = new_writer(folder, kind, options)
    importer(path, writer, *arguments)
    return writer.capture


def pass_log(folder, content):
    return _imported(folder, content, "pass-log", import_pass_log)


def single_dump(folder, content, *options):
    return _imported(folder, content, "pass-log", import_ir_dump, options=options)


def replay_file(folder, content):
    return _imported(folder, content, "replay-file", import_replay_file)


def terminal_text(folder, content, given=None):
    return _imported(folder, content, "terminal", import_terminal_text, given)


def trace_log(folder, content, module=None):
    return _imported(folder, content, "trace-log", import_trace_log, module)


class _Sparse(io.FileIO):
    """Leaves a hole for anything huge, which in these tests is all zeros."""

    def write(self, data):
        size = memoryview(data).nbytes
        return self.seek(size, os.SEEK_CUR) if size > 1 << 28 else super().write(data)


def compiled(folder, text, phase, edit, target="host"):
    """The file of our module, whose IR was given to `edit` before `phase`."""
    module, options = parse_module(text), CompileOptions(find_target(target))
    for each in PHASES:
        if each == phase:
            edit(module)
        PassManager().run(module, phase_passes(each, options), each)
    with _Sparse(path := folder / "edited.vmfb", "w") as file:
        vmfb.write(serialize(module, options), file)
        file.truncate()
    return path


@contextmanager
def recorded(path, *inputs, **options):
    """`path` may be the name of a program of tests/data/faults."""
    path = FAULTS / f"{path}.mlir" if isinstance(path, str) else path
    with Session(path, Options(inputs=inputs, **options)) as session:
        session.resume()
        yield session.capture


def rules(capture):
    return [finding.rule for finding in find_all(capture)]


def finding_of(capture, rule):
    """The first finding of a rule, and all its text."""
    findings = find_all(capture)
    matching = [finding for finding in findings if finding.rule == rule]
    assert matching, findings
    first = matching[0]
    return first, "\n".join([first.message, *first.evidence, first.next_step or ""])


def mutated(data, chance):
    """With some numbers and words exchanged, some bytes damaged, and perhaps cut short."""
    words = re.split(rb"(\d+|[a-z_.]+)", data)
    for _ in range(chance.randint(0, 20)):
        one, other = (chance.randrange(1, len(words), 2) for _ in range(2))
        if words[one].isdigit():
            words[one] = chance.choice(
                (b"0", b"1", b"7", b"-1", b"4294967295", b"9" * 19, b"9" * 30)
            )
        else:
            words[one] = words[other]
    data = bytearray(b"".join(words))
    for _ in range(chance.randint(0, 10)):
        at, other = chance.randint(0, len(data)), chance.randint(0, len(data))
        pieces = (b"", data[other : other + 200], chance.randbytes(3), b"\n", b"{", b"}", b"<")
        data[at : at + chance.choice((0, 1, 40, 500))] = chance.choice(pieces)
    return bytes(data[: chance.randint(0, len(data) * 3)])
