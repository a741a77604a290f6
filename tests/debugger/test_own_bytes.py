"""A tensor shows its own elements at every position, or says that it has none yet."""

import numpy as np

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.integers(-2, 3, (8, 8)).astype(np.float32) for _ in range(2))
T = "tensor<8x8xf32>"


def program(*lines, before=""):
    body = "\n".join(lines).replace("TYPE", T)
    return f"""{before.replace("TYPE", T)}
func.func @main(%x: {T}, %w: {T}, %n: index) -> {T} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : {T}
{body}
}}"""


def matmul(result, left, right="%w", start="%zero"):
    return (
        f"{result} = linalg.matmul ins({left}, {right} : TYPE, TYPE) outs({start} : TYPE) -> TYPE"
    )


def power(n):
    return X @ np.linalg.matrix_power(W, n)


def patched(array, patch):
    array = array.copy()
    array[2:4] = patch[:2]
    return array


LAYERS = program(
    matmul("%h1", "%x"), *(matmul(f"%h{n + 1}", f"%h{n}") for n in range(1, 5)), "return %h5 : TYPE"
)
CASES = {
    "layers": (LAYERS, {f"%h{n}": [power(n)] for n in range(1, 6)}),
    "fused": (
        program(
            matmul("%a", "%x"),
            "%relu = arith.maximumf %a, %zero : TYPE",
            matmul("%b", "%relu"),
            "%sum = arith.addf %b, %x : TYPE",
            matmul("%c", "%sum"),
            "return %c : TYPE",
        ),
        {
            "%relu": [relu := np.maximum(power(1), 0)],
            "%sum": [relu @ W + X],
            "%c": [(relu @ W + X) @ W],
        },
    ),
    "accumulated": (
        program(
            matmul("%a", "%x"),
            matmul("%b", "%a"),
            matmul("%c", "%b", start="%a"),
            matmul("%d", "%c"),
            "return %d : TYPE",
        ),
        {
            "%a": [power(1)],
            "%b": [power(2)],
            "%c": [power(3) + power(1)],
            "%d": [power(4) + power(2)],
        },
    ),
    "patched": (
        program(
            matmul("%a", "%x"),
            matmul("%b", "%a"),
            "%rows = tensor.extract_slice %b[0, 0] [2, 8] [1, 1] : TYPE to tensor<2x8xf32>",
            "%p = tensor.insert_slice %rows into %a[2, 0] [2, 8] [1, 1] : tensor<2x8xf32> into TYPE",
            matmul("%c", "%p"),
            matmul("%d", "%c"),
            "return %d : TYPE",
        ),
        {
            "%a": [power(1)],
            "%b": [power(2)],
            "%rows": [power(2)[:2]],
            "%p": [p := patched(power(1), power(2))],
            "%c": [p @ W],
            "%d": [p @ W @ W],
        },
    ),
    "joined": (
        program(
            matmul("%a", "%x"),
            matmul("%b", "%a"),
            "%both = tensor.concat dim(0) %a, %b : (TYPE, TYPE) -> tensor<16x8xf32>",
            "%middle = tensor.extract_slice %both[4, 0] [8, 8] [1, 1] : tensor<16x8xf32> to TYPE",
            matmul("%c", "%middle"),
            matmul("%d", "%c"),
            "return %d : TYPE",
        ),
        {
            "%a": [power(1)],
            "%b": [power(2)],
            "%both": [both := np.concatenate([power(1), power(2)])],
            "%middle": [both[4:12]],
            "%c": [both[4:12] @ W],
            "%d": [both[4:12] @ W @ W],
        },
    ),
    "looped": (
        program(
            "%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> TYPE {",
            matmul("%a", "%t"),
            matmul("%b", "%a"),
            matmul("%c", "%b"),
            matmul("%d", "%c"),
            "scf.yield %d : TYPE }",
            "return %r : TYPE",
        ),
        {f"%{name}": [power(n), power(n + 4)] for n, name in enumerate("abcd", 1)},
    ),
    "called twice": (
        program(
            "%once = call @layer(%x, %w) : (TYPE, TYPE) -> TYPE",
            "%twice = call @layer(%once, %w) : (TYPE, TYPE) -> TYPE",
            matmul("%c", "%twice"),
            "return %c : TYPE",
            before="\n".join(
                [
                    "func.func private @layer(%x: TYPE, %w: TYPE) -> TYPE {",
                    "%zero = arith.constant dense<0.0> : TYPE",
                    matmul("%a", "%x"),
                    matmul("%b", "%a"),
                    "return %b : TYPE }",
                ]
            ),
        ),
        {"%a": [power(1), power(3)], "%b": [power(2), power(4)], "%c": [power(5)]},
    ),
    "cached": (
        program(
            "%old = util.global.load @cache : TYPE",
            matmul("%a", "%x"),
            matmul("%new", "%a", start="%old"),
            "util.global.store %new, @cache : TYPE",
            matmul("%c", "%new"),
            "return %c : TYPE",
            before="util.global private mutable @cache = dense<1.0> : TYPE",
        ),
        {
            "@cache": [np.ones_like(X), power(2) + 1],
            "%a": [power(1)],
            "%new": [power(2) + 1],
            "%c": [(power(2) + 1) @ W],
        },
    ),
}
