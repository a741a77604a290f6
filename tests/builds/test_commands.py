"""`profile` with another side. Nothing here depends on a time, so the device is `sim`."""

import json

import pytest

from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.importers.dialects.kernel_history import kernel_history
from irscope.ir.skeleton.diff import fingerprint
from tests.support import tool

SIM = ("--device=sim", "--target=sm_80")
LAYERS = """\
func.func @main(%x: tensor<128x64xf32>, %w: tensor<64x64xf32>) -> tensor<128x64xf32> {
  %product = stablehlo.dot %x, %w : (tensor<128x64xf32>, tensor<64x64xf32>) -> tensor<128x64xf32>
  %active = stablehlo.tanh %product : tensor<128x64xf32>
  return %active : tensor<128x64xf32>
}
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.mlir").write_text(LAYERS)
    return tmp_path / "model.mlir"


def profile(irscope, *words):
    outcome = irscope("profile", *SIM, "--json", "--explain=*matmul*", *words)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_other_fusion_is_traced_to_its_pass_and_its_tensor(irscope, model):
    found = profile(irscope, model, "--against=--skip-pass fuse-epilogues")
    cause, memory = found["cause"], found["memory"]
    assert (len(cause["names"]), len(cause["other_names"])) == (1, 2)
    assert cause["pass"] == "fuse-epilogues"
    (tensor,) = memory["tensors"]
    assert (tensor["name"], tensor["phase"]) == ("%product", "call")
    assert (tensor["bytes"], tensor["other_bytes"]) == (0, 128 * 64 * 4)
    ours, theirs = memory["call_peak_bytes"]
    assert theirs - ours == 128 * 64 * 4


def test_a_capture_of_an_edited_source_is_a_side(irscope, model, tmp_path):
    irscope("record", model, *SIM, "--tile=*=16,32", "-o", saved := tmp_path / "old.irscope")
    model.write_text(f"// Its lines have moved.\n\n{LAYERS}")
    found = profile(irscope, model, saved)
    assert found["cause"]["pass"] == "plan-schedules" and not found["memory"]["tensors"]
    assert any(line.startswith("-") and "[16, 32" in line for line in found["cause"]["diff"])


def test_the_side_that_fails_is_named(irscope, model, tmp_path):
    (broken := tmp_path / "broken.mlir").write_text(LAYERS.replace("tanh", "nonsense"))
    outcome = irscope("profile", model, broken, *SIM)
    assert outcome.status == 1 and f"the other side ({broken}) fails" in outcome.err


@pytest.mark.slow
def test_the_history_of_a_kernel_of_iree_leaves_out_how_it_is_bound(model):
    tool("iree-compile")
    with Session(model, Options(compiler="iree")) as session:
        session.compile()
        stages = kernel_history(session.capture, "main_dispatch_0_matmul_128x64x64_f32", {2, 3})
    assert [line.split()[2] for line in stages[0].lines] == ["stablehlo.dot", "stablehlo.tanh"]
    names, digests = zip(*((each.pass_name, fingerprint(each.lines)) for each in stages))
    outlined = names.index("iree-flow-annotate-dispatches")
    scheduled = names.index("iree-llvmcpu-select-lowering-strategy")
    assert len(set(digests[outlined:scheduled])) == 1 and digests[scheduled] != digests[outlined]
    assert "llvm.func" in stages[-1].lines[0] and "loc(" not in "".join(stages[-1].lines)
