"""A tensor that keeps a source op's name through the passes holds what that op computes.

The debugger prints a value by its name, so a pass that changes an op's meaning must move the name.
"""

import re
from collections import defaultdict

import numpy as np
import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.evaluator.program import Reference
from irscope.ir.text.reading import parse_module
from irscope.ir.types import Tensor
from irscope.targets import find_target
from tests.compiler.host.test_decode import GROUPS, SIZE, WIDTH, Decoder
from tests.support import Case

BIASED = """
func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>, %b: tensor<8xf32>)
    -> tensor<4x8xf32> {
  %e = tensor.empty() : tensor<4x8xf32>
  %bb = linalg.broadcast ins(%b : tensor<8xf32>) outs(%e : tensor<4x8xf32>)
    dimensions = [0]
  %r = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x8xf32>)
    outs(%bb : tensor<4x8xf32>)
    -> tensor<4x8xf32>
  %s = linalg.matmul ins(%r, %w : tensor<4x8xf32>, tensor<8x8xf32>)
    outs(%bb : tensor<4x8xf32>)
    -> tensor<4x8xf32>
  return %s : tensor<4x8xf32>
}
"""


def named_tensors(module, inputs):
    found, reference = defaultdict(list), Reference(module)

    def note(frame, op, operands, results):
        for value, array in zip(op.results, results):
            if value.origin and isinstance(value.type, Tensor):
                found[value.origin.line].append(np.array(array).ravel())

    reference.on_op = note
    reference.call("main", inputs)
    return found


def check(text, inputs):
    compiled = {}

    def before_pass(phase, name, module):
        if name == "merge-loops":
            compiled.update(named_tensors(module.clone({}), inputs))

    options = CompileOptions(find_target("host"), compile_to="flow")
    compile_source(text, "test.mlir", options, before_pass=before_pass)
    source = named_tensors(parse_module(text, "test.mlir"), inputs)
    lines = compiled.keys() & source.keys()
    assert lines
    for line in lines:
        for array in compiled[line]:
            np.testing.assert_allclose(array, source[line][-1], 1e-3, 1e-3, err_msg=f"line {line}")


def random(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, np.float32) for shape in shapes]


def test_a_product_is_not_named_before_its_bias_is_added():
    check(BIASED, random((4, 8), (8, 8), 8))


@pytest.mark.parametrize("writes_slice", [False, True])
def test_a_stack_is_not_named_after_its_slab(writes_slice):
    text = Decoder("f32", layers=2, writes_slice=writes_slice).text
    text = re.sub(r"#stream.parameter.named<.*?>", "dense<0.125>", text)
    check(text, [*random((1, WIDTH), (1, GROUPS, 1, SIZE)), np.array([2])])


@pytest.mark.parametrize("form", ["linalg", "torch"])
def test_a_model(form):
    case = Case("bert_tiny")
    inputs, _ = next(iter(case.data_sets()))
    check(case.path(form).read_text(), list(map(np.load, inputs)))
