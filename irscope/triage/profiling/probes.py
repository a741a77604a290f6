"""Small programs that each keep one part of a device as busy as it can be."""

from typing import NamedTuple

from irscope.targets import Target
from irscope.vm.hal.cpu.pool import thread_count

MAX_STREAM_BYTES = 256 << 20
MIN_STREAM_BYTES = 32 << 20
EMPTY_KERNELS = 32
_ROW = 2048
_CHAINS, _CHAIN_LENGTH = 4, 48
"""So many multiply-adds of each element are independent, which hides the latency of each."""


class Probe(NamedTuple):
    text: str
    inputs: tuple[str, ...]


def nothing() -> Probe:
    """Return a chain of kernels that each wait for the last, and do next to nothing."""
    lines, last = [], "%input0"
    for number in range(EMPTY_KERNELS):
        lines.append(f"%made{number} = arith.negf {last} : tensor<1xf32>")
        lines.append(f"%kept{number} = util.optimization_barrier %made{number} : tensor<1xf32>")
        last = f"%kept{number}"
    lines.append(f"%result = arith.negf {last} : tensor<1xf32>")
    return _probe(["1xf32"], "\n".join(lines), "1xf32")


def multiply_adds(target: Target) -> Probe:
    shape = f"{1 << 24 if _is_wide(target) else thread_count() << 16}xf32"
    type, lines = f"tensor<{shape}>", []
    for chain in range(_CHAINS):
        lines.append(f"%x{chain}_0 = arith.constant dense<{chain + 2}.0> : {type}")
        for step in range(_CHAIN_LENGTH):
            previous = f"%x{chain}_{step}"
            lines.append(f"%x{chain}_{step + 1} = math.fma {previous}, %input0, %input0 : {type}")
    total = "%input0"
    for chain in range(_CHAINS):
        lines.append(f"%sum{chain} = arith.addf {total}, %x{chain}_{_CHAIN_LENGTH} : {type}")
        total = f"%sum{chain}"
    return _probe([shape], "\n".join([*lines, f"%result = arith.negf {total} : {type}"]), shape)


def matmul(target: Target, element: str) -> Probe:
    if _is_wide(target):
        rows = size = 4096
    else:
        size = 128 if target.is_software else 384
        rows = 192 * thread_count()
    total, zero = ("i32", "0") if element == "i8" else ("f32", "0.0")
    total = "f64" if element == "f64" else total
    left, right, made = (
        f"{rows}x{size}x{element}",
        f"{size}x{size}x{element}",
        f"{rows}x{size}x{total}",
    )
    body = f"""
        %zeros = arith.constant dense<{zero}> : tensor<{made}>
        %result = linalg.matmul ins(%input0, %input1 : tensor<{left}>, tensor<{right}>)
            outs(%zeros : tensor<{made}>) -> tensor<{made}>"""
    return _probe([left, right], body, made)


def beyond_caches(target: Target) -> int:
    """Return the size of a tensor that must come from main memory."""
    size = MAX_STREAM_BYTES if _is_wide(target) else 2 * max(target.cache_bytes, default=0)
    return min(
        max(size, MIN_STREAM_BYTES), MAX_STREAM_BYTES, target.max_binding_bytes or MAX_STREAM_BYTES
    )


def streams(size: int) -> Probe:
    """Return a copy of so many bytes, and then their sum."""
    rows = max(size // (4 * _ROW), 1)
    shape, sums = f"{rows}x{_ROW}xf32", f"{rows}xf32"
    body = f"""
        %negated = arith.negf %input0 : tensor<{shape}>
        %stored = util.optimization_barrier %negated : tensor<{shape}>
        %zeros = arith.constant dense<0.0> : tensor<{sums}>
        %result = linalg.reduce {{arith.addf}} ins(%stored : tensor<{shape}>)
            outs(%zeros : tensor<{sums}>) dimensions = [1]"""
    return _probe([shape], body, sums)


def _is_wide(target: Target) -> bool:
    return target.is_gpu and not target.is_software


def _probe(inputs: list[str], body: str, result: str) -> Probe:
    """Return a program that computes all of `%result`, and copies back only its first element."""
    *sizes, element = result.split("x")
    arguments = ", ".join(f"%input{n}: tensor<{shape}>" for n, shape in enumerate(inputs))
    zeros, ones = (", ".join([number] * len(sizes)) for number in "01")
    text = f"""func.func @main({arguments}) -> tensor<{element}> {{
        {body}
        %whole = util.optimization_barrier %result : tensor<{result}>
        %first = tensor.extract_slice %whole[{zeros}] [{ones}] [{ones}]
            : tensor<{result}> to tensor<{element}>
        return %first : tensor<{element}>
    }}"""
    return Probe(text, tuple(f"{shape}=1" for shape in inputs))
