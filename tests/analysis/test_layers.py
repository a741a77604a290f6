"""Layer names: from the IR, or else from the weights' names and Python's lines."""

import numpy as np
import pytest

import irscope
from irscope.analysis.wording import location
from irscope.driver.iree_compiler.origins import Tagger
from irscope.inputs.files import InputFile
from irscope.ir.text.reading import parse_module
from irscope.support.origin import Origin, layer_of

T = "tensor<4x4xf32>"


def weight(name):
    return f"util.global private @__auto.{name} = dense<{np.tri(4).tolist()}> : {T}"


def matmul(result, operand, name, loc):
    return f"""%{result}.w = util.global.load @__auto.{name} : {T}
    %{result} = linalg.matmul ins(%{operand}, %{result}.w : {T}, {T}) outs(%x : {T}) -> {T} {loc}"""


LINEAR = 'loc("site-packages/torch/nn/modules/linear.py":134:0)'
UNNAMED = f"""{weight("blocks.0.up.weight")}
{weight("blocks.0.down.weight")}
{weight("norm.weight")}
func.func @main(%x: {T}) -> {T} {{
    %first = arith.negf %x : {T}
    {matmul("up", "first", "blocks.0.up.weight", LINEAR)}
    %stale = math.absf %up : {T} {LINEAR}
    %act = math.tanh %stale : {T} loc("src/model.py":20:0)
    {matmul("down", "act", "blocks.0.down.weight", LINEAR)}
    %sum = arith.addf %down, %x : {T} loc("src/model.py":31:0)
    %square = arith.mulf %sum, %sum : {T} loc("src/model.py":7:0)
    {matmul("norm", "square", "norm.weight", 'loc("src/model.py":8:0)')}
    {matmul("tied", "norm", "blocks.0.up.weight", LINEAR)}
    return %tied : {T}
}}
"""
EXPECTED = {
    "%first": None,
    "%up": "blocks.0.up",
    "%stale": "blocks.0",
    "%act": "blocks.0/model.py:20",
    "%down": "blocks.0.down",
    "%sum": "model.py:31",
    "%square": "norm",
    "%norm": "norm",
    "%tied": "blocks.0.up.weight",
}


@pytest.mark.parametrize(
    ("loc", "layer"),
    [
        ('"layers.1.fc/linear_1"', "layers.1.fc/linear_1"),
        ('callsite("fc/linear"("a.py":1:0) at "b.py":2:0)', "fc/linear"),
        ('"caf\\C3\\A9 \\22x\\22"("a.py":1:0)', 'café "x"'),
        ('callsite("torch/nn/modules/linear.py":1:0 at "my/torch/net.py":2:0)', "net.py:2"),
        ('"other.mlir":3:4', None),
        ('""', None),
    ],
)
def test_what_a_location_tells(loc, layer):
    assert layer_of([Origin("model.mlir", 1, 1, loc)]) == layer


def test_both_compilers_take_the_same_layers_from_the_weights(tmp_path):
    (path := tmp_path / "model.mlir").write_text(UNNAMED)
    ours = [op.origins for op in parse_module(UNNAMED).walk()]
    theirs = Tagger(InputFile("model.mlir", path, "mlir")).line_origins()
    for all_origins in ours, theirs:
        lines = UNNAMED.split("\n")
        found = {lines[o[0].line - 1].split()[0]: layer_of(o) for o in reversed(all_origins) if o}
        assert {name: found[name] for name in EXPECTED} == EXPECTED


def test_an_op_between_two_blocks_is_in_their_module_and_not_in_their_list():
    text = UNNAMED.replace("blocks.0.up", "net.blocks.0.up").replace(
        "blocks.0.down", "net.blocks.1"
    )
    tanh = next(op for op in parse_module(text).walk() if op.known_as == "math.tanh")
    assert layer_of(tanh.origins) == "net/model.py:20"


def test_a_long_call_stack_is_shortened_for_people_and_whole_in_json():
    folder = "/site-packages/" + "long/" * 20
    loc = f'callsite("fc/linear"("{folder}linear.py":1:0) at "{folder}net.py":2:0)'
    origin = Origin("model.mlir", 3, 4, loc)
    assert str(origin) == 'model.mlir:3:4 loc("fc/linear") from linear.py:1 < net.py:2'
    assert location([origin]) == f"model.mlir:3:4 loc({loc})"


def test_layers_outlast_a_module_and_a_capture(tmp_path):
    irscope.compile(UNNAMED).save(tmp_path / "model.vmfb")
    with irscope.open(tmp_path / "model.vmfb", inputs=["4x4xf32=1"]) as debugger:
        debugger.execute("break layer:*.down")
        assert "layer blocks.0.down" in debugger.execute("continue")
        debugger.execute("continue")
        debugger.save(tmp_path / "run.irscope")
    with irscope.open(tmp_path / "run.irscope") as debugger:
        layers = [each["layer"] for each in debugger.report("dispatches")["dispatches"]]
        matmuls = ["blocks.0.up", "blocks.0.down", "norm", "blocks.0.up.weight"]
        assert [layer for layer in layers if layer in matmuls][-4:] == matmuls
        assert "nothing in this program matches" in debugger.execute("break layer:blocks.0.d")
        debugger.execute("break layer:blocks.0")
        assert "layer blocks.0.up" in debugger.execute("run")


def test_a_finding_names_its_layer():
    text = f"""func.func @main(%x: {T}) -> {T} {{
        %y = math.sqrt %x : {T} loc("norm/sqrt")
        return %y : {T}
    }}"""
    with irscope.open(text, inputs=["4x4xf32=-1"], values=True) as debugger:
        debugger.run()
        assert [each["layer"] for each in debugger.check()["findings"]] == ["norm/sqrt"]


def test_a_dispatch_of_irees_has_the_layers_that_were_fused_into_it():
    rows = [f"func.func @main(%x0: {T}) -> {T} {{"]
    for n in range(2):
        rows += [
            f"%m{n} = linalg.matmul ins(%x{n}, %x{n} : {T}, {T}) outs(%x{n} : {T})",
            f'    -> {T} loc("{n}/fc")',
            f'%x{n + 1} = math.tanh %m{n} : {T} loc("{n}/act")',
        ]
    text = "\n".join([*rows, f"return %x2 : {T}", "}"])
    with irscope.open(text, inputs=["4x4xf32=1"], compiler="iree") as debugger:
        debugger.execute("break layer:1/act")
        assert "layer 1/" in debugger.execute("run")
        debugger.execute("continue")
        dispatches = debugger.report("dispatches")["dispatches"]
    assert [set(each["layers"]) for each in dispatches] == [{"0/fc", "0/act"}, {"1/fc", "1/act"}]
