"""The inputs that a run reads from files, as a bug report tells of them."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from irscope.driver.options import Options
from irscope.ir.elements import Array
from irscope.support.errors import UsageError
from irscope.vm.values import ValueReader, file_named_in, parse_values, type_text

MAX_ELEMENTS = 1024
"""Of all inputs together, which then take some 12 KiB of the 64 that an issue holds."""


class ReportedInputs:
    def __init__(self, options: Options, *, with_elements: bool) -> None:
        self._room = MAX_ELEMENTS if with_elements else 0
        self.left_in_files: list[str] = []
        """A line for each input that the report lacks, with its type and its range."""
        calls = tuple(replace(call, inputs=self._spelt(call.inputs)) for call in options.calls)
        self.options = replace(options, inputs=self._spelt(options.inputs), calls=calls)
        """The same run, with the elements of as many files as there is room for."""

    def _spelt(self, specs: Sequence[str]) -> tuple[str, ...]:
        reader, spelt = ValueReader(), list[str]()
        for spec in specs:
            arrays: list[Array] = []
            with suppress(UsageError):  # The run reports a file that cannot be read.
                arrays = reader.read(spec) if file_named_in(spec) else []
            size = sum(array.size for array in arrays)
            literals = [_literal(array) for array in arrays] if size <= self._room else []
            if literals and all(literals):
                self._room -= size
                spelt += literals
            else:
                spelt.append(spec)
                self.left_in_files += (f"{file_named_in(spec)}: {_summary(a)}" for a in arrays)
        return tuple(spelt)


def _literal(array: Array) -> str:
    """Return an array as `--input` takes it, or nothing if that would change any of its bits."""
    elements = array.astype(np.uint8) if array.dtype == np.bool_ else array
    text = f"{type_text(array)}={','.join(map(str, elements.flat))}"
    with suppress(UsageError):
        if parse_values([text])[0].tobytes() == array.tobytes():
            return text
    return ""


def _summary(array: Array) -> str:
    facts = [type_text(array)]
    if np.can_cast(array.dtype, np.float64, "same_kind"):
        numbers = array.astype(np.float64)
        if (finite := numbers[np.isfinite(numbers)]).size:
            facts.append(f"{finite.min():.6g} to {finite.max():.6g}")
        odd = {"NaN": np.isnan(numbers).sum(), "Inf": np.isinf(numbers).sum()}
        facts += (f"{number} {name}" for name, number in odd.items() if number)
    return ", ".join(facts)
