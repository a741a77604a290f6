"""What `--compile-to` writes is a program too, and compiles on to the same results."""

import io

import numpy as np
import pytest

from irscope.compiler.options import PHASES, CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.support.errors import UsageError
from irscope.targets import find_target
from tests.support import SAMPLES, Case, run, run_tool

CASE = Case("bert_tiny")


def written_after(phase, text, target="host"):
    stream = io.StringIO()
    options = CompileOptions(find_target(target), compile_to=phase)
    compile_source(text, "model.mlir", options).write_ir(stream)
    return stream.getvalue()


@pytest.mark.parametrize("phase", PHASES)
def test_compiling_goes_on_from_each_phase(phase):
    inputs, outputs = next(CASE.data_sets())
    text = written_after(phase, CASE.path("linalg").read_text())
    CASE.assert_matches(run(text, *map(np.load, inputs)), outputs)


def test_ir_for_another_target_or_an_earlier_phase_is_refused():
    text = written_after("stream", "func.func @main() { return }", "sm_80")
    with pytest.raises(UsageError, match="for sm_80, not for host"):
        written_after("hal", text)
    with pytest.raises(UsageError, match="past 'flow' already"):
        written_after("flow", text, "sm_80")


def test_a_new_process_goes_on_from_kernels_that_were_scheduled_for_a_gpu(tmp_path):
    saved = tmp_path / "kernels.mlir"
    saved.write_text(written_after("kernels", (SAMPLES / "mlp.mlir").read_text(), "sm_80"))
    printed = run_tool("irscope", "compile", saved, "--target=sm_80", "--compile-to=hal")
    assert "hal.executable.export" in printed
