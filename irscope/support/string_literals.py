"""MLIR's string literals."""

import re

_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_TO_ESCAPE = re.compile(r"[^\w/. -]")


def quote(text: str) -> str:
    """Return the MLIR string literal for a text."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="replace"))

    return f'"{_TO_ESCAPE.sub(escape, text)}"'


def unquote(string: str) -> str:
    """Return the text that an MLIR string literal stands for."""

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if len(code) == 2:
            return bytes([int(code, 16)])
        return {b"n": b"\n", b"t": b"\t"}.get(code, code)

    body = string[1:].removesuffix('"').encode(errors="replace")
    return _ESCAPE.sub(unescape, body).decode(errors="replace")
