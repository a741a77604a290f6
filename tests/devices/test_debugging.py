"""The commands that look inside a run, with a GPU as the device."""

import json
import os
import subprocess

import pytest

from tests.support import FAULTS, SAMPLES, tool


@pytest.fixture
def irscope(device):
    """In a process of its own, since commands fork, which an open driver does not survive."""

    def run(*words, status=0):
        command = [tool("irscope"), *map(str, words)]
        if words[0] != "report":
            command.append(f"--device={device.name}")
        quiet = os.environ | {"VK_INSTANCE_LAYERS": ""}  # they would print amid the JSON
        done = subprocess.run(command, env=quiet, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout

    return run


def test_a_capture_has_each_kernels_time_and_bill(irscope, device, tmp_path):
    capture = tmp_path / "run.irscope"
    inputs = "--input=32x77x80xf16=1", "--input=32x77x80xf32=0.5"
    irscope("record", FAULTS / "attention_scores.mlir", *inputs, "-o", capture)
    (launch,) = irscope("report", "dispatches", "--json", capture)["dispatches"]
    assert 0 < launch["seconds"] < 10
    assert 0 < launch["shared_memory_bytes"] <= launch["shared_memory_limit"]
    assert launch["shared_memory_limit"] == device.target.max_shared_memory_bytes
    if device.name == "cuda":
        assert 0 < launch["registers"] <= 255
        assert launch["resident_workgroups"] or not device.target.multiprocessor


@pytest.mark.parametrize(
    ("name", "inputs", "flag", "rule"),
    [
        ("nan_hidden_by_clamp", ["2x4xf32=1,2,3,4,100,100,100,100"], "--values", "nan-origin"),
        ("gather_out_of_bounds", ["4xf32=10,20,30,40", "2xi32=1,4"], "--sanitize", "out-of-bounds"),
        ("uninitialised_accumulator", [], "--sanitize", "uninitialised-read"),
    ],
)
def test_check_looks_into_kernels(irscope, name, inputs, flag, rule):
    given = (f"--input={each}" for each in inputs)
    document = irscope("check", FAULTS / f"{name}.mlir", *given, flag, "--json", status=1)
    (finding,) = (each for each in document["findings"] if each["severity"] == "error")
    assert finding["rule"] == rule
    assert f"{name}.mlir:" in finding["location"]


def test_each_dispatch_agrees_with_the_reference(irscope):
    assert irscope("compare", SAMPLES / "mlp.mlir", "--json")["equal"]
