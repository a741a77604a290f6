"""A terminal's text: each kind of failure, as people paste it."""

import random
import shutil
import subprocess

import pytest

from irscope.analysis.findings import find_all
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.importers.formats import terminal
from irscope.importers.terminal_text import transcript_of
from irscope.inputs.files import open_input
from irscope.support.errors import UsageError
from tests.analysis.captures import CPU, FUZZ_ROUNDS, finding_of, mutated, rules, terminal_text
from tests.importers.terminal_samples import REPORTS, SAMPLES
from tests.support import tool

CASES = {
    "bare error": "bare_error_read_as_mlir/error.txt",
    "crash": "crash_dump_read_as_mlir/crash.txt",
    "reproducer": "reproducer_pass_dropped/failure.txt",
    "device": "runtime_error_no_findings/run.txt",
    "version": "version_mismatch_unexplained/run.txt",
}
EXP = """\
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = math.exp %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""
TEXTS = {name: text for name, (text, _) in SAMPLES.items()}
TEXTS |= {name: (REPORTS / path).read_text() for name, path in CASES.items()}


def _each_line(template):
    return lambda text: "".join(template.format(line) for line in text.splitlines())


WAYS = (
    _each_line("{}\r\n"),
    _each_line("\x1b[1;31m{}\x1b[0m\n"),
    _each_line("2025-03-01T10:00:00.1234567Z {}\n"),
    lambda text: f"It fails for me:\n\n```console\n{text}\n```\nAny idea?\n",
)


def opened(folder, content):
    (path := folder / "pasted.txt").write_bytes(content)
    return open_input(str(path), folder, Options())


def pasted(folder, text, given=None):
    file = opened(folder, text.encode())
    assert file.kind == "terminal"
    return terminal_text(folder, file.path, given)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_kind_is_explained(tmp_path, name):
    text, (rule, *words) = SAMPLES[name]
    capture = pasted(tmp_path, text)
    assert rules(capture) == [rule]
    said = finding_of(capture, rule)[1]
    assert [word for word in words if word not in said] == [], said


@pytest.mark.parametrize("name", TEXTS)
def test_line_ends_colours_stamps_and_fences_change_nothing(tmp_path, name):
    plain = find_all(pasted(tmp_path, TEXTS[name]))
    for way in WAYS:
        assert find_all(pasted(tmp_path, way(TEXTS[name]))) == plain


def test_an_error_without_its_place_gives_the_same_findings(tmp_path):
    prefixed = (REPORTS / "bare_error_read_as_mlir/with_prefix.txt").read_text()
    bare, placed = (find_all(pasted(tmp_path, text)) for text in (TEXTS["bare error"], prefixed))
    assert [(f.rule, f.message) for f in bare] == [(f.rule, f.message) for f in placed]
    assert (bare[0].rule, bare[0].origins) == ("unbounded-stack-allocation", ())


def test_a_crash_gives_the_first_frames_below_the_signal_handler(tmp_path):
    finding, said = finding_of(pasted(tmp_path, TEXTS["crash"]), "compile-failed")
    first = next(line for line in finding.evidence if line.startswith("frame"))
    assert "#4" in first and "TensorImportOp::verify()" in first
    assert "Signal" not in said


def test_a_reproducer_gives_its_pass_and_its_ir(tmp_path):
    capture = pasted(tmp_path, TEXTS["reproducer"])
    finding, _ = finding_of(capture, "compile-failed")
    assert (finding.pass_name, str(finding.origins[0])) == ("ConvertWarpPipeline", "kernel.py:4:1")
    ir = capture.snapshot_text(finding.snapshot)
    assert ir.startswith("#blocked = ") and ir.endswith("#-}") and "tt.func public @gram" in ir
    assert transcript_of(capture).pipeline[1] == "convert-warp-pipeline"


def test_a_module_on_another_device(tmp_path):
    _, said = finding_of(pasted(tmp_path, TEXTS["device"]), "device-mismatch")
    assert "gfx90a" in said and "--device=hip" in said


def test_a_module_of_another_release(tmp_path):
    _, said = finding_of(pasted(tmp_path, TEXTS["version"]), "version-mismatch")
    assert "IREE 3.11 (bytecode 17, HAL 6)" in said and "runtime is IREE 3.12" in said
    module = REPORTS / "version_mismatch_unexplained/m.vmfb"
    _, said = finding_of(pasted(tmp_path, TEXTS["version"], module), "version-mismatch")
    assert "m.vmfb has bytecode 17, HAL 6; it loads in IREE 3.11" in said


def test_several_failures_together(tmp_path):
    text = TEXTS["syntax"] + TEXTS["hal"] + "\n" + TEXTS["triton"]
    expected = ["compile-failed", "version-mismatch", "shared-memory-over-limit"]
    assert rules(pasted(tmp_path, text)) == expected


def test_a_backtrace_leads_to_the_instruction_and_the_line(tmp_path):
    (tmp_path / "m.mlir").write_text(EXP)
    with Session(tmp_path / "m.mlir", Options(target="x86-64")) as session:
        session.start()
        shutil.copyfile(session.recording.save_module(), tmp_path / "m.vmfb")
    line = ["--module=m.vmfb", "--input=5xf32"]
    run = subprocess.run([tool("iree-run-module"), *line], cwd=tmp_path, capture_output=True)
    text = f"$ iree-run-module {' '.join(line)}\n{run.stderr.decode()}"
    capture = pasted(tmp_path, text)
    (failure,) = transcript_of(capture).incidents
    assert failure.site.function == "main" and "hal.buffer_view.assert" in failure.site.text
    finding, said = finding_of(capture, "assertion-failed")
    assert finding.origins[0].line == 1 and "the source line: func.func @main" in said
    shutil.copyfile(REPORTS / "version_mismatch_unexplained/m.vmfb", tmp_path / "m.vmfb")
    other = text.replace(f":{failure.frames[0].offset} ", ":3 ")
    assert transcript_of(pasted(tmp_path, other)).incidents[0].site is None


def test_a_frame_that_the_runtime_misnames(tmp_path):
    """IREE 3.14 prints the name of `__init` for a frame of `main`."""
    run = [tool("iree-run-module"), "--module=m.vmfb", "--input=5xf32"]
    build = [tool("iree-compile"), "-", *CPU, "-o", "m.vmfb"]
    subprocess.run(build, input=EXP.encode(), cwd=tmp_path, check=True)
    text = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True).stderr
    (failure,) = transcript_of(pasted(tmp_path, text, tmp_path / "m.vmfb")).incidents
    assert (failure.site.function, failure.site.text.count("hal.buffer_view.assert")) == ("main", 1)


def test_the_source_is_looked_for_only_beside_the_text(tmp_path):
    (tmp_path / "m.mlir").write_text("first\nsecond\n")
    (inner := tmp_path / "inner").mkdir()
    for name in (tmp_path / "m.mlir", "../m.mlir"):
        text = f"{name}:2:1: error: bad\n"
        assert transcript_of(pasted(inner, text)).source is None
        assert "the source line: second" in finding_of(pasted(tmp_path, text), "compile-failed")[1]
    given = pasted(inner, "old.mlir:2:1: error: bad\n", tmp_path / "m.mlir")
    assert "the source line: second" in finding_of(given, "compile-failed")[1]


@pytest.mark.parametrize(
    "text",
    [
        "Hello, my model is slow.\n",
        "notes.txt is where I keep them\n",
        "a.cc:3:4: error: expected ';'\n",
        "error: subprocess-exited-with-error\n",
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyError: 3\n',
        "EXEC @main\nresult[0]: hal.buffer_view\n2xf32=1 2\n",
        "$ cat m.mlir\nfunc.func @main() {\n  return\n}\n",
    ],
)
def test_other_text_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match=r"is not MLIR|does not start as MLIR"):
        opened(tmp_path, text.encode())


@pytest.mark.parametrize(
    "line",
    [
        "// m.mlir:1:1: error: expected ')'",
        '  cf.assert %ok, "error: RESOURCE_EXHAUSTED; CUDA error: misaligned address"',
        'cf.assert %ok, "Memory access fault by GPU node-1"',
    ],
)
def test_a_program_may_quote_an_error(tmp_path, line):
    program = f"func.func @main(%ok: i1) {{\n{line}\n  return\n}}\n"
    assert opened(tmp_path, program.encode()).kind == "mlir"


def test_a_failure_in_the_middle_of_a_long_text(tmp_path, monkeypatch):
    monkeypatch.setattr(terminal, "EXCERPT_BYTES", 4096)
    noise = "[12/900] Building step\n" * 2000
    assert rules(pasted(tmp_path, noise + TEXTS["shape"] + noise)) == ["assertion-failed"]


def test_damaged_texts_are_read_or_refused(tmp_path):
    texts, read, rounds = list(TEXTS.values()), 0, 8 * FUZZ_ROUNDS
    for seed in range(rounds):
        chance = random.Random(seed)
        data = mutated("\n".join(chance.sample(texts, 2)).encode(), chance)
        try:
            file = opened(tmp_path, data)
        except UsageError:
            continue
        if file.kind == "terminal":
            with terminal_text(tmp_path, file.path) as capture:
                assert find_all(capture)
            read += 1
    assert read > rounds // 2


def test_a_link_error_of_a_c_build_is_no_failure_of_a_kernel():
    assert not terminal.shows_failure(b"ld.lld: error: undefined symbol: sinf\n")


def test_a_status_does_not_take_in_the_lines_after_it():
    text = b"a.c:1: INTERNAL; it broke\nThen we were out of memory.\n"
    assert terminal.read_transcript(text).incidents[0].message == "it broke"


def test_an_error_about_shared_memory_tells_whose_limit_it_states(tmp_path):
    error = "error: 'func.func' op uses 131072 bytes of shared memory; exceeded the limit of 101376"
    said = finding_of(pasted(tmp_path, error), "shared-memory-over-limit")[1]
    assert "limit of sm_86" in said and "fit sm_80" in said
