"""Command lines of IREE's tools, run as bug reports have them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import irscope as api
from irscope.importers.dialects.signatures import function_types
from tests.support import tool

REPORTS = Path(__file__).parents[1] / "data" / "reports"
INPUTS = ("--input=6xf32=5", "--input=6xf32=2")
CPU = ("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")

LIBRARY = """module @lib {
  util.global private mutable @total = dense<[1.0, 2.0]> : tensor<2xf32>
  func.func @add(%x: tensor<2xf32>) -> tensor<2xf32> {
    %old = util.global.load @total : tensor<2xf32>
    %new = arith.addf %old, %x : tensor<2xf32>
    util.global.store %new, @total : tensor<2xf32>
    return %new : tensor<2xf32>
  }
}"""
CALLER = """module @app {
  func.func private @lib.add(tensor<2xf32>) -> tensor<2xf32>
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %first = call @lib.add(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %second = call @lib.add(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %product = arith.mulf %first, %second : tensor<2xf32>
    return %product : tensor<2xf32>
  }
}"""


@pytest.fixture
def case(tmp_path, monkeypatch):
    def enter(name):
        monkeypatch.chdir(shutil.copytree(REPORTS / name, tmp_path / name))

    return enter


def compiled(source, name):
    command = [tool("iree-compile"), "-", *CPU, "-o", name]
    subprocess.run(command, input=source.encode(), check=True)
    return f"--module={name}"


def rules(outcome):
    return [finding["rule"] for finding in json.loads(outcome.out)["findings"]]


@pytest.mark.parametrize("device", ["hip://0", "amdgpu", "rocm://GPU-00ff"])
def test_a_device_that_irscope_lacks_falls_to_sim(irscope, case, device):
    case("pasted_command_line")
    line = ["iree-run-module", "--module=m.vmfb", f"--device={device}", *INPUTS]
    checked = irscope(*line, "--json")
    assert (checked.status, rules(checked)) == (0, []) and "device sim" in checked.err
    for command in ("run", "benchmark"):
        refused = irscope(command, *line)
        assert (refused.status, refused.out) == (2, "") and device in refused.err


@pytest.mark.parametrize("device", ["metal", "cuda://99", "local-task"])
def test_sim_does_not_hide_a_module_on_the_wrong_device(irscope, case, device):
    case("pasted_command_line")
    outcome = irscope("iree-run-module", "m.vmfb", f"--device={device}", *INPUTS, "--json")
    assert (outcome.status, rules(outcome)) == (1, ["device-mismatch"])


def test_a_compile_writes_none_of_its_outputs(irscope, case):
    case("pasted_command_line")
    Path("out.vmfb").write_text("kept")
    outcome = irscope(
        *(tool("iree-compile"), "m.mlir", "--iree-hal-target-device=hip", "-o", "out.vmfb"),
        *("--iree-hip-target=gfx942", "--iree-hal-dump-executable-files-to=dumps", "--json"),
    )
    assert (outcome.status, rules(outcome)) == (0, [])
    assert "compilation" in json.loads(outcome.out)["checked"] and "rocm-hsaco-fb" in outcome.err
    assert sorted(path.name for path in Path().iterdir()) == ["m.mlir", "m.vmfb", "out.vmfb"]
    assert Path("out.vmfb").read_text() == "kept"


def test_run_mlir_reads_stdin_and_prints_what_it_would_save(irscope, case):
    case("pasted_command_line")
    line = ["iree-run-mlir", "-", "--Xcompiler,iree-hal-target-backends=dylib-llvm-aot", *INPUTS]
    source = Path("m.mlir").read_bytes()
    outcome = irscope("run", *line, "--driver=dylib", "--output=@y.npy", stdin=source)
    assert (outcome.status, outcome.out) == (0, "6xf32=3 3 3 3 3 3\n")
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    "device, expected, found, is_checked",
    [("cpu", 3, [], True), ("cpu", 4, ["unexpected-result"], True), ("hip", 4, [], False)],
)
def test_check_holds_results_to_expected_outputs(
    irscope, case, device, expected, found, is_checked
):
    case("pasted_command_line")
    wanted = f"--expected_output=6xf32={expected}"
    outcome = irscope("check", "m.mlir", f"--device={device}", *INPUTS, wanted, "--json")
    assert (outcome.status, rules(outcome)) == (len(found), found)
    assert ("expected outputs" in json.loads(outcome.out)["checked"]) == is_checked


def test_modules_are_linked_as_iree_links_them(irscope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library, caller = compiled(LIBRARY, "lib.vmfb"), compiled(CALLER, "app.vmfb")
    line = ["iree-run-module", library, caller, "--function=main", "--input=2xf32=10"]
    theirs = subprocess.run([tool(line[0]), *line[1:]], capture_output=True, text=True, check=True)
    assert irscope("run", *line).out == "2xf32=231 264\n" and "2xf32=231 264" in theirs.stdout
    checked = irscope(*line, "--json")
    assert (checked.status, rules(checked)) == (0, [])
    for modules, named in [
        ([caller], "lib.add"),
        ([caller, library], "given before lib"),
        (["--module=custom.so@create", caller], "native module"),
        (["--module=gone.vmfb", caller], "gone.vmfb"),
    ]:
        refused = irscope("run", "iree-run-module", *modules)
        assert refused.status == 2 and named in refused.err


def test_the_api_and_the_console_take_a_line(case):
    case("pasted_command_line")
    line = "iree-run-module --module=m.vmfb --device=hip://0 --input=6xf32 --input=6xf32"
    with api.open(line) as debugger:
        assert debugger.run() == "finished"
        debugger.execute("open m.mlir --input=6xf32=5 --input=6xf32=2")
        assert debugger.resume() == "finished" and debugger.results[0].tolist() == [3] * 6
        debugger.execute(line)
        assert debugger.resume() == "finished" and "m.vmfb" in repr(debugger)


@pytest.mark.parametrize("compiler", ["irscope", "iree"])
def test_an_asynchronous_entry_point_is_compiled_and_run(irscope, case, compiler):
    case("async_abi_program")
    checked = irscope("check", "m.mlir", "--compiler", compiler, "--json")
    assert (checked.status, rules(checked)) == (0, [])
    assert "values" in json.loads(checked.out)["checked"]
    inputs = ["--input=4xf32=1,2,3,4", "--input=(null)", "--input=(null)"]
    assert irscope("run", "m.mlir", "--compiler", compiler, *inputs).out == "4xf32=2 4 6 8\n"


def test_the_last_two_tensors_of_an_asynchronous_function_are_no_fences(irscope, case):
    case("async_abi_program")
    text = Path("m.mlir").read_text().replace("%wait:", "%other: !hal.buffer_view, %wait:")
    other = "%w = hal.tensor.import wait(%wait) => %other : !hal.buffer_view -> tensor<4xf32>"
    Path("m.mlir").write_text(
        text.replace("%y = arith.addf %x, %x", f"{other}\n%y = arith.addf %x, %w")
    )
    assert irscope("run", "m.mlir", "--input=4xf32=1", "--input=4xf32=2").out == "4xf32=3 3 3 3\n"


def test_a_torch_function_gets_examples_from_its_source_or_its_module(irscope, case):
    case("multiline_signature")
    from_source = irscope("run", "m.mlir", "--compiler", "iree", "--", *CPU)
    from_module = irscope("run", compiled(Path("m.mlir").read_text(), "m.vmfb"))
    assert from_source.out.startswith("4x16xf32=") and from_module.out == from_source.out


@pytest.mark.parametrize(
    "source",
    [
        """!t = !torch.vtensor<[?, 4],si64>
        func.func @f(  // the (first) argument
            %a: !t {torch.name = "a, b"} loc("x"),
            %n: !torch.int
        ) -> (!t) {
          return %a : !t
        }""",
        """"func.func"() <{function_type = (!torch.vtensor<[?,4],si64>, !torch.int) -> (), \
sym_name = "f"}> ({
        ^bb0(%a: !torch.vtensor<[?,4],si64>, %n: !torch.int):
          "func.return"() : () -> ()
        }) : () -> ()""",
        """util.func public @f(
            %a: !hal.buffer_view,
            %n: i64) {
          %d = hal.buffer_view.dim<%a : !hal.buffer_view>[0] : index
          %x = hal.tensor.import %a "x" : !hal.buffer_view -> tensor<?x4xi64> as tensor<?xi8>{%d}
          util.return
        }""",
        """"util.func"() <{function_type = (!hal.buffer_view, i64) -> (), sym_name = "f"}> ({
        ^bb0(%a: !hal.buffer_view, %n: i64):
          %x = "hal.tensor.import"(%a, %n) <{target_encoding = tensor<?x4xi64>}> : () -> ()
        }) : () -> ()""",
    ],
)
def test_any_signature_gives_its_types(source):
    assert function_types(source.encode())["f"].inputs == ["tensor<?x4xi64>", "i64"]


def test_weights_may_be_gguf(irscope, case):
    case("gguf_parameters")
    outcome = irscope("run", "m.mlir", "--parameters=model=w.gguf", "--input=4xf32=10")
    assert (outcome.status, outcome.out) == (0, "4xf32=10 20 30 40\n")
