"""What pasted command lines mean, and how old flags are spelt for the compiler in use."""

import random
import shlex

import pytest

from irscope.driver import flags
from irscope.driver.iree_compiler.renamed_flags import respelt
from irscope.driver.options import Options
from irscope.support.errors import UsageError
from tests.support import tool

HIP = "--iree-hal-target-device=hip"
LINES = {
    f"iree-compile m.mlir {HIP} -o out.vmfb": f"m.mlir --compiler=iree -- {HIP}",
    "$ iree-compile -o=out.vmfb -iree-hal-target-device hip \\\n m.mlir 2> log.txt": (
        f"m.mlir --compiler=iree -- {HIP}"
    ),
    "/nowhere/bin/iree-compile --iree-opt-data-tiling m.mlir --compile-to flow": (
        "m.mlir --compiler=iree -- --iree-opt-data-tiling"
    ),
    "iree-compile --iree-codegen-transform-dialect-library spec.mlir m.mlir": (
        "m.mlir --compiler=iree -- --iree-codegen-transform-dialect-library=spec.mlir"
    ),
    "iree-compile m.mlir --iree-hal-dump-executable-files-to d --dump-compilation-phases-to=d "
    "--mlir-print-ir-after-all --mlir-pass-pipeline-crash-reproducer=r.mlir "
    "--iree-scheduling-dump-statistics-file=s --iree-opt-export-parameters=p.irpa "
    "--iree-input-demote-f64-to-f32": "m.mlir --compiler=iree -- --iree-input-demote-f64-to-f32",
    "iree-translate -riscv-v-vector-bits-min=256 m.mlir --input 4xf32=1": (
        "m.mlir --input=4xf32=1 --compiler=iree -- --riscv-v-vector-bits-min=256"
    ),
    "iree-compile.exe 'C:\\tools\\iree-compile.exe' m.mlir": "m.mlir --compiler=iree",
    "HIP_VISIBLE_DEVICES=0 iree-run-module --device='hip://0' --module=m.vmfb --input -3 "
    "--device_allocator=caching --hip_use_streams=true --output=@out.npy": (
        "m.vmfb --input=-3 --device=hip://0"
    ),
    "iree-benchmark-module -driver=dylib -module_file=m.vmfb -entry_function=f "
    "-function_input=4xf32 --benchmark_repetitions 3 --batch_size=2": (
        "m.vmfb --function=f --input=4xf32 --device=dylib://"
    ),
    "iree-run-module --module=a.vmfb --module b.vmfb --module=m.vmfb --device=": (
        "m.vmfb --link=a.vmfb --link=b.vmfb"
    ),
    "iree-run-module --function=f < m.vmfb": "m.vmfb --function=f",
    "iree-run-mlir --Xcompiler,iree-hal-target-device=hip m.mlir --Xruntime,device=hip:0": (
        f"m.mlir --device=hip:0 --compiler=iree -- {HIP}"
    ),
    f"iree-run-mlir m.mlir --module=a.vmfb -Xcompiler --aarch64-use-aa -- {HIP}": (
        f"m.mlir --link=a.vmfb --compiler=iree -- --aarch64-use-aa {HIP}"
    ),
    f"iree-compile m.mlir {HIP} -o m.vmfb && iree-run-module --module=m.vmfb --input=1": (
        f"m.mlir --input=1 --compiler=iree -- {HIP}"
    ),
    "m.mlir --iree_hal_target_device hip": f"m.mlir --compiler=iree -- {HIP}",
    "m.mlir --iree-compile iree-compile": "m.mlir --iree-compile=iree-compile",
}


@pytest.mark.parametrize("line", LINES)
def test_a_line_means(line):
    file, keywords = flags.parse_line(line, [Options], print)
    assert [file, *Options().updated(keywords).arguments()] == shlex.split(LINES[line])


def test_a_response_file_is_read_for_its_outputs_too(tmp_path):
    (tmp_path / "flags").write_text(f"{HIP}\n-o out.vmfb --iree-hal-dump-executable-files-to=d\n")
    _, keywords = flags.parse_line(f"iree-compile m.mlir @{tmp_path}/flags", [Options], print)
    assert keywords["compiler_arguments"] == (HIP,)


def test_damaged_lines_are_read_or_refused():
    generator, read = random.Random(0), 0
    vocabulary = [word for line in LINES for word in line.split()] + ["", "--", "'", "-"]
    for line in [*LINES] * 15:
        words = line.split(" ")
        words[generator.randrange(len(words))] = generator.choice(vocabulary)
        try:
            flags.parse_line(" ".join(words), [Options], print)
        except UsageError:
            continue
        read += 1
    assert read > 50


@pytest.mark.parametrize(
    "old, new",
    [
        ("--iree-hip-target=gfx942", "--iree-rocm-target=gfx942"),
        ("--iree-rocm-target-chip gfx90a", "--iree-rocm-target=gfx90a"),
        ("-iree-llvm-target-triple=riscv64", "--iree-llvmcpu-target-triple=riscv64"),
        ("--iree-hal-cuda-llvm-target-arch=sm_80", "--iree-cuda-target=sm_80"),
        ("--iree-vulkan-target-triple=rdna3-7900-linux", "--iree-vulkan-target=rdna3"),
        ("--iree-input-type=mhlo", "--iree-input-type=stablehlo"),
        (
            "--iree-hal-target-backends=dylib-llvm-aot,cuda",
            "--iree-hal-target-backends=llvm-cpu,cuda",
        ),
        ("--iree-opt-demote-i64-to-i32=false", "--iree-input-demote-i64-to-i32=false"),
        ("--iree-flow-fuse-multi-use", "--iree-dispatch-creation-fuse-multi-use"),
        ("--iree-llvmgpu-enable-prefetch=true", "--iree-llvmgpu-prefetch-num-stages=2"),
        ("-iree-mlir-to-vm-bytecode-module", ""),
        ("--iree-codegen-gpu-native-math-precision=true", ""),
    ],
)
def test_an_old_flag_is_respelt_with_a_note(old, new):
    notes = []
    assert respelt(old.split(), tool("iree-compile"), notes.append) == new.split()
    assert len(notes) == 1 and new in notes[0]


def test_a_flag_without_successor_is_refused_with_the_closest():
    with pytest.raises(UsageError, match=r"--iree-opt-levl .*--iree-opt-level.*packed-i1"):
        given = ["--iree-opt-levl=O3", "--iree-experimental-packed-i1-storage"]
        respelt(given, tool("iree-compile"), print)


def test_an_old_compiler_gets_its_own_spelling(tmp_path):
    (old := tmp_path / "iree-compile").write_text("#!/bin/sh\necho '  --iree-hip-target=<s>'\n")
    old.chmod(0o755)
    for given in ("--iree-hip-target=gfx942", "--iree-rocm-target=gfx942"):
        assert respelt([given], str(old), print) == ["--iree-hip-target=gfx942"]
