"""What IREE's own runtime would do with a module that irscope's VM runs without complaint."""

from collections.abc import Iterator

from irscope.analysis.dispatches import launches
from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.garbled_calls import Garbled, Use, at_risk, harmful_calls
from irscope.analysis.module_facts import is_ours, stack_frames, versions
from irscope.capture.reader import Capture
from irscope.importers.resource_usage import items
from irscope.support.text import exact_bytes
from irscope.vm.releases import RELEASES, WORKER_STACK_BYTES, Release, release_named, span

MAX_FINDINGS = 10
_WORKER_OWN_BYTES = 8192
"""A worker's own frames take some of its stack. In IREE 3.5, 3.11 and 3.14 this is enough."""
_SOUND = [release for release in RELEASES if release.passes_wide_values]


def _users_release(capture: Capture) -> Release | None:
    version = capture.program.iree_runtime.version
    return release_named(version) if version else None


def _meets_a_runtime(capture: Capture) -> bool:
    program = capture.program
    has_runtime = program.iree_runtime.is_named or program.iree_runtime.version is not None
    return has_runtime and program.kind != "trace-log" and versions(capture) is not None


@rule("version-mismatch", subject="versions", applies=_meets_a_runtime)
def version_mismatch(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report a module that the user's runtime will not load."""
    module, runtime = versions(capture), capture.program.iree_runtime
    assert module
    if (release := _users_release(capture)) is None:
        name = f"IREE {runtime.version}" if runtime.version else "that runtime"
        yield NotChecked(f"irscope does not know {name}; give --iree-runtime, of {span(RELEASES)}")
    elif reason := module.refusal(release):
        which = "" if runtime.is_named else ", which is installed here,"
        advice = f"compile it again with the iree-compile of {release.name}"
        if loaders := module.loaded_by():
            advice += f", or install iree-base-runtime=={loaders[-1].name}.*"
        yield Finding(
            "version-mismatch",
            # The installed one may not be where the module is meant to run.
            "error" if runtime.is_named else "warning",
            f"the runtime of IREE {runtime.version}{which} will not load this module: {reason}",
            (f"the module has {module}",),
            advice,
            panel="bytecode",
        )


def _stack_needs(capture: Capture) -> dict[str, int]:
    """Return each CPU kernel's frame; of a log, which has no machine code, its stack buffers."""
    if (frames := stack_frames(capture)) is not None:
        return frames
    usages = (launch.usage for launch in launches(capture, only_first=True))
    return {
        usage.kernel: usage.stack_bytes
        for usage in usages
        if usage.stack_bytes and usage.stack_bytes <= (usage.stack_limit or 0)
        if not (usage.target and usage.target.is_gpu)
    }


def _runs_on_workers(capture: Capture) -> bool:
    program, runtime = capture.program, capture.program.iree_runtime
    # Our compiler holds its kernels to a quarter of the default, so there is no need to read them.
    if program.compiler == "irscope" and not (runtime.is_named or runtime.worker_stack_bytes):
        return False
    return runtime.has_workers and bool(_stack_needs(capture))


@rule("worker-stack-overflow", subject="worker stack", applies=_runs_on_workers)
def worker_stack_overflow(capture: Capture) -> Iterator[Finding]:
    """Report each kernel whose frame does not fit the stack of a worker of `local-task`."""
    limit = capture.program.iree_runtime.worker_stack_bytes or WORKER_STACK_BYTES
    room = max(limit - _WORKER_OWN_BYTES, limit // 2)
    large = {kernel: size for kernel, size in _stack_needs(capture).items() if size > room}
    if not large:
        return
    first = {launch.name: launch for launch in reversed(launches(capture, only_first=True))}
    enough = 1 << (max(large.values()) + _WORKER_OWN_BYTES).bit_length()
    for kernel in sorted(large, key=large.__getitem__, reverse=True)[:MAX_FINDINGS]:
        launch, is_over = first.get(kernel), large[kernel] > limit
        evidence = list(items(launch.usage.buffers, "stack")) if launch else []
        if not evidence:
            evidence.append("that is its frame in the machine code; its source shows the buffers")
        if is_over:
            evidence.append("there it dies of SIGSEGV, or writes over other memory")
        else:
            evidence.append("it may not fit, since the worker's own calls need some of that")
        yield Finding(
            "worker-stack-overflow",
            "error" if is_over else "warning",
            f"{kernel} needs {exact_bytes(large[kernel])} of stack, and the workers of IREE's "
            f"local-task have {exact_bytes(limit)}",
            tuple(evidence),
            f"run it with --task_worker_stack_size={enough}, or compile it with a smaller tile",
            launch.origins if launch else (),
            panel="dispatches",
            step=launch.step if launch else None,
            dispatch=launch.index if launch else None,
            kernel=kernel,
        )


def _garbling_releases(capture: Capture) -> list[Release]:
    """Return the releases that load the module and garble calls, unless the user's is sound."""
    module, release = versions(capture), _users_release(capture)
    loaders = module.loaded_by() if module else []
    if release in loaders and release in _SOUND:
        return []
    return [each for each in loaders if each not in _SOUND]


def _may_be_garbled(capture: Capture) -> bool:
    if capture.program.kind == "trace-log" or not (releases := _garbling_releases(capture)):
        return False
    is_users = _users_release(capture) in releases
    return (is_users or not is_ours(capture)) and bool(at_risk(capture))


@rule("garbled-call", subject="64-bit calls", needs=needs.run, applies=_may_be_garbled)
def garbled_call(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report each call whose values an old runtime would change, if they then matter."""
    module, releases = versions(capture), _garbling_releases(capture)
    assert module
    if capture.failure and capture.failure.rule == "device-mismatch":
        yield NotChecked("the module did not start; --device sim follows its calls all the same")
    is_certain = releases == module.loaded_by()
    is_users = _users_release(capture) in releases
    is_named = is_users and capture.program.iree_runtime.is_named
    for values in harmful_calls(capture):
        if not (is_certain or is_users):
            name = releases[-1].name
            yield NotChecked(f"IREE {name} would garble one; see it with --iree-runtime {name}")
            return
        (first, _), sound = values[0], _SOUND[0].name
        instruction = first.step.instruction
        kind = "argument" if instruction.callee else "result"
        evidence = [
            f"step {first.step.number}: {instruction.text}",
            f"before {sound}, IREE passes only the low word of a 64-bit {kind}"
            + (", and packs the words one after another" if instruction.callee else ""),
            *(
                f"{kind} {value.position} {_change(value)}, {_destination(capture, use)}"
                for value, use in values
            ),
        ]
        advice = f"use the runtime of IREE {sound} or later"
        if is_certain:
            evidence.append("no other release loads this module; irscope's VM passes both words")
            advice = f"compile it again, and run it, with IREE {sound} or later"
        yield Finding(
            "garbled-call",
            "error" if is_certain or is_named else "warning",
            f"in the runtime of IREE {span(releases)}, {kind} {first.position} of "
            f"@{instruction.callee or instruction.function} {_change(first)}",
            tuple(evidence),
            advice,
            instruction.origins,
            panel="bytecode",
            step=first.step.number,
        )


def _change(value: Garbled) -> str:
    return f"is {value.wrong.text} in place of {value.right.text}"


def _destination(capture: Capture, use: Use) -> str:
    step = use.step
    if call := capture.call(step.number):
        name = call.arguments[use.position].name
        return f"and goes into {name} of {call.callee} at step {step.number}"
    if step.instruction.op == "vm.return":
        return f"and goes into result {use.position} of @{step.instruction.function}"
    return f"and decides the branch at step {step.number}"
