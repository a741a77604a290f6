"""Provenance: where in the input file something came from."""

from typing import NamedTuple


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

    def __str__(self) -> str:
        position = f"{self.file}:{self.line}:{self.column}"
        return f"{position} loc({self.loc})" if self.loc else position


Origins = tuple[Origin, ...]
"""All that went into one op, the most telling first. Empty for what the compiler made up."""
