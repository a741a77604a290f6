"""The errors that IREE's runtime, the frameworks and the GPUs' drivers print as a program fails."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace

from irscope.importers.incidents import Frame, Number, RuntimeCause, RuntimeFailure
from irscope.support.origin import Origin
from irscope.support.text import BYTE_UNITS
from irscope.vm.status import Status

MAX_STATUS_LINES = 100
MAX_WRAPPED_LINES = 5

_CODES = "|".join(status.name for status in Status if status)
_IREE = re.compile(rf"(?:^|: |\] )(?P<code>{_CODES}); *(?P<message>.*)")
_XLA = re.compile(rf"(?:Xla|Jax)?RuntimeError: (?P<code>{_CODES}): (?P<message>.*)")
_TRITON = re.compile(r"out of resource: shared memory, Required: .*")
_PYTORCH = re.compile(r"(?:CUDA|HIP) out of memory\. Tried to allocate .*")
_HIP = re.compile(
    r"Memory access fault by GPU .*|HSA_STATUS_ERROR_MEMORY_\w+.*|(?:HIP error: |hipError[A-Z]).*"
)
_CUDA = re.compile(r"(?:CUDA error: |Triton Error \[CUDA\]: |CUDA_ERROR_|cudaError[A-Z]).*")

_CAUSES: tuple[tuple[RuntimeCause, str], ...] = (
    (
        "bytecode-version",
        r"runtime supports (?P<runtime>\d{1,9})\.\d+, module has (?P<module>\d{1,9})\.",
    ),
    (
        "hal-version",
        r"'hal' version mismatch; have (?P<runtime>\d{1,9}) but require (?P<module>\d{1,9})",
    ),
    ("import-signature", r"import function (?P<name>\S+) signature mismatch"),
    ("module-features", r"required module features \[(?P<features>[^\]]*)\] are not available"),
    ("executable-version", r"executable does not support this version|executable file identifier"),
    ("device-missing", r"HAL device `[^`]*` not found or unavailable"),
    (
        "executable-format",
        r"none of the executable binaries|does not support any variant of executable"
        r"|no executable loader registered",
    ),
    ("driver-missing", r"no driver '(?P<name>[^']*)' registered"),
    (
        "kernel-architecture",
        r"NoBinaryForGpu|NO_BINARY_FOR_GPU|no kernel image is available|ELF machine specification",
    ),
    ("input-count", r"expected (?P<expected>\d+) arguments but passed (?P<actual>\d+)"),
    (
        "input-type",
        r"\b(?P<name>input \d+|\w+)(?: of [^;]{1,300}?)? "
        r"(?P<part>shape dimension \d+|shape rank|element type) mismatch; "
        r"expected (?P<expected>\w+)[^;]* but have (?P<actual>\w+)",
    ),
    ("function-missing", r"looking up function '(?P<name>[^']*)'"),
    ("not-a-module", r"FlatBuffer length prefix out of bounds \(prefix is (?P<prefix>\d{1,10})"),
    (
        "parameter-missing",
        r"no parameter found in index with key '(?P<key>[^']*)'|'io_parameters' not registered"
        r"|handles scopes like '(?P<scope>[^']*)'",
    ),
    (
        "parameter-size",
        r"parameter `(?P<key>[^`]*)` range out of bounds \(offset=(?P<offset>\d{1,20}), "
        r"length=(?P<length>\d{1,20}), size=(?P<size>\d{1,20})",
    ),
    ("wide-join", r"count (?P<width>\d{1,19}) of iree_hal_fence > (?P<limit>\d{1,19})"),
    (
        "shared-memory",
        r"(?:shared memory, Required: |shared memory size of )(?P<required>\d{1,19})"
        r"\D{1,60}(?P<limit>\d{1,19})",
    ),
    ("size-overflow", r"allocation size overflow"),
    (
        "out-of-memory",
        r"(?i:out.?of.?(?:device.|host.)?memory)|allocator failed the request|failed to allocate",
    ),
    ("buffer-range", r"outside of the valid buffer range|off the end of the valid buffer range"),
    ("buffer-lifetime", r"transient buffer has (?:not been committed|been queued for dealloc)"),
    (
        "bad-address",
        r"Memory access fault by GPU(?:.* on address (?P<address>0x[0-9a-f]{1,16}))?"
        r"|(?i:illegal.?(?:memory access|address))|HSA_STATUS_ERROR_MEMORY_",
    ),
    ("misaligned-address", r"(?i:misaligned.?address)"),
    ("kernel-assertion", r"device-side assert|CUDA_ERROR_ASSERT"),
    ("device-lost", r"VK_ERROR_DEVICE_LOST|(?i:launch.?(?:fail|time))"),
)
_DETAILS = {
    "device": r'#hal\.device\.target<"([^"]+)"',
    "format": r'(?:#hal\.executable\.target<"[^"]*", "|formats: \[|executable format \')([\w, -]+)',
    "architecture": r'\b(?:arch|target_arch) = "([^"]+)"',
    "read_only": r"(Write access to a read-only page)",
}
"""What a message may add to its cause, anywhere within it."""
_SIZES = {
    "requested": r"(?:[Tt]r(?:ied|ying) to allocate|buffer of length|allocation of|Used) ",
    "capacity": r"(?:total capacity of|Used \S+ of) ",
    "free": r"of which ",
}
_SIZE = r"(\d{1,20})(\.\d{1,9})? ?([KMGT])?"
_NUMBER = re.compile(r"(?<![\w.])\d{7,20}(?![\w.])")
_CONTEXT = re.compile(
    r"; (?:; |while (?:invoking|calling)|invoking function|creating |resolving |loading |stack:)"
)
_CALLEE = re.compile(r"(?:while invoking native function|\] +native) ([\w.]+)")
_FUNCTION = re.compile(r"invoking function '([^']*)'")
_SIGNATURE = re.compile(r"`a?sync func @[^(`]*\((.*?)\) -> ")
_ARGUMENT_TYPE = re.compile(r"%\w+: ([^\s,]+)")
_CONTINUES = re.compile(r"\[ *\d+\] |\s")
_NOT_PROSE = re.compile(r"\s*(?:\[ *\d+\] |```|\$ )")
_FRAME = re.compile(
    r"\[ *\d+\] +bytecode [^\s.@]+\.?(?P<function>\S+):(?P<offset>\d{1,9})"
    r"(?: (?P<file>[^\s\[]\S*):(?P<line>\d{1,9}):(?P<column>\d{1,9}))?"
)


def runtime_failures(lines: Sequence[str]) -> Iterator[RuntimeFailure]:
    for number, line in enumerate(lines):
        if match := _IREE.search(line):
            following = lines[number + 1 : number + MAX_STATUS_LINES]
            wrapped = _wrapped_lines(match["message"], following)
            message = " ".join(part.strip() for part in [match["message"], *following[:wrapped]])
            backtrace = takewhile(_CONTINUES.match, following[wrapped:])
            yield _status(match["code"], message.strip(), "\n".join([message, *backtrace]))
        elif match := _XLA.search(line):
            yield _failure(RuntimeFailure("XLA", match["message"], match["code"]), line)
        elif match := _TRITON.search(line):
            yield _failure(RuntimeFailure("Triton", match[0]), line)
        elif match := _PYTORCH.search(line):
            yield _failure(RuntimeFailure("PyTorch", match[0].partition(" GPU ")[0]), line)
        elif match := _HIP.search(line) or _CUDA.search(line):
            reporter: Literal["HIP", "CUDA"] = "HIP" if match.re is _HIP else "CUDA"
            if (failure := _failure(RuntimeFailure(reporter, match[0]), line)).cause:
                yield failure


def _wrapped_lines(message: str, following: Sequence[str]) -> int:
    """Return how many of the lines after a status hold the rest of it, as a report wrapped it.

    They do if they lead to the context that the runtime adds, or if the status has no words yet.
    """
    rest = [line.strip() for line in takewhile(_is_prose, following[:MAX_WRAPPED_LINES])]
    for count in range(len(rest) + 1):
        if _CONTEXT.search(" ".join([";", message.strip(), *rest[:count]])):
            return count
    return 0 if message.strip() else len(rest)


def _is_prose(line: str) -> bool:
    return bool(line.strip()) and not (_NOT_PROSE.match(line) or _IREE.search(line))


def _status(code: str, said: str, text: str) -> RuntimeFailure:
    """Return one of IREE's errors. `text` holds its backtrace, and what is printed after that."""
    message = _CONTEXT.split(f"; {said}", maxsplit=1)[0].removeprefix("; ")
    callee, function, signature = (each.search(text) for each in (_CALLEE, _FUNCTION, _SIGNATURE))
    failure = RuntimeFailure(
        "IREE",
        message.partition(": #hal.device.target<")[0].rstrip("; "),
        code,
        callee=callee[1] if callee else None,
        function=function[1] if function else None,
        input_types=tuple(_ARGUMENT_TYPE.findall(signature[1])) if signature else None,
        frames=tuple(map(_frame, _FRAME.finditer(text))),
    )
    return _failure(failure, text)


def _frame(match: re.Match[str]) -> Frame:
    frame = Frame(match["function"], int(match["offset"]))
    if match["file"] is None:
        return frame
    place = Origin(match["file"], int(match["line"]), int(match["column"]))
    return replace(frame, origins=(place,))


def _failure(failure: RuntimeFailure, text: str) -> RuntimeFailure:
    """Return the failure with the cause, the details and the numbers that its text shows."""
    cause, details, text = None, {}, text.replace("address (nil)", "address 0x0")
    for each, pattern in _CAUSES:
        if match := re.search(pattern, text):
            cause = each
            details = {name: part for name, part in match.groupdict().items() if part is not None}
            break
    if cause is None and failure.code == Status.RESOURCE_EXHAUSTED.name and "alloca" in text:
        cause = "out-of-memory"
    for name, pattern in _DETAILS.items():
        if found := re.findall(pattern, text):
            details[name] = ", ".join(dict.fromkeys(found))
    for name, opening in _SIZES.items():
        if cause == "out-of-memory" and (size := re.search(opening + _SIZE, text)):
            details[name] = str(_bytes(*size.groups()))
    printed = dict.fromkeys(map(int, _NUMBER.findall(failure.message)))
    numbers = tuple(Number(each, _signed(each)) for each in printed if each < 1 << 64)
    return replace(failure, cause=cause, details=details, numbers=numbers)


def _bytes(whole: str, fraction: str | None, unit: str | None) -> int:
    if unit is None:
        return _signed(int(whole))
    return round(float(whole + (fraction or "")) * BYTE_UNITS[f"{unit}iB"])


def _signed(number: int) -> int:
    """Return a 64-bit number as signed. No real size is large enough to be mistaken."""
    return number - (1 << 64) if 1 << 63 <= number < 1 << 64 else number
