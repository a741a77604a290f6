"""Which part of the program a dump shows. Headers seldom say, so its first lines must."""

import re

from irscope.support.mapping import Text

REST_OF_ALIAS = rb"[^\n]*+(?:(?<=\[)(?:\n [^\n]*+)*+\n\][^\n]*+)?(?:\n at [^\n]*+)*+"
"""Most take one line, but `#util.composite` lists its parts, and a pretty location its callers."""

_FIRST_OP = re.compile(
    rb"(?:\s*+(?:[#!]|//)" + REST_OF_ALIAS + rb")*+\s*+(?:\x1b\[[\d;]*m)*"
    rb'(?:%\S+ = )?"?(?P<name>[\w.]+)(?P<generic>")?'
    rb'(?: (?:\w+ )*@"?(?P<symbol>[^\s(",]+))?'
)
_GENERIC_SYMBOL = re.compile(rb'sym_name = "([^"]*)"')
_FIRST_CODE = re.compile(
    rb'\.(?:executable"?[ (]|(?:export|func|entry_point)'
    rb'(?: (?:\w+ )*@"?|"[^\n]*?sym_name = ")(?P<symbol>[^\s(",]+))'
)
"""It begins with one plain character, so that the search can skip to that."""
_SYMBOL = re.compile(r"['@]([\w$.]+)")
_DISPATCH = re.compile(r".*_(?:dispatch|encoding)_\d+")
_HEAD = 1 << 16
"""How far into a dump to look for the function that tells whose it is."""


def dispatch_of(symbol: str) -> str | None:
    """Return `main_dispatch_0` for the kernel `main_dispatch_0_matmul_4x4_f32`."""
    match = _DISPATCH.match(symbol)
    return match[0] if match else None


def symbols_in(message: str) -> list[str]:
    return _SYMBOL.findall(message)


class Scopes:
    """A scope is a path: `()` for the program, `("@main",)`, `("main_dispatch_0", "module")`."""

    def __init__(self) -> None:
        self._owners: dict[str, str | None] = {}
        """The dispatch of each function, where known."""

    def of(self, data: Text, start: int, stop: int) -> tuple[str, ...]:
        first = _FIRST_OP.match(data, start, stop)
        if first is None:
            return ()
        name = first["name"].decode()
        raw = _generic_symbol(data, first.end(), stop) if first["generic"] else first["symbol"]
        symbol = raw.decode(errors="replace") if raw else None
        if name.endswith(".executable") and symbol:
            if kernel := _first_function(data, first.end(), stop):
                self._owners[kernel] = symbol
            return (symbol,)
        if name in ("module", "builtin.module", "spirv.module") or name.endswith(".variant"):
            kernel = _first_function(data, first.end(), stop)
            if kernel and name.endswith(".variant") and self._owner(kernel) is None:
                self._owners[kernel] = kernel
            if kernel and (owner := self._owner(kernel)):
                return (owner, symbol or name.removeprefix("builtin."))
            if name.endswith("module") and name != "spirv.module":
                return ()
        if name == "vm.module" or symbol is None:
            return (name,)
        owner = self._owner(symbol)
        return (owner, f"@{symbol}") if owner else (f"@{symbol}",)

    def _owner(self, function: str) -> str | None:
        if function not in self._owners:
            self._owners[function] = dispatch_of(function)
        return self._owners[function]


def _generic_symbol(data: Text, start: int, stop: int) -> bytes | None:
    """Return an op's `sym_name`, which is on its first line, or in older releases on its last."""
    first_line_end = data.find(b"\n", start, stop)
    last_line = data.rfind(b"\n})", start, stop)
    match = _GENERIC_SYMBOL.search(data, start, stop if first_line_end < 0 else first_line_end)
    if match is None and last_line >= 0:
        match = _GENERIC_SYMBOL.search(data, last_line, stop)
    return match[1] if match else None


def _first_function(data: Text, start: int, stop: int) -> str | None:
    """Return the first function's name, or None if an executable comes first, as in a program."""
    match = _FIRST_CODE.search(data, start, min(stop, start + _HEAD))
    return match["symbol"].decode(errors="replace") if match and match["symbol"] else None
