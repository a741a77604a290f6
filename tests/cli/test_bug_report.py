"""A bug report can be pasted as it is, and holds nothing that should stay private."""

import json
import shlex
from importlib.metadata import version

import numpy as np
import pytest
from markdown_it import MarkdownIt

import irscope as api
from irscope.support.redaction import redacted
from tests.support import SAMPLES

PROGRAM = """\
// A comment may hold ``` and <img src=x>, or @someone, or \x1b[2J.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = math.sqrt %x : tensor<2xf32> loc("````\\0A# root")
  return %y : tensor<2xf32>
}
"""


def sections(report):
    """Return each fenced text by its heading, as a CommonMark parser reads the report."""
    tokens = MarkdownIt().parse(report)
    assert {token.type for token in tokens} == {"heading_open", "inline", "heading_close", "fence"}
    headings = [token.content for token in tokens if token.type == "inline"]
    texts = [token.content for token in tokens if token.type == "fence"]
    return dict(zip(headings[1:], texts, strict=True))


def test_the_report_repeats_the_fault(irscope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "my model.mlir").write_text(PROGRAM)
    flags = "--input=2xf32=-1", "--expected-output=2xf32=1", "--atol=0.5"
    status, report, _ = irscope("check", path, *flags, "--format", "markdown")
    parts = sections(report)
    assert status == 1 and list(parts) == ["Command", "Findings", "Program", "Versions"]
    assert parts["Program"] == PROGRAM.replace("\x1b", "␛")
    assert f"irscope {version('irscope')}" in parts["Versions"] and str(tmp_path) not in report
    command = shlex.split(parts["Command"])
    assert {*command} == {"irscope", "check", path.name, *flags}
    found = json.loads(irscope(*command[1:], "--format=json").out)["findings"]
    assert len(found) == 2 and all(f"[{each['rule']}]" in parts["Findings"] for each in found)


def test_input_files_are_described_and_spelt_out_only_on_request(irscope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(PROGRAM)
    np.save("x.npy", np.float32([-1 / 3, np.inf]))
    command = "check", "model.mlir", "--input=@x.npy", "--quick", "--format=markdown"
    parts = sections(irscope(*command).out)
    assert parts["Input files, not included"] == "x.npy: 2xf32, -0.333333 to -0.333333, 1 Inf\n"
    parts = sections(irscope(*command, "--with-inputs").out)
    assert "--input=2xf32=-0.33333334,inf" in shlex.split(parts["Command"])
    assert "Input files, not included" not in parts


def test_the_console_and_python_give_the_reduced_program(tmp_path):
    (small := tmp_path / "small.mlir").write_text("// small\n")
    with api.open(SAMPLES / "race.mlir", kernels=True) as debugger:
        report = debugger.bug_report(reduced=small)
        command = f"check --format markdown --reduced {small} -o"
        debugger.execute(f"{command} {tmp_path / 'report.md'}")
        with pytest.raises(api.UsageError, match="overwritten"):
            debugger.execute(f"{command} {small}")
    assert (tmp_path / "report.md").read_text() == f"{report}\n"
    assert sections(report)["Reduced program"] == "// small\n"
    assert "shared-memory-race" in sections(report)["Findings"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot open correct-horse-battery.irpa", "cannot open <redacted>.irpa"),
        ("MY_TOKEN=abcdefgh123 iree-compile", "MY_TOKEN=<redacted> iree-compile"),
        ("'--api-key=abcdefgh123' x", "'--api-key=<redacted>' x"),
        ("https://me:word@example.org/m.mlir", "https://<redacted>@example.org/m.mlir"),
        (f"key hf_{'a1' * 17}.", "key <redacted>."),
        ('loc("/home/someone/model.py":3:1)', 'loc("~/model.py":3:1)'),
        ("--input=@/srv/me/x.npy /srv/men/x.npy", "--input=@~/x.npy /srv/men/x.npy"),
        ("// %token = call @next_token(%false) --input=@tokens.npy next_token=5", None),
    ],
)
def test_secrets_and_homes_are_taken_out(monkeypatch, text, shown):
    monkeypatch.chdir("/")
    monkeypatch.setenv("HOME", "/srv/me")
    monkeypatch.setenv("DEPLOY_PASSWORD", "correct-horse-battery")
    monkeypatch.setenv("USE_AUTH", "false")
    assert redacted(text) == (shown or text)
