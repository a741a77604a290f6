"""The single kernels that `benchmarks.gpu` times. A size is dynamic if it is written `?4096`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

SAMPLED = slice(None, None, 61)
"""The rows that are checked."""

PRODUCTS = [
    ("mk,kn->mn", "m=4096 n=4096 k=4096"),
    ("mk,kn->mn", "m=?4096 n=?4096 k=?4096"),
    ("mk,kn->mn", "m=2047 n=2047 k=2047"),
    ("mk,kn->mn", "m=?2047 n=?2047 k=?2047"),
    ("km,nk->mn", "m=3000 n=2000 k=1504"),
    ("mk,nk->mn", "m=?1 n=8192 k=8192"),
    ("mk,nk->mn", "m=?200 n=8192 k=4096"),
    ("bmk,bnk->bmn", "b=64 m=512 n=512 k=64"),
    ("bmk,bnk->bmn", "b=64 m=?513 n=?513 k=64"),
]

PRODUCT = """
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {out}) -> {out}
  %y = linalg.contract indexing_maps = [{maps}] ins(%x0, %x1 : {ins}) outs(%zeros : {out}) -> {out}
"""


class Work(NamedTuple):
    name: str
    text: str
    arguments: list[Any]
    peer: Callable[..., object]
    """Is given the arguments as PyTorch's tensors."""
    peer_name: str
    expected: Any
    """The sampled rows of the result."""


class Sizes:
    """Of axes that are named by letters."""

    def __init__(self, text: str) -> None:
        self.written = dict(word.split("=") for word in text.split())

    def type(self, axes: str, element: str = "f32") -> str:
        sizes = ("?" if "?" in self.written[axis] else self.written[axis] for axis in axes)
        return f"tensor<{'x'.join(sizes)}x{element}>"

    def array(self, axes: str, element: str = "f32", seed: int = 0) -> Any:
        shape = [int(self.written[axis].lstrip("?")) for axis in axes]
        return (
            np.random.default_rng(seed).standard_normal(shape, "f4").astype(f"float{element[1:]}")
        )

    def function(self, inputs: list[str], element: str, output: str, body: str) -> str:
        """`body` makes %y of %x0, %x1... and %empty."""
        types, lines = [self.type(axes, element) for axes in inputs], []
        dynamic = [axis for axis in output if "?" in self.written[axis]]
        for axis in dynamic:
            number = next(n for n, axes in enumerate(inputs) if axis in axes)
            lines.append(f"%at_{axis} = arith.constant {inputs[number].index(axis)} : index")
            lines.append(f"%{axis} = tensor.dim %x{number}, %at_{axis} : {types[number]}")
        result, sizes = self.type(output), ", ".join(f"%{axis}" for axis in dynamic)
        lines += [f"%empty = tensor.empty({sizes}) : {result}", body, f"return %y : {result}", "}"]
        listed = ", ".join(f"%x{number}: {type}" for number, type in enumerate(types))
        return "\n".join([f"func.func @main({listed}) -> {result} {{", *lines])


def works() -> Iterator[Work]:
    for formula, written in PRODUCTS:
        for element in ("f32", "f16"):
            yield product(formula, written, element)
    for written in ("i=4096 j=4096", "i=?4096 j=?4096"):
        yield from streaming(written)


def product(formula: str, written: str, element: str) -> Work:
    """From f16, cuBLAS writes f16 where we write f32."""
    sizes, (left, right, out) = Sizes(written), formula.replace("->", ",").split(",")
    loops = ", ".join(f"{out}k")
    body = PRODUCT.format(
        maps=", ".join(f"affine_map<({loops}) -> ({', '.join(x)})>" for x in (left, right, out)),
        ins=", ".join(sizes.type(axes, element) for axes in (left, right)),
        out=sizes.type(out),
    )

    def factors(a: Any, b: Any) -> tuple[Any, Any]:
        """As views whose last axes are m, k and k, n."""
        a = a if left.endswith("k") else a.swapaxes(-1, -2)
        return a, b if right.endswith("n") else b.swapaxes(-1, -2)

    def peer(a: Any, b: Any) -> Any:
        a, b = factors(a, b)
        return a @ b

    arguments = [sizes.array(axes, element, seed) for seed, axes in enumerate((left, right))]
    a, b = factors(*arguments)
    expected = a[SAMPLED].astype("f8") @ (b[SAMPLED] if b.ndim > 2 else b).astype("f8")
    text = sizes.function([left, right], element, out, body)
    return Work(f"{formula} {element} {written}", text, arguments, peer, "cuBLAS", expected)


def streaming(written: str) -> Iterator[Work]:
    """Kernels that memory's bandwidth limits."""
    sizes = Sizes(written)
    x, whole = sizes.array("ij"), sizes.type("ij")
    powers, operands = np.exp(x[SAMPLED].astype("f8")), f"ins(%x0 : {whole}) outs(%empty : {whole})"
    shares = powers / powers.sum(1, keepdims=True)
    transpose = f"linalg.transpose {operands} permutation = [1, 0]"
    softmax = f"linalg.softmax dimension(1) {operands} -> {whole}"
    cases: list[tuple[str, str, str, Callable[..., object], Any]] = [
        ("exp", "ij", f"math.exp %x0 : {whole}", lambda x: x.exp(), powers),
        ("transpose", "ji", transpose, lambda x: x.T.contiguous(), x.T[SAMPLED]),
        ("softmax", "ij", softmax, lambda x: x.softmax(1), shares),
    ]
    for name, axes, op, peer, expected in cases:
        text = sizes.function(["ij"], "f32", axes, f"%y = {op}")
        yield Work(f"{name} {written}", text, [x], peer, "PyTorch", expected)
