"""No line, flag or damaged capture gives anything but a result or a user's error."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

import irscope
from irscope.cli import run
from irscope.console.commands import COMMANDS
from irscope.driver import spelling
from irscope.inputs import excerpts, unpacking
from irscope.support.errors import IrscopeError
from tests.support import ROOT

CAPTURE = ROOT / "tests/data/captures/version1.irscope"

OPERANDS = [
    "0",
    "1",
    "-1",
    "3",
    "1e999",
    "nan",
    "inf",
    "0x10",
    "99999999999999999999999999",
    "1.5",
    "4GiB",
    "1e999GiB",
    '"a"',
    "''",
    "null",
    "size",
    "step",
    "shape[0]",
    "view",
    "%i0",
    "%i2:3",
    "%r0",
    "%r999",
    "%i999999999",
    "global.r0",
    "global.i0",
    "buffer#1",
    "buffer#0",
    "buffer#99999999999999",
    "fence#1",
    "fence#77",
    "view#1",
    "input0",
    "result0",
    "binding0",
    "constants",
    "name",
    "é",
    "main",
    "main+0x1",
    "main+ffff",
    "hal.*",
    "dispatch:*",
    "pass:*",
    "failure",
    "12",
    "a.mlir:3",
    "[",
    "(",
    "end",
    "dispatch",
    "args",
    "buffers",
]
JOINTS = [*"+-*/%&|^<>=,:", "<<", ">>", "&&", "||", "==", " if ", " ", " not ", "~", "/x "]
ENDINGS = [
    *("[0]", "[1:]", "[:0]", "[-1, 2]", "[nan]", "[9999999999999999999999]", ".max", ".shape"),
    *(".state", ".mean", " as f32", " as ?x0xf32", " as i64", " as complex<f32>", " as bf16"),
    *(" as 0x99999999999999999x99999999999999999xi8", " as " + "1x" * 70 + "i8", "]", ")"),
]
WRITE_FILES = ("save", "record", "source")


def random_argument(chance):
    words = []
    for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3])):
        endings = chance.choices(ENDINGS, k=chance.choice([0, 0, 1, 2]))
        words += [chance.choice(JOINTS) * bool(words), chance.choice(OPERANDS), *endings]
    return "".join(words)


def test_console_lines(lines=2500, seed=0):
    chance = random.Random(seed)
    names = [name for name in COMMANDS if name not in WRITE_FILES] + ["print"] * 30 + ["why"] * 3
    names += ["heatmap", "histogram"] * 2
    with irscope.open(CAPTURE) as debugger:
        answered = 0
        for turn in range(lines):
            if turn % 50 == 0:
                debugger.execute("delete")
                debugger.execute(chance.choice(["goto dispatch 0", f"goto {turn % 90}"]))
            with suppress(IrscopeError):
                debugger.execute(f"{chance.choice(names)} {random_argument(chance)}")
                answered += 1
    assert answered > lines / 10


def look_at_everything(path):
    """Return how many commands were answered, which is none if the capture did not open."""
    answered = 0
    with suppress(IrscopeError), irscope.open(path) as debugger:
        for line in (
            *("start", "list", "next", "info args", "info registers", "break hal.*", "continue"),
            *("delete", "goto dispatch 0", "info args", "info buffers", "info fences", "bt"),
            *("goto end", "print result0", "rs 9", "why %r0", "info passes", "check"),
            *("report memory", "report fences", "report dispatches"),
        ):
            with suppress(IrscopeError):
                debugger.execute(line)
                answered += 1
    return answered


@pytest.mark.parametrize("damage, floor", [("bytes", 20), ("cells", 30)])
def test_damaged_captures(tmp_path, damage, floor, rounds=40, seed=0):
    chance, whole = random.Random(seed), CAPTURE.read_bytes()
    answers = []
    for turn in range(rounds):
        shutil.copyfile(CAPTURE, path := tmp_path / f"{turn}.irscope")
        if damage == "bytes":
            is_cut = turn % 8 == 0
            data = bytearray(whole[: chance.randrange(99, len(whole))] if is_cut else whole)
            for _ in range(chance.choice([1, 5, 20])):
                data[chance.randrange(16, len(data))] = chance.randrange(256)
            path.write_bytes(data)
        else:
            spoil_a_column(path, chance)
        answers.append(look_at_everything(path))
    assert sum(map(bool, answers)) >= floor


def spoil_a_column(path, chance):
    with closing(sqlite3.connect(path)) as db, db, suppress(sqlite3.IntegrityError):
        tables = [row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type='table'")]
        table = chance.choice([t for t in tables if db.execute(f"SELECT 1 FROM {t}").fetchone()])
        column = chance.choice(db.execute(f"PRAGMA table_info({table})").fetchall())[1]
        value = chance.choice([None, -1, 0, 2**62, 1.5, "", "x", "[]", "[999]", "{}", b"\0"])
        db.execute(f'UPDATE {table} SET "{column}" = ?', (value,))


def test_flags_and_text(tmp_path):
    chance = random.Random(0)
    pieces = ["--", "--input", "--flagfile", "--module", "=", " ", "\n", "\r", '"', "#", "\0", "é"]
    pieces += ["```", "// -----\n", "func.func @f() {\n", "module {\n", "}\n", "10:00:00 ", "true"]
    accepted = 0
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randrange(12)))
        (file := tmp_path / "file").write_bytes(text.encode(chance.choice(["utf-8", "utf-16"])))
        assert unpacking.plain_file(str(file), tmp_path).exists()
        assert excerpts.only_function(text, "f").count("\n") == text.count("\n")
        assert excerpts.modules_in(text)
        with suppress(IrscopeError):
            spelling.normalise([f"--flagfile={file}", *text.split()], run.command, print)
            accepted += 1
    assert accepted >= 50
