"""Tokens of one line of MLIR, LLVM's IRs or HLO, for highlighting. Any text is accepted."""

import re
from enum import StrEnum
from typing import NamedTuple

from irscope.ir.skeleton.languages import Language

MAX_LINE_LENGTH = 4000
"""Characters of a line that are lexed; one constant can fill megabytes."""


class TokenKind(StrEnum):
    TEXT = "text"
    COMMENT = "comment"
    STRING = "string"
    NUMBER = "number"
    VALUE = "value"
    BLOCK = "block"
    SYMBOL = "symbol"
    ATTRIBUTE = "attribute"
    TYPE = "type"
    OP = "op"
    LOCATION = "location"
    ELLIPSIS = "ellipsis"


class Token(NamedTuple):
    kind: TokenKind
    text: str


STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
"""The closing quote is optional, since a line may have been cut."""
VALUE = r"%[\w$.\-]+"
OP_START = re.compile(
    rf"\s*(?:(?P<results>{VALUE}(?::\d+)?(?:\s*,\s*{VALUE}(?::\d+)?)*+)\s*=\s*)?"
    r'(?P<name>"[\w$]+\.[\w$.]+"(?=\s*\()'
    r"|[A-Za-z_][\w$]*\.[\w$.]++(?!\s*=[^>])"
    r"|(?:module|return|call|call_indirect|func|constant|yield)\b(?!\s*=[^>]))"
)
"""The results and name of the op that starts a line. A few ops print without their dialect."""

_ELEMENT = r"(?:[su]?i\d+|b?f\d+(?:E\d\w*)?|tf32|index)\b"
_PATTERNS = {
    TokenKind.COMMENT: r"//.*",
    TokenKind.STRING: STRING,
    TokenKind.VALUE: VALUE + r"(?:#\d+)?",
    TokenKind.BLOCK: r"\^[\w$.\-]+",
    TokenKind.SYMBOL: rf"@(?:[\w$.\-]+|{STRING})",
    TokenKind.ATTRIBUTE: r"#[\w$.]+|(?:affine_map|affine_set|dense|dense_resource|array)(?=<)",
    TokenKind.TYPE: (
        rf"![\w$.]+|(?:tensor|memref|vector|complex|tuple)(?=<)|{_ELEMENT}"
        rf"|(?:(?:\d++|[?*]|\[\d+\])x)++(?:{_ELEMENT}|(?=[a-z!]{{2}}))"
    ),
    TokenKind.NUMBER: r"-?(?:0x[0-9A-Fa-f]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)|(?:true|false)\b",
    TokenKind.LOCATION: r"loc\(",
    TokenKind.TEXT: r"[A-Za-z_][\w$.]*",
}
_LLVM_PATTERNS = {
    TokenKind.COMMENT: r";.*|^# .*",
    TokenKind.STRING: STRING,
    TokenKind.BLOCK: r"^[\w$.\-]+:(?= |$)|(?<=label )%[\w$.\-]+|%?\bbb\.\d[\w.\-]*",
    TokenKind.VALUE: rf"%(?:[\w$.\-]+|{STRING})|\$\w+",
    TokenKind.SYMBOL: _PATTERNS[TokenKind.SYMBOL],
    TokenKind.ATTRIBUTE: r"![\w.]+|#\d+",
    TokenKind.TYPE: r"(?:i\d+|ptr|void|half|bfloat|float|double|fp128|label)\b|(?<=\d:)[a-z]\w*",
    TokenKind.NUMBER: _PATTERNS[TokenKind.NUMBER] + r"|(?:null|poison|undef|zeroinitializer)\b",
    TokenKind.TEXT: _PATTERNS[TokenKind.TEXT],
}
_HLO_PATTERNS = {
    TokenKind.COMMENT: r"/\*.*?\*/|\bmetadata=\{(?:" + STRING + r"|[^}])*+\}?",
    TokenKind.STRING: STRING,
    TokenKind.SYMBOL: rf"(?:^|(?<=ENTRY )|(?<=\w=)){VALUE}",
    TokenKind.VALUE: VALUE,
    TokenKind.TYPE: r"(?:pred|token|b?[sufc]\d+\w*)\[[^\]]*\](?:\{[^}]*\})?",
    TokenKind.ATTRIBUTE: r"\w+(?==)",
    TokenKind.NUMBER: _PATTERNS[TokenKind.NUMBER],
    TokenKind.TEXT: r"[A-Za-z_][\w$.\-]*",
}
_TOKENS = {
    language: re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()))
    for language, patterns in {
        Language.MLIR: _PATTERNS,
        Language.LLVM: _LLVM_PATTERNS,
        Language.MACHINE: _LLVM_PATTERNS,
        Language.HLO: _HLO_PATTERNS,
    }.items()
}
_OP_STARTS = {
    Language.MLIR: OP_START,
    Language.LLVM: re.compile(r"(?: +(?:%\S+ = )?(?:\w*tail )?|(?=de))(?P<name>[a-z_]+)(?= |$)"),
    Language.MACHINE: re.compile(
        r"(?:\d+B)?\s+(?:[^=;]* = )?(?:[a-z-]+ )*+(?P<name>[A-Zt]\w+)(?= |$)"
    ),
    Language.HLO: re.compile(r" +(?:ROOT )?\S+ = .*? (?P<name>[a-z][a-z\d-]*)(?=\()"),
}
"""Each finds the name of the op on a line."""
_BRACKET = re.compile(rf"{STRING}|->|>=|[()\[\]{{}}<>]")


def tokenize(
    line: str, limit: int = MAX_LINE_LENGTH, language: Language = Language.MLIR
) -> list[Token]:
    """Return tokens that spell `line` up to `limit` characters; an ellipsis counts the rest."""
    cut, line = len(line) - limit, line[:limit]
    start, token = _OP_STARTS[language].match(line), _TOKENS[language]
    name_at = start.start("name") if start else -1
    tokens: list[Token] = []
    emitted = position = 0
    while match := token.search(line, position):
        kind, position = TokenKind(match.lastgroup or "text"), match.end()
        if start and match.start() == name_at:
            kind, position = TokenKind.OP, start.end("name")
        elif kind is TokenKind.LOCATION:
            position = closing(line, position - 1)
        elif kind is TokenKind.TEXT:
            continue
        if match.start() > emitted:
            tokens.append(Token(TokenKind.TEXT, line[emitted : match.start()]))
        tokens.append(Token(kind, line[match.start() : position]))
        emitted = position
    if emitted < len(line):
        tokens.append(Token(TokenKind.TEXT, line[emitted:]))
    if cut > 0:
        tokens.append(Token(TokenKind.ELLIPSIS, f"… {cut:,} more characters"))
    return tokens


def op_name(line: str, language: Language) -> str | None:
    """Return the name of the op or instruction that starts on a line."""
    start = _OP_STARTS[language].match(line, 0, MAX_LINE_LENGTH)
    return start["name"] if start else None


def token_at(line: str, column: int) -> Token | None:
    """Return the token that covers a column, counted from 0."""
    for token in tokenize(line, max(MAX_LINE_LENGTH, column + 200)):
        column -= len(token.text)
        if column < 0:
            return token
    return None


def closing(text: str, opening: int) -> int:
    """Return the index just past the bracket that closes `text[opening]`, or the text's end."""
    depth = 0
    for match in _BRACKET.finditer(text, opening):
        if match[0] in ("(", "[", "{", "<"):
            depth += 1
        elif match[0] in (")", "]", "}", ">"):
            depth -= 1
            if depth <= 0:
                return match.end()
    return len(text)


_SEPARATOR = re.compile(rf"{STRING}|[,(\[{{<]")


def split_commas(text: str) -> list[str]:
    """Return the items of a list, whatever commas their own brackets and strings hold."""
    items, start, position = [], 0, 0
    while match := _SEPARATOR.search(text, position):
        position = match.end()
        if match[0] == ",":
            items.append(text[start : match.start()].strip())
            start = position
        elif match[0][0] != '"':
            position = closing(text, match.start())
    last = text[start:].strip()
    return [*items, last] if last else items
