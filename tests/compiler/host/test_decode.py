"""A decode step keeps its weights in their type, and copies neither its cache nor its heads."""

import numpy as np
import pytest
from msgspec import Struct
from safetensors.numpy import save_file

from irscope.support.dtypes import BY_NAME
from irscope.targets import find_target
from irscope.vm.hal.device import Copy, open_device
from irscope.vm.machine import Machine
from tests.compiler.attention.programs import softmax_times
from tests.support import compile_module, run

HEADS, GROUPS, SIZE, LENGTH, WIDTH = 4, 2, 64, 256, 256


class Decoder(Struct):
    """One layer as PyTorch exports it. It has one cache, which serves as keys and as values."""

    element: str
    layers: int = 1
    """With several, the cache is one slab of a tensor that has them all."""
    writes_slice: bool = False
    """The new key is assigned to a slice, where otherwise it is put at an index."""

    def tensor(self, *shape):
        return f"!torch.vtensor<[{','.join(map(str, shape))}],{self.element}>"

    @property
    def stack_shape(self):
        return self.layers, GROUPS, LENGTH, SIZE

    @property
    def text(self):
        stored = f"tensor<{'x'.join(map(str, self.stack_shape))}x{self.element}>"
        matrix = f"tensor<{WIDTH}x{WIDTH}x{self.element}>"
        x, weights, stack = (
            self.tensor(*shape) for shape in [(1, WIDTH), (WIDTH, WIDTH), self.stack_shape]
        )
        cache, key = self.tensor(1, GROUPS, LENGTH, SIZE), self.tensor(1, GROUPS, 1, SIZE)
        query, heads = self.tensor(1, HEADS, 1, SIZE), self.tensor(1, HEADS, LENGTH, SIZE)
        places, int4 = "!torch.vtensor<[1],si64>", ", ".join(["!torch.int"] * 4)
        update = f"""torch.aten.index_copy %old, %two, %at, %key
          : {cache}, !torch.int, {places}, {key} -> {cache}"""
        if self.writes_slice:
            update = f"""torch.aten.slice_scatter %old, %key, %two, %two, %three, %one
              : {cache}, {key}, {int4} -> {cache}"""
        return f"""
util.global private @weights = #stream.parameter.named<"model"::"weights"> : {matrix}
util.global private mutable @cache = #stream.parameter.named<"model"::"cache"> : {stored}
func.func @main(%x: {x}, %key: {key}, %at: {places}) -> {query} {{
  %none = torch.constant.none
  %false = torch.constant.bool false
  %no_dropout = torch.constant.float 0.0
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %three = torch.constant.int 3
  %first = torch.constant.int {self.layers - 1}
  %end = torch.constant.int {self.layers}
  %heads = torch.constant.int {HEADS}
  %size = torch.constant.int {SIZE}
  %matrix = util.global.load @weights : {matrix}
  %weights = torch_c.from_builtin_tensor %matrix : {matrix} -> {weights}
  %row = torch.aten.linear %x, %weights, %none : {x}, {weights}, !torch.none -> {x}
  %shape = torch.prim.ListConstruct %one, %heads, %one, %size : ({int4}) -> !torch.list<int>
  %query = torch.aten.view %row, %shape : {x}, !torch.list<int> -> {query}
  %loaded = util.global.load @cache : {stored}
  %stack = torch_c.from_builtin_tensor %loaded : {stored} -> {stack}
  %old = torch.aten.slice.Tensor %stack, %zero, %first, %end, %one : {stack}, {int4} -> {cache}
  %new = {update}
  %whole = torch.aten.slice_scatter %stack, %new, %zero, %first, %end, %one
    : {stack}, {cache}, {int4} -> {stack}
  %kept = torch_c.to_builtin_tensor %whole : {stack} -> {stored}
  util.global.store %kept, @cache : {stored}
  %cache = torch.aten.slice.Tensor %whole, %zero, %first, %end, %one : {stack}, {int4} -> {cache}
  %repeated = torch.aten.repeat_interleave.self_int %cache, %two, %one, %none
    : {cache}, !torch.int, !torch.int, !torch.none -> {heads}
  %y = torch.aten.scaled_dot_product_attention %query, %repeated, %repeated, %none, %no_dropout,
    %false, %none, %false : {query}, {heads}, {heads}, !torch.none, !torch.float, !torch.bool,
    !torch.none, !torch.bool -> {query}
  return %y : {query}
}}"""

    def arrays(self):
        """The weights, the stacked cache, a row and its key."""
        random, dtype = np.random.default_rng(0), BY_NAME[self.element].dtype
        shapes = (WIDTH, WIDTH), self.stack_shape, (1, WIDTH), (1, GROUPS, 1, SIZE)
        weights, *others = (random.standard_normal(shape) for shape in shapes)
        return [each.astype(dtype) for each in (weights / 16, *others)]


def expected(weights, stack, x, key):
    cache = stack[-1].astype("f8")
    cache[:, 2:3] = key[0]
    heads = np.repeat(cache, HEADS // GROUPS, 0)
    query = (x.astype("f8") @ weights.astype("f8").T).reshape(HEADS, 1, SIZE)
    return softmax_times(query @ heads.swapaxes(1, 2) / np.sqrt(SIZE), heads, safe=False)[None]


@pytest.mark.parametrize(
    ("target", "decoder"),
    [
        ("host", Decoder("f32")),
        ("host", Decoder("f16", layers=3)),
        ("host", Decoder("bf16", layers=2, writes_slice=True)),
        ("sm_90", Decoder("bf16", layers=2)),
        ("ampere", Decoder("f16", writes_slice=True)),
    ],
    ids=str,
)
def test_a_step_holds_its_parameters_and_little_else(target, decoder, tmp_path, monkeypatch):
    weights, stack, x, key = arrays = decoder.arrays()
    save_file({"weights": weights, "cache": stack}, path := tmp_path / "model.safetensors")
    device = open_device("cpu" if target == "host" else "sim", find_target(target))
    module = compile_module(decoder.text, target=find_target(target))
    commands, submit = [], device.submit
    with Machine(module, [device], parameters=[("model", path)]) as machine:
        machine.initialize()
        monkeypatch.setattr(device, "submit", lambda x: commands.extend(x.commands) or submit(x))
        (found,) = machine.call("main", [x, key, np.array([2])])
        others = machine.peak_bytes - weights.nbytes - stack.nbytes
    assert 0 < others < min(weights.nbytes, stack[0].nbytes) / 2
    assert not any(isinstance(command, Copy) for command in commands)
    if target == "host":
        tolerance = {"f32": 1e-5, "f16": 1e-3, "bf16": 8e-3}[decoder.element]
        np.testing.assert_allclose(found.astype("f8"), expected(*arrays), atol=tolerance)


@pytest.mark.parametrize(("taken", "put"), [(2, 2), (0, 2), (1, 1)])
def test_rows_are_updated_in_place_only_where_they_came_from(taken, put):
    whole, slab, row = "tensor<6x4xf32>", "tensor<2x4xf32>", "tensor<4xf32>"
    text = f"""func.func @main(%all: {whole}, %row: {row}, %at: index) -> {whole} {{
      %old = tensor.extract_slice %all[{taken}, 0] [2, 4] [1, 1] : {whole} to {slab}
      %new = tensor.insert_slice %row into %old[%at, 0] [1, 4] [1, 1] : {row} into {slab}
      %result = tensor.insert_slice %new into %all[{put}, 0] [2, 4] [1, 1] : {slab} into {whole}
      return %result : {whole}
    }}"""
    given = np.arange(24, dtype="f4").reshape(6, 4)
    wanted = given.copy()
    wanted[put : put + 2] = given[taken], -given[5]
    np.testing.assert_array_equal(run(text, given, -given[5], 1)[0], wanted)
