"""IREE's builds are cached, and every pass is taken only when something reads them."""

import pytest
from msgspec.structs import replace

from irscope.analysis.dispatches import kernel_usages
from irscope.capture.records import Snapshot
from irscope.debugger.engine.iree_passes import lacks_passes
from irscope.debugger.full_check import verdict_so_far
from irscope.debugger.session import Session
from irscope.driver.building import Watch, build
from irscope.driver.iree_compiler import builds, watching
from irscope.driver.iree_compiler.caching import IreeBuild, StoredBuilds
from irscope.driver.iree_compiler.command import MAX_LINES_FOR_EVERY_PASS
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileError
from irscope.targets import find_target
from tests.analysis.captures import new_writer
from tests.support import FAULTS, tool

BUILD = IreeBuild(memoryview(b"module"))
PADDING = "\n" * (MAX_LINES_FOR_EVERY_PASS + 1)
WIDE = """
func.func @main(%x: tensor<4xi64>) -> tensor<4xi64> {
  %limit = arith.constant dense<5000000000> : tensor<4xi64>
  %y = arith.minsi %x, %limit : tensor<4xi64>
  return %y : tensor<4xi64>
}"""


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Return a function from flags to the cache's place, for a compiler that is never run."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "iree-compile").write_bytes(b"\x7fELF")
    for name in ("libIREECompiler.so", "m.mlir", "spec.mlir"):
        (tmp_path / name).write_text("first")
    file = InputFile("m.mlir", tmp_path / "m.mlir", "mlir")
    command = str(tmp_path / "iree-compile")
    return lambda *flags, cache=True: StoredBuilds([command, *flags], file, is_enabled=cache)


def is_kept(place, *flags):
    place(*flags).put("module", BUILD)
    return place(*flags).get("module") == BUILD


@pytest.mark.parametrize("name", ["m.mlir", "spec.mlir", "libIREECompiler.so"])
def test_a_change_to_any_file_that_counts_is_a_miss(place, tmp_path, name):
    flag = "--iree-codegen-transform-dialect-library=spec.mlir@main"
    assert is_kept(place, flag)
    (tmp_path / name).write_text("second")
    assert place(flag).get("module") is None


def test_other_flags_another_cpu_and_no_cache_are_misses(place, monkeypatch):
    assert is_kept(place, "--iree-opt-level=O1")
    assert place("--iree-opt-level=O2").get("module") is None
    assert place("--iree-opt-level=O1", cache=False).get("module") is None
    other = replace(find_target("host"), architecture="another")
    monkeypatch.setattr("irscope.driver.iree_compiler.caching.find_target", lambda _: other)
    assert place("--iree-opt-level=O1").get("module") is None


@pytest.mark.parametrize("flag", ["--iree-flow-dump-dispatch-graph", "--search=.", "@flags"])
def test_a_compile_with_unknown_effects_is_not_kept(place, flag):
    assert not is_kept(place, flag)


@pytest.mark.parametrize("written", ["weights.irpa", "m.mlir"])
def test_a_compile_during_which_a_file_was_written_is_not_kept(place, tmp_path, written):
    flag = "--iree-opt-export-parameters=model=weights.irpa"
    stored = place(flag)
    (tmp_path / written).write_text("changed")
    stored.put("module", BUILD)
    assert not (tmp_path / "cache").exists()


def test_a_users_script_is_always_run(place, tmp_path):
    (tmp_path / "iree-compile").write_text('#!/bin/sh\nexec iree-compile $MORE "$@"')
    assert not is_kept(place)


def large(tmp_path, text):
    (path := tmp_path / "large.mlir").write_text(text + PADDING)
    return path


def test_milestones_show_the_kernels_as_every_pass_does_and_both_are_cached(tmp_path, monkeypatch):
    tool("iree-compile")
    path = large(tmp_path, (FAULTS / "shape_assert.mlir").read_text())
    options = Options(compiler="iree", devices=("sim",), target="sm_80")
    with Session(path, options) as session:
        session.compile()
        few, count = kernel_usages(session.capture), session.capture.count(Snapshot)
        session.take_every_pass()
        assert session.capture.count(Snapshot) > 3 * count
        every = kernel_usages(session.capture)
    assert few
    assert [replace(each, ir="") for each in few.values()] == [
        replace(each, ir="") for each in every.values()
    ]
    monkeypatch.setattr(builds, "WatchedCompile", None)
    file = InputFile(str(path), path, "mlir")
    for detail in ("milestones", "passes"):
        program = build(file, options, tmp_path, watch=Watch(iree_detail=detail))
        assert program.iree_notes.history.has_every_pass == (detail == "passes")


def test_a_finding_in_the_milestones_is_traced_to_its_pass(tmp_path):
    tool("iree-compile")
    options = Options(compiler="iree", compiler_arguments=("--iree-input-demote-i64-to-i32",))
    with Session(large(tmp_path, WIDE), options) as session:
        session.run_to_end()
        assert lacks_passes(session.capture)
        (finding,) = verdict_so_far(session).findings
        assert not lacks_passes(session.capture)
    assert finding.rule == "lossy-demotion"
    assert finding.pass_name == "iree-input-conversion-demote-i64-to-i32"


@pytest.mark.parametrize("first_ending", ["exit 1", "exec sleep 300"])
def test_a_compile_that_fails_or_stalls_is_run_again_with_every_pass(
    tmp_path, monkeypatch, first_ending
):
    monkeypatch.setattr(watching, "MAX_SILENT_SECONDS", 0)
    header = "// -----// IR Dump %s //----- //\\nmodule {\\n}\\n\\n"
    (compiler := tmp_path / "iree-compile").write_text(
        "#!/bin/sh\n"
        'for a; do case $a in *tree-dir=*) d="${a#*=}/module";; *after-all) all=1;; esac; done\n'
        f'mkdir -p "$d"; dump() {{ printf \'{header}\' "$1" > "$d/0_a.mlir"; }}\n'
        'if [ "$all" ]; then dump "After A (first)"; exit 1; fi\n'
        f'dump "Before T (iree-hal-translate-target-executable-variants)"; {first_ending}\n'
    )
    compiler.chmod(0o755)
    path, writer = large(tmp_path, WIDE), new_writer(tmp_path, "mlir")
    request = [str(compiler)], InputFile(str(path), path, "mlir"), find_target("host"), tmp_path
    with pytest.raises(CompileError, match="the last pass to finish was first"):
        builds.iree_build(*request, "milestones", cache=True, writer=writer)
