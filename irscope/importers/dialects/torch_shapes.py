"""The largest sizes that a PyTorch export declares for its dynamic inputs."""

import re

from irscope.capture.reader import Capture
from irscope.importers.dialects.functions import functions

_SYMBOL = re.compile(r"(%[\w$.-]+) = torch\.symbolic_int .*\bmax_val = (\d+)")
_BINDING = re.compile(
    r"torch\.bind_symbolic_shape (%[\w$.-]+), \[(.*?)\], affine_map<\(\)\[(.*?)\] -> \((.*?)\)>"
)
_ARGUMENT = re.compile(r"(%[\w$.-]+):")


def declared_maxima(capture: Capture, function: str) -> dict[str, int]:
    """Return `{"arg0.dim1": 2303, ...}` for the sizes of a function that are plain symbols."""
    maxima = {}
    texts = (source.text for source in capture.sources() if "torch.symbolic_int" in source.text)
    for body in (op.text for text in texts for op in functions(text) if op.name == function):
        arguments = _ARGUMENT.findall(body.partition("\n")[0])
        largest = dict(_SYMBOL.findall(body))
        for value, symbols, names, sizes in _BINDING.findall(body):
            symbol_of = dict(zip(names.split(", "), symbols.split(", ")))
            for axis, size in enumerate(sizes.split(", ")):
                if value in arguments and symbol_of.get(size) in largest:
                    maxima[f"arg{arguments.index(value)}.dim{axis}"] = int(largest[symbol_of[size]])
    return maxima
