"""Finding a kernel's IR and its inputs, to begin stepping through it."""

from fnmatch import fnmatchcase
from functools import partial

from msgspec.structs import replace

from irscope.analysis.dispatches import kernel_usages
from irscope.capture.reader import Capture
from irscope.capture.records import Device, Dispatch
from irscope.debugger.expressions.evaluate import evaluate, region_of
from irscope.debugger.expressions.syntax import Name
from irscope.debugger.kernels.inputs import Inputs
from irscope.debugger.kernels.session import KernelSession
from irscope.debugger.session import Session
from irscope.driver.building import Watch, build
from irscope.driver.isolation import Parent, Task
from irscope.driver.kernels import kernels_of
from irscope.driver.options import Options
from irscope.emulator import Kernel, KernelIr, Launch, made_up_launch
from irscope.emulator.kernel import Triple
from irscope.importers.snapshots import once_per_compile
from irscope.inputs.files import InputFile
from irscope.support.errors import UsageError
from irscope.support.origin import moved_to_site
from irscope.support.text import did_you_mean, some
from irscope.triage.kernels.checking import first_launch, launch_of


def enter(session: Session, workgroup: Triple, pattern: str | None = None) -> KernelSession:
    """Enter the dispatch at the cursor, or on made-up data the kernel that a glob names.

    Within a kernel and with no glob, begin the same launch again, as another workgroup.
    """
    if (inside := session.kernel) and pattern is None:
        kernel, inputs = inside.kernel, inside.inputs
    elif (dispatch := session.state().dispatch) and pattern is None:
        ir = _one_of(_kernels(session), dispatch.name)
        kernel = Kernel(_as_launched(ir, dispatch, session.capture))
        inputs = _inputs_of(session, dispatch, kernel)
    else:
        if pattern is None and session.is_live and session.stop and session.stop.position:
            hint = "go to one with `goto dispatch 0`, or write `enter KERNEL` to use made-up data"
            raise UsageError("the program is not at a dispatch", hint=hint)
        kernel = Kernel(_one_of(_kernels(session), pattern or "*"))
        launch = launch_of(first_launch(session.capture, kernel.ir.name))
        inputs = _made_up(session, kernel, launch, "it was not entered from a dispatch")
    session.kernel = KernelSession(session, kernel, inputs, workgroup)
    return session.kernel


def _as_launched(ir: KernelIr, dispatch: Dispatch, capture: Capture) -> KernelIr:
    """Return a kernel with the size and the source lines of one dispatch, as layers share it."""
    usage = kernel_usages(capture).get(ir.name)
    first = usage.origins if usage else ()
    return replace(
        ir,
        workgroup_size=dispatch.workgroup_size or ir.workgroup_size,
        origins=tuple(moved_to_site(line, first, dispatch.origins) for line in ir.origins),
    )


def _one_of(kernels: list[KernelIr], pattern: str) -> KernelIr:
    names = list(dict.fromkeys(each.name for each in kernels))
    found = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
    if not names:
        raise UsageError(
            "this file does not show its kernels as they are just before LLVM or SPIR-V",
            hint="open the program's source, or a log of its passes",
        )
    if not found:
        hint = did_you_mean(pattern, names) or f"there are {some(names)}"
        raise UsageError(f"there is no IR of a kernel '{pattern}'", hint=hint)
    if found[1:]:
        raise UsageError("say which kernel to enter", hint=f"there are {some(found)}")
    return next(each for each in kernels if each.name == found[0])


@once_per_compile
def _known_kernels(capture: Capture) -> list[KernelIr]:
    """Return the list in which the kernels of a compile are kept, once they have been built."""
    return []


def _kernels(session: Session) -> list[KernelIr]:
    """Return the kernels' IR. A program is built again for it, unless its module has it already."""
    file, options, known = session.recording.file, session.options, _known_kernels(session.capture)
    is_in_module = options.kernels or "emulate" in options.devices
    can_build = file.kind == "mlir" and session.capture.module_bytes() is not None
    if not known and can_build and not is_in_module and not session.source_changed():
        session.on_note("compiling again, for the kernels' last IR")
        with Task(partial(_build_kernels, file, options)) as task:
            try:
                known += session.wait_for(task)
            except KeyboardInterrupt:
                raise UsageError("interrupted") from None
    return known or kernels_of(session.capture)


def _build_kernels(file: InputFile, options: Options, parent: Parent) -> list[KernelIr]:
    return kernels_of(build(file, options, parent.folder, watch=Watch(kernels=True)).module)


def _inputs_of(session: Session, dispatch: Dispatch, kernel: Kernel) -> Inputs:
    launch, ranges = launch_of(dispatch), dispatch.bound_ranges or dispatch.bindings
    if dispatch.workgroup_count and 0 in dispatch.workgroup_count:
        raise UsageError(f"dispatch {dispatch.index} has no workgroups")
    if any(device.name.startswith("sim") for device in session.capture.select(Device)):
        return _made_up(session, kernel, launch, "the device `sim` computes nothing")
    if launch is None or not session.can_run_again:
        return _made_up(session, kernel, launch, "this file does not hold what was in its buffers")
    before = session.timeline.at(replace(session.position, done=False))
    names = [f"binding{number}" for number in range(len(dispatch.bindings))]
    tensors = {name: region_of(evaluate(Name(name), before), before) for name in names}
    return Inputs.read(launch, ranges, tensors, before.read)


def _made_up(session: Session, kernel: Kernel, launch: Launch | None, reason: str) -> Inputs:
    sizes = "" if launch else ", as are any sizes that its IR does not give"
    session.on_note(f"The kernel's data is made up{sizes}, since {reason}.")
    return Inputs(launch or made_up_launch(kernel))
