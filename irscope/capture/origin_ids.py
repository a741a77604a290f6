"""Each origin is stored once. Rows and the lines of snapshots hold JSON lists of their ids."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from irscope.support.origin import Origin, Origins


class OriginIds:
    def __init__(self, stored: Iterable[Sequence[Any]], execute: Callable[..., None]) -> None:
        self._ids = {Origin(*fields): str(id) for id, *fields in stored}
        self._execute = execute
        self._last_texts: dict[int, str] = {}
        """By `id`: most lines have the tuple that they had a pass ago, which hashes slowly."""
        self._last_lines: tuple[Origins, ...] = ()
        """Keeps those keys valid."""

    def text(self, origins: Origins) -> str:
        return f"[{','.join([self._ids.get(each) or self._add(each) for each in origins])}]"

    def text_of_lines(self, lines: Sequence[Origins]) -> str:
        keys, known = list(map(id, lines)), self._last_texts.get
        texts = {key: known(key) or self.text(each) for key, each in dict(zip(keys, lines)).items()}
        self._last_texts, self._last_lines = texts, tuple(lines)
        return f"[{','.join(map(texts.__getitem__, keys))}]"

    def _add(self, origin: Origin) -> str:
        number = len(self._ids)
        self._execute("INSERT INTO origins VALUES (?, ?, ?, ?, ?)", number, *origin)
        self._ids[origin] = str(number)
        return self._ids[origin]
