"""Real models, in each form that they come in, give their frameworks' results."""

import numpy as np
import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.ir.dialects import flow
from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.targets import find_target
from irscope.vm import vmfb
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine
from tests.support import FAULTS, SAMPLES, Case, cases, compile_module, load, run_tool

FORMS = [(case, form) for form in ("linalg", "torch", "stablehlo", "onnx") for case in cases(form)]
# tests/devices runs each form on each real GPU, and the first form of a case on a software driver.
LATER_FORMS = [(case, form) for case, form in FORMS if form != dict(FORMS[::-1])[case]]


def name_of(value):
    return getattr(value, "name", value)


def check(case, machine):
    """Each set of inputs goes to the same module, whatever its lengths."""
    for inputs, outputs in case.data_sets():
        results = machine.call(case.description["function"], list(map(np.load, inputs)))
        case.assert_matches(results, outputs)


def run_with_iree(module, inputs, count, folder):
    with open(folder / "ours.vmfb", "wb") as file:
        vmfb.write(module, file)
    outputs = [folder / f"{number}.npy" for number in range(count)]
    run_tool(
        "iree-run-module",
        f"--module={folder / 'ours.vmfb'}",
        "--device=local-task",
        "--function=main",
        *(f"--input=@{path}" for path in inputs),
        *(f"--output=@{path}" for path in outputs),
    )
    return list(map(np.load, outputs))


@pytest.mark.parametrize(("case", "form"), FORMS, ids=name_of)
def test_on_the_cpu(case, form, tmp_path):
    module = compile_module(case.path(form).read_text(), verify_each=False)
    with Machine(module, [open_device("cpu")]) as machine:
        check(case, machine)
    for inputs, expected in case.data_sets() if form == "linalg" else ():
        case.assert_matches(run_with_iree(module, inputs, len(expected), tmp_path), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "form"), LATER_FORMS, ids=name_of)
def test_on_vulkan(case, form):
    with load(case.path(form).read_text(), "vulkan", verify_each=False) as machine:
        check(case, machine)


def test_token_ids_fit_in_32_bits():
    case = Case("bert_tiny")
    with load(case.path("linalg").read_text(), i64="demote", verify_each=False) as machine:
        check(case, machine)


@pytest.mark.parametrize(
    ("path", "most"),
    [(Case("bert_tiny").path("linalg"), 25), (FAULTS / "layer_norm.mlir", 1)],
    ids=["bert_tiny", "layer_norm"],
)
def test_dispatch_count(path, most):
    options = CompileOptions(find_target("znver3"), compile_to="flow")
    assert len(compile_source(path.read_text(), path.name, options).ir.walk(flow.Dispatch)) <= most


class RoundTrip:
    """Observes a compile, and reads each snapshot back."""

    def __init__(self):
        self.count = 0

    def pass_finished(self, snapshot):
        if snapshot.text is not None:
            assert print_op(parse_module(snapshot.text)) == snapshot.text, snapshot.name
            self.count += 1

    def __getattr__(self, name):
        return lambda *arguments: None


# The sample `race` is one kernel's IR, which is read and not compiled; `decoder` takes too long.
PROGRAMS = sorted(path for path in SAMPLES.glob("*.mlir") if path.stem not in ("race", "decoder"))


@pytest.mark.parametrize(
    "path",
    [*PROGRAMS, Case("convnet_jax").path("stablehlo")],
    ids=lambda path: path.stem,
)
def test_each_snapshot_parses_back(path):
    observer = RoundTrip()
    compile_source(path.read_text(), path.name, CompileOptions(find_target("znver3")), observer)
    assert observer.count > 10
