"""How to make a failure that a terminal's text shows happen again, where irscope can see it."""

import shlex

from irscope.importers.incidents import Transcript

_PLACEHOLDER = "PROGRAM.mlir"
_OWN_OUTPUT = ("--mlir-print-", "--mlir-elide-", "--compile-to", "--output-format")
"""The flags that choose what `iree-compile` writes, which irscope chooses for itself."""


def compile_again(transcript: Transcript) -> str:
    """Return the step that shows the passes of the compile that failed."""
    command = transcript.command("compile")
    if transcript.is_triton and not command:
        return "run it with MLIR_ENABLE_DUMP=1 and TRITON_ALWAYS_COMPILE=1, and check that log"
    if command and command.tool != "iree-compile":
        return f"run {command.tool} with --mlir-print-ir-before-all, and check that log"
    words = ["irscope", "check", transcript.source or _PLACEHOLDER, "--compiler", "iree"]
    flags = [] if command is None else command.arguments
    if kept := [flag for flag in flags if not flag.startswith(_OWN_OUTPUT)]:
        words += ["--", *kept]
    purpose = "to see the pass and its IR" if transcript.source else "with the program at hand"
    lacking = "" if command else ", with iree-compile's flags after `--`"
    return f"{purpose}: `{shlex.join(words)}`{lacking}"


def run_again(transcript: Transcript) -> str:
    """Return the step that runs the module here, which shows the values behind the failure."""
    purpose = "to see the values behind it" if transcript.module else "with the module at hand"
    return f"{purpose}: {_on_the_module(transcript, ['check'])}"


def memory_report(transcript: Transcript) -> str:
    """Return the step that lists the module's allocations, on a device that has no limit."""
    line = _on_the_module(transcript, ["report", "memory"], "--device=sim")
    return f"to see each size and what is live, with no GPU: {line}"


def _on_the_module(transcript: Transcript, name: list[str], *options: str) -> str:
    command = transcript.command("run")
    module = transcript.module.path if transcript.module else "MODULE.vmfb"
    words = ["irscope", *name, module, *options, *(command.call if command else ())]
    lacking = "" if command else ", with the same --input flags"
    return f"`{shlex.join(words)}`{lacking}"
