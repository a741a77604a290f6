"""Faults planted at random layers are named, and right exports raise nothing.

Most faults are planted in the model that the hooks are on, so that one build serves for all.
"""

import random
import re
from unittest import mock

import pytest
import torch

import irscope
from irscope.debugger.tools import Compare
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.ir.text.reading import parse_module
from irscope.triage.runs import Build
from tests.frameworks.planted_layers import (
    FAULTS,
    Convolutional,
    Decoder,
    made,
    save_hooked,
    sites,
    with_fault,
)

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def compare(exported, path, activations, compiler):
    options = Options().updated({**exported.options, "compiler": compiler})
    parent = mock.Mock(folder=path.parent)
    return Compare(activations=activations).run(InputFile(str(path), path, "mlir"), options, parent)


def without_names(path):
    """Return a copy of a program with no locations, and with numbers for its weights' symbols."""
    text = re.sub(r"(?m)^(#loc\d* = )loc\(.*", r"\1loc(unknown)", path.read_text())
    symbols = {}
    text = re.sub(
        r"@__auto[\w.]+", lambda found: symbols.setdefault(found[0], f"@w{len(symbols)}"), text
    )
    (bare := path.with_name("bare.mlir")).write_text(text)
    return bare


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("architecture", [Decoder, Convolutional])
def test_the_planted_layer_is_named(tmp_path, architecture, type):
    model, argument = made(architecture, TYPES[type])
    exported = irscope.export(model, (argument,), tmp_path, external_weights=True)
    chance = random.Random(f"{architecture.__name__} {type}")
    # Each compiler gets names in some types and none in others.
    compilers = (
        ("irscope", "iree") if (type == "f16") == (architecture is Decoder) else ("iree", "irscope")
    )
    for path, compiler in zip((exported.model, without_names(exported.model)), compilers):
        right = compare(exported, path, save_hooked(model, argument, tmp_path / "h.npz"), compiler)
        assert right.equal and all(layer.status == "agrees" for layer in right.layers)
        assert right.narrow_type == (None if type == "f32" else type)
        if right.narrow_type and any(layer.own_error for layer in right.layers):
            assert right.roundest[0].own_relative_error == max(
                e.own_relative_error for e in right.layers
            )
        for fault in FAULTS:
            site = chance.choice(sites(model, fault))
            saved = save_hooked(with_fault(model, fault, site), argument, tmp_path / "h.npz")
            result = compare(exported, path, saved, compiler)
            first = result.first_difference
            assert first and (first.layer, first.other_layers) == (site, []), (fault, compiler)
            assert "export" in first.causes and ("import" in first.causes) == (compiler != "iree")
            assert all(layer.matched for layer in result.layers)


def test_a_faulty_export_is_named_by_its_fx_node(tmp_path):
    model, argument = made(Decoder, torch.float32)
    right = irscope.export(model, (argument,), tmp_path / "right")
    faulty = with_fault(
        with_fault(model, "transpose", "blocks.1.attention.k"), "epsilon", "blocks.2.norm1"
    )
    wrong = irscope.export(faulty, (argument,), tmp_path / "wrong")
    result = irscope.compare(wrong.model, activations=right.activations, **wrong.options)
    modules = {layer.name.partition("/")[0] for layer in result.layers if layer.status == "differs"}
    assert modules == {"blocks.1.attention.k", "blocks.2.norm1"}
    assert result.first_difference.layer.startswith("blocks.1.attention.k/")


def test_a_fault_of_our_import_is_not_the_exports(tmp_path, monkeypatch):
    model, argument = made(Decoder, torch.float32)
    exported = irscope.export(model, (argument,), tmp_path)
    saved = save_hooked(model, argument, tmp_path / "h.npz")
    misread = exported.model.read_text().replace(
        'torch.constant.str "none"', 'torch.constant.str "tanh"'
    )
    monkeypatch.setattr(Build, "source", parse_module(misread, str(exported.model)))
    result = compare(exported, exported.model, saved, "iree")
    assert result.equal
    assert "blocks.0.mlp.1" in result.not_checked[0].subject
