"""What terminals show when things fail, each with its rule and words of its finding."""

from tests.support import ROOT

REPORTS = ROOT / "tests/data/reports"

_TRACEBACK = """\
Traceback (most recent call last):
  File "/home/me/serve.py", line 41, in <module>
    logits = model(tokens)
  File "/home/me/.venv/lib/python3.11/site-packages/{library}.py", line 137, in __call__
    self._invoke(arg_list, ret_list)
"""
_RUN = "me@a:~$ iree-run-module --module=m.vmfb --device=hip \\\n  --input=4xf32 --function main\n"
_COMPILE = "$ iree-compile m.mlir --iree-hal-target-device=hip -o m.vmfb 2>&1 | tee log\n"


def _tool_error(code, diagnostics):
    return (
        _TRACEBACK.format(library="iree/compiler/tools/binaries")
        + "iree.compiler.tools.binaries.CompilerToolError: Error invoking IREE compiler tool "
        f"iree-compile\nError code: {code}\nDiagnostics:\n{diagnostics}\n\nInvoked with:\n"
        " iree-compile /v/iree/compiler/_mlir_libs/iree-compile m.mlir --iree-input-type=auto "
        "--mlir-print-debuginfo -o /tmp/x\n\nNeed more information? Set IREE_SAVE_TEMPS=/some/dir\n"
    )


SAMPLES = {
    "syntax": (
        "m.mlir:3:8: error: expected ')'\n  %0 = foo(\n       ^\n",
        ("compile-failed", "no pass has run"),
    ),
    "dialect": (
        "m.mlir:2:8: error: Dialect `onnx' not found for custom op 'onnx.Add'\n",
        ("compile-failed", "without the dialect onnx"),
    ),
    "python bindings": (
        _TRACEBACK.format(library="iree/turbine/aot/exporter")
        + "iree.compiler._mlir_libs._site_initialize.<locals>.MLIRError: Unable to parse module:\n"
        "error: \"-\":4:10: custom op 'torch.aten.new' is unknown\n",
        ("compile-failed", "knows no op torch.aten.new", "serve.py, line 41"),
    ),
    "tool error": (
        _tool_error(1, "m.mlir:2:8: error: 'arith.addf' op requires one result"),
        ("compile-failed", "PROGRAM.mlir --compiler iree -- --iree-input-type=auto`"),
    ),
    "tool killed": (_tool_error(-9, ""), ("compile-unfinished", "SIGKILL", "memory")),
    "tool crashed": (_tool_error(-11, ""), ("compile-failed", "SIGSEGV")),
    "flag": (
        "iree-compile: Unknown command line argument '--iree-old=1'.  Try: 'iree-compile --help'\n",
        ("compile-failed", "no flag --iree-old;"),
    ),
    "assertion": (
        "mlir-opt: Casting.h:566: cast: Assertion `isa<To>(Val)' failed.\n"
        "PLEASE submit a bug report to https://example.org and include the crash backtrace.\n"
        "Stack dump:\n0.\tProgram arguments: mlir-opt a.mlir --tile\n"
        " #0 0x00005581 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) /l/Signals.inc:723:13\n"
        " #1 0x00005582 raise ./signal/raise.c:27:6\n #2 0x00005583 abort ./stdlib/abort.c:81:7\n"
        " #3 0x00005584 mlir::Value tileOne<mlir::Op<int>>(mlir::OpBuilder&) /l/Tiling.cpp:88:3\n"
        " #4 0x00005585 (anonymous namespace)::TilePass::runOnOperation() /l/Tiling.cpp:120:9\n"
        "Aborted (core dumped)\n",
        ("compile-failed", "TilePass failed", "#3: tileOne(), in Tiling.cpp:88", "run mlir-opt"),
    ),
    "llvm": (
        "LLVM ERROR: Cannot select: t7\nStack dump:\n"
        "0.\tRunning pass 'Function Pass Manager' on module 'm'.\n"
        "1.\tRunning pass 'X86 Instruction Selection' on function '@main_dispatch_3'\n"
        "0  libIREECompiler.so 0x00007f10 ireeCompilerRunLldMain + 37235064\n",
        ("compile-failed", "'X86 Instruction Selection' on main_dispatch_3", "llvm-symbolizer"),
    ),
    "shape": (
        _TRACEBACK.format(library="iree/runtime/function")
        + "ValueError: Error invoking function: a.c:225: INVALID_ARGUMENT; input1 shape dimension "
        "0 mismatch; expected 6 but have 5; while invoking native function hal.buffer_view.assert; "
        "while calling import; \n[ 1]   native hal.buffer_view.assert:0 -\n"
        "[ 0] bytecode module.main:236 m.mlir:1:1\n",
        ("assertion-failed", "of input1 is 5, and the module was compiled for 6"),
    ),
    "count": (
        "EXEC @main\nc/i.c:103: INVALID_ARGUMENT; input list and function mismatch; expected 2 "
        "arguments but passed 1; invoking function 'main'; `sync func @main(%input0: "
        "tensor<?x4xf32>, %input1: tensor<i64>) -> (%output0: tensor<?xf32>)`\n",
        ("assertion-failed", "@main takes tensor<?x4xf32>, tensor<i64>"),
    ),
    "negative": (
        _RUN + "h.c:9: RESOURCE_EXHAUSTED; HIP driver error 'hipErrorOutOfMemory' (2): out of "
        "memory; failed to allocate buffer of length 18446744073709551556; while calling import\n",
        ("allocation-over-limit", "negative: -60 bytes", "--input=4xf32 --function=main`"),
    ),
    "range": (
        "b.c:5: OUT_OF_RANGE; attempted to access an address outside of the valid buffer range "
        "(offset=0, length=18446744073709551612, buffer byte_length=120)\n",
        ("out-of-bounds", "18446744073709551612 is -4"),
    ),
    "bytecode": (
        "v.c:1: INVALID_ARGUMENT; bytecode version mismatch; "
        "runtime supports 17.0, module has 15.0",
        ("version-mismatch", "IREE 3.0 to 3.9", "runtime is IREE 3.11 to"),
    ),
    "hal": (
        "c.c:187: NOT_FOUND; required module 'hal' version mismatch; have 6 but require 7; resol",
        ("version-mismatch", "loads in, IREE 3.12 to", "runtime is IREE 3.11 "),
    ),
    "features": (
        "v.c:40: INVALID_ARGUMENT; required module features [Ch] are not available in this runtime",
        ("version-mismatch", "it is newer"),
    ),
    "not a module": (
        "a.c:1: INVALID_ARGUMENT; FlatBuffer length prefix out of bounds (prefix is 1668183398)",
        ("run-failed", "the text `func`"),
    ),
    "scope": (
        "m.c:1: NOT_FOUND; no provider registered that handles scopes like 'model'; while calling",
        ("parameter-mismatch", "--parameters=model=FILE"),
    ),
    "unknown status": (
        "DATA_LOSS; odd; while invoking native function hal.fence.await; while calling import;"
        "\n[ 0] bytecode module@1:20 -\n",
        ("run-failed", "DATA_LOSS: odd", "a call of hal.fence.await"),
    ),
    "xla": (
        _TRACEBACK.format(library="jax/_src/dispatch")
        + "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to "
        "allocate 8589934592 bytes.\n",
        ("allocation-over-limit", "8.00 GiB", "xla_dump_to"),
    ),
    "xla with a diagnostic": (
        "jax.errors.JaxRuntimeError: UNKNOWN: f.py:7:4: error: 'stablehlo.dot' op requires two\n",
        ("compile-failed", "stablehlo.dot breaks a rule"),
    ),
    "pytorch": (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total "
        "capacity of 24.00 GiB of which 1.00 GiB is free.\n",
        ("allocation-over-limit", "23.00 GiB of its 24.00 GiB were in use"),
    ),
    "triton": (
        "E       triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: "
        "163840, Hardware limit: 101376. Reducing block sizes or `num_stages` may help.\n",
        ("shared-memory-over-limit", "limit of sm_86", "fit sm_80", "62%", "MLIR_ENABLE_DUMP"),
    ),
    "hip": (
        _RUN + "EXEC @main\nMemory access fault by GPU node-1 (Agent handle: 0x5a10) on address "
        "(nil). Reason: Page not present or supervisor privilege.\nAborted (core dumped)\n",
        ("kernel-fault", "probably null"),
    ),
    "cuda": (
        "[rank0]: RuntimeError: CUDA error: an illegal memory access was encountered\n",
        ("kernel-fault", "CUDA_LAUNCH_BLOCKING=1"),
    ),
    "killed": (_COMPILE + "Killed\n", ("compile-unfinished", "-- --iree-hal-target-device=hip`")),
    "interrupted": (_COMPILE + "^C\n", ("compile-unfinished", "Ctrl-C")),
    "segfault": (
        _RUN + "EXEC @main\nzsh: segmentation fault (core dumped)  iree-run-module\n",
        ("kernel-fault", "--task_worker_stack_size"),
    ),
    "linker": (
        "iree-lld: error: undefined symbol: __extendhfsf2\n>>> referenced by m.mlir:4\n"
        "m.mlir:4:8: error: failed to link executable and generate target dylib\n",
        ("compile-failed", "calls __extendhfsf2", "link-embedded=false"),
    ),
    "ptx version": (
        "RuntimeError: Internal Triton PTX codegen error:\n"
        "ptxas C:\\Temp\\k.ptx, line 5; fatal   : Unsupported .version 8.8; current version is "
        "'8.4'\nptxas fatal   : Ptx assembly aborted due to errors\n",
        ("compile-failed", "as PTX 8.8", "TRITON_PTXAS_PATH"),
    ),
    "ptxas target": (
        "ptxas fatal   : Value 'sm_100' is not defined for option 'gpu-name'\n",
        ("compile-failed", "older than sm_100"),
    ),
    "ptx feature": (
        "ptxas /tmp/k.ptx, line 70; error   : Feature '.bf16' requires .target sm_80 or higher\n",
        ("compile-failed", "its target GPU lacks"),
    ),
    "ptxas": (
        "ptxas /tmp/k.ptx, line 9; error   : Unknown symbol 'table'\n",
        ("compile-failed", "Unknown symbol 'table'", "assembler refused"),
    ),
    "wrapped after the code": (
        "buffer.c:7: FAILED_PRECONDITION;\n  transient buffer has been queued\n"
        "  for deallocation\n",
        ("unordered-access", "after its dealloca"),
    ),
    "wrapped within the message": (
        "cuda_device.c:9: RESOURCE_EXHAUSTED; CUDA driver error (2):\nout of memory; while "
        "invoking native function hal.device.queue.alloca; while calling import;\n",
        ("allocation-over-limit", "memory ran out", "temporaries", "report memory MODULE.vmfb"),
    ),
    "killed alone": ("Killed\n", ("run-failed", "SIGKILL", "dmesg")),
}
