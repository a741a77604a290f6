"""A saved capture holds no constant of over 64 elements, however it is spelt."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from irscope.capture.schema import decompress
from irscope.ir.skeleton.elision import without_large_constants

WEIGHTS = np.arange(7001, 7066, dtype=np.int16)
ITEMS = [str(each) for each in WEIGHTS]
LIST, HEX = ", ".join(ITEMS), WEIGHTS.tobytes().hex().upper()
TYPE = "tensor<65xi16>"
ROWS = ",\n".join(f"[{', '.join(ITEMS[n : n + 5])}] // row -> {n}\n" for n in range(0, 65, 5))
RESOURCES = f'{{-#\n  dialect_resources: {{ builtin: {{\n    w: "0x02000000{HEX}"\n  }} }}\n#-}}'
SPELLINGS = {
    "list": f"dense<[{LIST}]> : {TYPE}",
    "rows": f"dense<[\n{ROWS}]> : tensor<13x5xi16>",
    "floats": f"dense<[{', '.join(f'{item}.5e+00' for item in ITEMS)}]> : tensor<65xf32>",
    "strings": f"dense<{ITEMS}> : tensor<65x!t.string>".replace("'", '"'),
    "hex": f'dense<"0x{HEX}"> : {TYPE}',
    "wrapped hex": f'dense<"0x{HEX[:20]}\n{HEX[20:100]}\n{HEX[100:]}"> : {TYPE}',
    "cut hex": f'dense<"0x{HEX[:60]}',
    "packed bits": f'dense<"0x{HEX[:40]}"> : tensor<160xi1>',
    "array": f"array<i16: {LIST}>",
    "plain array": f"[{', '.join(f'{item} : i16' for item in ITEMS)}]",
    "nested arrays": f"[\n{ROWS}]",
    "sparse": f"sparse<{[[n] for n in range(65)]}, [{LIST}]> : tensor<999xi16>",
    "sparse hex": f'sparse<"0x{"00" * 520}", "0x{HEX}"> : tensor<999xi16>',
    "resource": f"dense_resource<w> : {TYPE}\n{RESOURCES}",
}
LEAK = re.compile(rb"7001\b.{1,40}7002|7064\b.{1,40}7065|591B5A1B|981B991B|\x59\x1b\x5a\x1b", re.S)


def contents(path):
    """Return the bytes of a capture, with those of each compressed blob."""
    with closing(sqlite3.connect(path)) as connection:
        blobs = [decompress(data) for (data,) in connection.execute("SELECT zstd FROM blobs")]
    return b"\n".join([path.read_bytes(), *blobs])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_goes_and_the_lines_stay(spelling):
    text = f'%0 = a.constant {SPELLINGS[spelling]}\n%1 = a.next "last"'.encode()
    elided = without_large_constants(text)
    assert LEAK.search(text) and not LEAK.search(elided)
    assert elided.count(b"\n") == text.count(b"\n") and elided.endswith(b'\n%1 = a.next "last"')
    assert elided.count(b"[") == elided.count(b"]")


@pytest.mark.parametrize(
    "text",
    [
        f"dense<[{', '.join(ITEMS[:64])}]> : tensor<64xi16>",
        f'dense<"0x{HEX[:256]}"> : tensor<8x8xi16>',
        f"array<i16: {', '.join(ITEMS[:64])}>",
        "dense<1.5> : tensor<1000x1000xf32>",
        'dense<"0x0000803F"> : tensor<1000xf32>',
        f"hal.fence.join([{', '.join(f'%{item}' for item in ITEMS)}])",
    ],
)
def test_what_is_small_or_no_constant_stays(text):
    assert without_large_constants(text.encode()) == text.encode()


def test_a_recorded_program(irscope, tmp_path):
    kinds = ("list", "hex", "resource")
    values = [SPELLINGS[kind].partition("\n")[0] for kind in kinds]
    (source := tmp_path / "model.mlir").write_text(
        f"func.func @main(%x0: {TYPE}) -> {TYPE} attributes {{w = {SPELLINGS['array']}}} {{\n"
        + "".join(
            f"  %w{n} = arith.constant {value}\n  %x{n + 1} = arith.addi %x{n}, %w{n} : {TYPE}\n"
            for n, value in enumerate(values)
        )
        + f"  return %x3 : {TYPE}\n}}\n{RESOURCES}\n"
    )
    capture = tmp_path / "model.irscope"
    assert irscope("record", source, "--input=65xi16=1", "-o", capture).status == 0
    assert b"arith.addi" in contents(capture) and not LEAK.search(contents(capture))


def test_a_recorded_log_with_its_diagnostics_and_its_source(irscope, tmp_path):
    ops = [f"  %0 = a.constant {text}" for name, text in SPELLINGS.items() if name != "resource"]
    module = "\n".join(["module {", *ops, "}", RESOURCES, ""])
    (tmp_path / "model.mlir").write_text(module)
    (log := tmp_path / "passes.log").write_text(
        f"// -----// IR Dump After Pass (first) //----- //\n{module}\n"
        f"model.mlir:2:3: error: cannot fold {SPELLINGS['hex']}\n{ops[0]}\n  ^\n"
        f"model.mlir:2:3: note: see current operation: {ops[0]}\n"
    )
    irscope("record", log, "-o", capture := tmp_path / "log.irscope")
    held = contents(capture)
    assert held.count(b"a.constant") > 2 * len(ops) and b"cannot fold" in held
    assert not LEAK.search(held)


def test_a_module_may_keep_its_small_resources():
    uses = "dense_resource<a> : tensor<8xf32>\ndense_resource<ba> : tensor<65xi8>\n"
    text = f'{uses} a: "0x04000000{"AB" * 32}",\n ba: "0x01000000{"CD" * 65}"'.encode()
    kept = without_large_constants(text, keeps_small_resources=True)
    assert b"AB" * 32 in kept and b"CD" not in kept
