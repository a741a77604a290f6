"""When a compiler refuses an op, the finding names the pass that made it."""

import json
import lzma
import random
import re
import shutil
import textwrap

import pytest

from irscope.analysis.findings import find_all
from irscope.support.errors import IrscopeError
from tests.analysis.captures import finding_of, log_text, mutated, pass_log
from tests.support import ROOT, tool

REPORTS, REFUSED = ROOT / "tests/data/reports", ROOT / "tests/data/refused"
FUSED_GEMM = REPORTS / "legalization_restated/m.mlir"
VECTORS = lzma.decompress(
    (REPORTS / "verifier_blamed/m.iree-3.11.passes.log.xz").read_bytes()
).decode()
VECTORIZATION = "iree-codegen-generic-vectorization"


@pytest.fixture
def with_iree(irscope):
    """The `compile-failed` finding of a program, as JSON."""

    def check(path, *flags):
        tool("iree-compile")
        status, out, _ = irscope("check", path, "--json", "--compiler=iree", "--", *flags)
        (found,) = [it for it in json.loads(out)["findings"] if it["rule"] == "compile-failed"]
        assert status == 1
        return found

    return check


def failure_in(tmp_path, text):
    return finding_of(pass_log(tmp_path, text), "compile-failed")


def test_a_large_vector_is_blamed_on_its_maker_with_the_op_and_the_tile(tmp_path):
    capture = pass_log(tmp_path, VECTORS)
    found, text = finding_of(capture, "compile-failed")
    assert found.pass_name == VECTORIZATION
    line = capture.snapshot_text(found.snapshot).split("\n")[found.line]
    assert "vector.transfer_read" in line and "vector<5120x16xf32>" in line
    assert "linalg.pack" in text and "vector_common_parallel = [0, 1]" in text
    assert "iree-llvmcpu-verify-vector-size-legality" in found.message


@pytest.mark.parametrize(
    ("change", "maker"),
    [
        (lambda log: log.replace(VECTORIZATION, "verify-it"), "verify-it"),
        (lambda log: log.replace("\n", "\r\n"), VECTORIZATION),
        (lambda log: re.sub(r" loc\([^\n]*\)$", "", log, flags=re.MULTILINE), VECTORIZATION),
        (lambda log: log.replace("error:", "\x1b[1;31merror:\x1b[0m"), VECTORIZATION),
    ],
    ids=["renamed passes", "CRLF", "no locations", "colour"],
)
def test_what_should_not_matter(tmp_path, change, maker):
    assert failure_in(tmp_path, change(VECTORS))[0].pass_name == maker


@pytest.mark.parametrize("start", ["// -----// IR Dump After GenericVec", "m.mlir:2:8: error"])
def test_a_log_that_starts_too_late_blames_no_pass(tmp_path, start):
    found, text = failure_in(tmp_path, VECTORS[VECTORS.index(start) :])
    assert found.pass_name is None and "not known" in text


@pytest.mark.parametrize("name", ["oversized_tiles", "layer_norm"])
def test_a_limit_is_blamed_on_the_pass_that_its_own_finding_names(tmp_path, name):
    cause, *_, effect = [
        it for it in find_all(pass_log(tmp_path, log_text(name))) if it.severity == "error"
    ]
    assert effect.rule == "compile-failed" and effect.pass_name == cause.pass_name is not None
    assert not effect.message.startswith(cause.pass_name)


def test_a_write_outside_the_workgroups_is_blamed_on_bufferization(with_iree):
    found = with_iree(REFUSED / "write_outside_workgroups.mlir")
    assert found["pass"] == "iree-codegen-iree-comprehensive-bufferize"
    assert "iree-codegen-verify-workgroup-distribution" in found["message"]


def test_an_op_that_no_longer_verifies_is_blamed_on_the_pass_that_just_ran(with_iree):
    found = with_iree(REFUSED / "bitcast_of_f64.mlir")
    assert "demote-f64" in found["pass"] and "tensor<4xf64> to tensor<4xi64>" in found["message"]


def test_an_illegal_op_of_the_input_is_blamed_on_no_pass(with_iree):
    found = with_iree(REFUSED / "unconverted_input.mlir", "--iree-input-type=none")
    assert found["pass"] is None and "came with the input" in found["message"]


def test_a_failed_legalization_names_the_op_once_and_tries_our_compiler(with_iree):
    message = with_iree(FUSED_GEMM)["message"]
    assert message.count("onnx.FusedGemm") == 1 and "torch.operator" not in message
    assert "!torch.vtensor<[2,2],f32>" in message and "own compiler takes" in message


def test_a_plain_compile_names_the_op_once_too(irscope):
    tool("iree-compile")
    status, _, err = irscope("run", FUSED_GEMM, "--compiler=iree")
    assert status == 1 and err.count("onnx.FusedGemm") == 1 and "torch.operator" not in err


def test_our_compiler_may_refuse_it_too(with_iree, tmp_path):
    (path := tmp_path / "m.mlir").write_text(FUSED_GEMM.read_text().replace("FusedGemm", "Unheard"))
    assert "refuses the program too" in with_iree(path)["message"]


def test_an_error_alone_is_tried_only_if_its_source_lies_beside_it_unchanged(irscope, tmp_path):
    line = FUSED_GEMM.read_text().split("\n")[1]
    (log := tmp_path / "error.txt").write_text(
        "m.mlir:2:8: error: failed to legalize operation 'torch.operator' that was explicitly "
        f"marked illegal\n{line}\n       ^\n"
    )
    out = irscope("check", log).out
    assert out.count("onnx.FusedGemm") == 1 and "own compiler" not in out
    shutil.copy(FUSED_GEMM, tmp_path)
    assert "own compiler takes" in irscope("check", log).out
    (tmp_path / "m.mlir").write_text(FUSED_GEMM.read_text().replace("FusedGemm", "MatMul"))
    assert "own compiler" not in irscope("check", log).out


def test_a_case_that_a_pass_calls_unsupported_is_tried_too(irscope, tmp_path):
    line = "  %0 = math.exp %x : tensor<4xf32>"
    header = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {"
    (tmp_path / "m.mlir").write_text(f"{header}\n{line}\n  return %0 : tensor<4xf32>\n}}\n")
    error = f"m.mlir:2:8: error: 'math.exp' op this rank is not yet supported\n{line}\n       ^\n"
    (log := tmp_path / "error.txt").write_text(error)
    out = irscope("check", log).out
    assert "this rank is not yet supported" in out and "own compiler takes" in out


def log_of(*dumps, error="'x.bad' op is not to my taste"):
    """Each dump is a pass's name and the ops of `@f`. The last pass fails."""
    parts = []
    for name, *ops in dumps:
        is_last = name == dumps[-1][0]
        if is_last:
            parts.append(f'a.mlir:2:3: error: {error}\nnote: see current operation: "x.bad"() : ()')
        header = f"// -----// IR Dump After P{' Failed' if is_last else ''} ({name}) //----- //"
        body = "".join(f"  {op}\n" for op in ops)
        parts.append(f"{header}\nfunc.func @f() {{\n{body}  return\n}}\n")
    return "\n".join(parts)


HERE, THERE = ('%0 = x.bad : i32 loc("a.mlir":2:3)', '%1 = x.bad : i32 loc("a.mlir":7:3)')


@pytest.mark.parametrize(
    ("dumps", "maker"),
    [
        ([("a", THERE), ("b", THERE, HERE), ("c", HERE, THERE), ("d", HERE, THERE)], "b"),
        ([("a", HERE.replace("i32", "i64")), ("b", HERE), ("c", HERE)], "b"),
        ([("a",), ("b", HERE), ("c", HERE, "x.y")], "c"),
        ([("a",), ("b", HERE)], "b"),
        ([("a", HERE), ("b", HERE)], None),
    ],
    ids=["by location", "by type", "the pass changed the IR", "it made the op", "no dump lacks it"],
)  # fmt: skip
def test_an_unknown_verifier_is_known_by_changing_nothing(tmp_path, dumps, maker):
    assert failure_in(tmp_path, log_of(*dumps))[0].pass_name == maker


def test_an_op_that_was_only_hoisted_is_followed_to_its_maker(tmp_path):
    def dump(name, in_function, in_initializer):
        ending = " Failed" if name == "check" else ""
        return (
            f"// -----// IR Dump After P{ending} ({name}) //----- //\n"
            f"module {{\n  util.initializer {{\n    {in_initializer}\n  }}\n"
            f"  func.func @f() {{\n    {in_function}\n  }}\n}}\n\n"
        )

    error = "a.mlir:2:3: error: 'x.bad' op is not to my taste\n"
    log = dump("a", "x.y", "x.y") + dump("maker", HERE, "x.y") + dump("hoist", "x.y", HERE)
    assert failure_in(tmp_path, log + error + dump("check", "x.y", HERE))[0].pass_name == "maker"


def test_ops_that_cannot_be_told_apart_blame_no_pass(tmp_path):
    one, other = "%0 = x.bad {n = 1} : i32", "%1 = x.bad {n = 2} : i32"
    log = log_of(("a",), ("b", one), ("c", one, other), ("d", one, other))
    found, text = failure_in(tmp_path, log)
    assert found.pass_name is None and "--mlir-print-debuginfo" in text


def test_damaged_logs(tmp_path):
    tail = VECTORS[VECTORS.index("// -----// IR Dump After LLVMCPUTileToVec") :]
    tail = tail[: tail.index("// -----// IR Dump After LLVMCPULowerExec")].encode()
    blamed = 0
    for seed in range(25):
        try:
            findings = find_all(pass_log(tmp_path, mutated(tail, random.Random(seed))))
        except IrscopeError:
            continue
        blamed += any(finding.pass_name == VECTORIZATION for finding in findings)
    assert blamed >= 8


def test_an_op_is_followed_through_inlining(tmp_path):
    def dump(name, body, ending=""):
        return f"// -----// IR Dump After P{ending} ({name}) //----- //\n{body}\n\n"

    def function(name, op):
        return f"func.func @{name}() {{\n  {op}\n}}"

    def program(*functions):
        return "module {\n" + textwrap.indent("\n".join(functions), "  ") + "\n}"

    log = (
        dump("a", program(function("f", "call @g()"), function("g", "x.y")))
        + dump("maker", function("g", HERE))
        + dump("within-the-inliner", function("f", HERE))
        + "a.mlir:2:3: error: 'x.bad' op is not to my taste\n"
        + dump("check", function("f", HERE), " Failed")
    )
    assert failure_in(tmp_path, log)[0].pass_name == "maker"
