"""Parts of an MLIR file as programs of their own. The rest is blanked, so lines keep their numbers.

All of it goes by layout, and so works on text that our parser would refuse.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.support.errors import UsageError
from irscope.support.text import count

_FUNCTIONS = ("func.func", "util.func")
_PRIVATE = re.compile(r'\s*private\b|.*\bsym_visibility = "private"')
_SYMBOL_USE = re.compile(r'@([\w$.\-]+|"[^"\n]*")')


class Excerpt(NamedTuple):
    text: str
    functions: list[str]
    """The public ones."""


def modules_in(text: str) -> list[Excerpt]:
    """Return each part between `// -----` lines, or the whole if they fit as one module."""
    lines = text.split("\n")
    cuts = [n for n, line in enumerate(lines) if line.rstrip() == "// -----"]
    spans = [range(a + 1, b) for a, b in zip([-1, *cuts], [*cuts, len(lines)])]
    parts = [(span, Skeleton(lines[span.start : span.stop])) for span in spans]
    parts = [(span, skeleton) for span, skeleton in parts if skeleton.ops]
    defined = Counter(name for _, skeleton in parts for name in _defined_at_top(skeleton))
    wrapped = any(op.name == "builtin.module" for _, o in parts for op in o.root.children)
    if len(parts) < 2 or not (wrapped or max(defined.values(), default=0) > 1):
        return [Excerpt(text, [name for _, skeleton in parts for name in _public(skeleton)])]
    return [
        Excerpt("\n" * span.start + "\n".join(skeleton.lines), _public(skeleton))
        for span, skeleton in parts
    ]


def chosen_module(name: str, text: str, function: str | None, part: int | None) -> str:
    """Return the `part`th module, counting from 1, or else the only one that has the function."""
    modules = modules_in(text)
    if part is None:
        wanted = (function or "main").lstrip("@")
        chosen = [each for each in modules if wanted in each.functions or not modules[1:]]
    else:
        chosen = modules[part - 1 : part]
    if len(chosen) == 1:
        return chosen[0].text
    listed = (f"{n} (@{', @'.join(m.functions[:3])})" for n, m in enumerate(modules[:12], start=1))
    raise UsageError(
        f"{name} holds {count(len(modules), 'module')}, parted by `// -----`",
        hint=f"choose with --function NAME, or with --part {', '.join(listed).replace(' (@)', '')}",
    )


def only_function(text: str, name: str) -> str:
    """Return the text without other functions, but for those that it or an initializer calls."""
    lines = text.split("\n")
    unused = {op.symbol: op for op in _functions(Skeleton(lines))}
    inside = {n for op in unused.values() for n in range(op.line, op.end_line + 1)}
    wanted = [name, *_symbols(line for n, line in enumerate(lines) if n not in inside)]
    while wanted:
        if op := unused.pop(wanted.pop(), None):
            wanted += _symbols(lines[op.line : op.end_line + 1])
    for op in unused.values():
        lines[op.line : op.end_line + 1] = [""] * (op.end_line + 1 - op.line)
    return "\n".join(lines)


def _functions(skeleton: Skeleton) -> list[Op]:
    tops = skeleton.root.children
    if len(tops) == 1 and tops[0].name == "builtin.module":
        tops = tops[0].children
    return [op for op in tops if op.name in _FUNCTIONS and op.symbol]


def _public(skeleton: Skeleton) -> list[str]:
    return [str(op.symbol) for op in _functions(skeleton) if not _PRIVATE.match(op.text)]


def _defined_at_top(skeleton: Skeleton) -> set[str]:
    return {*skeleton.aliases, *(op.symbol for op in skeleton.root.children if op.symbol)}


def _symbols(lines: Iterable[str]) -> list[str]:
    code = (line for line in lines if not line.lstrip().startswith("//"))
    return [name.strip('"') for line in code for name in _SYMBOL_USE.findall(line)]
