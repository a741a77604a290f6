"""The Layers panel, on a model whose export has a fault. NumPy stands for the framework."""

import numpy as np

from irscope.analysis.dispatches import Launch
from irscope.importers.resource_usage import ResourceUsage
from irscope.support.origin import Origin
from irscope.triage.layers.results import Layer
from irscope.ui.keys import PANELS
from irscope.ui.models.difference import Difference
from irscope.ui.models.error_plot import ErrorPlot
from irscope.ui.models.layers import LayerTree
from irscope.ui.models.spans import plain, width_of
from tests.ui.driver import using

TYPE = "tensor<16x64xf32>"


def faulty_export(folder, blocks, faulty):
    """Write residual blocks, of which one has some wrong weights. Return the options to run it."""
    random = np.random.default_rng(0)
    x = random.normal(size=(16, 64)).astype(np.float32)
    np.save(folder / "x.npy", x)
    lines, activations = [f"%zero = arith.constant dense<0.0> : {TYPE}"], {}

    def linear(name, value, operand, result):
        weight = (random.normal(size=(64, 64)) / 8).astype(np.float32)
        activations[name] = value @ weight
        if name == faulty:
            weight[:, 40:48] *= 1.05
        lines.append(f'{result}_w = arith.constant dense<"0x{weight.tobytes().hex()}"> : !w')
        lines.append(
            f"{result} = linalg.matmul ins({operand}, {result}_w : {TYPE}, !w) "
            f'outs(%zero : {TYPE}) -> {TYPE} loc("{name}")'
        )
        return activations[name]

    for n in range(blocks):
        block = f"blocks.{n}"
        act = activations[f"{block}.act"] = np.tanh(linear(f"{block}.up", x, f"%x{n}", f"%up{n}"))
        lines.append(f'%act{n} = math.tanh %up{n} : {TYPE} loc("{block}.act")')
        x = activations[block] = x + linear(f"{block}.down", act, f"%act{n}", f"%down{n}")
        lines.append(f'%x{n + 1} = arith.addf %x{n}, %down{n} : {TYPE} loc("{block}/add")')
    body = "\n  ".join([*lines, f"return %x{blocks} : {TYPE}"])
    text = f"!w = tensor<64x64xf32>\nfunc.func @main(%x0: {TYPE}) -> {TYPE} {{\n  {body}\n}}\n"
    (folder / "model.mlir").write_text(text)
    np.savez(folder / "activations.npz", **activations)
    return {"inputs": (f"@{folder}/x.npy",)}


def test_the_panel_opens_on_the_first_layer_that_differs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with using("model.mlir", **faulty_export(tmp_path, 2, "blocks.1.up")) as user:
        user.press("c", str(PANELS.index("Layers") + 1), "down")
        assert "compare --activations FILE" in user.screen
        assert user.row("layers").split("\t")[:2] == ["blocks.0.up", "0"]
        user.press("=", "a", "tab", "enter")
        assert user.panel == "Layers" and user.row("layers").startswith("blocks.1.up\t✗")
        assert "blocks.1.up differs first" in user.screen and "difference" in user.screen
        user.press("left", "left")
        assert user.row("layers").startswith("blocks.1\t✗") and "1.up" not in user.text("layers")
        user.press("]", "enter")
        assert user.panel == "Dispatches" and user.session.position.dispatch == 2
        user.press("6", "x")
        user.enter('abs(layer:blocks.1.up - @activations.npz["blocks.1.up"])[0, 39:41] > 1e-4')
        assert user.text("elements") == "False True" and "reference" in user.screen


def test_modules_come_from_names_and_sum_up_their_layers():
    names = ["net.h.0.fc/linear", "net.h.0.fc/add", "net.h.1/a.py:12", "/enc/layer.0/Add", "."]
    statuses = ["agrees", "differs", "inherits", "unplaced", "agrees"]
    tree = LayerTree([Layer(name, (2,), status) for name, status in zip(names, statuses)])
    labels = ["net", "h.0.fc", "linear", "add", "h.1/a.py:12", "enc/layer.0/Add", ""]
    assert [node.label for node in tree.items] == labels
    tree.set_open(tree.nodes, is_open=False)
    assert [node.status for node in tree.items] == ["differs", "unplaced", "agrees"]


def test_a_launch_counts_for_the_layer_of_its_root_op_alone():
    fc, act, norm = (
        Origin("m", n, 1, "", f"net.{name}") for n, name in enumerate(["fc", "act", "norm"])
    )
    usage = ResourceUsage("kernel")
    launches = [
        Launch(0, "kernel", usage, (fc, act), step=1, seconds=0.003),
        Launch(1, "kernel", usage, (norm,), step=1, seconds=0.001),
    ]
    tree = LayerTree(launches=launches)
    shares = {tree.items[row].name: tree.text(row).split("\t")[-1] for row in range(len(tree))}
    assert shares == {"net": "100%", "net.fc": "75%", "net.act": "", "net.norm": "25%"}


def test_one_wrong_layer_among_thousands_keeps_its_bar():
    right = Layer("", (1,), "agrees", relative_error=1e-7, own_relative_error=0.0)
    wrong = Layer("bad", (1,), "differs", relative_error=np.inf, own_relative_error=np.inf)
    plot = ErrorPlot([*[right] * 3000, wrong, *[right] * 1000])
    top, *_, axis = lines = plot.draw(80, 6, {"bad"})
    column = plain(axis).index("▲")
    assert plain(top)[column] == "█" and plot.layer_at(column, 80) is wrong
    assert max(map(width_of, lines)) <= 80


def test_one_wrong_element_among_many_keeps_its_cell():
    expected = np.ones((2, 150, 600), np.float32)
    expected[0, 0, 0] = np.nan
    actual = expected.copy()
    actual[1, 149, 599] = -1
    *_, title, first, last = Difference(actual, expected, "", is_wrong=True).draw(30, 9)
    assert plain(title).endswith(" 2")
    assert [role for role, _ in (*first, *last)] == [
        *["wrong0 on:wrong0 heat"] * 59,
        "wrong0 on:wrong8 heat",
    ]
    for shape in [(), (0, 3)]:
        assert Difference(np.zeros(shape), np.zeros(shape), "", is_wrong=False).draw(30, 9)
