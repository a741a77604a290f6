"""A file as people save it gives what the clean file gives, or a message that names the cause."""

import bz2
import gzip
import lzma
import re

import numpy as np
import pytest
import zstandard

from irscope.driver.options import Options
from irscope.inputs import converters, unpacking
from irscope.inputs.files import open_input
from tests.support import LOGS, run_tool

PROGRAM = """\
// Doubles a tensor of two rows.
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = arith.addf %x, %x : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
"""
INPUT, DOUBLED = "--input=2x2xf32=1,2,3,4", "2x2xf32=[2 4][6 8]\n"


def prefixed(prefix):
    return lambda text: re.sub("(?m)^(?=.|\n)", prefix, text).encode()


WAYS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("{\n", "{\r\n", 3).replace(")\n", ")\r\n", 3).encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unended": lambda text: text.rstrip().encode(),
    "from a web page": lambda text: text.replace("  ", "\N{NO-BREAK SPACE} ").encode(),
    "markdown": lambda text: f"Run\n```sh\nmake\n```\non\n```mlir\n{text}```\nThanks!".encode(),
    "coloured": prefixed("\x1b[1;32m"),
    "github": prefixed("2025-03-01T10:00:00.1234567Z "),
    "gh run view": prefixed("build\tRun tests\t2025-03-01T10:00:00.1234567Z "),
    "jenkins": prefixed("[2025-03-01T10:00:00.123Z] "),
    "ts": prefixed("Mar  1 10:00:00 "),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode("utf-16")),
    "zstd": lambda text: zstandard.compress(text.encode()),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_program(irscope, tmp_path, way):
    (file := tmp_path / "mon modèle (1).txt").write_bytes(WAYS[way](PROGRAM))
    assert irscope("run", file, INPUT) == (0, DOUBLED, "")


@pytest.mark.parametrize("way", WAYS)
def test_a_log_is_restored_line_for_line(tmp_path, way):
    log = (LOGS / "shape_assert.iree-3.4.trace.log").read_text()
    (file := tmp_path / "log").write_bytes(WAYS[way](log))
    plain = open_input(str(file), tmp_path, Options()).path.read_text()
    assert plain.strip().splitlines() == log.strip().splitlines()


def test_lines_keep_their_numbers_in_markdown(irscope, tmp_path):
    (file := tmp_path / "m.md").write_bytes(WAYS["markdown"](PROGRAM.replace("%x :", "%z :")))
    assert "m.md:9:" in irscope("run", file).err


def test_tabs_and_an_accented_name(irscope):
    text = PROGRAM.replace("  ", "\t").replace("@main", '@"entrée"')
    assert irscope("run", "-", INPUT, "--function=entrée", stdin=text.encode()).out == DOUBLED


def test_inputs(irscope, tmp_path):
    (file := tmp_path / "m.mlir").write_text(PROGRAM)
    np.save(tmp_path / "by column é.npy", np.asfortranarray(np.float32([[1, 2], [3, 4]])))
    np.save(tmp_path / "big.npy", np.array([[1, 2], [3, 4]], ">f4"))
    for spec in (f"@{tmp_path}/by column é.npy", f"@{tmp_path}/big.npy", '"2x2xf32=[1 2][3 4]"'):
        assert irscope("run", file, "--input", spec).out == DOUBLED


def test_of_several_modules_one_is_chosen(irscope, tmp_path):
    squares = PROGRAM.replace("addf", "mulf")
    (file := tmp_path / "m.mlir").write_text(f"{PROGRAM}\n// -----\n{squares}\n// -----\n")
    status, _, err = irscope("run", file, INPUT)
    assert status == 2 and "2 modules" in err and "--part 1 (@main), 2 (@main)" in err
    assert irscope("run", file, INPUT, "--part", 2).out == "2x2xf32=[1 4][9 16]\n"
    other = squares.replace("@main", "@square")
    file.write_text(f"module {{\n{other}}}\n// -----\nmodule {{\n{PROGRAM}}}\n")
    assert irscope("run", file, INPUT).out == DOUBLED
    assert irscope("run", file, INPUT, "--function", "square").out == "2x2xf32=[1 4][9 16]\n"


@pytest.mark.parametrize("way", ["gzip", "bzip2", "xz", "zstd"])
def test_a_cut_archive_is_refused(irscope, way):
    data = WAYS[way]("".join(f"// {n * n}\n" for n in range(50_000)) + PROGRAM)
    status, _, err = irscope("run", "-", stdin=data[: len(data) * 3 // 4])
    assert status == 2 and "cannot read <stdin>" in err


def test_a_file_that_a_browser_unpacked_keeps_its_suffix(irscope, tmp_path):
    (file := tmp_path / "m.mlir.gz").write_text(PROGRAM)
    assert irscope("run", file, INPUT).out == DOUBLED


def test_an_archive_past_the_limit_is_refused(irscope, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 4 << 20)
    status, _, err = irscope("run", "-", stdin=zstandard.compress(b" " * (64 << 20)))
    assert status == 2 and "more than 4.00 MiB" in err


def test_bytecode_and_tosa_go_through_iree(irscope, tmp_path):
    (file := tmp_path / "m.mlir").write_text(PROGRAM)
    run_tool("iree-opt", file, "--emit-bytecode", "-o", tmp_path / "m.mlirbc")
    assert irscope("run", tmp_path / "m.mlirbc", INPUT).out == DOUBLED
    type = "tensor<2x2xf32>"
    file.write_text(
        PROGRAM.replace("arith.addf %x, %x :", f"tosa.add %x, %x : ({type}, {type}) ->")
    )
    assert irscope("run", file, INPUT).out == DOUBLED


def test_an_onnx_model_is_never_repaired_as_text(tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(b"\x08\x0a\x12\x07pytorch" + b"name\r" * 2000)
    assert unpacking.plain_file(str(model), tmp_path) == model


@pytest.mark.parametrize(
    "start", [b"ML\xefR\x0dMLIR", b"\x08\x08\x12\x07pytorch", b"func.func @f() {\n  %0 = tosa.abs"]
)
def test_without_iree_they_name_the_extra(irscope, monkeypatch, start):
    monkeypatch.setattr(converters.shutil, "which", lambda *_, **__: None)
    status, _, err = irscope("run", "-", stdin=start)
    assert status == 2 and "pip install 'iree-base-compiler[onnx]'" in err


DEMOTION = """\
// -----// IR Dump After CSE (cse) //----- //
func.func @f(%a: i64) -> i1 {
  %c = arith.constant 9223372036854775807 : i64
  %0 = arith.cmpi sgt, %c, %a : i64
  return %0 : i1
}

// -----// IR Dump After DemoteI64ToI32Pass (iree-input-conversion-demote-i64-to-i32) //----- //
func.func @f(%a: i32) -> i1 {
  %c = arith.constant -1 : i32
  %0 = arith.cmpi sgt, %c, %a : i32
  return %0 : i1
}
"""


@pytest.mark.parametrize("prefix", ["#12 {}.5 ", "{}: ", "E   ", "> ", "[rank0]: ", "web-1  | "])
def test_what_a_runner_puts_before_each_line_of_a_log_is_dropped(tmp_path, prefix):
    lines = [(prefix.format(n) + line).rstrip() for n, line in enumerate(DEMOTION.splitlines())]
    (file := tmp_path / "log").write_text("Building\n" + "\n".join(lines) + "\n")
    assert unpacking.plain_file(str(file), tmp_path).read_text() == "Building\n" + DEMOTION


def test_a_prefix_is_found_where_colour_splits_the_header(tmp_path):
    highlighted = DEMOTION.replace("Dump", "\x1b[01;31mDump\x1b[m")
    (file := tmp_path / "log").write_bytes(prefixed("12: ")(highlighted))
    assert unpacking.plain_file(str(file), tmp_path).read_text() == DEMOTION


def test_a_message_that_runs_into_a_header_is_no_prefix(tmp_path):
    (file := tmp_path / "log").write_text("Compiling... " + DEMOTION)
    assert unpacking.plain_file(str(file), tmp_path) == file


def test_a_log_may_begin_with_a_long_build(irscope, tmp_path):
    build = "[1/9] Building CXX object\n" * 50_000
    (file := tmp_path / "ci.txt").write_bytes(build.encode() + prefixed("12: ")(DEMOTION))
    assert "9223372036854775807 into -1" in irscope("check", file).out


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("# Exports it.\nimport torch\n", "a script"),
        ("HloModule jit_f\n", "StableHLO"),
        ("define i32 @f() { ret i32 0 }", "LLVM IR"),
        ('{"inputs": []}', "JSON"),
        ("EXEC @main\nresult[0]: i32=3", "is not MLIR"),
    ],
)
def test_text_that_is_no_mlir_is_named(irscope, text, named):
    status, out, err = irscope("check", "-", stdin=text.encode())
    assert status == 2 and named in out + err


def test_an_executable_that_iree_dumped(irscope, tmp_path):
    (file := tmp_path / "m.mlir").write_text(PROGRAM)
    flags = ("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
    dump = f"--iree-hal-dump-executable-sources-to={tmp_path / 'dumps'}"
    run_tool("iree-compile", file, *flags, dump, "--compile-to=executable-configurations")
    (executable,) = tmp_path.glob("dumps/*.mlir")
    for command, status in ("check", 0), ("run", 2):
        outcome = irscope(command, executable)
        assert outcome.status == status and "--compiler iree" in outcome.err
    status, out, err = irscope("report", "dispatches", executable, "--compiler=iree")
    assert status == 0 and "main_dispatch_0" in out and "no public function" in err


def test_a_tile_that_matches_no_kernel_is_noted(irscope):
    _, out, err = irscope("run", "-", INPUT, "--tile=*matmul*=4", stdin=PROGRAM.encode())
    assert out == DOUBLED and "matches no kernel" in err and "main_dispatch_0" in err


def test_a_comment_that_quotes_lowered_ir_leaves_it_a_program(irscope):
    text = f"// CHECK: hal.executable.export public @k\n  // CHECK: vm.module\n{PROGRAM}".encode()
    assert irscope("run", "-", INPUT, stdin=text).out == DOUBLED
    status, out, err = irscope("check", "-", INPUT, stdin=text)
    assert (status, err) == (0, "") and out.startswith("no findings\n")
