"""`irscope.export` of JAX functions. The expected values are those of the function itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import irscope
from irscope.ir.text.reading import parse_module


def layer(weight, x):
    return jax.nn.relu(x @ weight) @ weight.T + x


def model(weights, x, unused, *, scale):
    for name, weight in weights.items():
        with jax.named_scope(name):
            x = jax.checkpoint(layer)(weight, x)
    x, _ = jax.lax.scan(lambda carried, _: (carried * scale, carried), x, length=2)
    return jnp.where(x > 0, jnp.cumsum(x, 1), jax.nn.softmax(x)) / x.shape[0]


def arguments(dtype="float32", batch=3):
    random = np.random.default_rng(0)
    first, second, x = (jnp.asarray(random.normal(size=(n, 8)) / 3, dtype) for n in (8, 8, batch))
    return {"first": first, "second": second}, x, jnp.zeros(2)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_ops_and_activations_have_the_same_names(tmp_path, dtype):
    weights, x, _ = given = arguments(dtype)
    exported = irscope.export(model, given, tmp_path, keywords={"scale": 0.5})
    activations = np.load(exported.activations)
    hidden = layer(weights["first"], x)
    np.testing.assert_array_equal(activations["first/add"], hidden.astype("f4"))
    expected = jax.nn.relu(hidden @ weights["second"])
    np.testing.assert_array_equal(activations["second/relu/max"], expected.astype("f4"))
    ops = parse_module(exported.model.read_text()).walk()
    layers = {origin.layer for op in ops for origin in op.origins}
    assert {"first/dot_general", "first/dot_general_1", "second/relu/max", "scan"} <= layers
    result = irscope.compile(exported.model)(*map(np.load, exported.inputs)).astype("f4")
    tolerance = 16 * float(jnp.finfo(dtype).eps)
    np.testing.assert_allclose(result, model(*given, scale=0.5).astype("f4"), tolerance, tolerance)


def test_dynamic_shapes(tmp_path):
    shapes = [None, "batch, _", None]
    options = {"keywords": {"scale": 0.5}, "dynamic_shapes": shapes}
    exported = irscope.export(model, arguments(), tmp_path, **options)
    longer = arguments(batch=5)
    result = irscope.compile(exported.model)(
        *map(np.asarray, jax.tree.leaves(longer)), np.float32(0.5)
    )
    np.testing.assert_allclose(result, model(*longer, scale=0.5), atol=1e-6)
    assert "second/add" in np.load(exported.activations)


def test_a_failure_keeps_the_earlier_export(tmp_path):
    irscope.export(jnp.sin, jnp.ones(2), tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(irscope.UsageError, match="pass the weights as arguments"):
        irscope.export(jnp.cos, jnp.ones(3), tmp_path, external_weights=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_stock_export_has_the_layers_of_its_calls():
    def twice(x):
        for name in "first", "second":
            with jax.named_scope(name):
                x = jax.nn.relu(x @ x)
        return x

    text = jax.jit(twice).lower(x := np.eye(8, dtype="f4")).as_text(debug_info=True)
    with irscope.open(text, [x]) as debugger:
        debugger.execute("break layer:*/second/*relu*")
        assert "layer jit(twice)/second/dot_general" in debugger.execute("run")
