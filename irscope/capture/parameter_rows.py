"""What the parameter files hold, and how much of each entry the program asked for."""

from collections.abc import Iterator

from irscope.capture import records
from irscope.vm.parameters import Parameters

_SAMPLE_BYTES = 256


def parameter_rows(parameters: Parameters) -> Iterator[records.Parameter]:
    entries = ((scope, *item) for scope, held in parameters.scopes.items() for item in held.items())
    for index, (scope, key, entry) in enumerate(entries):
        requested = parameters.requested.get((scope, key))
        sample = b"" if requested is None else bytes(entry.data[:_SAMPLE_BYTES])
        yield records.Parameter(
            index, scope, key, entry.size, entry.type, entry.is_splat, sample, requested
        )
