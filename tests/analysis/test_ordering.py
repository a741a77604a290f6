import random
import re
from itertools import combinations

import pytest

from irscope.analysis.fence_layout import draw
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import find_all
from irscope.analysis.ordering import conflicts
from irscope.ir.dialects import stream
from tests.analysis.captures import CPU, compiled, finding_of, recorded
from tests.analysis.graphs import SHAPES, Work, loop_with_waits
from tests.support import FAULTS, run_tool


def races(capture):
    found = conflicts(fence_graph(capture), capture.submissions())
    return [(c.earlier.submission.id, c.later.submission.id) for c in found]


@pytest.mark.parametrize("seed", range(40))
def test_races_are_those_that_a_search_of_all_pairs_finds(tmp_path, seed):
    chance, work = random.Random(seed), Work(tmp_path)
    before, touched, awaited = {}, {}, set()
    for _ in range(14):
        after = chance.sample(sorted(before), min(len(before), chance.randint(0, 2)))
        earlier = awaited.union(after, *(before[fence] for fence in after))
        if after and chance.random() < 0.15:
            work.wait(*after)
            awaited = earlier
        elif after and chance.random() < 0.2:
            before[work.join(*after)] = earlier
        else:
            span, writes = (chance.randrange(60), chance.choice((1, 5, 30))), chance.random() < 0.4
            id = work.submit(*after, **{"writes" if writes else "reads": span})
            before[id], touched[id] = earlier, (set(range(span[0], sum(span))), writes)
    expected = {
        (a, b)
        for a, b in combinations(touched, 2)
        if a not in before[b] and touched[a][0] & touched[b][0] and (touched[a][1] or touched[b][1])
    }
    found = set(races(work.capture()))
    assert found <= expected
    assert {later for _, later in found} == {later for _, later in expected}


def test_a_use_after_release_is_found_though_it_is_ordered(tmp_path):
    work = Work(tmp_path)
    work.submit(work.submit(kind="dealloca", writes=(0, 64)), reads=(0, 4))
    finding, _ = finding_of(work.capture(), "unordered-access")
    assert finding.message == "execute#2 uses buffer#1 after dealloca#1 released it"


@pytest.mark.parametrize("shape", SHAPES)
def test_large_graphs_raise_no_race_and_fold_to_a_screen(tmp_path, shape):
    shape(work := Work(tmp_path), 600)
    capture = work.capture()
    assert races(capture) == []
    assert len(draw(fence_graph(capture)).rows) <= 24


def test_a_fold_opens_to_all_its_rounds(tmp_path):
    loop_with_waits(work := Work(tmp_path), 50)
    graph = fence_graph(work.capture())
    fold = draw(graph).rows[-1].fold
    assert fold.label == "49 more iterations of the 2 nodes above"
    assert [row.node for row in draw(graph, {fold.key}).rows] == graph.nodes


def test_a_wait_removed_from_our_compiled_program(tmp_path):
    def remove_the_wait_of_the_second_device(module):
        second = module.walk(stream.Commands)[1]
        second.set_operands(())

    module = compiled(
        tmp_path,
        (FAULTS / "two_devices.mlir").read_text(),
        "kernels",
        remove_the_wait_of_the_second_device,
    )
    with recorded(module, "4xf32=1", devices=("cpu", "cpu")) as capture:
        found = [f for f in find_all(capture) if f.rule == "unordered-access"]
    (race,) = [f for f in found if f.message.count("execute#") == 2]
    assert "writes bytes 0 to 16 in main_dispatch_0" in race.evidence[0]
    assert "reads bytes 0 to 16" in race.evidence[1]


def test_a_wait_removed_from_irees_compiled_program(tmp_path):
    devices = [f"--iree-hal-target-device={name}=local[{n}]" for n, name in enumerate("ab")]
    flags = (*devices, "--iree-hal-local-target-device-backends=llvm-cpu", CPU[1])
    text = run_tool("iree-compile", FAULTS / "two_devices.mlir", *flags, "--compile-to=stream")
    text, removed = re.subn(r"(execute on\(\S+@b>\)) await\(%\w+\) =>", r"\1", text)
    assert removed == 1
    module = tmp_path / "racy.vmfb"
    run_tool("iree-compile", "-", *flags, "--compile-from=stream", "-o", module, stdin=text)
    with recorded(module, "4xf32=1", devices=("cpu", "cpu")) as capture:
        assert any(f.message.count("execute#") == 2 for f in find_all(capture))
