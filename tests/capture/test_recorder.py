"""Every source of events gets its rows from the one recorder."""

import ast

import pytest

from irscope.capture import events
from irscope.capture.activity import Activity
from irscope.vm.debug_info import AllocationInfo
from tests.support import ROOT

RECORDED = {"Buffer", "Fence", "Submission", "Wait", "Dispatch", "FunctionCall"}


def rows_written_in(source):
    """Yield each of those records that the code makes, or names in an `update`."""
    nodes = list(ast.walk(ast.parse(source)))
    spellings = {f"records.{name}" for name in RECORDED}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module == "irscope.capture.records":
            spellings |= {each.asname or each.name for each in node.names if each.name in RECORDED}
    for node in nodes:
        if isinstance(node, ast.Call):
            is_update = isinstance(node.func, ast.Attribute) and node.func.attr == "update"
            record = node.args[0] if is_update and node.args else node.func
            if ast.unparse(record) in spellings:
                yield ast.unparse(record).removeprefix("records.")


def test_only_the_recorder_writes_what_the_devices_do():
    writers = {}
    for package in ("importers", "capture", "debugger", "driver"):
        for path in (ROOT / "irscope" / package).rglob("*.py"):
            if written := set(rows_written_in(path.read_text())):
                writers[path.relative_to(ROOT).as_posix()] = written
    # The reader makes up the one call of a capture that has no table of them, and writes nothing.
    assert writers == {
        "irscope/capture/recorder.py": RECORDED,
        "irscope/capture/reader.py": {"FunctionCall"},
    }


def recorded(*stream):
    return Activity.of_events(enumerate(stream), snapshot=1)


def test_signalling_a_join_signals_its_members():
    activity = recorded(
        events.FenceCreated(1, "cpu"),
        events.FenceCreated(2, "cuda"),
        events.FenceJoined(3, (1, 1)),
        events.FenceJoined(4, (3, 2)),
        events.Submitted(7, "execute", "cpu", waits_on=(), signal=4),
    )
    assert sorted(activity.submissions[0].signals) == [1, 2]
    assert [fence.signalled_by for fence in activity.fences] == [7, 7, None, None]
    assert [fence.device for fence in activity.fences] == ["cpu", "cuda", "cpu", None]


def allocated(category, **fields):
    return events.BufferAllocated(1, 16, category=category, **fields)


STORED, RETURNED = events.BufferStored(1), events.BufferReturned(1)


@pytest.mark.parametrize(
    "stream, category",
    [
        ([allocated("transient"), STORED], "variable"),
        ([STORED, allocated("transient")], "variable"),
        ([allocated("transient"), RETURNED], "external"),
        ([allocated("variable"), RETURNED], "external"),
        ([allocated("transient"), STORED, RETURNED], "variable"),
        ([allocated("variable", info=AllocationInfo("variable", 16, ())), RETURNED], "variable"),
        ([allocated("constant"), STORED, RETURNED], "constant"),
    ],
)
def test_a_buffer_is_known_by_where_it_ends_up(stream, category):
    assert [buffer.category for buffer in recorded(*stream).buffers] == [category]
