"""The op that a compiler's error refuses, and on what grounds."""

import re
from typing import Literal

from msgspec import Struct

from irscope.importers.dialects.shown_ops import ShownOp, quoted_op
from irscope.support.origin import Origins

Grounds = Literal["legalization", "illegal", "large-vector", "verifier", "unknown"]
"""`legalization`: a conversion has no pattern for the op. `unknown`: any pass may have said it.

The others are the words of a pass that only verifies. With `illegal`, the op should be gone by now.
"""

_GROUNDS: dict[Grounds, re.Pattern[str]] = {
    "illegal": re.compile(r"illegal op still exists|illegal operations were found in the compiler"),
    "legalization": re.compile(r"failed to legalize operation"),
    "large-vector": re.compile(r"operations with large vector sizes"),
    "verifier": re.compile(
        r"restricted to [\w ]+ distributed contexts|illegal for this phase of lowering"
        r"|stack allocation|bytes of shared memory"
    ),
}
_DECLINED = re.compile(r"(?i)\b(?:not (?:yet )?|un)(?:supported|implemented|handled)\b")
_NAMED = re.compile(r"failed to legalize operation '([\w$.]+)'|^'([\w$]+\.[\w$.]+)' op\b")
_QUOTATION = re.compile(r"(?:see current operation: |marked illegal: |^\s+(?=%))(.+)")
_SOURCE_LINE = "the source line: "


class Rejection(Struct, frozen=True):
    grounds: Grounds
    name: str
    """Of the first op that is refused."""
    origins: Origins
    quoted: tuple[ShownOp, ...]
    """The ops that the error prints. One that has regions is left out."""
    source_line: str | None
    is_declined: bool = False
    """A pass says in its own words that it does not support this case."""

    @property
    def is_by_verifier(self) -> bool:
        return self.grounds not in ("legalization", "unknown")

    @property
    def is_unsupported(self) -> bool:
        """Whether the compiler has no lowering for the op, so that another compiler might."""
        return self.grounds in ("legalization", "illegal")


def rejection_in(message: str, origins: Origins = ()) -> Rejection | None:
    """Return what an error and its notes say of an op, or None if they name no op."""
    lines = message.split("\n")
    source = next((line for line in lines if line.startswith(_SOURCE_LINE)), None)
    said = [line for line in lines if line is not source]
    quotations = (match[1] for line in said if (match := _QUOTATION.search(line)))
    quoted = tuple(dict.fromkeys(filter(None, map(quoted_op, quotations))))
    names = [match[1] or match[2] for line in said if (match := _NAMED.search(line))]
    grounds = next((key for key, words in _GROUNDS.items() if words.search(lines[0])), None)
    if grounds == "large-vector":
        names = [op.name for op in quoted]
    if not names:
        return None
    if grounds != "large-vector":
        quoted = tuple(op for op in quoted if op.name == names[0])[:1]
    place = quoted[0].origins if quoted and quoted[0].origins else origins
    source_line = source.removeprefix(_SOURCE_LINE) if source else None
    is_declined = bool(_DECLINED.search(lines[0]))
    return Rejection(grounds or "unknown", names[0], place, quoted, source_line, is_declined)
