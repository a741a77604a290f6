"""Runs each file under passes/: `// RUN: PASS... [option=value]...`, then FileCheck lines.

If a pass refuses the program, those lines are matched against `error: MESSAGE`.
"""

import re
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import Options
from msgspec.structs import replace

from irscope.compiler.options import PHASES, CompileOptions
from irscope.compiler.passes import PassManager
from irscope.compiler.pipeline import phase_passes
from irscope.ir.dialects import flow
from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.support.errors import CompileError
from irscope.targets import find_target

FOLDER = Path(__file__).parent / "passes"


def options_of(settings):
    tiles = [("*", tuple(map(int, settings["tile"].split(","))))] if "tile" in settings else []
    target = find_target(settings.get("target", "znver3"))
    target = replace(target, is_software="software" in settings)
    return CompileOptions(target, tiles=tuple(tiles), i64=settings.get("i64"))


def find_pass(name, phase, options):
    """From the phase that the test's folder is named after, or else an earlier one."""
    phases = PHASES[PHASES.index(phase) :: -1]
    return next(p for each in phases for p in phase_passes(each, options) if p.name == name)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.mlir")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_pass(path, tmp_path):
    text, phase = path.read_text(), path.parent.name
    words = re.search(r"// RUN:(.*)", text)[1].split()
    options = options_of(dict(word.split("=") for word in words if "=" in word))
    passes = [find_pass(word, phase, options) for word in words if "=" not in word]
    module = parse_module(text, path.name)
    try:
        PassManager(verify_each=True).run(module, passes, phase)
    except CompileError as error:
        if "// CHECK: error:" not in text:
            raise
        printed = f"error: {error.message}"
    else:
        printed = print_op(module)
        assert print_op(parse_module(printed)) == printed
        for kernel in module.walk(flow.Kernel):
            if code := kernel.binary:
                printed += f"\n{code.name} begins with {code.read().tobytes()[:4].hex().upper()}"

    output = tmp_path / "output.mlir"
    output.write_text(printed)
    assert Matcher.from_opts(Options(str(path), str(output))).run() == 0


@pytest.mark.parametrize("name", ["znver3", "sm_90", "ampere", "vulkan-baseline"])
def test_each_pass_on_kernels_has_a_test(name):
    tested = {word for path in FOLDER.glob("kernels/*.mlir") for word in path.read_text().split()}
    options = options_of({"target": name, "software": "true"})
    assert {each.name for each in phase_passes("kernels", options)} <= tested
