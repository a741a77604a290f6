"""Attention as front ends write it, with what NumPy makes of the same arrays."""

import numpy as np
from msgspec import Struct

from irscope.support.dtypes import BY_NAME

LOWEST = float(np.finfo("f4").min)


def softmax_times(scores, values, safe):
    """In f64. If `safe`, a row that is all -inf has weights of zero."""
    with np.errstate(all="ignore"):
        greatest = scores.max(-1, keepdims=True, initial=-np.inf)
        powers = np.exp(scores - greatest)
        weights = powers / powers.sum(-1, keepdims=True)
        weights = np.where(safe & (greatest == -np.inf), 0, weights)
        return np.einsum("...qk,...kc->...qc", weights, values.astype("f8"))


def assert_close(found, expected, element="f32"):
    """NaN and infinities must be the same, and the rest within the rounding of the type."""
    scale = abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = {"f32": 5e-6, "f16": 1e-3, "bf16": 8e-3}[element]
    np.testing.assert_allclose(found.astype("f8"), expected, rtol=0, atol=tolerance * scale)


class Sdpa(Struct):
    """PyTorch's `scaled_dot_product_attention`."""

    queries: int
    keys: int
    mask: str = "none"
    """Or `causal`, or the element type of a mask that is given: `i1` or a float."""
    element: str = "f32"
    heads: tuple[int, int] = (2, 2)
    depth: int = 16
    columns: int = 16
    is_dynamic: bool = False

    def shapes(self, queries, keys):
        heads, shared = self.heads
        shapes = [(heads, queries, self.depth), (shared, keys, self.depth)]
        return [(1, *shape) for shape in (*shapes, (shared, keys, self.columns))]

    @property
    def text(self):
        queries, keys = ("?", "?") if self.is_dynamic else (self.queries, self.keys)
        types = [_tensor(shape, self.element) for shape in self.shapes(queries, keys)]
        mask = "%none", "!torch.none"
        if self.mask not in ("none", "causal"):
            types.append(_tensor((queries, keys), self.mask))
            mask = "%x3", types[-1]
        result = _tensor((1, self.heads[0], queries, self.columns), self.element)
        listed = ", ".join(f"%x{number}: {type}" for number, type in enumerate(types))
        return f"""func.func @main({listed}) -> {result} {{
  %none = torch.constant.none
  %zero = torch.constant.float 0.0
  %causal = torch.constant.bool {str(self.mask == "causal").lower()}
  %grouped = torch.constant.bool true
  %y = torch.aten.scaled_dot_product_attention %x0, %x1, %x2, {mask[0]}, %zero, %causal, %none,
    %grouped : {", ".join(types[:3])}, {mask[1]}, !torch.float, !torch.bool, !torch.none,
    !torch.bool -> {result}
  return %y : {result}
}}"""

    def arrays(self):
        """A given mask hides all of the second row."""
        random, dtype = np.random.default_rng(0), BY_NAME[self.element].dtype
        shapes = self.shapes(self.queries, self.keys)
        arrays = [random.standard_normal(shape).astype(dtype) for shape in shapes]
        if self.mask in ("none", "causal"):
            return arrays
        kept = random.random((self.queries, self.keys)) < 0.7
        kept[1:2] = False
        bias = np.where(kept, random.standard_normal(kept.shape), -np.inf)
        return [*arrays, kept if self.mask == "i1" else bias.astype(BY_NAME[self.mask].dtype)]

    def expected(self, query, key, value, mask=None):
        key, value = (np.repeat(x, self.heads[0] // self.heads[1], 1) for x in (key, value))
        with np.errstate(all="ignore"):
            scores = np.einsum("...qd,...kd->...qk", query.astype("f8"), key.astype("f8"))
            scores /= np.sqrt(self.depth)
            if self.mask == "causal":
                scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
            elif self.mask != "none":
                is_kept = mask.dtype == bool
                scores = np.where(mask, scores, -np.inf) if is_kept else scores + mask.astype("f8")
        return softmax_times(scores, value, safe=mask is not None)


def _tensor(shape, element):
    return f"!torch.vtensor<[{','.join(map(str, shape))}],{element}>"


class Banded(Struct):
    """StableHLO as JAX writes it. Query i sees the keys from i - before up to i + after."""

    length: int
    before: int
    after: int
    fill: float = -np.inf
    hides_nan: bool = False
    is_added: bool = False
    """The mask is added to the scores, where otherwise it replaces them."""
    is_capped: bool = False
    """The products go through `tanh` first."""
    element = "f32"

    @property
    def text(self):
        n, bits = self.length, np.float32(self.fill).view("u4")
        x, scores, rows = f"tensor<2x{n}x16xf32>", f"tensor<2x{n}x{n}xf32>", f"tensor<2x{n}xf32>"
        places, flags = scores.replace("f32", "i32"), scores.replace("f32", "i1")
        products = "%capped" if self.is_capped else "%products"
        added = f"stablehlo.add {products}, %bias : {scores}"
        replaced = f"stablehlo.select %kept, {products}, %fill : {flags}, {scores}"

        def along_rows(name, source, combiner, start):
            return f"""{name}_start = stablehlo.constant dense<{start}> : tensor<f32>
  {name}_rows = stablehlo.reduce({source} init: {name}_start) applies stablehlo.{combiner}
    across dimensions = [2] : ({scores}, tensor<f32>) -> {rows}
  {name} = stablehlo.broadcast_in_dim {name}_rows, dims = [0, 1] : ({rows}) -> {scores}"""

        return f"""func.func @main(%q: {x}, %k: {x}, %v: {x}) -> {x} {{
  %products = stablehlo.dot_general %q, %k, batching_dims = [0] x [0],
    contracting_dims = [2] x [2] : ({x}, {x}) -> {scores}
  %capped = stablehlo.tanh %products : {scores}
  %i = stablehlo.iota dim = 1 : {places}
  %j = stablehlo.iota dim = 2 : {places}
  %before = stablehlo.constant dense<{self.before}> : {places}
  %after = stablehlo.constant dense<{self.after}> : {places}
  %first = stablehlo.subtract %i, %before : {places}
  %last = stablehlo.add %i, %after : {places}
  %late = stablehlo.compare GE, %j, %first, SIGNED : ({places}, {places}) -> {flags}
  %early = stablehlo.compare LE, %j, %last, SIGNED : ({places}, {places}) -> {flags}
  %kept = stablehlo.and %late, %early : {flags}
  %fill = stablehlo.constant dense<{bits:#010x}> : {scores}
  %zeros = stablehlo.constant dense<0.0> : {scores}
  %bias = stablehlo.select %kept, %zeros, %fill : {flags}, {scores}
  %scores = {added if self.is_added else replaced}
  {along_rows("%greatest", "%scores", "maximum", "0xFF800000")}
  %shifted = stablehlo.subtract %scores, %greatest : {scores}
  %powers = stablehlo.exponential %shifted : {scores}
  {along_rows("%total", "%powers", "add", "0.0")}
  %weights = stablehlo.divide %powers, %total : {scores}
  %is_nan = stablehlo.compare NE, %weights, %weights, FLOAT : ({scores}, {scores}) -> {flags}
  %clean = stablehlo.select %is_nan, %zeros, %weights : {flags}, {scores}
  %y = stablehlo.dot_general {"%clean" if self.hides_nan else "%weights"}, %v,
    batching_dims = [0] x [0], contracting_dims = [2] x [1] : ({scores}, {x}) -> {x}
  return %y : {x}
}}"""

    def arrays(self):
        return list(np.random.default_rng(0).standard_normal((3, 2, self.length, 16), "f4"))

    def expected(self, query, key, value):
        ahead = np.arange(self.length) - np.arange(self.length)[:, None]
        kept = (ahead >= -self.before) & (ahead <= self.after)
        with np.errstate(all="ignore"):
            scores = np.einsum("hqd,hkd->hqk", query.astype("f8"), key)
            scores = np.tanh(scores) if self.is_capped else scores
            scores = np.where(kept, scores, scores + self.fill if self.is_added else self.fill)
        if self.hides_nan:
            scores[~(scores.max(-1) < np.inf)] = -np.inf
        return softmax_times(scores, value, safe=self.hides_nan)
