"""The parameters that a program declares with IREE's `#stream.parameter.named`."""

import re

from irscope.capture.reader import Capture
from irscope.importers.facts import ParameterDeclaration
from irscope.ir.skeleton.parsing import shaped_type
from irscope.ir.skeleton.tokens import OP_START, STRING
from irscope.support.origin import Origin
from irscope.support.string_literals import unquote

_DECLARATION = re.compile(rf"#\w+\.parameter\.named<(?:({STRING})::)?({STRING})[^>]*> : ")


def declared_parameters(capture: Capture) -> dict[tuple[str, str], ParameterDeclaration]:
    """Return the declarations in a capture's sources, by scope and key."""
    declared = {}
    for source in capture.sources():
        for number, line in enumerate(source.text.split("\n"), 1):
            match = _DECLARATION.search(line) if "parameter.named" in line else None
            if match and (type := shaped_type(line[match.end() :])):
                start = OP_START.match(line)
                origin = Origin(source.path, number, start.start("name") + 1 if start else 1)
                key = unquote(match[1] or '""'), unquote(match[2])
                declared[key] = ParameterDeclaration(type, (origin,))
    return declared
