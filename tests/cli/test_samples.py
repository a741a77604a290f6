"""The samples do what their first lines say."""

import json

import numpy as np

from tests.support import SAMPLES
from tools import make_decoder_sample as decoder


def last_logits(ids):
    """The decoder in NumPy, with no cache."""
    weights, count = decoder.weights(), len(ids)

    def norm(x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)

    def linear(x, layer, name):
        return x @ weights[f"layers.{layer}.{name}_proj"].T

    x = weights["embed_tokens"][ids] + weights["embed_positions"][:count]
    for layer in range(decoder.LAYERS):
        q, k, v = (
            linear(norm(x), layer, f"self_attn.{kind}").reshape(count, decoder.HEADS, -1)
            for kind in "qkv"
        )
        scores = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(decoder.HEAD_SIZE)))
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v)
        x = x + linear(mixed.reshape(count, -1), layer, "self_attn.o")
        up = linear(norm(x), layer, "mlp.up")
        x = x + linear(up / (1 + np.exp(-up)), layer, "mlp.down")
    return norm(x[-1:]) @ weights["lm_head"].T


def test_the_decoder_generates_what_numpy_does(irscope, tmp_path):
    assert (SAMPLES / "decoder.mlir").read_text() == decoder.sample()
    ids, expected = [3, 14, 15, 9, 26], []
    for call in range(6):
        logits = last_logits(ids)
        ids.append(logits.argmax())
        np.save(path := tmp_path / f"{call}.npy", logits.astype(np.float32))
        expected += [f"--expected-output=1xi64={ids[-1]}", f"--expected-output=@{path}"]
    flags = f"--flagfile={SAMPLES / 'decoder.flags'}"
    assert irscope("run", SAMPLES / "decoder.mlir", flags, *expected).status == 0


def test_a_second_barrier_mends_the_race(irscope, tmp_path):
    def findings(path):
        verdict = json.loads(irscope("check", path, "--kernels", "--json").out)
        assert "races" in verdict["checked"]
        return [(finding["rule"], finding["location"]) for finding in verdict["findings"]]

    text = (SAMPLES / "race.mlir").read_text()
    (mended := tmp_path / "mended.mlir").write_text(text.replace("  }\n", "    gpu.barrier\n  }\n"))
    assert findings(SAMPLES / "race.mlir") == [("shared-memory-race", f"{SAMPLES}/race.mlir:16:5")]
    assert findings(mended) == []
