"""irscope as a citizen of a shell: help, completion, pipes, terminals, homes and limits."""

import os
import pty
import re
import resource
import shlex
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import click
import pytest

from irscope.cli import demo, main, progress
from irscope.cli.output import tell
from irscope.driver import spelling
from tests.debugger.modules import spin
from tests.support import ROOT, SAMPLES

IRSCOPE = [sys.executable, "-m", "irscope"]
MLP = ("run", SAMPLES / "mlp.mlir", "--input=1x4xf32=1")


def command(name):
    return main.irscope.get_command(click.Context(main.irscope), name)


def start(*words, env=None, **more):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*IRSCOPE, *words], env=os.environ | (env or {}), **pipes, **more)


def test_version(irscope):
    assert version("irscope") in irscope("--version").out


@pytest.mark.parametrize("name", main.COMMANDS)
def test_help_has_examples_that_parse(irscope, name):
    status, out, _ = irscope(name, "--help")
    lines = [line.strip() for line in re.sub(r"\\\n\s*", "", out).splitlines()]
    examples = [
        re.split(r"   | \| | > \S+$", line)[0]
        for line in lines
        if line.startswith(f"irscope {name} ")
    ]
    assert status == 0 and f"Usage: irscope {name}" in out
    for example in examples if name not in ("demo", "completion") else ():
        words = spelling.normalise(shlex.split(example)[2:], command(name), print)
        command(name).make_context(name, words)


def test_ml_dtypes_is_not_loaded_before_a_program_needs_it():
    code = (
        "import sys, irscope.debugger.engine.job, irscope.ui.app, irscope.triage.runs\n"
        "sys.exit('ml_dtypes' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from irscope.cli import main\n"
        "for name in main.COMMANDS: main.invoke([name, '--help'])\n"
        "sys.exit(' '.join({'llvmlite', 'textual', 'rich', 'sqlite3'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b"\n"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tr", "plain,trace"),
        ("run m.mlir --dev", "plain,--device"),
        ("run m.mlir --target sm_8", "plain,sm_80"),
        ("demo ml", "plain,mlp"),
        ("model.", "file,model."),
    ],
)
def test_completion(irscope, monkeypatch, capfd, line, offered):
    assert "_IRSCOPE_COMPLETE=bash_complete" in irscope("completion", "bash").out
    monkeypatch.setenv("_IRSCOPE_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"irscope {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    with pytest.raises(SystemExit):
        irscope()
    assert offered in capfd.readouterr().out.split()


def test_demo_lists_the_samples_and_opens_one_with_its_inputs(irscope, monkeypatch):
    assert all(path.stem in irscope("demo").out for path in SAMPLES.glob("*.mlir"))
    assert "did you mean bert?" in irscope("demo", "brt").err
    opened = []
    monkeypatch.setattr("irscope.cli.tui._require_terminal", lambda: None)
    monkeypatch.setattr("irscope.ui.launch.run", lambda session, _: opened.append(session.options))
    assert irscope("demo", "bert", "--device", "sim").status == 0
    assert opened[0].devices == ("sim",) and len(opened[0].inputs) == 2
    assert all(Path(spec[1:]).is_file() for spec in opened[0].inputs)
    assert demo.samples()["bert"] == SAMPLES / "bert.mlir"


def test_any_command_takes_a_sample_with_those_of_its_flags_that_apply(irscope):
    status, out, _ = irscope("check", "demo:race")
    assert status == 1 and "after line 18, before the loop returns to line 16" in out
    assert irscope("passes", "demo:race").status == 0, "it has no --kernels"
    assert (
        irscope("run", "demo:carried_state").out
        == irscope("run", SAMPLES / "carried_state.mlir", "--input=4xf32=1", "--input=3").out
    )
    assert irscope("run", "demo:mlp", "--input=2x4xf32=0").out.startswith("2x3xf32=")
    assert "did you mean mlp?" in irscope("run", "demo:ml").err


def test_a_closed_pipe_ends_an_endless_trace_quietly(tmp_path):
    with start("trace", spin(tmp_path, 0)) as process:
        assert b"vm.const" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 141)


def test_a_request_to_end_leaves_no_scratch_files(tmp_path):
    capture = ROOT / "tests/data/captures/version1.irscope"
    env = {"TMPDIR": str(tmp_path)}
    with start("debug", capture, "-ex", "print 1", stdin=subprocess.PIPE, env=env) as process:
        assert process.stdout.readline() == b"1 = 1\n" and list(tmp_path.iterdir())
        process.terminate()
        assert process.wait(60) == 143 and not list(tmp_path.iterdir())


def test_progress_is_drawn_on_a_terminal_and_then_erased(monkeypatch):
    ours, theirs = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        with progress.progress("compiling \x1b[2J"):
            drawn = os.read(ours, 1000)
            tell("note")
        time.sleep(0.05)
        assert b"compiling" in drawn and b"\x1b[2J" not in drawn
        assert b"\r\x1b[Knote\r\n" in os.read(ours, 1000)
    os.close(ours)


def test_the_cache_is_shared_repaired_and_optional(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    first, second = (process.communicate() for process in [start(*MLP, env=env) for _ in "ab"])
    assert first == second and first[0].startswith(b"1x3xf32=") and first[1] == b""
    entries = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for path, whole in entries.items():
        path.write_bytes(whole[:-9] + b"\xcc" * 9)
    assert entries and start(*MLP, env=env).communicate() == first
    assert {path: path.read_bytes() for path in entries} == entries
    # Nothing can be made under a file, even by root.
    nowhere = {f"XDG_{kind}_HOME": "/dev/null/x" for kind in ("CACHE", "CONFIG", "STATE", "DATA")}
    assert start(*MLP, env=nowhere | {"HOME": "/dev/null/x"}).communicate() == first


def test_an_internal_error_saves_what_a_report_needs(monkeypatch, capfd, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("irscope.inputs.files.open_input", lambda *_, **__: {}["oops"])
    assert main.invoke(["run", "m.mlir"]) == 1
    (report,) = tmp_path.glob("irscope-bug-*")
    err = capfd.readouterr().err
    assert "please report it" in err and str(report) in err and "Traceback" not in err
    assert "KeyError: 'oops'" in report.read_text() and version("irscope") in report.read_text()


def doubling(first, line):
    return "\n".join([first, *(line.format(n=m + 1, m=m) for m in range(60))])


RECURSION = (
    "func.func @main(%n: i32) -> i32 {\n %r = call @main(%n) : (i32) -> i32\n return %r : i32 }"
)
PAST_A_LIMIT = {
    "nesting": ("module {" * 100_000, "100"),
    "rank": (f"func.func @main(%x: tensor<{'1x' * 10_000}f32>) {{ return }}", "32"),
    "calls": (RECURSION, "4096"),
    "aliases": (doubling("#a0 = 1", "#a{n} = [#a{m}, #a{m}]"), "1000000"),
    "inlining": (
        doubling(
            "func.func @f0() { return }",
            "func.func @f{n}() {{ call @f{m}() : () -> () call @f{m}() : () -> () return }}",
        ),
        "10000000",
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit_there_is_a_quick_refusal(limit):
    text, number = PAST_A_LIMIT[limit]
    process = start("run", "-", stdin=subprocess.PIPE, preexec_fn=cap, text=True)
    _, err = process.communicate(text)
    assert process.returncode == 1 and number in err and "internal" not in err


@pytest.mark.parametrize(
    ("device", "said"), [("sim", "80000000000 bytes"), ("cpu", "cannot allocate 40000000000 bytes")]
)
def test_an_input_larger_than_the_memory(device, said):
    type = "tensor<100000x100000xf32>"
    text = f"func.func @f(%x: {type}) -> {type} {{ %y = math.exp %x : {type} return %y : {type} }}"
    words = ("report", "memory", "-", "--device", device)
    process = start(*words, stdin=subprocess.PIPE, preexec_fn=cap, text=True)
    assert said in "".join(process.communicate(text))
