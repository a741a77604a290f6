"""Provenance: where in the input file something came from."""

import re
from typing import NamedTuple

from irscope.support.string_literals import unquote

_NAME = re.compile(r'(?:callsite\(|fused\[)*("(?:[^"\\]|\\.)+")(?!:)')


class Origin(NamedTuple):
    """The position of one op in the input, which is its identity through every pass."""

    file: str
    line: int
    column: int
    loc: str = ""
    """What the op's `loc(...)` holds, as MLIR text with aliases resolved; empty if it has none."""

    @property
    def name(self) -> str | None:
        """The name that the front end gave the op: `table` for `loc("table")`."""
        if not self.loc.startswith('"'):
            return None
        name, _, rest = self.loc[1:].partition('"')
        return None if rest.startswith(":") else name

    @property
    def layer(self) -> str | None:
        """The op's name in its framework, such as `layers.1.fc/linear_1`."""
        found = _NAME.match(self.loc)
        return unquote(found[1]) if found else None

    def __str__(self) -> str:
        position = f"{self.file}:{self.line}:{self.column}"
        return f"{position} loc({self.loc})" if self.loc else position


Origins = tuple[Origin, ...]
"""All that went into one op, the most telling first. Empty for what the compiler made up."""
