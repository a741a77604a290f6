"""Test data and oracles that several test folders share."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec import Struct

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
CORPUS = ROOT / "tests/data/corpus"
FAULTS = ROOT / "tests/data/faults"
LOGS = ROOT / "tests/data/logs"


def missing(what):
    """Skip for want of `what`, except in CI, which must have everything but a GPU."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def tool(name):
    """The path of a program of this Python environment, or else of the system."""
    return (
        shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name) or missing(name)
    )


def slow_unless(is_quick, *values):
    """Parameters of a test, which `make test` leaves to `make test-slow` unless they are quick."""
    return pytest.param(*values, marks=() if is_quick else pytest.mark.slow)


def run_tool(name, *arguments, stdin=None):
    """What a program prints; it must succeed."""
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{name} failed:\n{done.stderr[-3000:]}"
    return done.stdout


class Case(Struct, frozen=True):
    """One model of the corpus, with its framework's outputs."""

    name: str

    @property
    def description(self):
        return json.loads((CORPUS / self.name / "case.json").read_text())

    def path(self, form):
        return CORPUS / self.name / self.description["files"][form]

    def data_sets(self):
        """Pairs of input paths and expected output paths."""
        for entry in (self.description, *self.description.get("more", ())):
            yield tuple([CORPUS / self.name / f for f in entry[k]] for k in ("inputs", "outputs"))

    def assert_matches(self, results, expected_paths):
        tolerance = {key: self.description[key] for key in ("rtol", "atol")}
        for result, path in zip(results, expected_paths, strict=True):
            expected = np.load(path)
            assert result.shape == expected.shape
            np.testing.assert_allclose(result.astype("f8"), expected.astype("f8"), **tolerance)


def cases(form):
    every = [Case(folder.name) for folder in sorted(CORPUS.iterdir()) if folder.is_dir()]
    return [case for case in every if form in case.description["files"]]


def compile_module(text, device="cpu", *, path="test.mlir", **options):
    """The module for that device, checked after each pass. `options` are `CompileOptions`."""
    from irscope.compiler.options import CompileOptions
    from irscope.compiler.pipeline import compile_source

    if "target" not in options:
        with closing(_open(device)) as opened:
            options["target"] = opened.target
    options = CompileOptions(**{"verify_each": True, **options})
    return compile_source(text, path, options).module


def load(text, device="cpu", *, devices=1, parameters=(), observer=None, **options):
    """A `Machine` with that program: `with load(text) as m: m.call("main", [array])`."""
    from irscope.vm.machine import Machine

    module = compile_module(text, device, **options)
    opened = [_open(device, options.get("target")) for _ in range(devices)]
    return Machine(module, opened, parameters=parameters, observer=observer)


def run(text, *arguments, function=None, device="cpu", **options):
    """The results of one call of a program, in this process, as a list of arrays and numbers."""
    with load(text, device, **options) as machine:
        return machine.call(function, arguments)


def require_device(device):
    _open(device).close()


def _open(device, target=None):
    from irscope.support.errors import IrscopeError
    from irscope.vm.hal.device import open_device

    try:
        return open_device(device, target)
    except IrscopeError as error:
        return (pytest.skip if device == "cuda" else missing)(f"{device} ({error.message})")
