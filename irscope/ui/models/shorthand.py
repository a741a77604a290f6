"""Shorter spellings of what fills a line of IR before the operands that a reader is after."""

import re

from irscope.ir.skeleton.tokens import closing

SHORTHAND = re.compile("‹[^›]*›")

_LOOPS = "ijklmnopqrstuvwxyzabcdefgh"
_MAP = r"affine_map<\(([^()]*)\) ?-> ?\(([^<>]*)\)>"
_NEST = re.compile(
    rf"indexing_maps = \[(?P<maps>(?:{_MAP},? ?)++)\]"
    r"(?:, iterator_types = \[(?P<iterators>[^\]]*)\])?"
)
_NAME = re.compile(r"[A-Za-z_]\w*")
_LAYOUT = re.compile(r"\blayout\((?=#hal|<)")


def shortened(line: str) -> str:
    """Return the line with indexing maps as in einsum (`ik, kj, ij`), and no pipeline layout."""
    line = re.sub(r"\{(‹[^›]*›)\}", r"\1", _NEST.sub(_nest, line))
    if layout := _LAYOUT.search(line):
        line = f"{line[: layout.end()]}‹…›){line[closing(line, layout.end() - 1) :]}"
    return line


def _nest(match: re.Match[str]) -> str:
    maps = re.findall(_MAP, match["maps"])
    if any(loops.count(",") >= len(_LOOPS) for loops, _ in maps):
        return match[0]
    kinds = (match["iterators"] or "").split(",")
    reduced = "".join(loop for loop, kind in zip(_LOOPS, kinds) if "reduction" in kind)
    operands = ", ".join(_indices(*each) for each in maps)
    return f"‹{operands}; reduces {reduced}›" if reduced else f"‹{operands}›"


def _indices(loops: str, results: str) -> str:
    letters = dict(zip(_NAME.findall(loops), _LOOPS))
    indices = _NAME.sub(lambda name: letters.get(name[0], name[0]), results)
    parts = [part.strip() for part in indices.split(",")]
    return "".join(parts) if all(len(part) == 1 for part in parts) else f"({indices})"
