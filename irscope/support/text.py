"""Text for people: sizes, and strings from files made safe for a terminal."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from difflib import get_close_matches

from irscope.support.errors import UsageError

# Control characters would reach the terminal as commands, and bidirectional overrides reorder text.
_VISIBLE = {
    **{code: 0x2400 + code for code in range(0x20)},
    **dict.fromkeys([*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)], 0xFFFD),
    **dict.fromkeys(range(0xD800, 0xE000), 0xFFFD),
    ord("\t"): ord(" "),
}

COLOUR = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
"""What a log holds if it was written for a terminal."""

BYTE_UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
SIZE_UNITS = BYTE_UNITS | {"KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]+)?) ?([A-Za-z]*)")


def printable(text: str) -> str:
    """One line with the same number of characters, all of them safe to send to a terminal."""
    return text if text.isprintable() else text.translate(_VISIBLE)


def format_bytes(count: int) -> str:
    """`4.90 GiB`. Rounded, so show the exact number beside it where that matters."""
    for unit, size in reversed(BYTE_UNITS.items()):
        if abs(count) >= size > 1:
            return f"{count / size:.2f} {unit}"
    return f"{count} B"


def exact_bytes(size: int | None) -> str:
    """`5259886592 bytes (4.90 GiB)`: the exact number can be searched for in other tools' logs."""
    if size is None:
        return "an unknown number of bytes"
    return f"{size} bytes ({format_bytes(size)})" if size >= 1024 else count(size, "byte")


def duration(seconds: float | None) -> str:
    """Return a time with three digits, as `41.2 ms`."""
    if seconds is None:
        return "?"
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def scaled(amount: float | None, unit: str = "") -> str:
    """Return an amount with three digits and a decimal prefix, as `2.89 GFLOP`."""
    if amount is None:
        return "?"
    for prefix, size in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if amount >= 0.9995 * size:
            return f"{_three_digits(amount / size)} {prefix}{unit}"
    return f"{amount:.0f} {unit or ' '}"


def _three_digits(number: float) -> str:
    return f"{number:.0f}" if number >= 99.95 else f"{number:#.3g}"


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{number} {noun}{'' if number == 1 else plural}"


def some(items: Sequence[str], most: int = 4) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if not match or (unit := match[2] or "B") not in SIZE_UNITS:
        raise UsageError(f"cannot read the size '{text}'", hint="write it as 8GiB, 1.5GB or 4096")
    return int(Decimal(match[1]) * SIZE_UNITS[unit])


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    close = get_close_matches(word, list(choices), n=1)
    return f"did you mean {close[0]}?" if close else None


def natural_order(name: str) -> list[tuple[str, int]]:
    """Return a key by which `dispatch_9` sorts before `dispatch_10`."""
    return [(word, int(number or 0)) for word, number in re.findall(r"(\D*)(\d{0,9})", name)]
