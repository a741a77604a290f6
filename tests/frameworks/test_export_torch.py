"""`irscope.export` of PyTorch modules. The expected values are those of the module itself."""

import sys

import numpy as np
import pytest
import torch

import irscope
from irscope.ir.text.reading import parse_module


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc = torch.nn.LayerNorm(40), torch.nn.Linear(40, 80)

    def forward(self, x):
        value, gate = self.fc(self.norm(x)).chunk(2, dim=-1)
        return x + value * gate.sigmoid()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x.relu()


def run(exported, *inputs):
    program = irscope.compile(exported.model, parameters=exported.options["parameters"])
    return program(*(inputs or map(np.load, exported.inputs)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_ops_and_activations_have_the_same_names(tmp_path, dtype):
    model, x = Model().to(dtype), torch.randn(3, 40).to(dtype)
    exported = irscope.export(model, (x,), tmp_path)
    activations = np.load(exported.activations)
    ops = parse_module(exported.model.read_text()).walk()
    layers = {origin.layer for op in ops for origin in op.origins} - {None}
    assert {name.partition("#")[0] for name in activations} == layers
    block = model.layers[1]
    hidden = block.fc(block.norm(model.layers[0](x))).detach().float().numpy()
    np.testing.assert_array_equal(activations["layers.1.fc/linear_1"], hidden)
    np.testing.assert_array_equal(activations["layers.1/split_1#1"], hidden[:, 40:])
    tolerance = 16 * torch.finfo(dtype).eps
    expected = model(x).detach().float()
    np.testing.assert_allclose(run(exported).astype("f4"), expected, tolerance, tolerance)


def test_dynamic_shapes_and_external_weights(tmp_path):
    model, x, longer = Model(), torch.randn(3, 40), torch.randn(7, 40)
    model.layers[1].fc.weight = model.layers[0].fc.weight
    shapes = {"x": {0: torch.export.Dim("batch")}}
    exported = irscope.export(model, x, tmp_path, dynamic_shapes=shapes, external_weights=True)
    assert '"model"::"layers.0.fc.weight"' in exported.model.read_text()
    np.testing.assert_allclose(run(exported, longer.numpy()), model(longer).detach(), atol=1e-5)
    with irscope.open(exported.model, flagfile=exported.flags) as debugger:
        debugger.run()
        np.testing.assert_allclose(debugger.results[0], model(x).detach(), atol=1e-5)
    # The model is left as it was, so that the next export holds its weights.
    assert "parameter.named" not in irscope.export(model, x, tmp_path).model.read_text()


def test_an_object_in_the_output_is_left_out(tmp_path):
    class Caching(torch.nn.Module):
        def forward(self, x):
            return {"cache": object(), "logits": x + 1}

    model, x = Caching(), torch.ones(2)
    np.testing.assert_array_equal(run(irscope.export(model, x, tmp_path)), [2, 2])
    assert "cache" in model(x)


def test_a_missing_package_gets_its_command(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "irscope.frameworks.pytorch", raising=False)
    monkeypatch.setitem(sys.modules, "iree.turbine", None)
    with pytest.raises(irscope.UsageError, match="pip install iree-turbine"):
        irscope.export(Model(), torch.ones(1, 40), tmp_path)
