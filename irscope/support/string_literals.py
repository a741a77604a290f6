"""MLIR's string literals."""

import re

_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


def unquote(string: str) -> str:
    """Return the text that an MLIR string literal stands for."""

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if len(code) == 2:
            return bytes([int(code, 16)])
        return {b"n": b"\n", b"t": b"\t"}.get(code, code)

    body = string[1:].removesuffix('"').encode(errors="replace")
    return _ESCAPE.sub(unescape, body).decode(errors="replace")
