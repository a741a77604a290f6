"""Each change shows under the pass that made it, whichever side of the passes a log dumps."""

import json
import subprocess
from functools import cache

import pytest

from irscope.capture.reader import Capture
from irscope.ir.skeleton.diff import diff
from irscope.ui.models.passes import Snapshots
from tests.analysis.captures import pass_log
from tests.support import tool

PROGRAM = """
func.func private @unused() {
  return
}
func.func @f(%a: index) -> index {
  %0 = affine.apply affine_map<()[s0] -> (s0 mod 7)>()[%a]
  %1 = arith.muli %0, %0 : index
  %2 = arith.muli %0, %0 : index
  %3 = arith.addi %1, %2 : index
  return %3 : index
}
func.func @g(%a: i32) -> i32 {
  %0 = arith.subi %a, %a : i32
  return %0 : i32
}
"""
PIPELINE = "builtin.module(strip-debuginfo,symbol-dce,func.func(cse,canonicalize),cse,symbol-dce)"
CHANGES = {
    ("symbol-dce", ""): ["-func.func", "-return", "-}"],
    ("cse", "@f"): ["-arith.muli", "-arith.addi", "+arith.addi"],
    ("canonicalize", "@g"): ["-arith.subi", "+arith.constant"],
}


@cache
def log(*whens):
    flags = [f"--mlir-print-ir-{when}-all" for when in whens]
    command = [tool("iree-opt"), f"--pass-pipeline={PIPELINE}", "--mlir-disable-threading", *flags]
    return subprocess.run(command, input=PROGRAM, capture_output=True, text=True, check=True).stderr


def changed_ops(rows):
    signs = {"removed": "-", "added": "+"}
    code = (row for row in rows if row.kind != "same" and row.text[:1] != "#")
    return [signs[row.kind] + row.text.split(" = ")[-1].split()[0] for row in code]


@pytest.mark.parametrize("whens", [("before",), ("after",), ("before", "after")])
def test_each_pass_shows_its_own_change_and_no_other(tmp_path, whens):
    capture = pass_log(tmp_path, log(*whens))
    found = {}
    # What preceded the first dump is not known.
    for snapshot in capture.snapshots()[1:]:
        new, old = Snapshots(capture).readers(snapshot, diffing=True)
        if ops := changed_ops(diff(old().lines, new().lines).rows):
            assert snapshot.changed is not False
            assert found.setdefault((snapshot.name, snapshot.scope), ops) is ops
    assert found == CHANGES


def dumps_before(*passes):
    header = "// -----// IR Dump Before Pass ({}) //----- //\n"
    return "".join(f"{header.format(name)}module {{\n  {op}\n}}\n\n" for name, op in passes)


def test_the_commands_name_the_pass_that_ran_before_the_dump(irscope, tmp_path):
    text = dumps_before(("idle", "a.old"), ("maker", "a.old"), ("last", "a.new"))
    (path := tmp_path / "before.log").write_text(text)

    def passes(*flags):
        return json.loads(irscope("passes", path, "--json", *flags).out)["passes"]

    assert [each["changed"] for each in passes()] == [False, True, None]
    (made,) = passes("--diff=2")
    assert (made["name"], made["diff"].split("\n")[2:4]) == ("maker", ["-  a.old", "+  a.new"])
    assert passes("--grep=a.new")[0]["name"] == "maker"
    assert irscope("passes", path, "--diff=3").status == 2


def test_a_capture_of_the_first_release_has_its_marks_moved(tmp_path):
    capture = pass_log(tmp_path, dumps_before(("a", "a.old"), ("b", "a.old"), ("c", "a.new")))
    for statement in (
        "UPDATE snapshots SET changed = text_of IS NULL",
        "DROP TABLE remarks",
        'CREATE TABLE remarks ("index", rule, message, origins, pass_name)',
        "COMMIT",
    ):
        capture.query(statement)
    with Capture.open(capture.path, live=True) as old:
        assert [snapshot.changed for snapshot in old.snapshots()] == [False, True, None]
