"""`iree-compile` is given the nearest target that it knows."""

import json
import subprocess
import sys

from irscope.driver.iree_compiler.command import iree_flags
from irscope.targets import find_target
from tests.support import ROOT, require_device, tool

WRONG = ROOT / "tests/data/wrong"


def test_a_release_that_lacks_a_gpu_compiles_for_an_older_one(tmp_path):
    (compiler := tmp_path / "iree-compile").write_text(
        '#!/bin/sh\ncase "$*" in *sm_90*|*sm_89*) exit 1;; esac\n'
    )
    compiler.chmod(0o755)
    notes = []
    chosen = iree_flags([], find_target("sm_90"), str(compiler), notes.append)
    assert chosen[1] == "--iree-cuda-target=sm_87" and "sm_90" in notes[0]
    theirs = ["--iree-cuda-target=sm_90"]
    assert iree_flags(theirs, find_target("sm_90"), str(compiler))[1:] == theirs


def test_sm_90_compiles(irscope):
    tool("iree-compile")
    flags = "--compiler=iree", "--target=sm_90", "--device=sim", "--json"
    status, out, _ = irscope("check", WRONG / "add.mlir", *flags)
    assert (status, json.loads(out)["findings"]) == (0, [])


def test_a_vulkan_device_with_i64_gets_a_target_with_i64():
    tool("iree-compile")
    require_device("vulkan")
    flags = "--compiler=iree", "--device=vulkan", "--input=2x512xi64=4294967296"
    # A fork of this process, which has loaded the Vulkan driver, would lack the driver's threads.
    command = [sys.executable, "-m", "irscope", "run", WRONG / "add_i64.mlir", *flags]
    out = subprocess.check_output([*command, "--input=2x512xi64=1"], text=True, timeout=120)
    assert out.count("4294967297") == 1024
