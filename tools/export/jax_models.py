"""JAX programs with seeded random weights (the corpus)."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import main
from from_jax import export, normal
from jax import lax

VOCAB, SEQ, WIDTH, HEADS, HIDDEN = 64, 16, 32, 4, 64


def init_lm(rng):
    def dense(n, m):
        return {"w": normal(rng, n, m), "b": normal(rng, m, scale=0.1)}

    def norm():
        return {"g": 1 + normal(rng, WIDTH, scale=0.1), "b": normal(rng, WIDTH, scale=0.1)}

    def block():
        qkv = {name: normal(rng, WIDTH, WIDTH) for name in "qkv"}
        return dict(qkv, ln1=norm(), out=dense(WIDTH, WIDTH), ln2=norm(),
                    up=dense(WIDTH, HIDDEN), down=dense(HIDDEN, WIDTH))  # fmt: skip

    return {"embed": normal(rng, VOCAB, WIDTH), "pos": normal(rng, SEQ, WIDTH),
            "blocks": [block(), block()], "ln": norm(), "head": dense(WIDTH, VOCAB)}  # fmt: skip


def dense(p, x):
    return x @ p["w"] + p["b"]


def layer_norm(p, x):
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * p["g"] + p["b"]


def attention(p, x):
    q, k, v = ((x @ p[name]).reshape(-1, SEQ, HEADS, WIDTH // HEADS) for name in "qkv")
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (WIDTH // HEADS) ** -0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(SEQ, dtype=bool), scores, -1e9))
    return dense(p["out"], jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape))


def lm_loss(params, tokens):
    x = params["embed"][tokens[:, :-1]] + params["pos"]
    for p in params["blocks"]:
        x += attention(p, layer_norm(p["ln1"], x))
        x += dense(p["down"], jax.nn.gelu(dense(p["up"], layer_norm(p["ln2"], x))))
    logits = dense(params["head"], layer_norm(params["ln"], x))
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()


def train_step(folder):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-2))

    def step(params, state, microbatches):
        def accumulate(total, tokens):
            return jax.tree.map(jnp.add, total, jax.value_and_grad(lm_loss)(params, tokens)), None

        zero = jnp.float32(0), jax.tree.map(jnp.zeros_like, params)
        total, _ = lax.scan(accumulate, zero, microbatches)
        loss, grads = jax.tree.map(lambda t: t / len(microbatches), total)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, loss

    rng = np.random.default_rng(0)
    params = init_lm(rng)
    state = optimizer.init(params)
    *warm_up, batch = rng.integers(0, VOCAB, (4, 4, 2, SEQ + 1), dtype=np.int32)
    for earlier in warm_up:  # so that Adam's positions are not zero
        params, state, _ = jax.jit(step)(params, state, earlier)
    what = ("One training step of a 2-layer transformer LM: forward and backward over 4 "
            "microbatches in lax.scan, gradient clipping, optax Adam")  # fmt: skip
    export(folder, what, step, params, state, batch, locations=True, rtol=1e-3, atol=1e-6)


def convnet_jax(folder):
    rng = np.random.default_rng(0)

    def conv_bn(size, n, m, stride=1, groups=1):
        w = normal(rng, size, size, n // groups, m)
        mean, bias = normal(rng, 2, m, scale=0.1)
        var, gain = rng.uniform(0.5, 1.5, (2, m)).astype(np.float32)

        def layer(x):
            x = lax.conv_general_dilated(x, w, (stride, stride), "SAME", feature_group_count=groups,
                                         dimension_numbers=("NHWC", "HWIO", "NHWC"))  # fmt: skip
            return (x - mean) * lax.rsqrt(var + 1e-5) * gain + bias

        return layer

    stem, a, b = conv_bn(5, 3, 16, stride=2), conv_bn(3, 16, 16), conv_bn(3, 16, 16)
    depthwise, pointwise = conv_bn(3, 16, 16, groups=16), conv_bn(1, 16, 32)
    head = {"w": normal(rng, 32, 10), "b": normal(rng, 10, scale=0.1)}

    def convnet(x):
        x = jax.nn.relu(stem(x))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = jax.nn.relu(x + b(jax.nn.relu(a(x))))
        x = jax.nn.relu(pointwise(jax.nn.relu6(depthwise(x))))
        x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
        logits = dense(head, x.mean((1, 2)))
        return jax.nn.log_softmax(logits), logits.argmax(-1)

    what = "NHWC convnet: strided, residual and depthwise convolutions, batch norm, pooling"
    export(folder, what, convnet, normal(rng, 2, 32, 32, 3, scale=1))


if __name__ == "__main__":
    main(train_step, convnet_jax)
