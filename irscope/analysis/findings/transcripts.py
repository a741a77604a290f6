"""The failures that a terminal's text shows."""

from collections.abc import Iterator

from msgspec.structs import replace

from irscope.analysis.findings import runtime_errors
from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.findings.reproducing import compile_again, run_again
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture
from irscope.importers.incidents import (
    CompileCause,
    CompilerError,
    Death,
    Transcript,
)
from irscope.importers.terminal_text import transcript_of
from irscope.support.text import some

_MEANINGS: dict[CompileCause | None, str] = {
    "unknown-dialect": "the tool was built without the dialect {subject}, so it could not read "
    "the file; no pass has run",
    "unknown-op": "the tool knows no op {subject}: the file is from a newer or an older release, "
    "or for another tool",
    "newer-bytecode": "the file was written by a newer MLIR than the tool has",
    "syntax": "the parser stopped there, so no pass has run; if a tool wrote the file, the op's "
    "syntax has probably changed between that tool's release and this one's",
    "legalization": "a conversion has no pattern for {subject} with these types and attributes",
    "verifier": "{subject} breaks a rule of its own: it was so in the input, or a pass made it so",
    "no-target": "iree-compile has no default target, and none was given",
    "unknown-flag": "this release has no flag {subject}; flags are renamed and dropped over time",
    "missing-file": "the compiler found no file to read, so nothing is known of the program",
    "pass-failed": "this says only that some pass failed; the pass's own error was printed to "
    "stderr, above the traceback",
    "undefined-symbol": "a kernel calls {subject}, and IREE links kernels without a C library; "
    "unless the program declares it, LLVM added the call for an op that the CPU has no instruction "
    "for, which is a gap in the compiler",
    "ptx-version": "the compiler marked its code as PTX {subject}, which is newer than the ptxas "
    "that it called; every kernel would fail so, whatever it computes",
    "ptxas-target": "the ptxas that was called is older than {subject}, or has dropped it; every "
    "kernel would fail so, whatever it computes",
    "ptx-feature": "the kernel uses an instruction or a type that its target GPU lacks, so "
    "another ptxas would refuse it too",
    "ptxas": "the passes have finished, and NVIDIA's assembler refused the PTX that they made",
}
_ADVICE: dict[CompileCause | None, str] = {
    "unknown-dialect": "lower that dialect with the tool that made the file",
    "unknown-op": "export the program with a release of the same age as the compiler",
    "newer-bytecode": "write the file as text with the tool that made it, or upgrade the compiler",
    "no-target": "for a CPU, add --iree-hal-target-device=local "
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "unknown-flag": "look for its new name in the tool's --help-hidden",
    "missing-file": "check the path, and the folder that the command ran in",
    "pass-failed": "run it again with `2>&1 | tee log.txt`, and check that file",
    "undefined-symbol": "link with the system's libraries, by --iree-llvmcpu-link-embedded=false, "
    "or try a newer compiler",
    "ptx-version": "upgrade the compiler, or give it the ptxas of a newer CUDA toolkit",
    "ptxas-target": "use the ptxas of a CUDA toolkit whose `ptxas --help` lists that GPU",
    "ptx-feature": "use a type or an op that this GPU has, such as f16 for bf16 or an 8-bit float",
}
_OF_ANOTHER_PTXAS = ("ptx-version", "ptxas-target")
_SIGNALS = {
    "SIGKILL": "if nobody killed it, the system or a container's limit did so for want of memory, "
    "and `dmesg` shows that",
    "SIGTERM": "something asked it to end, such as `timeout` or a job's time limit",
    "SIGINT": "it was interrupted with Ctrl-C",
    "SIGSEGV": "native code touched memory that it does not own, or overflowed its stack",
    "SIGBUS": "native code touched a mapped file that has shrunk, or a misaligned address",
    "SIGILL": "the CPU met an instruction that it lacks, as in code built for a newer CPU",
    "SIGFPE": "native code divided an integer by zero",
    "SIGABRT": "it stopped itself, as a failed assertion does; any reason was printed before this",
}
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT")


def _has_transcript(capture: Capture) -> bool:
    return transcript_of(capture) is not None


@rule("run-failed", subject="the errors shown", applies=_has_transcript)
def shown_failures(capture: Capture) -> Iterator[Finding]:
    """Report each failure but a compiler's error, which is the capture's own failure.

    In a report whose program is compiled here, they are warnings: they happened elsewhere.
    """
    transcript, is_alone = transcript_of(capture), capture.program.kind == "terminal"
    assert transcript
    for incident in transcript.incidents:
        if isinstance(incident, CompilerError):
            if is_alone:
                continue
            headline, *evidence = incident.lines
            finding = Finding("compile-failed", "error", headline, tuple(evidence))
            finding = replace(finding, origins=incident.origins, pass_name=incident.pass_name)
            finding = explained(finding, transcript, incident)
        else:
            if isinstance(incident, Death):
                finding = _of_death(incident, transcript)
            else:
                finding = runtime_errors.finding_of(incident, transcript)
            finding = _with_place(capture, finding, transcript)
        if not is_alone:
            finding = replace(finding, severity="warning", message=f"reported: {finding.message}")
        yield finding


def explained(finding: Finding, transcript: Transcript, error: CompilerError) -> Finding:
    """Return a compiler's error with what it means, and with how to learn more."""
    evidence = list(finding.evidence)
    if meaning := _MEANINGS.get(error.cause):
        evidence.insert(0, meaning.format(subject=error.subject or "of that name"))
    if error.cause == "crash":
        evidence.append("a crash is a bug in the compiler, even if the input is wrong")
    if transcript.pipeline:
        passes = some(transcript.pipeline, 3)
        evidence.append(f"the text holds a reproducer, with the IR that these were given: {passes}")
    if transcript.caller:
        evidence.append(f"called from {transcript.caller.file}, line {transcript.caller.line}")
    next_step = _ADVICE.get(error.cause) or compile_again(transcript)
    if transcript.is_triton and error.cause in _OF_ANOTHER_PTXAS:
        next_step += "; Triton takes the one in TRITON_PTXAS_PATH"
    snapshot = transcript.reproducer or finding.snapshot
    return replace(finding, evidence=tuple(evidence), next_step=next_step, snapshot=snapshot)


def _of_death(death: Death, transcript: Transcript) -> Finding:
    evidence = [_SIGNALS[death.signal]] if death.signal in _SIGNALS else []
    if death.role == "compile":
        again = compile_again(transcript)
        if death.signal in _FROM_OUTSIDE:
            message = f"the compile did not finish: it was ended by {death.signal}"
            return Finding("compile-unfinished", "error", message, tuple(evidence), again)
        message = f"the compiler crashed with {death.signal}, and the text has no stack dump"
        return Finding("compile-failed", "error", message, tuple(evidence), again)
    if death.role is None:
        evidence.append("the text does not show which command it was")
        advice = "check the text with its command line, or check the program itself"
        message = f"a process was ended by {death.signal}"
        return Finding("run-failed", "error", message, tuple(evidence), advice)
    if death.signal == "SIGSEGV":
        evidence.append(
            "in a CPU kernel, the usual causes are an index out of bounds, and buffers too large "
            "for a worker's stack, which --task_worker_stack_size raises"
        )
    name = "run-failed" if death.signal in _FROM_OUTSIDE else "kernel-fault"
    message = f"the run was ended by {death.signal}"
    return Finding(name, "error", message, tuple(evidence), run_again(transcript))


def _with_place(capture: Capture, finding: Finding, transcript: Transcript) -> Finding:
    """Add the line of the source, or else place the finding at the user's own line of Python."""
    evidence = list(finding.evidence)
    if line := SourceText(capture).line(finding.origins):
        evidence.append(f"the source line: {line.strip()}")
    if transcript.caller and finding.origins:
        evidence.append(f"called from {transcript.caller.file}, line {transcript.caller.line}")
    origins = finding.origins or ((transcript.caller,) if transcript.caller else ())
    return replace(finding, evidence=tuple(evidence), origins=origins)
