"""A compile that hangs, is interrupted or is killed, and the logs that such a compile leaves."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from irscope.analysis.findings import find_all
from irscope.capture.compile_recorder import CompileRecorder
from irscope.capture.reader import Capture
from irscope.capture.records import RunningPass
from irscope.compiler.backends.llvm import workers
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.targets import find_target
from tests.analysis.captures import (
    AFTER_CHANGE,
    CPU,
    finding_of,
    iree_log,
    new_writer,
    pass_log,
    rules,
)
from tests.importers.terminal_samples import REPORTS
from tests.support import FAULTS

RULE = "compile-unfinished"
SERIALIZE = "iree-hal-serialize-target-executables"
PROGRAM = FAULTS / "slice_to_end.mlir"
HANGING_COMPILER = """\
#!/bin/sh
for word; do case $word in --mlir-print-ir-tree-dir=*) folder=${word#*=};; esac; done
[ "$folder" ] || exit 0
dump() {
  printf '// -----// IR Dump %s //----- //\\nhal.executable @f_dispatch_0 {\\n' "$1"
  for n in $(seq $2); do echo "  %$n = vector.extract %v[$n] : f32"; done
  printf '}\\n\\n'
}
mkdir -p "$folder"
dump 'After A (tile)' 2 > "$folder/0_a.mlir"
dump 'After B (unroll)' 90 > "$folder/1_b.mlir"
dump 'Before C (fold)' 90 > "$folder/2_c.mlir"
echo $$ > "$0.pid"
exec sleep 100
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def dump(when, name, dispatch):
    header = f"// -----// IR Dump {when} P ({name}) //----- //"
    return f"{header}\nhal.executable @{dispatch} {{\n  hal.return\n}}\n\n"


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("irscope", signal.SIGINT, 130),
        ("irscope", signal.SIGTERM, 143),
        ("irscope", signal.SIGKILL, -9),
        ("compiler", signal.SIGKILL, 1),
    ],
)
def test_iree_compile_hangs(tmp_path, victim, number, status):
    (compiler := tmp_path / "iree-compile").write_text(HANGING_COMPILER)
    compiler.chmod(0o755)
    saved = tmp_path / "a.irscope"
    line = ["record", PROGRAM, "-o", saved, "--compiler=iree", f"--iree-compile={compiler}"]

    def is_in_the_pass():
        with Capture.open(saved, live=True) as capture:
            return [row.name for row in capture.select(RunningPass)] == ["fold"]

    command = [sys.executable, "-m", "irscope", *line]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: saved.exists() and is_in_the_pass())
        pid = int(Path(f"{compiler}.pid").read_text())
        os.kill(process.pid if victim == "irscope" else pid, number)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == status
    wait_until(lambda: not is_running(pid))
    if number != signal.SIGKILL:
        assert f"[{RULE}]" in said and "in fold, on f_dispatch_0" in said
    with Capture.open(saved) as capture:
        assert rules(capture) == [RULE]
        finding, text = finding_of(capture, RULE)
    assert (finding.pass_name, finding.kernel) == ("fold", "f_dispatch_0")
    assert "grew most in unroll" in text and "90 vector.extract" in text


def test_a_compile_that_is_paused_or_whole_raises_nothing():
    with Session(PROGRAM, Options(breaks=("pass:check-limits",))) as session:
        assert session.resume().pass_stop.name == "check-limits"
        assert RULE not in rules(session.capture)
        assert session.run_to_end().is_final and not session.capture.count(RunningPass)


def test_our_compiler_stops_within_llvm(tmp_path, monkeypatch):
    def hang(job):
        raise KeyboardInterrupt

    monkeypatch.setattr(workers, "run", hang)
    writer = new_writer(tmp_path, "mlir")
    options = CompileOptions(find_target("host"), cache=False)
    with pytest.raises(KeyboardInterrupt):
        compile_source(PROGRAM.read_text(), "m.mlir", options, CompileRecorder(writer))
    finding, said = finding_of(writer.capture, RULE)
    assert finding.pass_name == "translate-kernels" and finding.kernel in writer.capture.kernels()
    assert " ops to " in said


def test_a_log_that_stops_in_a_pass(irscope):
    status, out, _ = irscope("check", REPORTS / "compile_hang_no_findings/stopped.log.xz", "--json")
    (finding,) = json.loads(out)["findings"]
    assert (status, finding["rule"], finding["pass"]) == (1, RULE, SERIALIZE)
    assert "_dispatch_0" in finding["message"] and "grew most" in finding["message"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--mlir-print-ir-before-all"],
        ["--mlir-print-ir-before-all", "--compile-to=flow"],
        ["--mlir-print-ir-after-all", "--compile-to=executable-targets"],
        [*AFTER_CHANGE, "--compile-to=stream"],
        [f"--mlir-print-ir-before={SERIALIZE}"],
    ],
)
def test_a_compile_that_went_through_raises_nothing(tmp_path, flags):
    assert RULE not in rules(pass_log(tmp_path, iree_log("slice_to_end", *CPU, *flags)))


def test_a_chosen_pass_counts_only_with_a_death_or_a_cut(tmp_path):
    log = dump("Before", "cse", "f_dispatch_0")
    assert rules(pass_log(tmp_path, log)) == []
    for stopped in (log + "Killed\n", log + "^C\n", log[:-8]):
        assert finding_of(pass_log(tmp_path, stopped), RULE)[0].pass_name == "cse"
    crashed = pass_log(tmp_path, log + "Segmentation fault (core dumped)\n")
    assert [(f.rule, f.pass_name) for f in find_all(crashed)] == [("compile-failed", "cse")]


def test_of_several_threads_the_one_that_is_not_done_is_named(tmp_path):
    passes = [("tile", 0), ("tile", 1), ("unroll", 0), ("iree-codegen-add-fast-math-flags", 1)]
    log = "".join(dump("Before", name, f"f_dispatch_{number}") for name, number in passes)
    log += dump("Before", "cse", "main").replace("hal.executable", "util.func")
    finding, _ = finding_of(pass_log(tmp_path, log + "Terminated\n"), RULE)
    assert (finding.pass_name, finding.kernel) == ("unroll", "f_dispatch_0")
