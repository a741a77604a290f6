"""What each error of a runtime, a framework or a driver means, from its text alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from irscope.analysis.findings import versions
from irscope.analysis.findings.finding import Finding
from irscope.analysis.findings.reproducing import compile_again, memory_report, run_again
from irscope.importers.incidents import RuntimeCause, RuntimeFailure, Transcript
from irscope.support.text import count, exact_bytes, format_bytes, some
from irscope.targets import GPU_TARGETS

MAX_MESSAGE_LENGTH = 400
_NULL_REGION_BYTES = 1 << 24
"""No GPU's allocation lies below this, so such an address is an offset from a null pointer."""
_DEVICE_OF_FORMAT = {
    "embedded": "local-task",
    "system": "local-task",
    "vmvx": "local-task",
    "cuda": "cuda",
    "rocm": "hip",
    "vulkan": "vulkan",
    "metal": "metal",
}
"""By the first word of an executable's format."""
_ALLOCATED_BY = {
    "hal.device.queue.alloca": "a call's temporaries or results, which the compiler packs into a "
    "few large buffers that grow with the inputs' shapes",
    "io_parameters.load": "the weights",
}
_SYNCHRONOUS = {"HIP": "AMD_SERIALIZE_KERNEL=3 AMD_LOG_LEVEL=3", "CUDA": "CUDA_LAUNCH_BLOCKING=1"}


class _Account(NamedTuple):
    rule: str
    message: str
    evidence: list[str]
    next_step: str


def finding_of(failure: RuntimeFailure, transcript: Transcript) -> Finding:
    account = _ACCOUNTS.get(failure.cause, _unknown)(failure, transcript)
    said = ": ".join(filter(None, (failure.code, failure.message)))[:MAX_MESSAGE_LENGTH]
    evidence = [*account.evidence, *_negative_numbers(failure), *_place(failure, transcript)]
    if account.message:
        evidence.append(f"{failure.reporter} said: {said}")
    message = account.message or said
    return Finding(
        account.rule, "error", message, tuple(evidence), account.next_step, failure.origins
    )


def _negative_numbers(failure: RuntimeFailure) -> Iterator[str]:
    for printed, signed in failure.numbers:
        if signed < 0:
            yield f"{printed} is {signed}, printed as unsigned"


def _place(failure: RuntimeFailure, transcript: Transcript) -> Iterator[str]:
    if site := failure.site:
        text = site.text[:MAX_MESSAGE_LENGTH]
        yield f"the instruction is at {site.function}+0x{site.offset:X}: {text}"
        if not site.origins:
            yield "the module has no line for it; checking the source with --compiler iree finds it"
    elif failure.frames and transcript.module:
        yield f"the backtrace fits no one instruction of {transcript.module.path}"
    elif failure.frames:
        call = f"a call of {failure.callee}" if failure.callee else "the program's own check"
        yield f"it failed in {call}; --with-module MODULE.vmfb finds the instruction and its line"


def _unknown(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    if failure.reporter == "XLA":
        advice = "run it with JAX_DUMP_IR_TO=DIR, and check the last program in that folder"
        evidence = ["XLA raised it, while it compiled or ran a jitted function"]
        return _Account("run-failed", "", evidence, advice)
    if failure.frames and not failure.callee:
        evidence = ["the program stopped itself: a check that was compiled into it did not hold"]
        return _Account("assertion-failed", "", evidence, run_again(transcript))
    stage = "during a call" if failure.frames or failure.function else "outside the program's code"
    return _Account("run-failed", "", [f"IREE's runtime raised it {stage}"], run_again(transcript))


def _version(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    if failure.cause == "module-features" and versions.lacks_optional_feature(failure):
        message = f"the runtime was built without {failure.details['features']}"
        evidence = ["the module's host code computes with floats of that width"]
        advice = "build the runtime with that extension, or compile without such scalars"
        return _Account("version-mismatch", message, evidence, advice)
    message = "the module and the runtime are from releases of IREE that do not fit each other"
    return _Account("version-mismatch", message, *versions.explain_refusal(failure, transcript))


def _device(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    details, command = failure.details, transcript.command("run")
    formats = [each for each in details.get("format", "").split(", ") if each]
    formats = formats or list(transcript.module.formats if transcript.module else ())
    devices = [_DEVICE_OF_FORMAT.get(each.partition("-")[0]) for each in formats]
    wanted = next(filter(None, devices), details.get("device"))
    built_for = " ".join(filter(None, (details.get("device") or wanted, _architecture(failure))))
    evidence = [f"its kernels are {', '.join(formats)}"] if formats else []
    given = command.device if command else None
    if command:
        evidence.append(f"it was run with --device={given}" if given else "no --device was given")
    evidence.append("none of its kernels has run")
    message = f"the module was built for {built_for or 'one device'}, and was run on another device"
    advice = "compile it for the device at hand"
    if wanted and given and given.partition(":")[0].partition("-")[0] == wanted.partition("-")[0]:
        evidence.append("the driver is the right one, so the device lacks what the kernels need")
    elif wanted:
        advice = f"run it with --device={wanted}, or {advice}"
    return _Account("device-mismatch", message, evidence, advice)


def _architecture(failure: RuntimeFailure) -> str | None:
    name = failure.details.get("architecture")
    return f"({name})" if name else None


def _driver(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    message = f"this build of the runtime has no driver called {failure.details['name']}"
    evidence = ["drivers are chosen when the runtime is built; the module is not at fault"]
    advice = "`iree-run-module --list_drivers` lists those that it has"
    return _Account("device-mismatch", message, evidence, advice)


def _kernel_architecture(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    message = "the kernels were built for another architecture than the device has"
    evidence = ["the driver is the right one, but it found no code that this device can run"]
    advice = "compile for the device's own architecture, which `rocminfo` or `nvidia-smi` tells"
    return _Account("device-mismatch", message, evidence, advice)


def _inputs(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    details, function = failure.details, f"@{failure.function}" if failure.function else "it"
    if failure.cause == "input-count":
        wanted = count(int(details["expected"]), "input")
        message = f"the function takes {wanted}, and was given {details['actual']}"
    else:
        message = (
            f"the {details['part']} of {details['name']} is {details['actual']}, "
            f"and the module was compiled for {details['expected']}"
        )
    evidence = ["the call was refused as it began; the fault is in what the caller passed"]
    if failure.input_types is not None:
        evidence.append(f"{function} takes {some(failure.input_types, 12) or 'no inputs'}")
    advice = "pass the inputs that it takes"
    if failure.cause == "input-type":
        advice += ", or export the program again for these; a `?` takes any size"
    return _Account("assertion-failed", message, evidence, advice)


def _function(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    message = f"the module has no public function called {failure.details['name']}"
    module = transcript.module
    evidence = [f"it has {some(module.functions, 12)}"] if module else []
    advice = "choose one with --function; `iree-dump-module MODULE.vmfb` lists them"
    return _Account("run-failed", message, evidence, advice)


def _not_a_module(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    start = (int(failure.details["prefix"]) & 0xFFFFFFFF).to_bytes(4, "little")
    evidence = ["a module starts with its length, and this file is shorter than that"]
    if start.isascii() and start.decode().isprintable():
        evidence = [f"its first bytes, taken for a length, are the text `{start.decode()}`"]
    advice = "give the whole .vmfb that iree-compile wrote, and not its input"
    return _Account("run-failed", "the file is not a module, or is cut short", evidence, advice)


def _parameter(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    details = failure.details
    evidence = ["the module does not hold its weights: it loads them by scope and key as it starts"]
    advice = "give the file that was exported with this module"
    if failure.cause == "parameter-size":
        wanted, held = int(details["offset"]) + int(details["length"]), int(details["size"])
        message = f"the module reads {exact_bytes(wanted)} of {details['key']}, which has {held}"
        if held and wanted % held == 0:
            evidence = [f"that is {wanted // held} times as much, as with a wider element type"]
    elif "key" in details:
        message = f"the file of parameters has no entry called {details['key']}"
        advice += "; `iree-dump-parameters --parameters=FILE` lists its keys"
    elif "scope" in details:
        message = f"no file of parameters was given for the scope '{details['scope']}'"
        advice = f"add --parameters={details['scope']}=FILE"
    else:
        message, advice = "no file of parameters was given", "add --parameters=SCOPE=FILE"
    return _Account("parameter-mismatch", message, evidence, advice)


def _wide_join(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    width, limit = failure.details["width"], failure.details["limit"]
    message = f"a join or an await has {width} fences, and IREE's runtime takes at most {limit}"
    evidence = ["the compiler made the join; the inputs are not at fault"]
    return _Account("wide-fence-join", message, evidence, run_again(transcript))


def shared_memory_excess(required: int, limit: int) -> list[str]:
    """Return how far a kernel is over a limit, whose limit that is, and the GPUs that it fits."""
    sizes = {name: target.max_shared_memory_bytes for name, target in GPU_TARGETS.items()}
    share = limit / max(required, 1)
    evidence = [f"it must shrink by {format_bytes(required - limit)}, to {share:.0%} of its size"]
    if alike := [name for name, size in sizes.items() if size == limit]:
        evidence.append(f"that is the limit of {some(alike, 6)}")
    larger = [name for name, size in sizes.items() if size >= required]
    evidence.append(f"it would fit {some(larger, 6)}" if larger else "it fits no known GPU")
    return evidence


def _shared_memory(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    required, limit = int(failure.details["required"]), int(failure.details["limit"])
    message = f"a kernel needs {exact_bytes(required)} of shared memory, and the GPU has {limit}"
    evidence, advice = shared_memory_excess(required, limit), compile_again(transcript)
    if failure.reporter == "Triton":
        evidence.append("a pipelined loop holds a copy of each tile that it loads for each stage")
        advice = f"lower num_stages or a block size; to see the buffers, {advice}"
    return _Account("shared-memory-over-limit", message, evidence, advice)


def _allocation(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    size, capacity, free = (
        int(failure.details[name]) if name in failure.details else None
        for name in ("requested", "capacity", "free")
    )
    advice = {
        "XLA": "run it with XLA_FLAGS=--xla_dump_to=DIR, and then `irscope report memory DIR`",
        "PyTorch": "lower the batch size; `torch.cuda.memory_summary()` shows what is held",
    }.get(failure.reporter, run_again(transcript))
    if failure.cause == "size-overflow" or (size is not None and size < 0):
        message = "an allocation's size is negative, or overflows 64 bits"
        if size is not None:
            message = f"an allocation's size is negative: {size} bytes"
        evidence = ["memory has not run out: a size that was computed from the inputs is wrong"]
        return _Account("allocation-over-limit", message, evidence, advice)
    message = "memory ran out" if size is None else f"there was no memory for {exact_bytes(size)}"
    evidence = []
    if failure.callee in _ALLOCATED_BY:
        evidence.append(f"the request was for {_ALLOCATED_BY[failure.callee]}")
    if failure.reporter == "IREE":
        advice = memory_report(transcript)
    if size is not None and capacity is not None and size > capacity:
        evidence.append(f"that is more than the device's whole {format_bytes(capacity)}")
    elif capacity is not None and free is not None:
        evidence.append(
            f"it would fit an empty device, but {format_bytes(capacity - free)} of its "
            f"{format_bytes(capacity)} were in use"
        )
    else:
        evidence.append("this is only the request that failed; what was already live counts too")
    return _Account("allocation-over-limit", message, evidence, advice)


def _buffer_range(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    message = "a range of bytes does not lie within its buffer"
    evidence = ["the host computed it from the inputs' shapes or values; no kernel went astray"]
    return _Account("out-of-bounds", message, evidence, run_again(transcript))


def _buffer_lifetime(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    message = "a buffer was used after its dealloca, or before its alloca had run"
    evidence = [
        "the compiler places both, and the fences between them; the inputs are not at fault",
        "if it is a result that the caller holds, the caller must first wait for the call's fence",
    ]
    return _Account("unordered-access", message, evidence, run_again(transcript))


def _kernel_fault(failure: RuntimeFailure, transcript: Transcript) -> _Account:
    messages: dict[RuntimeCause | None, str] = {
        "bad-address": "a kernel touched memory that is not its own",
        "misaligned-address": "a kernel loaded or stored at an address that is not aligned for it",
        "kernel-assertion": "a check within a kernel failed, most often that of an index",
        "device-lost": "a kernel faulted, or ran for so long that the driver gave it up",
    }
    evidence = list(_address(failure.details))
    evidence.append("kernels run behind the host, so the call that reported it is a later one")
    advice = (
        "check the program's source with the same --input flags: on the CPU, irscope checks every "
        "index, and names the op"
    )
    if failure.reporter != "IREE" and not transcript.command("run"):
        variables = _SYNCHRONOUS.get(failure.reporter, _SYNCHRONOUS["CUDA"])
        advice = f"run it with {variables}, which stops at the kernel; if it is MLIR, {advice}"
    return _Account("kernel-fault", messages[failure.cause], evidence, advice)


def _address(details: dict[str, str]) -> Iterator[str]:
    if "read_only" in details:
        yield "it wrote to memory that is only for reading, such as a constant"
    elif "address" in details:
        if int(details["address"], 16) < _NULL_REGION_BYTES:
            yield "the address is near zero, so a pointer was probably null"
        else:
            yield "the address is far from zero: an index went past a buffer, or it was freed"


_ACCOUNTS: dict[RuntimeCause | None, Callable[[RuntimeFailure, Transcript], _Account]] = {
    "bytecode-version": _version,
    "hal-version": _version,
    "import-signature": _version,
    "module-features": _version,
    "executable-version": _version,
    "device-missing": _device,
    "executable-format": _device,
    "driver-missing": _driver,
    "kernel-architecture": _kernel_architecture,
    "input-count": _inputs,
    "input-type": _inputs,
    "function-missing": _function,
    "not-a-module": _not_a_module,
    "parameter-missing": _parameter,
    "parameter-size": _parameter,
    "wide-join": _wide_join,
    "shared-memory": _shared_memory,
    "size-overflow": _allocation,
    "out-of-memory": _allocation,
    "buffer-range": _buffer_range,
    "buffer-lifetime": _buffer_lifetime,
    "bad-address": _kernel_fault,
    "misaligned-address": _kernel_fault,
    "kernel-assertion": _kernel_fault,
    "device-lost": _kernel_fault,
}
