"""Which of a call's operands is which. A log shows only whether each is a word or a reference."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from irscope.importers.trace.lines import Code
from irscope.vm.imports import NATIVES, Native
from irscope.vm.imports.native import Slot


class Signature(NamedTuple):
    arguments: Sequence[Slot]
    results: Sequence[Slot]
    """Both with the widths of the newest HAL; older ones passed some integers in 32 bits."""


def signature_of(call: Code) -> Signature | None:
    """Return the form of the import that fits the call, if there is one."""
    is_ref = [operand.register.view == "ref" for operand in call.operands]
    gives_ref = [result.view == "ref" for result in call.results]
    for native in _forms(call.callee or ""):
        if [slot.kind is not None for slot in native.results] != gives_ref:
            continue
        for segments in _segment_sizes(native, call):
            slots = native.slots(segments)
            if [slot.kind is not None for slot in slots] == is_ref:
                return Signature(slots, native.results)
    return None


def _forms(name: str) -> Iterator[Native]:
    for native in NATIVES.get(name, ()):
        yield native
        older = tuple(each._replace(absent=bool(each.later)) for each in native.parameters)
        yield replace(native, parameters=older)


def _segment_sizes(native: Native, call: Code) -> Iterator[Sequence[int]]:
    """Yield each way to share the operands among the lists; no import has more than two."""
    passed = native.passed
    lists = [index for index, parameter in enumerate(passed) if parameter.repeats]
    spare = len(call.operands) - (len(passed) - len(lists))
    if not lists:
        yield ()
        return
    first, last = len(passed[lists[0]].slots), len(passed[lists[-1]].slots)
    for leading in range(spare // first + 1) if len(lists) > 1 else (0,):
        trailing, left_over = divmod(spare - leading * first, last)
        if trailing >= 0 and not left_over:
            sizes = {lists[0]: leading, lists[-1]: trailing}
            yield [sizes.get(index, 1) for index in range(len(passed))]
