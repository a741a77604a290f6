"""Spelling the flags of any release as the `iree-compile` in use takes them."""

import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import cache

from irscope.driver.tool_flags import is_flag, is_one_of, long_name
from irscope.support.errors import UsageError

_SYNONYMS = (
    ("rocm-target", "hip-target", "rocm-target-chip"),
    ("cuda-target", "hal-cuda-llvm-target-arch", "cuda-llvm-target-arch"),
    ("cuda-target-features", "hal-cuda-llvm-target-feature"),
    ("parameter-import", "opt-import-parameters"),
    ("parameter-import-keys", "opt-import-parameter-keys"),
    ("parameter-import-maximum-size", "opt-import-parameter-maximum-size"),
    ("parameter-export-minimum-size", "opt-export-parameter-minimum-size"),
    ("opt-data-tiling", "flow-enable-data-tiling"),
    ("dispatch-creation-data-tiling", "dispatch-creation-experimental-data-tiling"),
    ("llvmcpu-target-vector-width-in-bytes", "llvmcpu-native-vector-width-in-bytes"),
    ("llvmcpu-system-linker-path", "llvm-linker-path"),
    ("codegen-llvmgpu-use-tile-and-fuse-matmul", "codegen-llvmgpu-test-tile-and-fuse-matmul"),
    ("consteval-jit-target-device", "consteval-jit-target-backend"),
    ("flow-trace-dispatch-tensors", "flow-trace-dispatch-tensors2"),
)
"""Names of one flag, the newest first, each without its `--iree-`."""
_MOVES = (
    ("rocm-", "hip-"),
    ("cuda-", "hal-cuda-"),
    ("llvmcpu-", "llvm-", "codegen-llvm-"),
    ("hal-", "stream-"),
    ("input-", "dispatch-creation-", "global-opt-", "opt-", "flow-", "util-", "mhlo-"),
)
"""Prefixes among which flags have moved and kept the rest of their names."""
_SWITCHES = {
    "--iree-llvmgpu-enable-prefetch": ("--iree-llvmgpu-prefetch-num-stages", "2", "0"),
    "--iree-llvmcpu-enable-microkernels": ("--iree-llvmcpu-enable-ukernels", "all", "none"),
}
"""Flags that were true or false, each with its successor and that one's value for either."""
_BACKENDS = {
    **dict.fromkeys(("dylib-llvm-aot", "dylib", "llvm-aot", "llvm-ir", "cpu"), "llvm-cpu"),
    "vmla": "vmvx",
    "vulkan": "vulkan-spirv",
    "metal": "metal-spirv",
    "webgpu": "webgpu-spirv",
}
_INPUT_TYPES = {"mhlo": "stablehlo", "xla": "stablehlo_xla"}
_VULKAN_ARCHITECTURES = {
    "valhall": "valhall1",
    **dict.fromkeys(("unknown", "cpu", "m1"), "vp_android_baseline_2022"),
}
_ALWAYS_ON = (
    *("--iree-mlir-to-vm-bytecode-module", "--iree-vm-target-extension-i64"),
    *("--iree-rocm-link-bc", "--iree-vm-bytecode-module-optimize"),
)
_RETIRED = (
    *("*-transform-dialect-jit", "*-native-math-precision", "*-use-mma-sync", "*-use-wmma"),
    *("*-enable-detensoring", "*-enable-linalg-detensorize", "*-loop-nounroll-wa", "*-legacy-sync"),
    *("*-check-ir-before-llvm-conversion", "*-workgroup-specialization", "*-log-swizzle-tile"),
    *("*-early-tile-and-fuse-matmul", "*-unaligned-gemm-vector-distribution", "*-pad-factor"),
    *("*-fuse-silu-horizontal-matmul", "*-matmul-tile-bytes", "*-tile-dispatch-using-forall"),
    *("*-collapse-reduction-dims", "*-enable-gather-fusion", "*-enable-pad-consumer-fusion"),
    *("*-enable-hoist-padding", "*-hoist-encodings-for-constexpr", "*-enable-vector-p*ing"),
)
"""Flags that steered code generation in a way that is gone. A program means the same without."""
_MIN_LIKENESS = 0.67
"""Most names begin alike, so below this they share nothing else."""


def respelt(words: Sequence[str], program: str, note: Callable[[str], None]) -> list[str]:
    """Return the arguments as `program` takes them, with a note for each change."""
    if not words or not (known := _flags_of(program)):
        return list(words)
    spelt: list[str] = []
    unknown: list[str] = []
    for word in _with_values_joined(words):
        name, value = long_name(word), word.partition("=")[2]
        if not (is_flag(word) and name.startswith("--iree-")):
            spelt.append(word)
        elif new := _successor(name, word, program):
            note(f"{word} is {new} to this iree-compile")
            spelt.append(new)
        elif name in known:
            spelt.append(word)
        elif name in _ALWAYS_ON and value.lower() not in ("false", "0"):
            note(f"{word} is left out, since this iree-compile needs no flag for it")
        elif is_one_of(name, _RETIRED):
            note(
                f"this iree-compile has no {_with_closest(name, known)}; "
                "it is left out, so the kernels may differ from those that it gave"
            )
        elif _is_refused(program, word):
            unknown.append(_with_closest(name, known))
        else:
            spelt.append(word)
    if unknown:
        raise UsageError(
            f"this iree-compile has no {', and no '.join(unknown)}",
            hint="change it, leave it out, or name its release with --iree-compile PATH",
        )
    return spelt


def _with_values_joined(words: Sequence[str]) -> list[str]:
    """Return `--flag value` as one word. The program's own name is never among the words."""
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        if is_flag(last) and "=" not in last and not word.startswith(("-", "@")):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _successor(name: str, word: str, program: str) -> str | None:
    """Return the flag that does what `word` did, or that did what it now does."""
    _, equals, value = word.partition("=")
    if name in (known := _flags_of(program)):
        return _with_known_value(name, value, program)
    if other := next((each for each in _other_names(name) if each in known), None):
        return other + equals + value
    if name in _SWITCHES and _SWITCHES[name][0] in known:
        other, if_true, if_false = _SWITCHES[name]
        return f"{other}={if_false if value.lower() in ('false', '0') else if_true}"
    if name == "--iree-vulkan-target-triple" and "--iree-vulkan-target" in known:
        architecture = value.partition("-")[0]
        return f"--iree-vulkan-target={_VULKAN_ARCHITECTURES.get(architecture, architecture)}"
    return None


def _other_names(name: str) -> Iterator[str]:
    stem = name.removeprefix("--iree-")
    for names in _SYNONYMS:
        if stem in names:
            yield from (f"--iree-{each}" for each in names)
    for prefixes in _MOVES:
        for prefix in filter(stem.startswith, prefixes):
            yield from (f"--iree-{each}{stem.removeprefix(prefix)}" for each in prefixes)


def _with_known_value(name: str, value: str, program: str) -> str | None:
    """Return the flag with today's name for its value, if the program lacks the old one."""
    new = value
    if name == "--iree-hal-target-backends" and _BACKENDS.keys() & set(value.split(",")):
        listed = _output_of(program, "--iree-hal-list-target-backends").split()
        new = ",".join(
            _BACKENDS[each] if each not in listed and _BACKENDS.get(each) in listed else each
            for each in value.split(",")
        )
    elif name == "--iree-input-type" and value in _INPUT_TYPES:
        trial = _output_of(program, "-", f"{name}={value}", "--compile-to=input")
        if "--iree-input-type" in trial:
            new = _INPUT_TYPES[value]
    return f"{name}={new}" if new != value else None


def _with_closest(name: str, known: frozenset[str]) -> str:
    ours = [each for each in known if each.startswith("--iree-")]
    closest = get_close_matches(name, ours, n=1, cutoff=_MIN_LIKENESS)
    return f"{name} (the closest is {closest[0]})" if closest else name


def version_of(program: str) -> str | None:
    """Return the release and the commit, as `iree-compile --version` gives them."""
    found = re.search(r"IREE compiler version (.+)", _output_of(program, "--version"))
    return found[1] if found else None


def _is_refused(program: str, word: str) -> bool:
    """Return whether the program says so itself, since a plugin's flag may not be listed."""
    return "Unknown command line argument" in _output_of(program, word, "--version")


@cache
def _flags_of(program: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?m)^ +(--[\w-]+)", _output_of(program, "--help-hidden")))


@cache
def _output_of(program: str, *arguments: str) -> str:
    try:
        done = subprocess.run([program, *arguments], input=b"", capture_output=True)
    except OSError:  # The compile itself will report it.
        return ""
    return (done.stdout + done.stderr).decode(errors="replace")
