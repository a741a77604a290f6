"""Writes samples/decoder.mlir, a tiny language model: `python -m tools.make_decoder_sample`."""

from pathlib import Path

import numpy as np

SAMPLE = Path(__file__).parent.parent / "samples/decoder.mlir"
LAYERS, VOCABULARY, WIDTH, HIDDEN, HEADS, MAX_LENGTH = 2, 32, 16, 32, 2, 32
HEAD_SIZE = WIDTH // HEADS
CACHE = (HEADS, MAX_LENGTH, HEAD_SIZE)
HEADER = """\
// A language model in miniature, with two layers and a KV cache. Press c, then 9 for the calls.
// `prefill` takes a prompt and `decode` one token. Each returns the next token and its logits.
// The weights are random.
"""
CONSTANTS = f"""\
%none = torch.constant.none
%false = torch.constant.bool false
%true = torch.constant.bool true
%int-1 = torch.constant.int -1
%int0 = torch.constant.int 0
%int1 = torch.constant.int 1
%heads = torch.constant.int {HEADS}
%head_size = torch.constant.int {HEAD_SIZE}
%width = torch.constant.int {WIDTH}
%max_length = torch.constant.int {MAX_LENGTH}
%no_dropout = torch.constant.float 0.0
%epsilon = torch.constant.float 1.0e-5"""
CONSTANT_TYPES = {
    words[0]: words[2].replace("torch.constant", "!torch")
    for words in map(str.split, CONSTANTS.splitlines())
}


def weights() -> dict[str, np.ndarray]:
    shapes = {"embed_tokens": (VOCABULARY, WIDTH), "embed_positions": (MAX_LENGTH, WIDTH)}
    for layer in range(LAYERS):
        shapes |= {f"layers.{layer}.self_attn.{kind}_proj": (WIDTH, WIDTH) for kind in "qkvo"}
        shapes[f"layers.{layer}.mlp.up_proj"] = (HIDDEN, WIDTH)
        shapes[f"layers.{layer}.mlp.down_proj"] = (WIDTH, HIDDEN)
    shapes["lm_head"] = (VOCABULARY, WIDTH)
    random = np.random.default_rng(0)
    return {
        name: (random.standard_normal(shape) / np.sqrt(shape[1])).astype(np.float32)
        for name, shape in shapes.items()
    }


def builtin(shape, element="f32") -> str:
    return f"tensor<{'x'.join(map(str, [*shape, element]))}>"


def vtensor(shape, element="f32") -> str:
    return f"!torch.vtensor<[{','.join(map(str, shape))}],{element}>"


class Function:
    """Writes one entry point in the torch dialect, for `length` tokens, which may be `?`."""

    def __init__(self, length):
        self.length, self.weights = length, weights()
        self.lines = CONSTANTS.splitlines()
        self.types = CONSTANT_TYPES | {"%ids": vtensor([length], "si64")}

    def op(self, result, name, operands, result_type, layer=None) -> str:
        types = ", ".join(self.types[operand] for operand in operands)
        if name == "prim.ListConstruct":
            types = f"({types})"
        location = f' loc("{layer}")' if layer else ""
        text = f"torch.{name} {', '.join(operands)} : {types} -> {result_type}{location}"
        self.lines.append(f"%{result} = {text}")
        self.types[f"%{result}"] = result_type
        return f"%{result}"

    def load(self, result, symbol, shape, element="f32") -> str:
        stored, seen = builtin(shape, element), vtensor(shape, element.replace("i", "si"))
        self.lines += [
            f"%{result}.global = util.global.load @{symbol} : {stored}",
            f"%{result} = torch_c.from_builtin_tensor %{result}.global : {stored} -> {seen}",
        ]
        self.types[f"%{result}"] = seen
        return f"%{result}"

    def store(self, value, symbol, stored) -> None:
        self.lines += [
            f"{value}.new = torch_c.to_builtin_tensor {value} : {self.types[value]} -> {stored}",
            f"util.global.store {value}.new, @{symbol} : {stored}",
        ]

    def rows(self, width=WIDTH) -> str:
        return vtensor([self.length, width])

    def weight(self, result, layer) -> str:
        return self.load(f"{result}.weight", f"{layer}.weight", self.weights[layer].shape)

    def embed(self, result, indices, layer) -> str:
        operands = [self.weight(result, layer), indices, "%int-1", "%false", "%false"]
        return self.op(result, "aten.embedding", operands, self.rows(), layer)

    def linear(self, result, x, layer) -> str:
        operands = [x, self.weight(result, layer), "%none"]
        return self.op(result, "aten.linear", operands, self.rows(len(self.weights[layer])), layer)

    def norm(self, result, x, layer) -> str:
        operands = [x, "%row", "%none", "%epsilon"]
        return self.op(result, "aten.rms_norm", operands, self.rows(), layer)

    def add(self, result, x, y, layer) -> str:
        return self.op(result, "aten.add.Tensor", [x, y, "%int1"], self.rows(), layer)

    def by_head(self, result, x, layer) -> str:
        projected = self.linear(result, x, layer)
        shape = vtensor([self.length, HEADS, HEAD_SIZE])
        split = self.op(f"{result}.split", "aten.view", [projected, "%split"], shape, layer)
        shape = vtensor([HEADS, self.length, HEAD_SIZE])
        operands = [split, "%int0", "%int1"]
        return self.op(f"{result}.heads", "aten.transpose.int", operands, shape, layer)

    def cached(self, name, rows, layer) -> str:
        operands = [self.load(f"{name}.old", name, CACHE), "%at", rows, "%false"]
        cache = self.op(name, "aten.index_put", operands, vtensor(CACHE), layer)
        self.store(cache, name, builtin(CACHE))
        return cache

    def attention(self, i, x, mask) -> str:
        layer = f"layers.{i}.self_attn"
        q, k, v = (self.by_head(f"{kind}{i}", x, f"{layer}.{kind}_proj") for kind in "qkv")
        keys = self.cached(f"keys{i}", k, f"{layer}/key_cache")
        values = self.cached(f"values{i}", v, f"{layer}/value_cache")
        if mask:
            operands = [q, keys, values, mask, "%no_dropout", "%false", "%none", "%false"]
        else:
            operands = [q, k, v, "%none", "%no_dropout", "%true", "%none", "%false"]
        name, scope = "aten.scaled_dot_product_attention", f"{layer}/attention"
        mixed = self.op(f"attention{i}", name, operands, self.types[q], scope)
        operands, shape = [mixed, "%int0", "%int1"], vtensor([self.length, HEADS, HEAD_SIZE])
        mixed = self.op(f"attention{i}.tokens", "aten.transpose.int", operands, shape, scope)
        mixed = self.op(f"mixed{i}", "aten.reshape", [mixed, "%merge"], self.rows(), scope)
        return self.linear(f"o{i}", mixed, f"{layer}.o_proj")

    def layer(self, i, x, mask) -> str:
        layer = f"layers.{i}"
        self.lines += ["", f"// Layer {i}"]
        normed = self.norm(f"normed{i}", x, f"{layer}.input_norm")
        x = self.add(f"attended{i}", x, self.attention(i, normed, mask), f"{layer}/add")
        normed = self.norm(f"mlp_input{i}", x, f"{layer}.post_attention_norm")
        up = self.linear(f"up{i}", normed, f"{layer}.mlp.up_proj")
        up = self.op(f"silu{i}", "aten.silu", [up], self.types[up], f"{layer}.mlp/silu")
        down = self.linear(f"down{i}", up, f"{layer}.mlp.down_proj")
        return self.add(f"hidden{i}", x, down, f"{layer}/add_1")

    def arange(self, result, end, length, layer) -> str:
        operands = [end, "%none", "%none", "%none", "%none"]
        return self.op(result, "aten.arange", operands, vtensor([length], "si64"), layer)

    def text(self, name, positions, mask=None) -> str:
        """Return the function, whose `positions` and `mask` have been written already."""
        integers, one = "!torch.list<int>", vtensor([1], "si64")
        self.op("row", "prim.ListConstruct", ["%width"], integers)
        self.op("split", "prim.ListConstruct", ["%int-1", "%heads", "%head_size"], integers)
        self.op("merge", "prim.ListConstruct", ["%int-1", "%width"], integers)
        self.op("at", "prim.ListConstruct", ["%none", positions], "!torch.list<optional<vtensor>>")
        tokens = self.embed("tokens", "%ids", "embed_tokens")
        x = self.add("embedded", tokens, self.embed("places", positions, "embed_positions"), "add")
        for i in range(LAYERS):
            x = self.layer(i, x, mask)
        self.lines += ["", "// The next token"]
        last_row = ["%int0", "%int-1", "%none", "%int1"]
        position = self.op("position", "aten.slice.Tensor", [positions, *last_row], one, "length")
        operands = [position, "%int1", "%int1"]
        length = self.op("longer", "aten.add.Scalar", operands, one, "length")
        self.store(length, "length", builtin([1], "i64"))
        self.length = 1
        x = self.op("last", "aten.slice.Tensor", [x, *last_row], self.rows(), "norm")
        logits = self.linear("logits", self.norm("final", x, "norm"), "lm_head")
        self.op("next", "aten.argmax", [logits, "%int1", "%false"], one, "argmax")
        results = f"{one}, {self.types[logits]}"
        self.lines.append(f"return %next, %logits : {results}")
        body = "\n".join(f"  {line}".rstrip() for line in self.lines)
        return f"func.func @{name}(%ids: {self.types['%ids']}) -> ({results}) {{\n{body}\n}}\n"


def prefill() -> str:
    function = Function("?")
    count = function.op("count", "aten.size.int", ["%ids", "%int0"], "!torch.int")
    return function.text("prefill", function.arange("positions", count, "?", "positions"))


def decode() -> str:
    function = Function(1)
    positions = function.load("positions", "length", [1], "i64")
    slots = function.arange("slots", "%max_length", MAX_LENGTH, "mask")
    flat, row = vtensor([MAX_LENGTH], "i1"), vtensor([1, MAX_LENGTH], "i1")
    seen = function.op("seen", "aten.le.Tensor", [slots, positions], flat, "mask")
    mask = function.op("mask", "aten.unsqueeze", [seen, "%int0"], row, "mask")
    return function.text("decode", positions, mask)


def sample() -> str:
    state = [
        f"util.global private mutable @{kind}{i} = dense<0.0> : {builtin(CACHE)}\n"
        for i in range(LAYERS)
        for kind in ("keys", "values")
    ]
    state.append("util.global private mutable @length = dense<0> : tensor<1xi64>\n")
    resources = []
    for name, value in weights().items():
        initial = f"dense_resource<{name}> : {builtin(value.shape)}"
        state.append(f'util.global private @{name}.weight = {initial} loc("{name}")\n')
        resources.append(f'  {name}: "0x04000000{value.tobytes().hex().upper()}"')
    section = "{-# dialect_resources: { builtin: {\n" + ",\n".join(resources) + "\n} } #-}\n"
    return "\n".join([HEADER + "".join(state), prefill(), decode(), section])


if __name__ == "__main__":
    SAMPLE.write_text(sample())
