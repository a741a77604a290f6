"""The dumps of Triton, LLVM, XLA and JAX, and MLIR that our compiler does not take."""

import lzma
import random
import re
import tarfile
from functools import cache

import pytest

from irscope.analysis.dispatches import kernel_usages, launches
from irscope.analysis.findings import find_all, verdict_of
from irscope.analysis.memory import memory
from irscope.capture.changes import text_after, text_before
from irscope.importers.read_only import import_read_only
from irscope.inputs.unpacking import plain_file
from irscope.ir.other_dialects import IREE_DIALECTS
from irscope.ir.skeleton.diff import diff
from irscope.ir.skeleton.languages import Language
from irscope.ir.skeleton.pretty_locations import with_standard_locations
from irscope.ir.skeleton.tokens import tokenize
from tests.analysis.captures import (
    FUZZ_ROUNDS,
    finding_of,
    iree_log,
    mutated,
    new_writer,
    pass_log,
)
from tests.support import ROOT

TOOLS = ROOT / "tests/data/tools"
GRAM = "../reports/triton_shared_memory/dump.log"


@cache
def text_of(name):
    return lzma.decompress((TOOLS / f"{name}.xz").read_bytes()).decode()


@cache
def short_triton_log(name):
    """A log without the dumps in LLVM's dialect, but for the last. They are most of it."""
    dumps = re.split(r"(?m)^(?=// -----// )", text_of(name))
    return "".join([*(dump for dump in dumps if "llvm.func" not in dump), dumps[-1]])


def read_only(folder, path, function=None, note=print):
    writer = new_writer(folder, "pass-log")
    import_read_only(path, writer, function, note)
    return writer.capture


def change(capture, snapshot):
    before, after = text_before(capture, snapshot), text_after(capture, snapshot)
    rows = diff(before.splitlines(), after.splitlines()).rows
    return [(row.kind, row.text.strip()) for row in rows if row.kind != "same" and row.text]


def named(capture, name):
    return next(snapshot for snapshot in capture.snapshots() if snapshot.name == name)


@pytest.fixture
def dumps(tmp_path):
    with tarfile.open(TOOLS / "xla-dump.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize(
    ("log", "needed", "limit", "lines", "advice"),
    [
        # The totals are Triton's own. With num_stages=3, it gives the first kernel 131072 bytes.
        ("triton-big.log", 196608, 166912, [19, 20], "by 1, which leaves about 131072"),
        (GRAM, 163840, 101376, [8, 9], "by 2"),
    ],
)
def test_triton_kernel_over_its_limit(tmp_path, log, needed, limit, lines, advice):
    capture = pass_log(tmp_path, text_of(log))
    (usage,) = kernel_usages(capture).values()
    assert (usage.shared_memory_bytes, usage.shared_memory_limit) == (needed, limit)
    assert [(b.bytes, b.origins[0].line) for b in usage.buffers] == [
        (needed // 2, n) for n in lines
    ]
    finding, text = finding_of(capture, "shared-memory-over-limit")
    assert finding.pass_name == "SoftwarePipeliner.LowerLoops" and advice in text
    assert verdict_of(capture).checked == ("shared memory",)
    for snapshot in capture.snapshots()[30:40]:
        assert len(re.findall("(?m)^module", capture.snapshot_text(snapshot.index))) == 1


def test_each_compile_in_a_triton_log_has_its_own_target(tmp_path):
    log = short_triton_log(GRAM)
    targets = ("cuda:90", "cuda:86", "hip:gfx942")
    capture = pass_log(tmp_path, "".join(log.replace("cuda:86", target) for target in targets))
    limits = {name: usage.shared_memory_limit for name, usage in kernel_usages(capture).items()}
    assert limits == {"gram": 232448, "gram#2": 101376, "gram#3": 65536}
    assert [finding.kernel for finding in find_all(capture)] == ["gram#2", "gram#3"]


def test_buffers_without_a_total_prove_a_fault_but_never_its_absence(tmp_path):
    (file := tmp_path / "k.ttgir").write_text(text_of("matmul.ttgir"))
    assert verdict_of(read_only(tmp_path, file)).is_empty
    file.write_text(text_of("matmul.ttgir").replace("1x32x32xf16", "3x128x128xf16"))
    finding, _ = finding_of(read_only(tmp_path, file), "shared-memory-over-limit")
    assert "at least 196608" in finding.message


def test_buffers_that_take_turns_are_not_added_up(tmp_path):
    type = "!ttg.memdesc<256x256xf16, #shared, #smem, mutable>"
    body = "".join(
        f"    %{n} = ttg.local_alloc : () -> {type}\n    ttg.local_dealloc %{n} : {type}\n"
        for n in range(2)
    )
    (file := tmp_path / "k.ttgir").write_text(
        'module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:80"} {\n'
        "  // CHECK-LABEL: tt.func public @k\n"
        f"  tt.func public @k() {{\n{body}    tt.return\n  }}\n}}\n"
    )
    (usage,) = kernel_usages(read_only(tmp_path, file)).values()
    assert usage.shared_memory_bytes == 256 * 256 * 2


def test_pretty_locations(tmp_path):
    allocations = memory(pass_log(tmp_path, text_of("pretty-debuginfo.log"))).allocations
    places = [(each.bytes, each.origins[0][:3]) for each in allocations]
    assert places == [(6 * 10**9, ("big.mlir", 1, 1)), (6 * 10**9, ("big.mlir", 1, 75))]
    pretty = (
        'func.func @f(%x: i1 a.mlir:1:2) {\n  t.t {s = " b:1:2,"} "n"(a.mlir:2:3)\n} [unknown]\n'
    )
    assert with_standard_locations(pretty) == (
        'func.func @f(%x: i1 loc("a.mlir":1:2)) {\n'
        '  t.t {s = " b:1:2,"} loc("n"("a.mlir":2:3))\n} loc(unknown)\n'
    )


@pytest.mark.parametrize("log", ["llvm.log", "iree-llvm.log"])
def test_llvm_logs_have_a_snapshot_for_each_dump(tmp_path, log):
    capture = pass_log(tmp_path, text_of(log))
    bodies = re.split(r"(?m)^.*\*\*\* IR Dump .*\n", text_of(log))[1:]
    assert [capture.snapshot_text(each.index) for each in capture.snapshots()] == bodies
    assert {each.language for each in capture.snapshots()} == {Language.LLVM, Language.MACHINE}
    assert verdict_of(capture).is_empty


def test_an_llvm_pass_is_shown_with_its_own_changes_alone(tmp_path):
    capture = pass_log(tmp_path, text_of("llvm.log"))
    sroa = named(capture, "SROAPass")
    assert sroa.scope == "LLVM IR/@total" and sroa.changed
    assert ("removed", "%slot = alloca i32, align 4") in change(capture, sroa)
    # Each is the first dump of a function, a module or a loop after one of another unit.
    for name in ("EntryExitInstrumenterPass", "OpenMPOptPass", "LoopInstSimplifyPass"):
        assert named(capture, name).changed is False and not change(capture, named(capture, name))
    assert not change(capture, named(capture, "slotindexes"))
    assert named(capture, "x86-isel").scope == "machine IR/@total"


def test_llvm_dumps_before_each_pass(tmp_path):
    capture = pass_log(tmp_path, text_of("llvm.log").replace("Dump After", "Dump Before"))
    # The dump that follows SimplifyCFGPass's is the first without the slot.
    removed = change(capture, named(capture, "SimplifyCFGPass"))
    assert ("removed", "%slot = alloca i32, align 4") in removed


def test_llvm_dumps_among_those_of_mlir(tmp_path):
    def mlir(name):
        text = "module {\n  llvm.func @total() {\n    llvm.return\n  }\n}\n"
        return f"// -----// IR Dump After {name} ({name}) //----- //\n{text}\n"

    capture = pass_log(tmp_path, mlir("first") + text_of("llvm.log") + mlir("last"))
    assert len(capture.snapshots()) == 2 + text_of("llvm.log").count("IR Dump")
    assert not change(capture, named(capture, "last"))
    assert "llvm.func" not in text_before(capture, capture.snapshot(2))


def test_a_crash_after_an_llvm_dump_is_no_part_of_it(tmp_path):
    log = text_of("llvm.log").partition("; *** IR Dump After EarlyCSEPass")[0]
    capture = pass_log(tmp_path, log + "LLVM ERROR: Cannot select: t5\nStack dump:\n0.\tllc\n")
    assert capture.snapshot_text(len(capture.snapshots())).endswith("}\n")
    assert "Cannot select" in finding_of(capture, "compile-failed")[1]


def test_xla_dump(dumps):
    capture = read_only(dumps, dumps / "xla")
    fusion = named(capture, "fusion")
    assert fusion.changed and any("kind=kLoop" in line for _, line in change(capture, fusion))
    assert named(capture, "copy-insertion").changed is False
    assert any(kind == "removed" for kind, _ in change(capture, named(capture, "ir-with-opt")))
    (report,) = (dumps / "xla").glob("*memory-usage-report.txt")
    model = memory(capture)
    assert f"Total bytes: {model.peak_bytes} " in report.read_text()
    output = model.allocations[2]
    assert (output.category, output.bytes, len(output.tensors)) == ("external", 128, 4)
    assert output.tensors[1].name == "%wrapped_tanh"
    assert output.tensors[1].origins[0][:2] == ("xla_dump.py", 7)
    assert verdict_of(capture).is_empty


def test_memory_is_that_of_the_largest_of_xlas_modules(dumps):
    for path in list((dumps / "xla").iterdir()):
        larger = path.read_text().replace("size 512,", "size 1512,")
        path.with_name(path.name.replace("0000.jit_layer", "0001.jit_big")).write_text(larger)
    notes = []
    assert memory(read_only(dumps, dumps / "xla", note=notes.append)).peak_bytes == 1952
    assert "--function" in notes[0]
    assert memory(read_only(dumps, dumps / "xla", "layer")).peak_bytes == 952


@pytest.mark.parametrize(
    ("language", "line", "expected"),
    [
        (
            Language.LLVM,
            "  %x = load i32, ptr @g, !dbg !7 ; a",
            "value:%x op:load type:i32 type:ptr symbol:@g attribute:!dbg attribute:!7 comment:; a",
        ),
        (Language.LLVM, "  br label %loop", "op:br type:label block:%loop"),
        (
            Language.MACHINE,
            "16B\t  %2:gr32 = nsw ADD32rr $esi",
            "number:16 value:%2 type:gr32 op:ADD32rr value:$esi",
        ),
        (
            Language.HLO,
            "  ROOT %r = f32[8]{0} all-reduce(%x.1), to_apply=%add",
            "value:%r type:f32[8]{0} op:all-reduce value:%x.1 attribute:to_apply symbol:%add",
        ),
    ],
)
def test_colours(language, line, expected):
    tokens = tokenize(line, language=language)
    assert "".join(token.text for token in tokens) == line
    assert " ".join(f"{kind}:{text}" for kind, text in tokens if kind != "text") == expected


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: line + "\r",
        lambda line: f"\x1b[32m{line}\x1b[0m",
        lambda line: f"2026-03-01T10:00:00.1234567Z {line}",
        lambda line: f"build-1  | {line}",
    ],
    ids=["crlf", "colour", "stamps", "prefix"],
)
def test_logs_as_they_are_saved(tmp_path, dress):
    def opened(text):
        (path := tmp_path / f"{len(text)}.log").write_bytes(text.encode())
        capture = pass_log(tmp_path, plain_file(str(path), tmp_path))
        rows = [(each.name, each.scope, each.changed) for each in capture.snapshots()]
        return rows, find_all(capture)

    triton = re.split(r"(?m)^(?=// -----// )", short_triton_log(GRAM))
    for log in "".join(triton[34:39] + triton[-3:-1]), text_of("llvm.log")[:40_000]:
        assert opened("".join(dress(line) + "\n" for line in log.splitlines())) == opened(log)


def test_damaged_dumps_open(dumps):
    chance, opened = random.Random(6), 0
    llvm = text_of("llvm.log")
    logs = [llvm[:30_000] + llvm[-8000:], text_of("pretty-debuginfo.log")[-20_000:]]
    logs.append("".join(re.split(r"(?m)^(?=// -----// )", short_triton_log(GRAM))[-2:-1]))
    files = {path: path.read_bytes() for path in (dumps / "xla").glob("*after_optimizations*")}
    for round in range(FUZZ_ROUNDS):
        if round % 4 < 3:
            capture = pass_log(dumps, mutated(logs[round % 4].encode(), chance))
        else:
            for path, data in files.items():
                path.write_bytes(mutated(data, chance))
            capture = read_only(dumps, dumps / "xla")
        verdict_of(capture), memory(capture), launches(capture)
        for snapshot in capture.snapshots()[-12:]:
            for line in text_before(capture, snapshot).splitlines()[:20]:
                tokenize(line, language=snapshot.language)
        opened += bool(capture.snapshots())
    assert opened >= FUZZ_ROUNDS * 0.8


def test_the_dialects_of_iree_are_those_that_it_lists(tmp_path):
    (file := tmp_path / "m.mlir").write_text("func.func @f() { foo.x }")
    listed = re.search(r"Available dialects: (.*?) ;", iree_log(file.with_suffix("")))[1]
    assert {name for name in listed.split(", ") if not name.startswith("iree_")} == IREE_DIALECTS
