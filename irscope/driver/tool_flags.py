"""What the flags of IREE's tools are for, as far as their names tell."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

_OTHER_NAMES = {
    "--module-file": "--module",
    "--input-file": "--module",
    "--entry-function": "--function",
    "--function-input": "--input",
    "--input-value": "--input",
    "--driver": "--device",
    "--expected-rtol": "--rtol",
    "--print-max-element-count": "--output-max-element-count",
}
COMPILER = (
    *("--iree-*", "--mlir-*", "--compile-from", "--compile-mode"),
    "--dump-compilation-phases-to",
)
TUNING = (
    *("--task-*", "--cuda-*", "--hip-*", "--rocm-*", "--amdgpu-*", "--vulkan-*", "--metal-*"),
    *("--dylib-*", "--device-?*", "--module-mode", "--parameter-mode", "--instrument-file"),
    *("--benchmark-*", "--batch-*", "--time-unit", "--enable-output-processing"),
    *("--dispatch-statistics", "--print-device-statistics", "--print-mlir", "--gtest-*"),
)
"""Flags of IREE's runtime and of Google Benchmark that change no result."""
COMPILER_OUTPUT = (
    *("-o", "--o", "*-dump-*", "*-output-file", "*-output-path", "*-to", "*-reproducer"),
    *("*-source-listing", "*-statistics*", "*remarks-*", "*-output-format"),
    *("*-export-parameter*", "*-splat-parameter*", "*-parameter-export*", "*-parameter-splat"),
    *("*-parameter-archive-export-*", "*-parameter-encoder-*"),
    *("*-keep-linker-artifacts", "*-link-static", "--stack-usage-file"),
    *("--mlir-print-*", "--mlir-elide-*", "--mlir-pretty-*", "--mlir-timing*", "--print-*"),
    *("--stats*", "--time-passes*", "--debug", "--debug-only", "--split-input-file"),
)
"""Flags of `iree-compile` that say what it is to write or print, where, and in which form."""
_TAKE_A_PATH = (
    *("-o", "--o", "*-to", "*-from", "*-dir", "*-directory", "*-path", "*-file", "*-filename"),
    *("*-library", "*-crash-reproducer", "*-parameters", "*-listing", "*-output", "*-with"),
    *("*-parameter-export", "*-parameter-import", "*-parameter-splat", "*-link-bitcode"),
)
_PROGRAM_SUFFIXES = (".mlir", ".mlirbc", ".onnx", ".vmfb")


def long_name(word: str) -> str:
    """Return a flag's name with two dashes and no underscore, as irscope spells it."""
    name = word.partition("=")[0]
    if len(name) <= len("-o"):
        return name
    name = "--" + name.lstrip("-").replace("_", "-")
    return _OTHER_NAMES.get(name, name)


def is_one_of(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def is_value_of(name: str, word: str) -> bool:
    """Return whether the word after a flag with no `=` is its value, and not the program.

    Only the tool knows which flags take a value, and a line must be read before one is found.
    """
    if is_flag(word):
        return False
    if is_one_of(name, _TAKE_A_PATH) and name != "--split-input-file":
        return True
    return not (word == "-" or word.endswith(_PROGRAM_SUFFIXES) or os.path.isfile(word))
