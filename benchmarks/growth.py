"""How time and memory grow at ten times the layers, the steps, the fences and the log's size.

Start-up is measured at the least size, and taken off both sides.
"""

import lzma
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.pass_log import SEEDS
from benchmarks.processes import Cost, measure, tool

TRIES = 5
ROW = "tensor<16x64xf32>"
CARRIED_STATE = Path(__file__).parent.parent / "samples/carried_state.mlir"

_COUNTING = """
func.func @main(%turns: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %hash = scf.for %i = %zero to %turns step %one iter_args(%h = %one) -> i32 : i32 {
    %next = arith.xori %h, %i : i32
    scf.yield %next : i32
  }
  return %hash : i32
}
"""
_STEPS_A_TURN = 6
_OP = "  %{} = {} %{} fastmath<nnan,ninf,nsz,arcp,contract> : tensor<16x64xf32>  // one op\n"

_LAYER = """
  %weights{n} = arith.constant dense<"0x{data}"> : tensor<64x64xf32>
  %product{n} = linalg.matmul ins(%x{n}, %weights{n} : {row}, tensor<64x64xf32>)
      outs(%zeros : {row}) -> {row}
  %bent{n} = math.tanh %product{n} : {row}
  %chances{n} = linalg.softmax dimension(1) ins(%bent{n} : {row}) outs(%zeros : {row}) -> {row}
  %x{after} = arith.addf %chances{n}, %x{n} : {row}
"""


def layers(count: int) -> str:
    weights = (
        (n.to_bytes(2, "little") + b"\x00\x3c").hex() + "0000803c" * 4095 for n in range(count)
    )
    body = (_LAYER.format(n=n, after=n + 1, row=ROW, data=data) for n, data in enumerate(weights))
    return (
        f"func.func @main(%x0: {ROW}) -> {ROW} {{\n"
        f"  %zeros = arith.constant dense<0.0> : {ROW}\n"
        f"{''.join(body)}  return %x{count} : {ROW}\n}}\n"
    )


def report(work: str, sizes: tuple[int, int], cost_at: Callable[[int], Cost]) -> None:
    # The two short runs are nearly equal, so noise in either would swamp the ratio.
    tries = [[cost_at(size) for size in (1, *sizes)] for _ in range(TRIES)]
    start, small, large = (min(costs, key=lambda cost: cost.cpu_seconds) for costs in zip(*tries))
    seconds = [cost.cpu_seconds - start.cpu_seconds for cost in (small, large)]
    memory = [cost.megabytes - start.megabytes for cost in (small, large)]
    print(
        f"{work:24}{sizes[0]:>6} and {sizes[1]:>6}:"
        f"{seconds[0]:7.2f} and {seconds[1]:6.2f} s {seconds[1] / seconds[0]:5.1f} x"
        f"{memory[0]:7.0f} and {memory[1]:4.0f} MiB",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        source, output = Path(name, "model.mlir"), Path(name, "output")
        os.environ["XDG_CACHE_HOME"] = name

        def on_layers(command: str) -> Callable[[int], Cost]:
            def cost_at(count: int) -> Cost:
                # A new comment makes a new module for the cache, which then has only its kernels.
                source.write_text(f"{layers(count)}// {time.time_ns()}\n")
                return measure(tool("irscope"), command, source, "-o", output)

            return cost_at

        def on_rounds(count: int) -> Cost:
            inputs = "--input=4xf32=1", f"--input={count}"
            return measure(tool("irscope"), "check", CARRIED_STATE, *inputs)

        def on_steps(thousands: int) -> Cost:
            source.write_text(_COUNTING)
            turns = f"--input={thousands * 1000 // _STEPS_A_TURN}"
            return measure(tool("irscope"), "record", source, turns, "-o", output)

        def on_log(megabytes: int) -> Cost:
            with lzma.open(SEEDS["small dumps"]) as seed, output.open("wb") as log:
                text = seed.read()
                while log.tell() < megabytes * 10**6:
                    log.write(text)
            return measure(tool("irscope"), "passes", output, to=source)

        def on_diff(megabytes: int) -> Cost:
            with output.open("w") as log:
                for name, odd_op in (("first", "arith.negf"), ("second", "math.exp")):
                    log.write(f"// -----// IR Dump After Some ({name}) //----- //\n")
                    log.write(f"func.func @main(%0: {ROW}) {{\n")
                    for n in range(megabytes * 10**6 // len(_OP)):
                        log.write(_OP.format(n + 1, "arith.negf" if n % 5000 else odd_op, n))
                    log.write("}\n\n")
            return measure(tool("irscope"), "passes", output, "--diff=2", to=source)

        report("compile, layers", (100, 1000), on_layers("compile"))
        report("record, layers", (100, 1000), on_layers("record"))
        report("record, 1000s of steps", (500, 5000), on_steps)
        report("check, rounds of fences", (100, 1000), on_rounds)
        report("passes, MB of log", (50, 500), on_log)
        report("--diff, MB of snapshot", (10, 100), on_diff)


if __name__ == "__main__":
    main()
