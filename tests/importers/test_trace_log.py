import random
import re

import pytest

from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import find_all
from irscope.analysis.memory import memory
from irscope.support.errors import UsageError
from tests.analysis.captures import (
    FUZZ_ROUNDS,
    finding_of,
    log_text,
    module_of,
    mutated,
    recorded,
    rules,
    trace_log,
)

HUGE = 1314971648 * 4
DEVICE, FENCE = "!hal.device/0x10", "!hal.fence/0x20"


def lines(*instructions, function="main", start=1):
    offsets = enumerate(instructions, start)
    return "".join(f"[module.{function}+{at * 16:08X}]    {text}\n" for at, text in offsets)


def entry(function="main"):
    return lines("<block>", function=function, start=0)


def sizes(capture):
    return [allocation.bytes for allocation in memory(capture).allocations]


def allocate(size, result="%r2"):
    allocator = "%r0(!hal.allocator/0x30), %i0(4294967295), %i2(48), %i3(3075)"
    return f"{result} = vm.call @hal.allocator.allocate({allocator}, {size})"


SPELLINGS = {
    "3.4": lambda log: log,
    "3.10": lambda log: log.replace("0x0x", "0x").replace("%r4(!vm.buffer", "%R4(!vm.buffer"),
    "3.11": lambda log: log.replace("0x0x", "0x").replace("varadic", "variadic"),
    "2026": lambda log: re.sub(
        r"// 0x0x\w+ ",
        "// ",
        log.replace("varadic @hal.fence.await", "variadic @hal.fence.await segments[65535, 1]"),
    ),
    "yieldable": lambda log: re.sub(
        r"(%i\d+) = vm.call.varadic (@hal.fence.await.*)",
        r"vm.call.variadic.yieldable \2 -> ^00000200(\1)",
        log,
    ),
    "windows": lambda log: log.replace("0x0x", "0x0000").replace("\n", "\r\n"),
    "locations": lambda log: log.replace("[module", "a.mlir:3:4    [module"),
    "async name": lambda log: log.replace(".main+", ".main$async+"),
    "no names": lambda log: log.replace(".main+", "@3+"),
    "colours": lambda log: log.replace("    ", "    \x1b[32m").replace("\n", "\x1b[0m\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_halves_of_a_size_are_put_back_together(tmp_path, spelling):
    capture = trace_log(tmp_path, SPELLINGS[spelling](log_text("huge_allocation")))
    finding, _ = finding_of(capture, "truncated-trace-value")
    assert f"is {HUGE}, but is printed as 964919296" in finding.message
    assert set(rules(capture)) == {"truncated-trace-value"}
    iree_peak = re.search(r"DEVICE_LOCAL: +(\d+)B peak", log_text("huge_allocation"))
    assert memory(capture).peak_bytes == int(iree_peak[1])
    assert {fence.state for fence in fence_graph(capture).fences.values()} == {"signalled"}


def test_a_size_is_computed_and_carried_through_a_call_and_a_branch(tmp_path):
    log = entry() + lines(
        "%i4:5 = vm.mul.i64 %i6:7(3000000000), %i8:9(4)",
        f"vm.call @module.inner(%r0(!hal.allocator/0x30), %i4({12_000_000_000 % 2**32}))",
    )
    low = 12_000_000_000 % 2**32
    branch = f"vm.br ^0000001F(%i0({low})->%i10, %i1(2)->%i11)"
    log += entry("inner") + lines(branch, allocate(f"%i10({low})"), "vm.return ", function="inner")
    assert sizes(trace_log(tmp_path, log)) == [12_000_000_000]


def test_the_result_of_an_import_is_learnt_from_a_later_line(tmp_path):
    dimension = "%i4:5 = vm.call @hal.buffer_view.dim(%r1(!hal.buffer_view/0x40), %i9(0))"
    start = (dimension.replace("%i4:5", "%i4"), allocate("%i4(964919296)"))
    later = f"%i6:7 = vm.add.i64 %i4:5({HUGE}), %i4:5({HUGE})"
    assert HUGE in sizes(trace_log(tmp_path, entry() + lines(*start, later)))


def test_a_high_word_that_no_line_shows_is_unknown(tmp_path):
    capture = trace_log(tmp_path, lines(allocate("%i4(964919296)"), "vm.return "))
    assert (sizes(capture), memory(capture).peak_bytes) == ([None], None)
    assert "high word unknown" in capture.call(0).arguments[-1].text


def test_the_module_gives_the_high_word_that_an_excerpt_lacks(tmp_path):
    excerpt = "".join(log_text("huge_allocation").splitlines(keepends=True)[66:])
    assert HUGE not in sizes(trace_log(tmp_path, excerpt))
    assert HUGE in sizes(trace_log(tmp_path, excerpt, module_of("huge_allocation")))


def test_each_entry_point_but_the_initializer_is_a_call(tmp_path):
    names = ("__init", "prefill", "decode", "decode")
    log = "".join(entry(name) + lines("vm.return ", function=name) for name in names)
    calls = trace_log(tmp_path, log).function_calls()
    assert [(call.index, call.function, call.first_step, call.status) for call in calls] == [
        (1, "prefill", 1, "returned"),
        (2, "decode", 2, "returned"),
        (3, "decode", 3, "returned"),
    ]


def test_a_truncated_result_is_found(tmp_path):
    log = entry() + lines(f"%i0:1 = vm.const.i64 {HUGE}", "vm.return %i0(964919296)")
    assert str(HUGE) in finding_of(trace_log(tmp_path, log), "truncated-trace-value")[1]


def test_a_failed_assertion_shows_both_sizes_and_their_inputs(tmp_path):
    _, text = finding_of(trace_log(tmp_path, log_text("shape_assert")), "assertion-failed")
    assert "operand lengths differ: 4 against 3" in text
    assert "4 is arg0.dim0" in text
    assert "3 is arg1.dim0" in text


def test_the_wrong_module_is_refused(tmp_path):
    with pytest.raises(UsageError, match="the log is not from"):
        trace_log(tmp_path, log_text("shape_assert"), module_of("huge_allocation"))


def test_instructions_too_long_to_print_are_noted_and_raise_no_alarm(tmp_path):
    capture = trace_log(tmp_path, log_text("carried_state"))
    assert [(f.rule, f.severity) for f in find_all(capture)] == [("incomplete-trace", "note")]
    assert f" {memory(capture).peak_bytes}B peak" in log_text("carried_state")
    assert {fence.state for fence in fence_graph(capture).fences.values()} == {"signalled"}


def test_with_its_module_a_log_tells_what_running_the_module_does(tmp_path):
    def story(capture):
        return (
            [(s.instruction.offset, s.instruction.op) for s in capture.steps()],
            [(a.bytes, a.category) for a in memory(capture).allocations],
            memory(capture).peak_bytes,
            [(f.waits_on, f.signalled_by) for f in fence_graph(capture).fences.values()],
            [(d.name, d.site, d.workgroup_count) for d in launches(capture)],
            # Only a run asks whether the installed runtime would load this old module.
            [finding for finding in find_all(capture) if finding.rule != "version-mismatch"],
        )

    module = module_of("carried_state")
    with recorded(module, "4xf32=1", "3") as run:
        assert story(trace_log(tmp_path, log_text("carried_state"), module)) == story(run)


@pytest.mark.parametrize(
    ("last", "ending", "rule", "shown"),
    [
        (
            f"%i0 = vm.call.variadic @hal.fence.await(%i1(4294967295), %r1({FENCE}))",
            *("", "deadlock", "nothing signals fence#1"),
        ),
        (
            f"vm.call @hal.fence.signal(%r1({FENCE}))",
            "<<disassembly failed>>\nmodule.c:9: OUT_OF_RANGE; count 90 of iree_hal_fence > 32\n",
            *("wide-fence-join", "90 fences"),
        ),
        (
            allocate("%i4(964919296)"),
            "allocator.c:9: RESOURCE_EXHAUSTED; out of memory; while invoking native function\n",
            *("allocation-over-limit", str(HUGE)),
        ),
    ],
)
def test_how_a_log_ends_is_explained(tmp_path, last, ending, rule, shown):
    create = f"%r1 = vm.call @hal.fence.create(%r3({DEVICE}), %i8(0))"
    log = entry() + lines(f"%i4:5 = vm.const.i64 {HUGE}", create, last) + ending
    finding, text = finding_of(trace_log(tmp_path, log), rule)
    assert finding.severity == "error"
    assert shown in text


@pytest.mark.parametrize("name", ["huge_allocation", "shape_assert", "carried_state"])
def test_damaged_logs_are_read_or_refused(tmp_path, name):
    whole = log_text(name).splitlines(keepends=True)
    data = "".join(whole if len(whole) < 200 else whole[625:660] + whole[740:760]).encode()
    read = 0
    for seed in range(FUZZ_ROUNDS):
        module = module_of(name) if seed % 3 == 0 else None
        try:
            capture = trace_log(tmp_path, mutated(data, random.Random(seed)), module)
        except UsageError:
            continue
        with capture:
            for analyse in (find_all, memory, fence_graph, launches):
                analyse(capture)
            read += len(list(capture.steps())) == capture.step_count
    assert read > FUZZ_ROUNDS // 2


@pytest.mark.parametrize("width", [60, 80, 132])
def test_a_log_that_a_terminal_wrapped(tmp_path, width):
    wrapped = re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", log_text("huge_allocation"))
    assert sizes(trace_log(tmp_path, wrapped)) == [4, HUGE, 4]


def test_a_call_that_was_broken_between_its_operands(tmp_path):
    call = allocate("%i4(8)").replace(", %i2", ",\n %i2")
    assert sizes(trace_log(tmp_path, entry() + lines("%i4:5 = vm.const.i64 8", call))) == [8]
