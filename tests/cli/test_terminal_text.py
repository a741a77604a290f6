"""The commands on a terminal's text."""

import json

from tests.importers.terminal_samples import REPORTS, SAMPLES

PROGRAM = "func.func @main(%x: f32) -> f32 {\n  return %x : f32\n}\n"


def test_check_reads_stdin_and_needs_no_compiler(irscope):
    text = (REPORTS / "runtime_error_no_findings/run.txt").read_bytes()
    status, out, _ = irscope("check", "-", "--json", "--compiler=iree", stdin=text)
    assert (status, [each["rule"] for each in json.loads(out)["findings"]]) == (
        1,
        ["device-mismatch"],
    )


def test_passes_shows_a_reproducer_and_a_capture_keeps_it(irscope, tmp_path):
    text, capture = REPORTS / "reproducer_pass_dropped/failure.txt", tmp_path / "a.irscope"
    assert "tt.func public @gram" in irscope("passes", text, "--show", 1).out
    irscope("record", text, "-o", capture)
    assert "pass: ConvertWarpPipeline" in irscope("check", capture).out


def test_what_is_no_program_is_refused(irscope):
    status, _, err = irscope("run", REPORTS / "crash_dump_read_as_mlir/crash.txt")
    assert status == 2 and "is a terminal's text" in err
    assert irscope("check", "-", stdin=b"Please help, it is broken.\n").status == 2


def test_a_report_with_a_program_and_its_error(irscope):
    report = f"```mlir\n{PROGRAM}```\ngives\n```\n{SAMPLES['hal'][0]}\n```\n".encode()
    assert irscope("run", "-", "--input=2", stdin=report).status == 0
    verdict = json.loads(irscope("check", "-", "--json", stdin=report).out)
    assert [(f["rule"], f["severity"]) for f in verdict["findings"]] == [
        ("version-mismatch", "warning")
    ]
    assert "values" in verdict["checked"]


def test_a_crash_of_iree_compile_keeps_its_frames(irscope, tmp_path):
    crash = REPORTS / "crash_dump_read_as_mlir"
    (compiler := tmp_path / "iree-compile").write_text(
        f"#!/bin/sh\ncat {crash}/crash.txt\nkill -SEGV $$\n"
    )
    compiler.chmod(0o755)
    words = (crash / "m.mlir", "--compiler=iree", f"--iree-compile={compiler}")
    assert "TensorImportOp::verify()" in irscope("check", *words).out
    assert "TensorImportOp::verify()" in irscope("compile", *words, "-o", tmp_path / "m").err
