"""What is kept between compiles, and all that must make it miss."""

import os
from operator import methodcaller

import numpy as np
import pytest
from msgspec.structs import replace

import irscope
from irscope.capture.records import Instruction, Kernel, Rewrite
from irscope.compiler import pipeline
from irscope.compiler.cache import modules
from irscope.compiler.cache.disk import Cache
from irscope.compiler.options import CompileOptions
from irscope.console import Console
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.targets import find_target
from irscope.vm.module import Module

SUM = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
X = np.arange(4, dtype="f4")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "sum.mlir").write_text(SUM)
    return path


def entries(tmp_path):
    return list(tmp_path.glob("cache/irscope/*/*/*"))


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: b"k" + x[1:], lambda _: b""])
def test_a_damaged_entry_is_a_miss_and_is_replaced(tmp_path, damage):
    cache = Cache("things", 1 << 20)
    cache.put(b"key", methodcaller("write", b"code"))
    (entry,) = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get(b"key") is None
    cache.put(b"key", methodcaller("write", b"code"))
    assert cache.get(b"key") == b"code"


def test_the_entry_that_was_used_longest_ago_goes(tmp_path):
    cache = Cache("things", 25_000)
    for key in (b"used", b"unused"):
        cache.put(key, methodcaller("write", bytes(10_000)))
    for entry in entries(tmp_path):
        os.utime(entry, (0, 0))
    assert cache.get(b"used")
    cache.put(b"new", methodcaller("write", bytes(10_000)))
    assert [bool(cache.get(key)) for key in (b"used", b"unused", b"new")] == [True, False, True]


def test_the_same_text_is_not_compiled_again(source, monkeypatch):
    irscope.compile(source)
    monkeypatch.setattr(pipeline, "compile_source", None)
    np.testing.assert_array_equal(irscope.compile(source)(X), X + X)


def test_an_edit_counts_though_size_and_time_are_the_same(source):
    irscope.compile(source)
    before = source.stat()
    source.write_text(SUM.replace("addf", "mulf"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(irscope.compile(source)(X), X * X)


def test_the_name_the_options_and_the_compiler_all_count(source, monkeypatch):
    options = CompileOptions(find_target("host"))
    modules.StoredModule(source, "sum.mlir", options).put(Module())
    assert modules.StoredModule(source, "sum.mlir", options).get()
    assert not modules.StoredModule(source, "other.mlir", options).get()
    for change in (
        {"skip_passes": frozenset({"cse"})},
        {"sanitize": True},
        {"target": replace(options.target, features="+sse2")},
    ):
        assert not modules.StoredModule(source, "sum.mlir", replace(options, **change)).get()
    monkeypatch.setattr(modules, "_installation", lambda: ["another release"])
    assert not modules.StoredModule(source, "sum.mlir", options).get()


def test_a_file_saved_during_its_compile_is_not_kept(source, tmp_path):
    stored = modules.StoredModule(source, "sum.mlir", CompileOptions(find_target("host")))
    source.write_text(SUM.replace("addf", "maximumf"))
    stored.put(Module())
    assert not entries(tmp_path)


WEIGHTS = np.random.default_rng(0).standard_normal((3, 160, 160)).astype("f4")


def write_layers(path, damage=lambda digits: digits):
    x, w = "tensor<2x160xf32>", "tensor<160x160xf32>"
    layers = "".join(
        f'%w{n} = arith.constant dense<"0x{damage(each.tobytes().hex())}"> : {w}\n'
        f"%x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {x}, {w}) outs(%x{n} : {x}) -> {x}\n"
        for n, each in enumerate(WEIGHTS)
    )
    path.write_text(f"func.func @main(%x0: {x}) -> {x} {{\n{layers}return %x3 : {x}\n}}")


@pytest.mark.parametrize("cache", [True, False])
def test_a_program_keeps_its_weights_when_its_file_is_written_over(source, cache):
    write_layers(source)
    program = irscope.compile(source, cache=cache)
    write_layers(source, lambda digits: "0" * len(digits))
    wanted = x = np.ones((2, 160), "f4")
    for each in WEIGHTS.astype("f8"):
        wanted = wanted + wanted @ each
    np.testing.assert_allclose(program(x), wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("cache", [True, False])
def test_weights_that_turn_out_to_be_damaged_are_an_error_at_their_line(source, tmp_path, cache):
    write_layers(source, lambda digits: digits[:-1] + "g")
    with pytest.raises(irscope.CompileError, match="not hexadecimal") as raised:
        irscope.compile(source, cache=cache)
    assert raised.value.at.line == 2
    assert not list(tmp_path.glob("cache/irscope/modules/*/*"))


def test_without_the_cache_nothing_is_written(source, tmp_path):
    np.testing.assert_array_equal(irscope.compile(source, cache=False)(X), X + X)
    assert not (tmp_path / "cache").exists()


def test_a_cache_that_cannot_be_written_is_done_without(source, tmp_path):
    (tmp_path / "cache").write_text("a file, where a folder should be")
    np.testing.assert_array_equal(irscope.compile(source)(X), X + X)


def recorded(source, **options):
    with Session(source, Options(**options)) as session:
        assert session.run_to_end().reason == "finished"
        capture = session.capture
        passes = capture.snapshots()
        texts = [capture.snapshot_text(each.index) for each in passes]
        rows = [capture.select(kind) for kind in (Rewrite, Kernel, Instruction)]
        return [each.seconds for each in passes], texts, rows


def test_a_file_that_is_opened_again_runs_its_passes_again(source):
    (first_seconds, *first), (seconds, *again) = recorded(source), recorded(source)
    assert seconds != first_seconds and again == first


def test_a_breakpoint_on_a_pass_stops_though_the_module_is_kept(source):
    recorded(source)
    with Session(source) as session:
        Console(session).execute("break pass form-dispatches")
        assert session.resume().reason == "breakpoint"
