"""Times long loops of small dispatches with and without `batch-iterations`, beside IREE and XLA.

    python -m benchmarks loops [--device NAME]... [--steps N] [--width N]

A time is that of a whole call. On a GPU the upload of the arguments is taken off, since XLA has
them there already. By default it runs on the CPU and on each GPU that is present. The LSTM and the
decoder need JAX, and are checked against it; the `scf.for` is checked against NumPy.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np

from benchmarks.gpu import interleaved, is_present, loaded, show
from benchmarks.models import IREE_CPU
from benchmarks.processes import measure, tool
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine

Run = Callable[[], Any]

UNITS = 128
LAYERS, HEADS, TOKENS, CACHE_LENGTH, VOCABULARY = 4, 16, 64, 256, 1024
CPU_WIDTH, GPU_WIDTH = 128, 1024

SUM_OF_ROWS = """
func.func @main(%rows: tensor<?x64xf32>, %first: tensor<64xf32>) -> tensor<64xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %half = arith.constant dense<0.5> : tensor<64xf32>
  %count = tensor.dim %rows, %zero : tensor<?x64xf32>
  %last = scf.for %i = %zero to %count step %one iter_args(%sum = %first) -> tensor<64xf32> {
    %row = tensor.extract_slice %rows[%i, 0] [1, 64] [1, 1] : tensor<?x64xf32> to tensor<64xf32>
    %step = arith.mulf %row, %half : tensor<64xf32>
    %next = arith.addf %sum, %step : tensor<64xf32>
    scf.yield %next : tensor<64xf32>
  }
  return %last : tensor<64xf32>
}
"""


def random(*shape: int, scale: float = 1.0) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, "f4") * np.float32(scale)


def first_result(machine: Machine, arguments: list[Any]) -> Any:
    return machine.call(None, arguments)[0]


def time_program(
    work: str, name: str, text: str, arguments: list[Any], expected: Any, peers: dict[str, Run]
) -> None:
    runs: dict[str, Run] = {}
    with ExitStack() as machines:
        for who, skipped in {"irscope": (), "unbatched": ("batch-iterations",)}.items():
            device = open_device(name)
            options = CompileOptions(device.target, skip_passes=frozenset(skipped))
            module = compile_source(text, "loop.mlir", options).module
            assert module
            machine = machines.enter_context(Machine(module, [device]))
            runs[who] = partial(first_result, machine, arguments)
        for run in (*runs.values(), *peers.values()):
            np.testing.assert_allclose(run(), expected, rtol=1e-3, atol=1e-3)
        unbatched = 1000 * timeit(runs.pop("unbatched"), number=1)
        times = interleaved(runs | peers, 3)
    upload = 0.0 if name == "cpu" else time_upload(name, arguments)
    show(
        work, name, times | {"irscope": times["irscope"] - upload, "unbatched": unbatched - upload}
    )


def time_upload(name: str, arguments: list[Any]) -> float:
    """Return the time of a call that takes these arguments and does nothing."""
    types = ("x".join(map(str, [*each.shape, "f32"])) for each in arguments)
    inputs = ", ".join(f"%input{number}: tensor<{type}>" for number, type in enumerate(types))
    with loaded(f"func.func @main({inputs}) {{ return }}", open_device(name)) as machine:
        return interleaved({"upload": partial(machine.call, None, arguments)}, 3)["upload"]


def in_iree(text: str, arguments: list[Any]) -> dict[str, Run]:
    """IREE's module in IREE's runtime, with its thread pool and without."""
    import iree.runtime as runtime

    with tempfile.TemporaryDirectory() as folder:
        source, module = Path(folder, "loop.mlir"), Path(folder, "loop.vmfb")
        source.write_text(text)
        measure(tool("iree-compile"), source, *IREE_CPU, "-o", module)
        data = module.read_bytes()

    def caller(driver: str) -> Run:
        function = runtime.load_vm_flatbuffer(data, driver=driver).main
        return lambda: function(*arguments).to_host()

    return {f"IREE {driver}": caller(driver) for driver in ("local-task", "local-sync")}


def time_sum(name: str, steps: int) -> None:
    arguments = [random(steps, 64), random(64)]
    expected = arguments[1] + arguments[0].sum(0, "f8") / 2
    peers = in_iree(SUM_OF_ROWS, arguments) if name == "cpu" else {}
    time_program(f"scf.for, {steps} steps", name, SUM_OF_ROWS, arguments, expected, peers)


def time_jax(work: str, name: str, function: Callable[..., Any], arguments: list[Any]) -> None:
    """On a GPU, XLA is a peer only if it has CUDA."""
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jitted = jax.jit(function)
    has_peer = name == "cpu" or jax.default_backend() == "gpu"
    placed = jax.device_put(arguments, jax.devices("cpu" if name == "cpu" else None)[0])

    def in_xla() -> Any:
        return np.asarray(jitted(*placed))

    text = jitted.lower(*arguments).as_text()
    time_program(work, name, text, arguments, in_xla(), {"XLA": in_xla} if has_peer else {})


def lstm(weights: Any, recurrent: Any, bias: Any, inputs: Any) -> Any:
    import jax
    import jax.numpy as jnp

    def step(state: Any, x: Any) -> Any:
        hidden, cell = state
        entry, forget, new, out = jnp.split(x @ weights + hidden @ recurrent + bias, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(entry) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(out) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros(inputs.shape[1:])
    return jax.lax.scan(step, (zeros, zeros), inputs)[1]


def time_lstm(name: str, steps: int) -> None:
    weights = random(2, UNITS, 4 * UNITS, scale=UNITS**-0.5)
    arguments = [*weights, random(4 * UNITS), random(steps, 1, UNITS)]
    time_jax(f"LSTM of {UNITS} units, {steps} steps", name, lstm, arguments)


def decode(embedding: Any, *weights: Any) -> Any:
    """Return the tokens that greedy decoding gives. Each layer has six matrices."""
    import jax
    import jax.numpy as jnp

    width = embedding.shape[1]

    def norm(x: Any) -> Any:
        return x * jax.lax.rsqrt((x * x).mean() + 1e-6)

    def step(position: Any, state: Any) -> Any:
        tokens, keys, values = state
        x = embedding[tokens[position]]
        for layer in range(LAYERS):
            *projections, output, up, down = weights[6 * layer : 6 * layer + 6]
            query, key, value = ((norm(x) @ each).reshape(HEADS, -1) for each in projections)
            keys, values = keys.at[layer, position].set(key), values.at[layer, position].set(value)
            scores = jnp.einsum("hd,thd->ht", query, keys[layer]) * (width // HEADS) ** -0.5
            scores = jnp.where(jnp.arange(CACHE_LENGTH) <= position, scores, -jnp.inf)
            x += jnp.einsum("ht,thd->hd", jax.nn.softmax(scores), values[layer]).ravel() @ output
            x += jax.nn.gelu(norm(x) @ up) @ down
        return tokens.at[position + 1].set(jnp.argmax(embedding @ norm(x))), keys, values

    cache = jnp.zeros((LAYERS, CACHE_LENGTH, HEADS, width // HEADS))
    return jax.lax.fori_loop(0, TOKENS, step, (jnp.zeros(TOKENS + 1, "i4"), cache, cache))[0]


def time_decoder(name: str, width: int) -> None:
    squares = random(LAYERS, 4, width, width, scale=width**-0.5)
    ups, downs = random(2, LAYERS, width, 4 * width, scale=width**-0.5)
    layers = ([*four, up, down.T.copy()] for four, up, down in zip(squares, ups, downs))
    arguments = [random(VOCABULARY, width, scale=0.1), *(each for six in layers for each in six)]
    time_jax(f"decoder of width {width}, {TOKENS} tokens", name, decode, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append")
    parser.add_argument("--steps", type=int, default=4096)
    parser.add_argument("--width", type=int, help="the decoder's")
    options = parser.parse_args()
    for name in options.device or ["cpu", *filter(is_present, ("cuda", "vulkan"))]:
        time_sum(name, options.steps)
        if find_spec("jax"):
            time_lstm(name, options.steps)
            time_decoder(name, options.width or (CPU_WIDTH if name == "cpu" else GPU_WIDTH))
        else:
            print("  The LSTM and the decoder are left out, since JAX is not installed.")


if __name__ == "__main__":
    main()
