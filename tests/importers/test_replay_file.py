"""IREE's `.ireereplay` files, held against `iree-dump-replay` and our own run of the module."""

import random
import re
import struct

import pytest

from irscope.analysis.calls import calls_of
from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import find_all, verdict_of
from irscope.analysis.memory import memory
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.support.errors import UsageError
from tests.analysis.captures import CPU, FUZZ_ROUNDS, replay_file
from tests.support import run_tool

PROGRAM = """
func.func @main(%x: tensor<?x64xf32>) -> tensor<64xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x64xf32>
  %empty = tensor.empty(%n) : tensor<?x64xf32>
  %soft = linalg.softmax dimension(1) ins(%x : tensor<?x64xf32>) outs(%empty : tensor<?x64xf32>)
    -> tensor<?x64xf32>
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  %sums = linalg.reduce { arith.addf } ins(%soft : tensor<?x64xf32>) outs(%ones : tensor<64xf32>)
    dimensions = [0]
  return %sums : tensor<64xf32>
}
"""
INPUT = "300x64xf32=1"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    module, replay = folder / "m.vmfb", folder / "m.ireereplay"
    run_tool("iree-compile", "-", *CPU, "-o", module, stdin=PROGRAM)
    flags = f"--module={module}", f"--input={INPUT}", f"--device_replay_output={replay}"
    run_tool("iree-run-module", "--device=local-task", "--function=main", *flags)
    return module, replay


def launched(capture):
    return [
        (each.name, each.workgroup_count, each.constants, [it.length for it in each.bindings])
        for each in capture.dispatches()
    ]


def test_it_shows_what_our_own_run_of_the_module_does(made):
    module, replay = made
    with Session(replay) as read, Session(module, Options(inputs=(INPUT,))) as run:
        read.run_to_end(), run.run_to_end()
        assert launched(read.capture) == launched(run.capture) and launched(run.capture)[1:]
        assert read.capture.step_count == 0
        assert [(c.status, usage.dispatches) for c, usage in calls_of(read.capture).calls] == [
            ("returned", 2)
        ]
        verdict = verdict_of(read.capture)
        assert not verdict.findings and "queue order" not in verdict.checked


def test_buffers_and_submissions_are_those_that_iree_lists(tmp_path, made):
    listing = run_tool("iree-dump-replay", made[1])
    capture = replay_file(tmp_path, made[1])
    sizes = re.findall(r"object=buffer\(4\) payload=buffer_object.* allocation_size=(\d+)", listing)
    assert [each.bytes for each in capture.buffers()] == list(map(int, sizes))
    queued = re.findall(r"#(\d+) .* op=device\.queue_(\w+)", listing)
    assert [(str(each.queued_at), each.kind) for each in capture.submissions()] == queued
    assert {node.state() for node in fence_graph(capture).nodes} == {"signalled"}
    assert any(each.freed_at for each in capture.buffers())


def test_the_file_of_a_killed_program_is_read_as_far_as_it_goes(tmp_path, made):
    data = bytearray(made[1].read_bytes())
    whole = replay_file(tmp_path, bytes(data))
    data[16:24] = bytes(8)
    cut = replay_file(tmp_path, bytes(data[:-500]))
    assert launched(cut) == launched(whole)
    (finding,) = find_all(cut)
    assert "died" in finding.message and whole.dispatches()[-1].name in finding.evidence[0]


def test_an_allocation_that_the_device_refused(tmp_path, made):
    listing, data = run_tool("iree-dump-replay", made[1]), bytearray(made[1].read_bytes())
    at, size = re.search(r"@(\d+) .*queue_alloca.* allocation_size=(\d+)", listing).groups()
    struct.pack_into("<I", data, int(at) + 76, 8)
    capture = replay_file(tmp_path, bytes(data))
    (finding,) = find_all(capture)
    assert size in finding.message and "RESOURCE_EXHAUSTED" in finding.message
    assert capture.buffers()[-1].refused


def test_another_version_is_refused(tmp_path, made):
    with pytest.raises(UsageError, match="version 3"):
        replay_file(tmp_path, b"IRRP\3" + made[1].read_bytes()[5:])


def test_damaged_files_are_read_or_refused(tmp_path, made):
    whole, read = made[1].read_bytes(), 0
    starts = [int(at) for at in re.findall(r"  @(\d+) ", run_tool("iree-dump-replay", made[1]))]
    words = (bytes(8), b"\xff" * 8, struct.pack("<q", 2**63 - 1), struct.pack("<q", 3))
    for seed in range(2 * FUZZ_ROUNDS):
        chance, data = random.Random(seed), bytearray(whole)
        for _ in range(chance.randint(1, 12)):
            at = chance.choice(starts) + 4 * chance.randrange(4, 60)
            data[at : at + 8] = chance.choice((*words, chance.randbytes(8)))
        try:
            capture = replay_file(tmp_path, bytes(data[: chance.randint(0, len(data) * 6)]))
        except UsageError:
            continue
        with capture:
            for analyse in (find_all, memory, fence_graph, launches, calls_of):
                analyse(capture)
            read += bool(capture.buffers())
    assert read > FUZZ_ROUNDS
