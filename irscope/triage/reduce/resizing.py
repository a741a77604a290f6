"""Making a program's tensors smaller, in any dialect: a size changes wherever it is written."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from irscope.ir.dialects import func
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.text.reading import parse_module
from irscope.triage.reduce.edits import Editor
from irscope.triage.reduce.program import Program, constants_of
from irscope.triage.reduce.standins import as_constant

_STRING_OR_SIZES = re.compile(r'"[^"\n]*"|(?<![\w.%#^@$+-])(?:(?:(?:\d+|\?)x)+|\d+(?![\w.]))')

Sizes = Mapping[int, int]


def smaller_sizes(extents: Iterable[int]) -> Iterator[Sizes]:
    """Yield smaller sizes, boldest first. A sum or product of others shrinks only with them."""
    known = sorted({size for size in extents if size > 2}, reverse=True)
    for size in known:
        for new in dict.fromkeys((2, size // 8, size // 2)):
            if new >= 2:
                yield {size: new}
    factors = {math.gcd(*pair) for pair in itertools.combinations(known[:12], 2)}
    for factor in sorted(factors - {1}, reverse=True):
        for divisor in (n for n in dict.fromkeys((factor // 2, 2)) if n > 1 and not factor % n):
            yield {size: size // divisor for size in known if not size % factor}


def resized_text(text: str, sizes: Sizes) -> str:
    def shrink(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            return match[0]
        return re.sub(r"\d{1,30}", lambda size: str(sizes.get(int(size[0]), size[0])), match[0])

    return _STRING_OR_SIZES.sub(shrink, text)


def resized(editor: Editor, sizes: Sizes) -> Program:
    copy, _ = editor.program.copy()
    fixed = [] if editor.adds_arguments else copy.function.entry.arguments
    for original, argument in zip(editor.program.function.entry.arguments, fixed):
        array = editor.values.get(original)
        if argument.users and array is not None and sizes.keys() & set(array.shape):
            rw = Rewriter().at_start(copy.function.entry)
            argument.replace_uses(as_constant(rw, original, array))
    ops = copy.module.walk()
    set_aside = [
        {
            key: held
            for key, held in constants_of(op).items()
            if not held.is_splat and (held.is_weights or sizes.keys() & set(held.type.shape))
        }
        for op in ops
    ]
    for op, constants in zip(ops, set_aside):
        op.attributes |= {key: Elements.of(held.type, 0) for key, held in constants.items()}
    made = Program(parse_module(resized_text(copy.code, sizes)), copy.entry)
    for new, old, constants in zip(made.module.walk(), ops, set_aside):
        new.origins = old.origins
        if isinstance(new, func.Function):
            new.attributes = old.attributes | {"function_type": new.signature}
        for key, held in constants.items():
            type = new.attributes[key].type
            new.attributes[key] = Elements.of(type, held.array[tuple(map(slice, type.shape))])
    for new_argument, old_argument in zip(made.function.entry.arguments, fixed):
        if not new_argument.users:
            new_argument.type = old_argument.type
    made.update_signature()
    return made
