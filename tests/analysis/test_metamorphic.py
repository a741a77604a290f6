"""What does not matter to a fault does not matter to its finding: each log is told in many ways."""

import re
from functools import cache

import pytest

from irscope.analysis.dispatches import launches
from irscope.analysis.findings import find_all
from irscope.targets import find_target
from tests.analysis.captures import log_text, pass_log, recorded, trace_log
from tests.support import run_tool

SHARED = "#gpu.address_space<workgroup>"
LIMITS = {"sm_80": 166912, "gfx942": 65536}
TARGET = """#hal.executable.target<"{0}", "{0}-fb", {{iree_codegen.target_info = #iree_gpu.target<\
arch = "{0}", features = "", wgp = <compute = fp32, storage = b32, subgroup = none, \
subgroup_size_choices = [32], max_workgroup_sizes = [1024, 1024, 1024], \
max_thread_count_per_workgroup = 1024, max_workgroup_memory_bytes = {1}, \
max_workgroup_counts = [65535, 65535, 65535]>>}}>"""


def function(name, *ops, arguments=""):
    return "\n".join([f"func.func @{name}({arguments}) {{", *ops, "return", "}"])


def executable(name, *variants):
    """Each variant is an architecture, and the ops of its kernel."""
    text = f"hal.executable private @{name} {{\n"
    for arch, *ops in variants:
        kernel = function(f"{name}_kernel", *ops, arguments="%n: index")
        target = TARGET.format(arch, LIMITS[arch])
        text += f"hal.executable.variant @{arch} target({target}) {{\n"
        text += f"builtin.module {{\n{kernel}\n}}\n}}\n"
    return text + "}"


def shared(floats):
    return f"%0 = memref.alloc() : memref<{floats}xf32, {SHARED}>"


def compare_with(value, type):
    ops = f"%c = arith.constant {value} : {type}", f"%0 = arith.cmpi sgt, %c, %x : {type}"
    return function("main", *ops, arguments=f"%x: {type}")


def join(width):
    names = [f"%t{n}" for n in range(width)]
    op = f"%0 = stream.timepoint.join max({', '.join(names)}) => !stream.timepoint"
    return function("main", op, arguments=", ".join(f"{name}: !stream.timepoint" for name in names))


def allocation(size):
    op = "%0 = stream.resource.alloc uninitialized : !stream.resource<transient>{%size}"
    return function("main", f"%size = arith.constant {size} : index", op)


BYSTANDER = executable("a_dispatch_0", ("sm_80", shared(25000)))
STATIC_STACK = "%0 = memref.alloca() : memref<8xf32>"
FAULTS = {
    "lossy-demotion": (compare_with(2**63 - 1, "i64"), compare_with(-1, "i32")),
    "shared-memory-over-limit": [
        executable("b_dispatch_1", ("gfx942", shared(floats))) for floats in (100, 25000)
    ],
    "unbounded-stack-allocation": [
        executable("b_dispatch_1", ("gfx942", op))
        for op in (STATIC_STACK, "%0 = memref.alloca(%n) : memref<?xf32>")
    ],
    "wide-fence-join": (join(3), join(40)),
    "allocation-over-limit": (allocation(8), allocation(-8)),
}
"""By rule: a part of a program before and after the pass that breaks it."""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Return what MLIR itself prints for the healthy and the faulty program of a rule."""
    modules = {
        (rule, is_reordered): [
            "\n".join((part, BYSTANDER) if is_reordered else (BYSTANDER, part)) for part in parts
        ]
        for rule, parts in FAULTS.items()
        for is_reordered in (False, True)
    }
    path = tmp_path_factory.mktemp("programs") / "all.mlir"
    path.write_text("\n// -----\n".join(text for pair in modules.values() for text in pair))

    @cache
    def every(*flags):
        texts = run_tool("iree-opt", path, "--split-input-file", *flags).split("// -----\n")
        return dict(zip(modules, zip(texts[::2], texts[1::2]), strict=True))

    return lambda rule, is_reordered=False, flags=(): every(*flags)[rule, is_reordered]


def dump(when, name, text):
    return f"// -----// IR Dump {when} Pass ({name}) //----- //\n{text.strip()}\n\n"


def log_of(healthy, faulty, names=("setup", "culprit", "cleanup"), whens=("After",)):
    states = {"Before": (healthy, healthy, faulty), "After": (healthy, faulty, faulty)}
    return "".join(dump(w, name, states[w][n]) for n, name in enumerate(names) for w in whens)


def told(capture):
    """Return the fields of the findings that do not depend on where a log puts things."""
    return [(f.rule, f.severity, f.pass_name, f.kernel, f.message) for f in find_all(capture)]


@pytest.mark.parametrize("rule", FAULTS)
class TestEachRuleThatReadsIr:
    @pytest.fixture
    def expected(self, tmp_path, printed, rule):
        return told(pass_log(tmp_path, log_of(*printed(rule))))

    def test_it_finds_the_fault_and_its_pass(self, expected, rule):
        culprit = None if rule == "allocation-over-limit" else "culprit"
        assert [(found[0], found[2]) for found in expected] == [(rule, culprit)]

    def test_it_is_silent_without_the_fault(self, tmp_path, printed, rule):
        healthy, _ = printed(rule)
        names = ("setup", "iree-input-conversion-demote-i64-to-i32", "iree-vm-conversion")
        assert told(pass_log(tmp_path, log_of(healthy, healthy, names))) == []

    def test_renamed_passes(self, tmp_path, printed, rule, expected):
        found = told(pass_log(tmp_path, log_of(*printed(rule), ("demote", "x", "narrow"))))
        assert found == [(*each[:2], each[2] and "x", *each[3:]) for each in expected]

    def test_reordered_executables(self, tmp_path, printed, rule, expected):
        assert told(pass_log(tmp_path, log_of(*printed(rule, is_reordered=True)))) == expected

    @pytest.mark.parametrize("flag", ["op-generic", "local-scope", "debuginfo"])
    def test_other_forms(self, tmp_path, printed, rule, expected, flag):
        log = log_of(*printed(rule, flags=(f"--mlir-print-{flag}",)))
        assert told(pass_log(tmp_path, log)) == expected

    @pytest.mark.parametrize("whens", [("Before",), ("Before", "After")])
    def test_dumps_before_the_passes(self, tmp_path, printed, rule, expected, whens):
        assert told(pass_log(tmp_path, log_of(*printed(rule), whens=whens))) == expected


def limits(capture):
    usages = (launch.usage for launch in launches(capture))
    return [(usage.kernel, usage.target_name, usage.shared_memory_limit) for usage in usages]


def test_each_kernel_has_the_limit_of_its_own_target(tmp_path, printed):
    capture = pass_log(tmp_path, log_of(*printed("shared-memory-over-limit")))
    assert limits(capture) == [
        ("a_dispatch_0_kernel", "sm_80", find_target("sm_80").max_shared_memory_bytes),
        ("b_dispatch_1_kernel", "gfx942", 65536),
    ]
    assert [finding.kernel for finding in find_all(capture)] == ["b_dispatch_1_kernel"]


def test_a_function_that_is_dumped_alone_has_the_target_of_its_variant(tmp_path, printed):
    log = dump("After", "setup", printed("shared-memory-over-limit")[0])
    for name in ("a_dispatch_0_kernel", "b_dispatch_1_kernel"):
        log += dump("After", "culprit", function(name, "  " + shared(25000)))
    (finding,) = find_all(pass_log(tmp_path, log))
    assert (finding.kernel, finding.pass_name) == ("b_dispatch_1_kernel", "culprit")


@pytest.mark.parametrize("order", [("sm_80", "gfx942"), ("gfx942", "sm_80")])
def test_one_executable_for_two_targets(tmp_path, order):
    text = executable("k_dispatch_0", *((arch, shared(25000)) for arch in order))
    (path := tmp_path / "two.mlir").write_text(text)
    capture = pass_log(tmp_path, dump("After", "only", run_tool("iree-opt", path)))
    assert limits(capture) == [("k_dispatch_0_kernel", a, LIMITS[a]) for a in sorted(order)]
    (finding,) = find_all(capture)
    assert launches(capture)[finding.dispatch].usage.target_name == "gfx942"


@pytest.mark.parametrize(
    "before, after",
    [
        (
            ["%c = arith.constant 5259886592 : i64", "%0 = arith.trunci %c : i64 to i32"],
            ["%0 = arith.constant 964919296 : i32"],
        ),
        (
            ["%c = arith.constant 5259886592 : i64", "%0 = arith.andi %x, %c : i64"],
            [
                "%low = arith.constant 964919296 : i32",
                "%high = arith.constant 1 : i32",
                "%0 = arith.andi %a, %low : i32",
                "%1 = arith.andi %b, %high : i32",
            ],
        ),
        (
            ["%c = arith.constant 9223372036854775807 : i64", "%0 = arith.minsi %c, %x : i64"],
            ["%c = arith.constant -1 : i32", "%0 = arith.xori %c, %y : i32"],
        ),
    ],
    ids=["a truncation folded", "split in halves", "folded beside an unrelated -1"],
)
def test_a_wide_constant_may_go_without_being_narrowed(tmp_path, before, after):
    assert told(pass_log(tmp_path, log_of(function("f", *before), function("f", *after)))) == []


@pytest.mark.parametrize(
    "wide, narrow, values",
    [
        (
            f"dense<{2**32}> : tensor<{2**62}x8xi64>",
            f"dense<0> : tensor<{2**62}x8xi32>",
            "6 into 0",
        ),
        ("1.0E+300 : f64", "0x7F800000 : f32", "1e+300 into inf"),
        ("dense<[1, -4294967296]> : tensor<2xi64>", "dense<[1, 0]> : tensor<2xi32>", "6 into 0"),
        (
            'dense<"0x01000000000000000200000001000000"> : tensor<2xi64>',
            'dense<"0x0100000002000000"> : tensor<2xi32>',
            "4294967298 into 2",
        ),
    ],
)
def test_each_spelling_of_a_narrowed_constant(tmp_path, wide, narrow, values):
    texts = (function("f", f"%c = arith.constant {each}", "some.use %c") for each in (wide, narrow))
    (finding,) = find_all(pass_log(tmp_path, log_of(*texts)))
    assert finding.message.endswith(values)


def places(capture):
    return [
        (f.rule, f.severity, f.pass_name, f.kernel, f.origins, f.step) for f in find_all(capture)
    ]


def test_reworded_errors_of_a_compiler(tmp_path):
    log = log_text("layer_norm")
    # MLIR itself, and not the pass, puts the op's name first.
    reworded = re.sub(r"(: error: (?:'[\w.]+' op )?).*", r"\1something else went wrong", log)
    expected = places(pass_log(tmp_path, log))
    assert [each[0] for each in expected] == ["unbounded-stack-allocation", "compile-failed"]
    assert places(pass_log(tmp_path, reworded)) == expected


@pytest.mark.parametrize("name", ["shape_assert", "huge_allocation"])
def test_a_reworded_status_and_a_renamed_function_in_a_trace(tmp_path, name):
    log = log_text(name)
    reworded = re.sub(r"(?<=[A-Z]{5}; )[^;\n]+", "in other words", log).replace("main", "entry")
    expected = places(trace_log(tmp_path, log))
    assert expected and reworded != log
    assert places(trace_log(tmp_path, reworded)) == expected


@pytest.mark.parametrize(
    "message",
    [
        "a read is out of bounds on axis 0 of tensor<4xf32>, in the kernel k",
        "this op reads uninitialised memory: the empty tensor",
    ],
)
def test_an_assertion_that_is_worded_like_one_of_ours_is_still_the_users(tmp_path, message):
    ops = "%c = arith.constant 3 : i32", "%ok = arith.cmpi slt, %x, %c : i32"
    text = function("main", *ops, f'cf.assert %ok, "{message}"', arguments="%x: i32")
    (path := tmp_path / "own.mlir").write_text(text)
    with recorded(path, "7") as capture:
        (finding,) = find_all(capture)
    assert (finding.rule, finding.kernel) == ("assertion-failed", None)
    assert "7 is input0" in finding.evidence
