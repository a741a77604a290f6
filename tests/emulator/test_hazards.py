"""`check --kernels`: what threads do wrong, and what their accesses cost."""

import json

import pytest

import irscope as api
from irscope.emulator import Emulator, made_up_launch
from irscope.emulator.costs import bank_use, coalescing
from irscope.targets import find_target
from irscope.triage.kernels.hazards import HazardSearch
from tests.emulator.barriers import compiled, hazards_of
from tests.emulator.emulating import kernel_of, kernel_text
from tests.emulator.test_threads import Log
from tests.support import ROOT, tool

KERNELS = ROOT / "tests/data/kernels"
SHARED = "memref<64xf32, #gpu.address_space<workgroup>>"
START = f"""
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  %shared = memref.alloc() : {SHARED}
  %across = arith.xori %t, %c32 : index
  %beside = arith.xori %t, %c1 : index
  %own = memref.load %in[%t] : memref<64xf32>
  %common = memref.load %in[%c0] : memref<64xf32>"""
BARRIER = "gpu.barrier"
COPY = f"""%copy = nvgpu.device_async_copy %in[%t], %shared[%t], 1 : memref<64xf32> to {SHARED}
  %group = nvgpu.device_async_create_group %copy"""
WAIT = "nvgpu.device_async_wait %group"


def write(at="t", value="own"):
    return f"memref.store %{value}, %shared[%{at}] : {SHARED}"


def read(at):
    return f"%read = memref.load %shared[%{at}] : {SHARED}"


def twice(*ops):
    return "\n".join(["scf.for %round = %c0 to %c2 step %c1 {", *ops, "  }"])


def in_the_first_half(op):
    return f"%low = arith.cmpi ult, %t, %c32 : index\nscf.if %low {{\n{op}\n  }}"


ATOMIC = f"%old = memref.atomic_rmw addf %own, %shared[%c0] : (f32, {SHARED}) -> f32"
CASES = {
    "an exchange": ([write(), BARRIER, read("across")], None),
    "a thread's own element": ([write(), read("t")], None),
    "a read after a write": ([write(), read("across")], "race"),
    "the same within a subgroup": ([write(), read("beside")], "subgroup-race"),
    "the same on AMD": ([write(), "rocdl.sched.barrier 0", read("beside")], None),
    "a barrier with no fence": ([write(), "gpu.barrier memfence []", read("across")], "race"),
    "a write after last round's read": ([twice(write(), BARRIER, read("across"))], "race"),
    "rounds with two barriers": ([twice(write(), BARRIER, read("across"), BARRIER)], None),
    "one value in one place": ([write("c0", "common"), BARRIER, read("c0")], None),
    "many values in one place": ([write("c0")], "race"),
    "a write after a write": ([write(), write("across")], "race"),
    "atomics": ([write(), BARRIER, ATOMIC], None),
    "an atomic after a write": ([write(), ATOMIC], "race"),
    "a copy": ([COPY, WAIT, BARRIER, read("across")], None),
    "a copy with no wait": ([COPY, BARRIER, read("t")], "unawaited"),
    "a wait after the barrier": ([COPY, BARRIER, WAIT, read("across")], "race"),
    "half at a barrier": ([in_the_first_half(BARRIER)], "divergent"),
    "half written": ([in_the_first_half(write()), BARRIER, read("t")], "unwritten"),
    "past the end": (["%next = arith.addi %t, %c1 : index", write("next")], "outside"),
}


@pytest.mark.parametrize("ops, kind", CASES.values(), ids=CASES)
def test_hazard(ops, kind):
    kernel = kernel_of("\n".join([START, *ops]), type="f32")
    search = HazardSearch(kernel, made_up_launch(kernel), [(0, 0, 0), (1, 0, 0)])
    search.run(lambda: False)
    found = search.hazards.keys() - ({"subgroup-race"} if kind == "race" else set())
    assert found == ({kind} if kind else set())


@pytest.mark.parametrize(
    "program, barrier, kinds",
    [
        ("matmul f32", 1, {"race"}),
        ("matmul f16", 0, {"race"}),
        ("layer norm", 0, {"race"}),
        ("softmax", 1, {"race"}),
        ("softmax", 2, set()),
        ("matmul f16", None, set()),
    ],
)
def test_our_kernels_without_a_barrier_get_the_verdict_of_racecheck(program, barrier, kinds):
    """The verdicts are from `python -m tools.judge_emulator barriers`."""
    assert hazards_of(compiled(program, find_target("sm_80"), barrier)[1]) == kinds


def dump(name, *ops):
    kernel = kernel_text("\n".join([START, *ops]), type="f32")
    return f"// -----// IR Dump After P ({name}) //----- //{kernel}\n"


def verdict(irscope, tmp_path, *dumps):
    (path := tmp_path / "passes.log").write_text("".join(dumps))
    return json.loads(irscope("check", str(path), "--kernels", "--json").out)


def test_the_pass_that_took_the_barrier_out_is_named(irscope, tmp_path):
    found = verdict(
        irscope,
        tmp_path,
        dump("distribute", write(), BARRIER, read("across")),
        dump("elide-barriers", write(), read("across")),
        dump("tidy", write(), read("across"), BARRIER),
    )
    (finding,) = found["findings"]
    assert (finding["rule"], finding["pass"]) == ("shared-memory-race", "elide-barriers")
    assert "races" in found["checked"]


def test_a_divergent_barrier_is_shown_with_its_condition(irscope, tmp_path):
    (finding,) = verdict(irscope, tmp_path, dump("a", in_the_first_half(BARRIER)))["findings"]
    assert finding["rule"] == "divergent-barrier"
    assert "only 32 of 64" in finding["message"] and "scf.if %low" in finding["message"]


@pytest.mark.parametrize(
    "op, reason",
    [
        ("cf.br ^again\n^again:\ncf.br ^again\n^end:", "first 100,000 ops"),
        ("amdgpu.never_heard_of %t : index", "'amdgpu.never_heard_of'"),
        (f"%no = arith.cmpi ult, %t, %c0 : index\nscf.if %no {{\n{write()}\n  }}", "reached 1 op"),
    ],
)
def test_what_was_not_run_is_not_called_clean(irscope, tmp_path, op, reason):
    found = verdict(irscope, tmp_path, dump("a", op))
    reasons = {each["subject"]: each["reason"] for each in found["not_checked"]}
    assert not found["findings"] and reason in reasons["races in kernel"]


def test_the_race_in_a_convolution_of_iree_3_8():
    with api.open(KERNELS / "weight_gradient.iree-3.8.log.xz") as debugger:
        said = debugger.execute("check --kernels")
    assert "error[shared-memory-race]" in said and "before the loop returns" in said
    assert said.index("vector.load %alloc") < said.index("vector.store")


@pytest.mark.parametrize("compiler, target", [("irscope", "rdna3"), ("iree", "gfx942")])
def test_a_sound_program_is_checked_for_races_only_on_request(irscope, compiler, target):
    if compiler == "iree":
        tool("iree-compile")
    words = "check", str(KERNELS / "matmul16.mlir"), f"--compiler={compiler}", f"--target={target}"
    plain, deep = (
        json.loads(irscope(*words, "--device=sim", "--json", *more).out)
        for more in ([], ["--kernels"])
    )
    assert "races" in [each["subject"] for each in plain["not_checked"]]
    assert "races" in deep["checked"] and not deep["findings"]
    assert not any("races" in each["subject"] for each in deep["not_checked"])


@pytest.mark.parametrize(
    "stride, ways, efficiency",
    [(0, 1, 1 / 8), (1, 1, 1), (2, 2, 1 / 2), (32, 32, 1 / 8), (33, 1, 1 / 8)],
)
def test_the_costs_of_a_stride_are_those_of_the_cuda_guide(stride, ways, efficiency):
    shared = SHARED.replace("64x", "4096x")
    kernel = kernel_of(f"""
      %wide = hal.interface.binding.subspan binding(2) : memref<4096xf32>
      %shared = memref.alloc() : {shared}
      %stride = arith.constant {stride} : index
      %at = arith.muli %t, %stride : index
      %value = memref.load %wide[%at] : memref<4096xf32>
      memref.store %value, %shared[%at] : {shared}""")
    Emulator(kernel, made_up_launch(kernel), observer=(log := Log())).run()
    load, store = log.accesses
    assert coalescing(load, kernel.ir).efficiency == efficiency
    assert bank_use(store, kernel.ir) == (2 * ways, 2, ways)
