import random
import re
import subprocess

import pytest

from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import find_all
from irscope.analysis.memory import memory
from irscope.capture.reader import Capture
from irscope.importers import pass_log as importer
from irscope.importers.formats import mlir_dumps
from irscope.support import mapping
from tests.analysis.captures import (
    AFTER_CHANGE,
    CPU,
    FUZZ_ROUNDS,
    iree_log,
    log_text,
    mutated,
    new_writer,
    pass_log,
    terminal_text,
)
from tests.support import tool

F = "func.func @f() {\n  return\n}\n"
G = "func.func @g() {\n  return\n}\n"
F2 = 'func.func @f() {\n  "toy.print"() : () -> ()\n  return\n}\n'


def dump(name, text, when="After", failed=""):
    return f"// -----// IR Dump {when} Some{name}{failed} ({name}) //----- //\n{text}\n"


def rows(capture):
    return [(s.name, s.scope, s.changed, s.previous) for s in capture.snapshots()]


@pytest.mark.parametrize(
    ("header", "name", "before", "failed"),
    [
        ("// -----// IR Dump After CSE (cse) //----- //", "cse", False, False),
        ("// -----// IR Dump After CSEPass: cse //----- //", "cse", False, False),
        (
            "// -----// IR Dump Before Inliner: inline{max=4 a={b}} //----- //",
            "inline",
            True,
            False,
        ),
        ("// -----// IR Dump After Check Failed (check) //----- //", "check", False, True),
        ("// -----// IR Dump After CheckPass Failed: check{x=1} //----- //", "check", False, True),
        (
            "// -----// IR Dump Before CSE (cse) ('func.func' operation: @f) //----- //",
            *("cse", True, False),
        ),
        ("// -----// IR Dump After mlir::Old //----- //", "mlir::Old", False, False),
        ("// *** IR Dump After Canonicalizer ***", "Canonicalizer", False, False),
        ("\x1b[1m// -----// IR Dump After CSE (cse) //----- //\x1b[0m", "cse", False, False),
    ],
)
def test_each_spelling_of_a_header(tmp_path, header, name, before, failed):
    capture = pass_log(tmp_path, f"{header}\n{F}\n")
    (snapshot,) = capture.snapshots()
    assert (snapshot.name, snapshot.before, snapshot.failed) == (name, before, failed)
    assert capture.snapshot_text(1) == F


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_dump_is_compared_with_the_last_of_its_scope(tmp_path, line_end):
    log = dump("a", F) + dump("a", G) + dump("b", F2) + dump("b", G) + dump("c", F2)
    assert rows(pass_log(tmp_path, log.replace("\n", line_end))) == [
        ("a", "@f", True, None),
        ("a", "@g", True, None),
        ("b", "@f", True, 1),
        ("b", "@g", False, 2),
        ("c", "@f", False, 3),
    ]


def test_dumps_larger_than_the_window_are_searched_and_compared_whole(tmp_path, monkeypatch):
    for module in (mapping, mlir_dumps):
        monkeypatch.setattr(module, "WINDOW_BYTES", 7)
    log = dump("a", F2) + dump("b", F2) + dump("c", F2.replace("return", "retURN"))
    assert [changed for _, _, changed, _ in rows(pass_log(tmp_path, log))] == [True, False, True]


def test_aliases_of_several_lines_are_part_of_the_dump(tmp_path):
    text = "#c = #util.composite<8xi8, [\n    dense<1> : tensor<2xi32>,\n]>\n\nmodule {\n}\n"
    capture = pass_log(tmp_path, dump("a", text))
    assert (capture.snapshot(1).scope, capture.snapshot_text(1)) == ("", text)


def test_diagnostics_between_dumps_are_not_ir(tmp_path):
    said = (
        "a.mlir:3:5: warning: odd\na.mlir:4:7: error: 'toy.print' op is wrong\n  toy.print\n  ^\n"
    )
    capture = pass_log(tmp_path, dump("a", F) + said + dump("b", F2, failed=" Failed") + "bye\n")
    assert [capture.snapshot_text(index) for index in (1, 2)] == [F, F2]
    assert [d.severity for d in capture.diagnostics()] == ["warning", "error"]
    failure = capture.failure
    assert (failure.pass_name, str(failure.origins[0])) == ("b", "a.mlir:4:7")


def test_a_crash_is_put_down_to_the_pass_that_had_begun(tmp_path):
    log = dump("a", F, "Before") + dump("b", F, "Before") + "LLVM ERROR: out of luck\n"
    failure = pass_log(tmp_path, log).failure
    assert failure.pass_name == "b"
    assert "out of luck" in failure.message


@pytest.mark.parametrize(
    "message, blamed", [("function 'f' is wrong", "b"), ("@g is wrong", "c"), ("wrong", None)]
)
def test_an_error_among_threads_is_put_down_to_the_pass_on_its_function(tmp_path, message, blamed):
    order = [("a", F), ("a", G), ("b", F), ("b", G), ("c", G)]
    log = "".join(dump(name, text, "Before") for name, text in order)
    assert pass_log(tmp_path, f"{log}a.mlir:1:1: error: {message}\n").failure.pass_name == blamed


def test_a_log_that_is_cut_keeps_what_it_has(tmp_path):
    capture = pass_log(tmp_path, dump("a", F) + dump("b", F2)[:-20])
    assert capture.snapshot_text(2) == F2[:-19]
    assert capture.failure is None


@pytest.mark.parametrize("name", ["layer_norm", "slice_to_end"])
def test_every_header_of_a_real_log_is_a_snapshot(tmp_path, name):
    text = log_text(name)
    flags = re.findall(r"IR Dump After .*?(?:: | \()([a-z][\w-]+)[{ )]", text)
    assert len(flags) == text.count("IR Dump")
    assert [snapshot.name for snapshot in pass_log(tmp_path, text).snapshots()] == flags


def test_the_first_snapshot_can_be_read_before_the_last_is_found(tmp_path):
    (log := tmp_path / "log").write_text(dump("a", F) * 1000)
    writer, seen = new_writer(tmp_path, "pass-log"), []
    flush = writer.flush

    def look():
        flush()
        with Capture.open(writer.path, live=True) as reader:
            seen.append((len(reader.snapshots()), reader.snapshot_text(1)))

    writer.flush = look
    importer.import_pass_log(log, writer)
    assert (seen[0], seen[-1]) == ((1, F), (1000, F))


def test_a_tree_directory_is_read_in_the_order_of_the_passes(tmp_path):
    flags = (*CPU, *AFTER_CHANGE, "--mlir-disable-threading")
    streamed = pass_log(tmp_path, iree_log("shape_assert", *flags))
    iree_log("shape_assert", *flags, f"--mlir-print-ir-tree-dir={tmp_path / 'tree'}")
    tree = pass_log(tmp_path, tmp_path / "tree")
    # Sibling functions have no order among themselves.
    for scope in ("@main", "main_dispatch_0"):
        ours, theirs = (
            [row[:3] for row in rows(capture) if not row[1] or row[1].startswith(scope)]
            for capture in (tree, streamed)
        )
        assert ours == theirs
    assert "main_dispatch_0" in {snapshot.parent_scope for snapshot in streamed.snapshots()}


def test_the_log_of_another_tool_and_pipeline(tmp_path):
    program = "func.func @f(%a: i32) -> i32 {\n %0 = arith.subi %a, %a : i32\n return %0 : i32\n}"
    passes = "--pass-pipeline=builtin.module(func.func(cse,canonicalize),symbol-dce)"
    command = [tool("iree-opt"), passes, "--mlir-print-ir-after-all", "--mlir-print-op-generic"]
    log = subprocess.run(command, input=program, capture_output=True, text=True).stderr
    found = [row[:3] for row in rows(pass_log(tmp_path, log)) if "adaptor" not in row[0]]
    assert found == [("cse", "@f", True), ("canonicalize", "@f", True), ("symbol-dce", "", True)]


def test_an_error_with_no_dump_gives_the_op_that_it_quotes(tmp_path):
    quoted = '"func.func"() <{sym_name = "f"}> ({\n  "toy.bad"() : () -> ()\n}) : () -> ()\n'
    said = f"a.mlir:1:1: error: bad\na.mlir:1:1: note: see current operation: \n{quoted}done\n"
    capture = terminal_text(tmp_path, said)
    assert (capture.snapshot_text(1), capture.failure.message) == (quoted, "bad")


@pytest.mark.parametrize("name", ["layer_norm", "slice_to_end", "big_tiles"])
def test_damaged_logs_are_read_and_analysed(tmp_path, name):
    parts = re.split(r"(?=// -----// IR Dump)", log_text(name))
    telling = re.compile(r"alloc|9223372|-1 : i32|stream\.cmd|error:")
    parts = [part for part in parts if telling.search(part) and len(part) < 30_000]
    opened = 0
    for seed in range(FUZZ_ROUNDS):
        chance = random.Random(seed)
        chosen = sorted(chance.sample(range(len(parts)), min(6, len(parts))))
        data = mutated("".join(parts[index] for index in chosen).encode(), chance)
        with pass_log(tmp_path, data) as capture:
            assert len(capture.snapshots()) <= data.count(b"IR Dump")
            for analyse in (find_all, memory, fence_graph, launches):
                analyse(capture)
            opened += bool(capture.snapshots())
    assert opened > FUZZ_ROUNDS // 2
