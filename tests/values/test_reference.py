"""The reference evaluator against NumPy and the frameworks, and the devices against it."""

import os

import numpy as np
import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.evaluator import OutOfBounds, Reference, UnevaluableError
from irscope.ir.text.reading import parse_module
from irscope.targets import find_target
from tests.compiler.linalg.random_programs import Program
from tests.support import FAULTS, cases, load

ROUNDS = int(os.environ.get("IRSCOPE_FUZZ_ROUNDS", 8))


def programs(first, count):
    return [Program(seed, f"seed_{seed}", dynamic=seed % 2) for seed in range(first, first + count)]


def assert_same(results, expected, program):
    for result, wanted in zip(results, expected, strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, 1e-3, 1e-3, err_msg=program.text)


@pytest.mark.parametrize(
    ("device", "count"), [("cpu", ROUNDS), ("vulkan", ROUNDS // 2), ("cuda", ROUNDS)]
)
def test_devices_agree_with_it_on_random_programs(device, count):
    made = programs(1000, count)
    text = "".join(program.text for program in made)
    reference = Reference(parse_module(text))
    with load(text, device, verify_each=False) as machine:
        for program in made:
            arguments = [each.array for each in program.arguments]
            expected = reference.call(program.name, arguments)
            assert_same(expected, [each.array for each in program.results], program)
            assert_same(machine.call(program.name, arguments), expected, program)


@pytest.mark.parametrize("target", ["znver3", "rdna3"])
def test_it_runs_the_ir_after_each_pass(target):
    made, checked = programs(2000, 2), []

    def evaluate(phase, name, module):
        if phase in ("optimize", "flow", "stream", "kernels"):
            reference = Reference(module.clone({}))
            for program in made:
                results = reference.call(program.name, [each.array for each in program.arguments])
                assert_same(results, [each.array for each in program.results], program)
            checked.append(name)

    options = CompileOptions(find_target(target), compile_to="kernels", cache=False)
    compile_source("".join(each.text for each in made), "random.mlir", options, None, evaluate)
    assert {"outline-kernels", "apply-schedules", "translate-kernels"} <= set(checked)


FORMS = [(case, form) for form in ("stablehlo", "onnx", "torch") for case in cases(form)]


@pytest.mark.parametrize(
    ("case", "form"), dict(FORMS[::-1]).items(), ids=lambda x: getattr(x, "name", x)
)
def test_it_gives_the_frameworks_results(case, form):
    reference = Reference(parse_module(case.path(form).read_text()))
    for inputs, outputs in case.data_sets():
        results = reference.call(case.description["function"], list(map(np.load, inputs)))
        case.assert_matches(results, outputs)


def test_in_f64():
    text = (FAULTS / "nan_hidden_by_clamp.mlir").read_text()
    logits = np.array([[1, 2, 3, 4], [100] * 4], np.float32)
    for wide, expected in (False, [1, 0]), (True, [1, 1]):
        assert (
            Reference(parse_module(text), wide=wide).call("main", [logits])[0].tolist() == expected
        )


def test_it_stops_at_an_index_out_of_bounds_or_when_told():
    module = parse_module((FAULTS / "gather_out_of_bounds.mlir").read_text())
    arguments = [np.zeros(4, np.float32), np.array([1, -3], np.int32)]
    with pytest.raises(OutOfBounds, match="index -3 is out of bounds on axis 0, of size 4"):
        Reference(module).call("main", arguments)
    with pytest.raises(UnevaluableError, match="run out of steps"):
        Reference(module, max_ops=1).call("main", arguments)
