"""What becomes of a function's results: printed, saved, and compared with what was expected."""

import os
from collections.abc import Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from irscope.cli.expectations import Tolerance, check_count, differences, read_expectations
from irscope.cli.output import echo, note, tell
from irscope.debugger.tensors import portable
from irscope.driver.saving import Saver
from irscope.support.errors import UsageError
from irscope.vm.values import format_value


class Delivery:
    """Every spec is read at once, so that a mistake in one shows before a long compile."""

    def __init__(
        self,
        outputs: Sequence[str],
        expected: tuple[str, ...],
        tolerance: Tolerance,
        limit: int,
        saver: Saver,
    ) -> None:
        _check_outputs(outputs, saver)
        self._outputs, self._expected = outputs, read_expectations(expected)
        self._tolerance, self._limit, self._saver = tolerance, limit, saver

    def check_count(self, count: int) -> None:
        if len(self._outputs) > count:
            raise UsageError(f"there are {len(self._outputs)} of --output, for {count} results")
        check_count(self._expected, count)

    def write(self, values: Sequence[Any]) -> None:
        for value, spec in zip(values, chain(self._outputs, repeat("-"))):
            self._write(value, spec)

    def deliver(self, values: Sequence[Any]) -> int:
        """Print, write or check each result, and return the exit status."""
        self.write(values)
        wrong = differences(values, self._expected, self._tolerance)
        for difference in wrong:
            tell(f"error: {difference}")
        if self._expected and not wrong:
            note("every result is as expected")
        return int(bool(wrong))

    def _write(self, value: Any, spec: str) -> None:
        if spec == "-":
            echo(format_value(value, self._limit))
        elif spec and not isinstance(value, np.ndarray):
            raise UsageError(f"cannot save {format_value(value, 8)} to {spec[1:]}")
        elif spec:
            with self._saver.writing(Path(spec[1:]), append=spec[0] == "+") as file:
                if spec.endswith(".npy"):
                    # IREE reads no array in Fortran's order.
                    np.save(file, np.asarray(portable(value), order="C"))
                else:
                    file.write(value.tobytes())


def _check_outputs(specs: Sequence[str], saver: Saver) -> None:
    written = set()
    for spec in (spec for spec in specs if spec not in ("", "-")):
        if spec[0] not in "@+" or not spec[1:]:
            raise UsageError(f"cannot read the output '{spec}'", hint=f"write @{spec}")
        saver.check(path := Path(spec[1:]))
        is_device = os.path.exists(path) and not os.path.isfile(path)
        if spec[0] == "@" and os.path.realpath(path) in written and not is_device:
            raise UsageError(
                f"two results go to {path}, and the second would replace the first",
                hint=f"write +{path} to append it",
            )
        written.add(os.path.realpath(path))
