"""A compile that finds kernels in the cache is the same, to the byte, as one that finds none."""

import io
from dataclasses import replace

import pytest

from irscope.compiler.kernels.cpu.nests import NestPlanner
from irscope.compiler.kernels.scheduling import ApplySchedules
from irscope.compiler.kernels.structure import PACKED
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.errors import CompileError
from irscope.targets import find_target
from irscope.vm import vmfb

PROGRAM = """
func.func @main(%x: tensor<?x24xf32>, %w: tensor<24x24xf32>, %v: tensor<40xf32>)
    -> (tensor<40xf32>, tensor<?x24xf32>, tensor<24x24xf32>) {
  %first = tensor.cast %v : tensor<40xf32> to tensor<40xf32>
  %soft = linalg.softmax dimension(1) ins(%x : tensor<?x24xf32>) outs(%x : tensor<?x24xf32>)
    -> tensor<?x24xf32> loc("soft")
  %zero = arith.constant dense<0.0> : tensor<24x24xf32>
  %product = linalg.matmul ins(%w, %w : tensor<24x24xf32>, tensor<24x24xf32>)
    outs(%zero : tensor<24x24xf32>) -> tensor<24x24xf32>
  %last = arith.addf %product, %w : tensor<24x24xf32>
  return %first, %soft, %last : tensor<40xf32>, tensor<?x24xf32>, tensor<24x24xf32>
}
"""
CHANGED_OP = PROGRAM.replace("arith.addf", "arith.subf")
NEW_FIRST_KERNEL = PROGRAM.replace(
    "tensor.cast %v : tensor<40xf32> to tensor<40xf32>", "math.sin %v : tensor<40xf32>\n\n"
)


class Watcher:
    def __init__(self):
        self.seen = []

    def pass_started(self, name, render):
        self.seen.append((name, render()))

    def rewrote(self, pattern, origins):
        self.seen.append((pattern, origins))

    def pass_finished(self, snapshot):
        self.seen.append(replace(snapshot, seconds=0))

    def kernel_measured(self, kernel):
        pass


@pytest.fixture(autouse=True)
def scheduled(tmp_path, monkeypatch):
    """The names of the kernels that go through the passes, with a cache that starts empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    names, run_on = [], ApplySchedules.run_on

    def spy(self, kernel, rw):
        names.append(kernel.name)
        run_on(self, kernel, rw)

    monkeypatch.setattr(ApplySchedules, "run_on", spy)
    return names


def compiled(text, path="a.mlir", target="znver3", watched=True, reuse=True, **settings):
    options = CompileOptions(find_target(target), reuse_kernels=reuse, **settings)
    watcher = Watcher()
    module = compile_source(text, path, options, watcher if watched else None).module
    vmfb.write(module, binary := io.BytesIO())
    return watcher.seen, binary.getvalue()


@pytest.mark.parametrize(
    "edited, target, watched",
    [
        (CHANGED_OP, "znver3", True),
        (CHANGED_OP, "sm_80", True),
        (NEW_FIRST_KERNEL, "znver3", True),
        (NEW_FIRST_KERNEL, "znver3", False),
    ],
    ids=["changed", "changed for CUDA", "renumbered", "renumbered and unwatched"],
)
def test_an_edit_costs_one_kernel_and_nothing_shows_it(edited, target, watched, scheduled):
    compiled(PROGRAM, target=target, watched=watched)
    assert len(scheduled) > 1
    scheduled.clear()
    reused = compiled(edited, "b.mlir", target, watched)
    assert len(scheduled) == 1
    assert reused == compiled(edited, "b.mlir", target, watched, reuse=False)


def test_kernels_of_an_unwatched_compile_have_no_passes_to_show():
    compiled(PROGRAM, watched=False)
    assert compiled(PROGRAM) == compiled(PROGRAM, reuse=False)


def test_weights_are_packed_as_a_fresh_search_would_have_them(monkeypatch):
    weights = f'dense<"0x{"0000803F" * 575}00000040"> : tensor<24x24xf32>'
    text = PROGRAM.replace("  %zero =", f"  %k = arith.constant {weights}\n  %zero =")
    text = text.replace("ins(%w, %w", "ins(%w, %k")
    fresh = compiled(text, reuse=False)
    assert PACKED in repr(fresh[0])
    compiled(text)
    monkeypatch.setattr(NestPlanner, "_candidates", None)
    assert compiled(text) == fresh


def test_a_forced_tile_costs_the_kernel_that_it_names(scheduled):
    compiled(PROGRAM, watched=False)
    scheduled.clear()
    forced = {"watched": False, "tiles": (("*matmul*", (8, 8)),)}
    reused = compiled(PROGRAM, **forced)
    assert ["matmul" in name for name in scheduled] == [True]
    assert reused == compiled(PROGRAM, reuse=False, **forced)


def test_a_skipped_pass_counts(scheduled):
    compiled(PROGRAM, watched=False)
    scheduled.clear()
    with pytest.raises(CompileError, match="stack buffer"):
        compiled(PROGRAM, watched=False, skip_passes=frozenset({"bound-stack-allocations"}))
