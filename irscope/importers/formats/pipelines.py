"""Where `iree-compile` starts, and where it may stop of its own accord."""

import re

FIRST_PASSES = ("iree-auto-input-conversion", "iree-import-public", "iree-sanitize-module-names")
"""A log that has them all prints every pass of `iree-compile`, and not a few that were chosen."""
KERNEL_PASSES = (
    "iree-hal-translate-target-executable-variants",
    "iree-hal-serialize-target-executables",
)
"""Those that hold all the work on one dispatch: its code generation, and LLVM."""
NARROWING_PASSES = (
    *("iree-input-conversion-demote-i64-to-i32", "iree-input-conversion-demote-f64-to-f32"),
    *("iree-convert-to-llvm", "iree-convert-to-nvvm", "iree-convert-to-rocdl"),
    *("iree-spirv-emulate-i64", "iree-convert-to-spirv", "iree-vm-conversion"),
)
"""Those that may narrow a constant. The IR before a kernel's is the last to show its buffers."""
PLACES_GLOBALS = "iree-util-propagate-subranges"
PLAN_PASSES = (
    PLACES_GLOBALS,
    "iree-hal-materialize-interfaces",
    "iree-hal-configure-target-executable-variants",
)
"""Those after which the IR shows the places of globals, the allocations, and each kernel's tile."""

_LAST_PASSES = {
    "input": r"iree-input-conversion-.*|iree-util-(?:de|pro)mote-.*",
    "abi, flow and stream": r"symbol-dce",
    "preprocessing": r"iree-preprocessing-attr-based-pipeline",
    "global-optimization": r"iree-global-opt-raise-special-ops",
    "dispatch-creation": r"iree-flow-canonicalize|.*-materialize-default-workgroup-count-region",
    "executable-sources": r"iree-hal-prune-executables",
    "executable-configurations": r".*-select-lowering-strategy.*|iree-hal-configure-.*",
    "executable-targets": r"iree-codegen-(?:add-fast-math-flags|propagate-dispatch-config)"
    r"|iree-convert-to-nvvm|iree-rocdl-annotate-kernel-for-translation|spirv-update-vce"
    r"|iree-hal-translate-(?:all-)?executables",
    "serialization": r"iree-hal-serialize-all-executables",
    "hal": r"iree-util-(?:ipo|fixed-point-iterator)",
    "vm": r"iree-vm-.*",
    "any": r"iree-op-pipeline-adaptor",
}
"""Of each phase, for each back end, from 3.5 to 3.14; with those that only run other passes."""
_ENDS_A_PHASE = re.compile("|".join(_LAST_PASSES.values()))
_FINAL = re.compile(r"\bvm\.\w")
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')


def may_end_a_phase(name: str) -> bool:
    """Return whether a compile with some `--compile-to`, or with none, ends with this pass."""
    return bool(_ENDS_A_PHASE.fullmatch(name))


def is_final(dump: str) -> bool:
    """Return whether a dump is in the `vm` dialect, which is IREE's last."""
    return bool(_FINAL.search(dump))


def is_cut(dump: str) -> bool:
    code = _STRING.sub("", dump)
    return not code.strip() or code.count("{") > code.count("}")
