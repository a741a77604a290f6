"""The locations of `--mlir-pretty-debuginfo`, spelt as `loc(...)`, which is what readers know."""

import re

from irscope.ir.skeleton.tokens import STRING

_LEAF = r'(?:#loc\d*+|\[unknown\]|[^\s"(),\[\]:]++:\d++:\d++(?: to \d*:\d+)?)'
_NAMED = rf"(?:{STRING}\({_LEAF}(?: at {_LEAF})*+\)|{_LEAF})"
_CALLS = rf"{_NAMED}(?: at {_NAMED})*+"
_LOCATION = re.compile(
    rf"(?m)(?<= )(?P<location>(?:{_CALLS}|\[{_CALLS}(?:, {_CALLS})*+\])(?=[,)]|$))|{STRING}"
)
_ALIAS = re.compile(r"(?m)^(#loc\d* = )(?!loc\()(.*)")
_POSITION = re.compile(rf'{STRING}|(?P<file>[^\s"(),\[\]:]++)(?=:\d+:\d)')
_LAST_LINE = re.compile(rf"#loc\d* = (?!loc\().*| at \S+|\}}.* {_LEAF}[)\]]?")
_TAIL = 2000


def with_standard_locations(text: str) -> str:
    """Return a dump with its pretty locations rewritten. Any other text is returned as it is."""
    if not _LAST_LINE.fullmatch(text[-_TAIL:].rstrip().rpartition("\n")[2]):
        return text
    text = _ALIAS.sub(lambda alias: alias[1] + _standard(alias[2]), text.replace("\n at ", " at "))
    return _LOCATION.sub(lambda each: _standard(each[0]) if each["location"] else each[0], text)


def _standard(location: str) -> str:
    location = _POSITION.sub(lambda each: f'"{each[0]}"' if each["file"] else each[0], location)
    location = location.replace("[unknown]", "unknown")
    if location.startswith(("[", "<")):
        return f"loc(fused{location})"
    return f"loc(callsite({location}))" if " at " in location else f"loc({location})"
