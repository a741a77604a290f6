"""The rows for the values that a program is given and gives back: tensors and parameters."""

from collections.abc import Iterator

import numpy as np

from irscope.capture import records
from irscope.vm import values
from irscope.vm.parameters import Parameters

MAX_KEPT_TENSOR_BYTES = 16 << 20
_SAMPLE_BYTES = 64


def tensor_row(name: str, value: object) -> records.Tensor:
    text = values.format_value(value)
    if not isinstance(value, np.ndarray):
        return records.Tensor(name, "", 0, text)
    data = value.tobytes() if value.nbytes <= MAX_KEPT_TENSOR_BYTES else None
    return records.Tensor(name, values.type_text(value), value.nbytes, text, data=data)


def parameter_rows(parameters: Parameters) -> Iterator[records.Parameter]:
    """Yield what the parameter files hold, and how much of each entry the program asked for."""
    entries = ((scope, *item) for scope, held in parameters.scopes.items() for item in held.items())
    for index, (scope, key, entry) in enumerate(entries):
        requested = parameters.requested.get((scope, key))
        sample = b"" if requested is None else bytes(entry.data[:_SAMPLE_BYTES])
        yield records.Parameter(
            index, scope, key, entry.size, entry.type, entry.is_splat, sample, requested
        )
