"""Going back to a tensor of a late call restores a checkpoint, and does not repeat every call."""

import os

import numpy as np
import pytest

from irscope.capture.records import Dispatch
from irscope.console import Console
from irscope.debugger.checkpoint_file import PAGE_BYTES, CheckpointFile
from irscope.debugger.session import Session
from irscope.driver.options import CallSpec, Options
from irscope.support.errors import UsageError
from tests.debugger.test_calls import COUNTER
from tests.support import SAMPLES, require_device, tool

MAX_CALLS_REPEATED = 20
FIRST = "8xf32=1,2,3,4,5,6,7,8"
LOWERED_LIMITS = """
from irscope.capture import value_rows
from irscope.debugger.engine import checkpointing, live
checkpointing.MAX_FILE_BYTES, live.MAX_HELD_BYTES, value_rows.MAX_KEPT_TENSOR_BYTES = 1, 100, 1
live._ALWAYS_KEPT_BYTES = 1
"""


def chain(calls, **options):
    """A session in which each call takes the result of the one before."""
    later = (CallSpec("decode", (f"call{number}.result0",)) for number in range(1, calls))
    specs = CallSpec("decode", (FIRST,)), *later
    return Session(SAMPLES / "kv_cache.mlir", Options(calls=specs, **options))


def caches(results):
    """The cache after each call, by NumPy, given the calls' results."""
    tokens = [np.arange(1, 9, dtype=np.float32), *results[:-1]]
    cache = np.zeros((1024, 8), np.float32)
    for row, token in enumerate(tokens):
        cache[row] = np.cos(token)
        yield cache.copy()


def results_of(session):
    return [np.frombuffer(row.data, np.float32) for row in session.capture.results()]


def cache_before(session, call):
    """Return `@cache` as a call begins, and how many calls were repeated to show it."""
    replayed = session.memory.replay
    before = replayed.capture.count(Dispatch) if replayed else 0
    session.goto_call(call)
    cache = session.read_tensor("@cache").array
    capture = session.memory.replay.capture
    made = capture.count(Dispatch) - (before if session.memory.replay is replayed else 0)
    return cache, made * len(session.capture.function_calls()) / session.capture.count(Dispatch)


def test_a_thousand_calls_grow_linearly_and_each_is_near():
    with chain(1000) as session:
        sizes = []
        for call in 100, 550, 1000:
            session.goto_call(call)
            ((pages,),) = session.capture.query("PRAGMA page_count")
            sizes.append((session.cursor, pages))
        (steps, pages), (later_steps, later_pages) = np.diff(sizes, axis=0)
        assert later_steps == steps and later_pages < 1.1 * pages
        session.run_to_end()
        expected = list(caches(results_of(session)))
        for call in 900, 992, 481, 17:
            cache, repeated = cache_before(session, call)
            np.testing.assert_allclose(cache, expected[call - 2], atol=1e-6)
            assert repeated <= MAX_CALLS_REPEATED


@pytest.mark.parametrize(("compiler", "device"), [("irscope", "vulkan"), ("iree", "cpu")])
def test_a_late_call_is_shown_without_the_early_ones(compiler, device):
    require_device(device)
    if compiler == "iree":
        tool("iree-compile")
    with chain(60, compiler=compiler, devices=(device,)) as session:
        assert session.run_to_end().reason == "finished"
        expected = list(caches(results_of(session)))
        for call in 56, 17, 48:
            cache, repeated = cache_before(session, call)
            np.testing.assert_allclose(cache, expected[call - 2], atol=1e-3)
            assert repeated <= MAX_CALLS_REPEATED


def test_an_edit_and_an_added_call_are_in_the_checkpoints():
    with chain(40) as session:
        session.goto_call(5)
        Console(session, print).execute("set @cache[1000, 0] = 64")
        session.run_to_end()
        session.call(CallSpec("decode", ("call2.result0",)))
        session.call(CallSpec("decode", ("8xf32=0",)))
        cache, repeated = cache_before(session, 42)
        assert cache[1000, 0] == 64 and repeated <= MAX_CALLS_REPEATED
        np.testing.assert_allclose(cache[40], np.cos(results_of(session)[1]), atol=1e-6)


def test_a_checkpoint_costs_only_the_pages_that_changed(tmp_path):
    file = CheckpointFile(tmp_path / "checkpoints")
    cache = np.random.default_rng(0).integers(0, 256, 200 * PAGE_BYTES + 5, np.uint8)
    versions, sizes = [], []
    for calls in range(4):
        cache[calls * PAGE_BYTES] ^= 1
        file.put_part(calls, "cache", [cache.data])
        file.put_checkpoint(calls, calls)
        file.commit()
        versions.append(cache.tobytes())
        sizes.append(file.size)
    assert max(np.diff(sizes)) < 3 * PAGE_BYTES
    file.drop([0, 2])
    assert file.checkpoints() == [1, 3] and file.size < sizes[-1]
    assert [b"".join(file.part(calls, "cache")) for calls in (1, 3)] == versions[1::2]


def test_a_command_buffer_that_a_call_recorded_is_restored(tmp_path):
    (source := tmp_path / "counter.mlir").write_text(COUNTER)
    with Session(source, Options(calls=(CallSpec("add", ("4xi32=1",)),) * 40)) as session:
        session.run_to_end()
        session.goto_call(35)
        assert session.read_tensor("@total").array.tolist() == [134] * 4
        assert session.memory.replay.capture.count(Dispatch) == 2


def test_what_is_kept_stays_within_its_limits(tmp_path, monkeypatch):
    """The engine is another process, so the limits are lowered as it starts."""
    (tmp_path / "sitecustomize.py").write_text(LOWERED_LIMITS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with chain(70) as session:
        session.run_to_end()
        assert CheckpointFile(session.recording.checkpoints).checkpoints() == [64]
        assert session.capture.results(2)[0].data is None
        first = np.cos(np.arange(1, 9)) / 8
        second = session.read_tensor("call2.result0").array
        np.testing.assert_allclose(second, first + np.cos(first) / 8, atol=1e-6)
        with pytest.raises(UsageError, match="no longer held"):
            session.call(CallSpec("decode", ("call2.result0",)))
