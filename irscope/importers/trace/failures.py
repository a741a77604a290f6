"""How a traced run ended, and the finding rule that explains it."""

from irscope.capture.records import Failure
from irscope.capture.writer import CaptureWriter
from irscope.importers.facts import RuntimeStatus
from irscope.importers.trace.shadow import Effects
from irscope.support.origin import Origins

_ALLOCATES = ("hal.allocator.allocate", "hal.allocator.import", "hal.device.queue.alloca")


def failure_of(
    writer: CaptureWriter,
    last: Effects | None,
    printed: RuntimeStatus | None,
    stuck: bool,
    origins: Origins,
) -> Failure | None:
    """Return the failure that a log ends in, if any.

    `last` is None if the last instruction was too long to print. `stuck` says that the log ends in
    a wait that nothing can satisfy.
    """
    code = last.line.code if last else None
    op, callee = (code.op, code.callee or "") if code else ("", "")
    rule, hint, message = None, None, printed.message if printed else ""
    if last and code and op == "vm.fail" and last.operands and last.operands[0][1].bits:
        rule = "assertion-failed"
        message = code.text.partition('"')[2].removesuffix('"') or "the program reached vm.fail"
    elif printed and printed.fences:
        width, limit = printed.fences
        rule, hint = "wide-fence-join", f"wait in groups of at most {limit}"
        message = f"a join or an await has {width} fences, and IREE refused it\n{message}"
    elif stuck and not printed:
        rule, message = "deadlock", "the log ends in a wait for a fence that nothing signals"
    elif printed is None or op == "vm.return":
        return None
    elif callee in _ALLOCATES:
        call = writer.capture.call(writer.step)
        sizes = [each.text for each in call.arguments if each.name == "size"] if call else []
        rule = "allocation-over-limit"
        message = f"an allocation of {''.join(sizes) or 'unknown size'} failed\n{message}"
    elif callee.endswith(".assert"):
        rule = "assertion-failed"
    elif callee.startswith("io_parameters."):
        rule = "parameter-mismatch"
    elif callee:
        message = f"{callee} failed: {message}"
    status = printed.code if printed else None
    return Failure("run", message, rule, hint, origins, step=writer.step, status=status)
