"""How a traced run ended: IREE's status message, and the finding rule that explains it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from irscope.capture.records import Failure
from irscope.capture.writer import CaptureWriter
from irscope.importers.trace.shadow import Effects
from irscope.support.origin import Origins
from irscope.vm.status import Status

_STATUS = re.compile(rf"\b({'|'.join(status.name for status in Status if status)}); *(.*)")
_TOO_MANY_FENCES = re.compile(r"count (\d+) of iree_hal_fence > (\d+)")
_ALLOCATES = ("hal.allocator.allocate", "hal.allocator.import", "hal.device.queue.alloca")


class Printed(NamedTuple):
    status: str
    message: str


def status_in(lines: Iterable[str]) -> Printed | None:
    match = next(filter(None, map(_STATUS.search, lines)), None)
    return Printed(match[1], f"{match[1]}: {match[2].partition('; ; ')[0]}") if match else None


def failure_of(
    writer: CaptureWriter,
    last: Effects | None,
    printed: Printed | None,
    stuck: bool,
    origins: Origins,
) -> Failure | None:
    """`last` is None if the last instruction was too long to print; `stuck`, a hopeless wait."""
    code = last.line.code if last else None
    op, callee = (code.op, code.callee or "") if code else ("", "")
    rule, hint, message = None, None, printed.message if printed else ""
    if last and code and op == "vm.fail" and last.operands and last.operands[0][1].bits:
        rule = "assertion-failed"
        message = code.text.partition('"')[2].removesuffix('"') or "the program reached vm.fail"
    elif fences := _TOO_MANY_FENCES.search(message):
        rule, hint = "wide-fence-join", f"wait in groups of at most {fences[2]}"
        message = f"a join or an await has {fences[1]} fences, and IREE refused it\n{message}"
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
    status = printed.status if printed else None
    return Failure("run", message, rule, hint, origins, step=writer.step, status=status)
