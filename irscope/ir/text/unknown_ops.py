"""One message for all the ops of a file that we do not define."""

import difflib
import re
from typing import NoReturn

from irscope.ir.definition import all_ops, find_op
from irscope.ir.other_dialects import advice_for_ops
from irscope.ir.text.scanner import Scanner
from irscope.support.text import some

_OP = re.compile(r'^[ \t]*(?:%[^=\n]*=[ \t]*)?"?([a-z_]\w*\.[\w.]+)\b(?![ \t]*[=:,])', re.MULTILINE)
MAX_LINES_SHOWN = 5


def report_unknown_ops(scanner: Scanner, name: str, start: int) -> NoReturn:
    """Fail with a list of all the unknown ops in the file.

    An unknown syntax cannot be parsed past, so the rest are found by their look.
    """
    lines = {name: [scanner.source.line_and_column(start)[0]]}
    stop = scanner.text.rfind("{-#")
    for found in _OP.finditer(scanner.text, start + 1, stop if stop > 0 else len(scanner.text)):
        if find_op(found[1]) is None:
            line, _ = scanner.source.line_and_column(found.start(1))
            lines.setdefault(found[1], []).append(line)
    hint = advice_for_ops(lines, scanner.source.path)
    if close := difflib.get_close_matches(name, all_ops(), 1, 0.85):
        hint = f"did you mean '{close[0]}'? If not, {hint}"
    scanner.fail(describe_unsupported(lines), start, hint)


def describe_unsupported(lines: dict[str, list[int]]) -> str:
    """Return a message that lists op names, each with the lines it is on."""
    if len(lines) == 1 and len(*lines.values()) == 1:
        return f"the op '{next(iter(lines))}' is not supported"
    rows = []
    for name, numbers in lines.items():
        label = "lines" if len(numbers) > 1 else "line"
        rows.append(f"\n  {name} ({label} {some(list(map(str, numbers)), MAX_LINES_SHOWN)})")
    return "these ops are not supported:" + "".join(rows)
