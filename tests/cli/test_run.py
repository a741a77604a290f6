"""`run`, `compile`, `benchmark` and `disasm`, and the options that all commands share."""

import json

import numpy as np
import pytest

from tests.support import CORPUS, FAULTS, LOGS, Case

TWO_FUNCTIONS = """\
func.func @main(%x: tensor<2x2xf32>, %n: i32) -> (tensor<2x2xf32>, i32) {
  %y = arith.addf %x, %x : tensor<2x2xf32>
  %m = arith.muli %n, %n : i32
  return %y, %m : tensor<2x2xf32>, i32
}
func.func @negate(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
"""
INPUTS = ("--input", "2x2xf32=1,2,3,4", "--input", "-3")
PRINTED = "2x2xf32=[2 4][6 8]\ni32=9\n"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(TWO_FUNCTIONS)
    return "m.mlir"


def test_every_kind_of_program_gives_the_same_results(irscope, model):
    assert irscope("run", model, *INPUTS) == (0, PRINTED, "")
    assert irscope("run", "-", *INPUTS, stdin=TWO_FUNCTIONS.encode()).out == PRINTED
    assert irscope("compile", model, "-o", "m.vmfb") == (0, "", "")
    assert irscope("run", "m.vmfb", *INPUTS, "--no-cache").out == PRINTED
    assert irscope("record", model, *INPUTS, "-o", "m.irscope").status == 0
    assert irscope("run", "m.irscope") == (0, PRINTED, "")
    assert "--input is ignored" in irscope("run", "m.irscope", *INPUTS).err
    assert "--sanitize is ignored" in irscope("run", "m.vmfb", *INPUTS, "--sanitize").err
    listings = {irscope("disasm", file).out for file in (model, "m.vmfb", "m.irscope")}
    assert len(listings) == 1 and "vm.mul.i32" in listings.pop()
    assert "ret" in irscope("disasm", "m.irscope", "--kernel", "negate").out


def test_a_command_line_of_irees_can_be_pasted(irscope, model, tmp_path):
    irscope("compile", model, "-o", "m.vmfb")
    (tmp_path / "flags").write_text('# inputs\n--input="2x2xf32=[1 2][3 4]"  # x\n\n--input=-3\n')
    line = ["--module=m.vmfb", "--device=local-task", "--flagfile=flags", "--function=module.main"]
    line += ["--expected_output=2x2xf32=2,4,6,8", "--expected_output=i32=9"]
    line += ["--print_statistics=true", "--trace_execution=true", "--task_topology_group_count=1"]
    status, out, err = irscope("run", *line)
    assert (status, out) == (0, PRINTED)
    assert "hal.command_buffer.dispatch" in err and "cpu: peak" in err
    assert irscope("trace", *line).out.endswith("result1 = i32=9\n")


def test_results_are_saved_and_compared(irscope, model):
    negate = ("run", model, "--function", "negate", "--input", "3xf32=1,2,3")
    assert irscope(*negate, "--output", "@y.npy") == (0, "", "")
    np.testing.assert_array_equal(np.load("y.npy"), np.float32([-1, -2, -3]), strict=True)
    assert irscope(*negate, "--expected-output", "@y.npy").status == 0
    off = (*negate, "--expected-output", "3xf32=-1,-2.01,-3")
    status, _, err = irscope(*off)
    assert status == 1 and "1 of 3 elements" in err and "[1]" in err
    assert irscope(*off, "--atol", "0.02").status == irscope(*off, "--rtol", "0.01").status == 0
    assert irscope(*negate, "--expected-output", "3xf32=-1,nan,-3", "--atol", "9").status == 1
    assert irscope(*negate, "--expected-output", "1x3xf32=-1,-2,-3").status == 1


def test_example_inputs_are_seeded_and_announced(irscope, model):
    first, second = (irscope("run", model, "--function", "negate") for _ in range(2))
    assert first == second and first.out.startswith("8xf32=") and "example inputs" in first.err


def test_compile_writes_ir_and_kernels(irscope, model, tmp_path):
    assert "flow.dispatch" in irscope("compile", model, "--compile-to", "flow").out
    assert irscope("compile", model, "--dump-kernels", "kernels").status == 0
    assert {path.suffix for path in (tmp_path / "kernels").iterdir()} == {".ll", ".s"}


def test_benchmark_counts_its_calls(irscope, model):
    figures = json.loads(irscope("benchmark", model, *INPUTS, "--calls", 7, "--json").out)
    assert figures["calls"] == 7 and 0 < figures["min_ms"] <= figures["median_ms"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--input", "2x2xf32=1"], 2, ["m.mlir:1:", "takes 2 inputs", "--input 2x2xf32=1 --input"]),
        (["--input", "4xf32=1", "--input", "1"], 2, ["m.mlir:1:", "must be tensor<2x2xf32>"]),
        (["--input", "2x2xf32=1,2", "--input", "1"], 2, ["has 2 elements"]),
        (["--input", "@absent.npy", "--input", "1"], 2, ["absent.npy"]),
        (["--function", "negat"], 2, ["no function 'negat'", "--function with negate"]),
        (["--device", "cudda"], 2, ["cuda"]),
        (["--target", "sm_80", "--device", "cpu"], 2, ["cannot run code for"]),
        (["--skip-pass", "cze"], 2, ["did you mean 'cse'"]),
        (["--tile", "big"], 2, ["64,64,32"]),
        (["--compiler=irscope", "--iree-opt-level=O3"], 2, ["--compiler iree"]),
        (["--flagfile", "absent"], 2, ["cannot read the flag file"]),
        (["--inptu", "1"], 2, ["--input"]),
        ([*INPUTS, "--output", "@no/folder.npy"], 2, ["cannot write no/folder.npy"]),
    ],
)
def test_wrong_usage_is_explained(irscope, model, words, status, said):
    outcome = irscope("run", model, *words)
    assert outcome.status == status
    assert [part for part in said if part not in outcome.err] == []


@pytest.mark.parametrize("command", ["run", "trace"])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("%n, %n : i32", "%n %n : i32", ["m.mlir:3:", "expected ','"]),
        ("arith.negf", "arith.negff", ["m.mlir:7:", "arith.negf"]),
        ("%x, %x :", "%x, %z :", ["m.mlir:2:", "%z"]),
    ],
)
def test_a_mistake_in_the_program_is_placed(irscope, model, tmp_path, command, old, new, said):
    (tmp_path / model).write_text(TWO_FUNCTIONS.replace(old, new))
    status, out, err = irscope(command, model, *INPUTS)
    assert (status, out, err.count("error:")) == (1, "", 1)
    assert [part for part in said if part not in err] == []


def test_a_token_outside_the_vocabulary_gives_the_assertion_and_its_line(irscope, tmp_path):
    source, folder = Case("bert_tiny").path("linalg"), CORPUS / "bert_tiny"
    tokens = np.load(folder / "in_0.npy")
    tokens.flat[3] = 1_000_000
    np.save(tmp_path / "ids.npy", tokens)
    inputs = (f"--input=@{tmp_path}/ids.npy", f"--input=@{folder}/in_1.npy")
    status, _, err = irscope("run", source, *inputs)
    line = source.read_text().split("\n")[int(err.partition("linalg.mlir:")[2].split(":")[0]) - 1]
    assert status == 1 and "cf.assert" in line and line.split('"')[1] in err


def test_a_failure_costs_no_existing_output(irscope, model, tmp_path):
    (tmp_path / "broken.mlir").write_text("func.func @main( {")
    (old := tmp_path / "out").write_text("old")
    assert irscope("compile", "broken.mlir", "-o", old).status == 1
    assert irscope("record", model, "--function", "absent", "-o", old).status == 2
    assert irscope("trace", model, "--function", "absent", "-o", old).status == 2
    assert old.read_text() == "old"
    for command in ("compile", "record", "trace"):
        assert irscope(command, model, "-o", model).status == 2
    assert (tmp_path / model).read_text() == TWO_FUNCTIONS


def test_a_command_names_the_kinds_of_file_that_it_needs(irscope):
    log, module = LOGS / "shape_assert.iree-3.4.trace.log", LOGS / "shape_assert.iree-3.4.vmfb"
    passes = LOGS / "slice_to_end.iree-3.14.passes.log.xz"
    for words, said in {
        ("run", log): "is a trace log; run needs MLIR text, a .vmfb module or a capture",
        ("compile", module, "-o", "-"): "compile needs MLIR text",
        ("trace", passes): "is a pass log; trace needs",
        ("run", CORPUS / "bert_tiny/in_0.npy"): "--input @FILE",
        ("run", FAULTS / "huge_alocation.mlir"): "huge_allocation.mlir?",
        ("run", FAULTS): "is a directory",
        ("run", "-"): "<stdin> is empty",
        ("tui", module): "needs a terminal",
        ("rnu", module): "did you mean run?",
    }.items():
        status, _, err = irscope(*words)
        assert status == 2 and said in err, words
