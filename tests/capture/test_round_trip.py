"""What the writer is given, the reader gives back."""

import math
import random
import sqlite3
import struct
import zlib

import msgspec
import pytest

from irscope.capture import records
from irscope.capture.reader import Capture
from irscope.capture.registers import Ref, Register
from irscope.capture.writer import CaptureWriter
from irscope.support.errors import UsageError
from irscope.support.origin import Origin
from irscope.targets import find_target
from irscope.vm.debug_info import AllocationInfo, TensorInfo

ORIGINS = (Origin("m.mlir", 5, 14, '"table"'), Origin("m.mlir", 4, 12))


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.setattr("irscope.capture.writer.MAX_LAG_SECONDS", math.inf)
    program = records.Program("m.mlir", "mlir", target=find_target("rdna2"))
    writer = CaptureWriter.create(tmp_path / "c.irscope", program)
    writer.put(records.Instruction(0, "main", 1, "vm.add.i32", "", (Register("i32", 0),)))
    return writer


def reopen(writer):
    writer.flush()
    writer.close()
    return Capture.open(writer.path)


def test_rows_keep_their_types_and_exact_sizes(writer):
    info = AllocationInfo("transient", "arg0.dim0 * 4", (TensorInfo("4xf32", ORIGINS, 0, 16),))
    buffer = records.Buffer(3, (1 << 63) - 1, 7, imported=True, origins=ORIGINS, info=info)
    writer.put(buffer)
    capture = reopen(writer)
    assert capture.buffers() == [buffer]
    assert capture.buffers()[0].imported is True
    assert capture.program.target == find_target("rdna2")
    assert [path.name for path in writer.path.parent.iterdir()] == ["c.irscope"]


def test_an_unchanged_snapshot_shares_its_text(writer):
    writer.put_snapshot(records.Snapshot(1, "parse"), "a\nb", [ORIGINS, ()])
    writer.put_snapshot(records.Snapshot(2, "cse", text_of=1))
    capture = reopen(writer)
    assert (capture.snapshot_text(2), capture.snapshot_origins(2)) == ("a\nb", [ORIGINS, ()])


def test_a_pair_stays_one_value_when_a_branch_moves_its_halves(writer):
    writer.enter()
    writer.begin_step(0)
    writer.write(Register("i64", 2), 5259886592)
    writer.write(Register("f32", 0), math.nan)
    writer.write(Register("ref", 1), Ref("fence", 7))
    writer.move(2, 12)
    writer.move(3, 13)
    shown = {str(r.register): r.text for r in reopen(writer).state(1).registers()}
    assert shown == {"%i0": "nan", "%i2:3": "5259886592", "%i12:13": "5259886592", "%r1": "fence#7"}


def test_every_step_is_readable_while_more_are_written(writer):
    reader, chance = Capture.open(writer.path, live=True), random.Random(1)
    writer.enter()
    for step in range(2000):
        writer.begin_step(0)
        writer.write(Register("i32", 0), -step)
        if chance.random() < 0.02:
            writer.flush()
            earlier = chance.randint(1, step + 1)
            assert reader.step_count == step + 1
            assert reader.state(earlier).read(Register("i32", 0)) == 1 - earlier
    steps = list(reader.steps(510, 515))
    assert [(s.number, s.operands[0].value, s.writes[0].value) for s in steps] == [
        (n, 1 - n, -n) for n in range(510, 515)
    ]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("PRAGMA user_version = 99", "version 99"),
        ("PRAGMA application_id = 0", "not a capture"),
        ("CREATE VIEW v AS SELECT 1", "views or triggers"),
        ("UPDATE program SET kind = 7", "damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(writer, change, complaint):
    reopen(writer).close()
    sqlite3.connect(writer.path).executescript(change)
    with pytest.raises(UsageError, match=complaint):
        _ = Capture.open(writer.path).program


def test_an_older_capture_may_lack_tables_and_columns(writer):
    writer.put(records.Buffer(1, 16, 0, imported=True))
    reopen(writer).close()
    script = "DROP TABLE gaps; ALTER TABLE buffers DROP COLUMN imported"
    sqlite3.connect(writer.path).executescript(script)
    with Capture.open(writer.path) as capture:
        assert (capture.select(records.Gap), capture.count(records.Gap)) == ([], 0)
        assert capture.buffers() == [records.Buffer(1, 16, 0, imported=False)]


def journal_entry(sql, *parameters):
    """Return an entry as the first release wrote it, before any chunk of steps was committed."""
    entry = msgspec.msgpack.encode([0, [[sql, [parameters]]], [0, 0, 0], []])
    return struct.pack("<IIQ", len(entry), zlib.crc32(entry), 0) + entry


def test_a_journal_of_the_first_release_is_read_up_to_a_torn_entry(writer):
    entries = [journal_entry("INSERT INTO gaps VALUES (?, 0)", line) for line in (1, 2, 3)]
    writer.path.with_name("c.irscope-pending").write_bytes(b"".join(entries)[:-1])
    assert [gap.line for gap in reopen(writer).select(records.Gap)] == [1, 2]
    assert [path.name for path in writer.path.parent.iterdir()] == ["c.irscope"]


def test_a_journal_can_only_change_rows(writer, tmp_path):
    entry = journal_entry("ATTACH ? AS other", str(tmp_path / "other"))
    writer.path.with_name("c.irscope-pending").write_bytes(entry)
    assert reopen(writer).program.path == "m.mlir"
    assert not (tmp_path / "other").exists()


def test_lines_keep_their_origins_when_each_pass_replaces_some(writer):
    chance, lines, wanted = random.Random(0), [()] * 40, []
    for index in range(1, 30):
        for line in chance.sample(range(40), 25):
            lines[line] = ()  # Freed first, so that the new tuple may get its address.
            lines[line] = (Origin("m.mlir", chance.randrange(90), 1), *ORIGINS[: line % 3])
        writer.put_snapshot(records.Snapshot(index, "pass"), "\n" * 39, lines)
        wanted.append(list(map(list, lines)))
    for index, expected in enumerate(wanted, 1):
        assert list(map(list, writer.capture.snapshot_origins(index))) == expected
