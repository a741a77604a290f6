"""`--compiler iree`."""

import threading
import time

import pytest

from irscope.capture.records import Snapshot
from irscope.debugger.session import Session
from irscope.driver.iree_compiler.builds import iree_build
from irscope.driver.iree_compiler.command import iree_command
from irscope.driver.iree_compiler.origins import Tagger
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.support.errors import UsageError
from irscope.targets import find_target
from tests.analysis.captures import finding_of, log_text, new_writer, recorded, rules
from tests.support import CORPUS, FAULTS, run_tool, tool


def with_iree(program, *inputs, **options):
    tool("iree-compile")
    return recorded(program, *inputs, compiler="iree", **options)


def stand_in(tmp_path, ending):
    """A compiler that dumps one pass and then does something else."""
    path = tmp_path / "iree-compile"
    path.write_text(
        "#!/bin/sh\n"
        'for a; do case $a in --mlir-print-ir-tree-dir=*) d="${a#*=}/module";; esac; done\n'
        'mkdir -p "$d"\n'
        "printf '// -----// IR Dump After A (first) //----- //\\nmodule {\\n}\\n\\n'"
        ' > "$d/0_first.mlir"\n' + ending
    )
    path.chmod(0o755)
    return path


def test_a_wait_that_never_ends_is_a_deadlock_and_not_a_hang():
    with with_iree("fence_never_signalled") as capture:
        finding, _ = finding_of(capture, "deadlock")
    assert "%forgotten" in finding.message
    assert finding.origins[0].line == 10


def test_an_await_of_90_fences_runs_and_is_flagged():
    with with_iree("await_90_fences") as capture:
        assert [result.text for result in capture.results()] == ["i32=0"]
        assert rules(capture) == ["wide-fence-join"]
        assert "90 from hal.fence.create" in finding_of(capture, "wide-fence-join")[1]


@pytest.mark.slow
def test_the_softmax_of_phi_is_explained_as_an_unbounded_stack_buffer():
    program = CORPUS / "phi_tiny/torch.mlir"
    with with_iree(program) as capture:
        finding, _ = finding_of(capture, "unbounded-stack-allocation")
    assert "softmax" in finding.kernel
    assert "no upper bound" in finding.message
    assert "torch.aten.softmax" in program.read_text().split("\n")[finding.origins[0].line - 1]


def test_a_failed_compile_leads_to_the_pass_that_made_the_op():
    with with_iree("softmax_outs_aliases_input") as capture:
        finding, _ = finding_of(capture, "compile-failed")
        snapshot = capture.snapshot(finding.snapshot)
    assert finding.pass_name == snapshot.name == "iree-codegen-iree-comprehensive-bufferize"
    assert finding.message.startswith("iree-codegen-verify-workgroup-distribution failed")
    assert finding.origins[0].line == 7


def test_watching_the_passes_does_not_change_the_module(tmp_path):
    path, host = FAULTS / "shape_assert.mlir", find_target("host")
    options = Options(compiler="iree", compiler_arguments=("--iree-opt-level=O1",))
    _, *flags = iree_command(options, host)
    run_tool("iree-compile", *flags, path, "-o", tmp_path / "plain.vmfb")
    writer, file = new_writer(tmp_path, "mlir"), InputFile(str(path), path, "mlir")
    command = iree_command(options, host)
    watched = iree_build(command, file, host, tmp_path, "passes", cache=False, writer=writer)
    assert watched.module == (tmp_path / "plain.vmfb").read_bytes()
    assert writer.capture.count(Snapshot) > 50


def test_a_torch_program_gets_its_signature_and_its_source_lines(tmp_path):
    type = "!torch.vtensor<[2,?],si32>"
    (program := tmp_path / "double.mlir").write_text(
        f"func.func @main(%x: {type}) -> {type} {{\n"
        f'  %0 = torch.aten.mul.Tensor %x, %x : {type}, {type} -> {type} loc("square")\n'
        f"  return %0 : {type}\n}}\n"
    )
    with with_iree(program) as capture:
        assert capture.program.signature == "@main(tensor<2x?xi32>)"
        assert capture.results()[0].data == capture.inputs()[0].data
        (dispatch,) = capture.dispatches()
    assert (dispatch.origins[0].line, dispatch.origins[0].layer) == (2, "square")


def test_a_long_signature_with_locations_compiles(tmp_path):
    arguments = ", ".join(f'%x{n}: tensor<4xf32> loc("argument {n}")' for n in range(100))
    results = ", ".join(['tensor<4xf32> {jax.result_info = "result"}'] * 20)
    returned = f"{', '.join(['%x0'] * 20)} : {', '.join(['tensor<4xf32>'] * 20)}"
    text = f'func.func @main({arguments}) -> ({results}) {{\n  return {returned} loc("end")\n}}\n'
    (path := tmp_path / "long.mlir").write_text(text)
    Tagger(InputFile("long.mlir", path, "mlir")).write_copy(copy := tmp_path / "copy.mlir")
    run_tool("iree-compile", copy, "--compile-to=input")


def test_a_crash_of_the_compiler_keeps_its_passes(tmp_path):
    compiler = stand_in(tmp_path, "kill -SEGV $$\n")
    with recorded("shape_assert", compiler="iree", iree_compile=compiler) as capture:
        assert [snapshot.name for snapshot in capture.snapshots()] == ["parse", "first"]
        _, text = finding_of(capture, "compile-failed")
    assert "SIGSEGV" in text
    assert "the last pass to finish was first" in text


def test_passes_show_as_they_come_and_an_interrupt_keeps_them(tmp_path):
    compiler = stand_in(tmp_path, "exec sleep 300\n")
    options = Options(compiler="iree", iree_compile=compiler)
    with Session(FAULTS / "shape_assert.mlir", options) as session:

        def interrupt_at_the_first_pass():
            deadline = time.monotonic() + 60
            while session.capture.count(Snapshot) < 2 and time.monotonic() < deadline:
                time.sleep(0.05)
            session.interrupt()

        threading.Thread(target=interrupt_at_the_first_pass).start()
        assert session.resume().reason == "interrupted"
        assert session.capture.snapshot_text(2) == "module {\n}\n"


def test_options_of_our_own_compiler_are_refused():
    with pytest.raises(UsageError, match="--skip-pass is an option of irscope's own"):
        iree_command(Options(compiler="iree", skip_passes=("cse",)), find_target("host"))


@pytest.mark.parametrize("theirs", ["", "/their/build"])
def test_the_compiler_gets_the_users_python_path_and_not_ours(tmp_path, monkeypatch, theirs):
    monkeypatch.setenv("PYTHONPATH", theirs)
    compiler = stand_in(tmp_path, 'echo "m:1:1: error: path is <$PYTHONPATH>"; exit 1')
    with recorded("shape_assert", compiler="iree", iree_compile=compiler) as capture:
        assert capture.failure.message.startswith(f"path is <{theirs}>")


def test_a_release_that_dumps_only_to_stderr(tmp_path):
    (log := tmp_path / "said").write_text(log_text("layer_norm"))
    refusal = "echo \"Unknown command line argument '$a'\"; exit 1"
    (compiler := tmp_path / "old").write_text(
        f"#!/bin/sh\nfor a; do case $a in *tree-dir*) {refusal};; esac; done\ncat {log}; exit 1"
    )
    compiler.chmod(0o755)
    with recorded("layer_norm", compiler="iree", iree_compile=compiler) as capture:
        assert rules(capture) == ["unbounded-stack-allocation", "compile-failed"]
