"""The languages other than MLIR that a snapshot may be in. A snapshot's scope starts with it."""

import re
from enum import StrEnum


class Language(StrEnum):
    MLIR = "MLIR"
    LLVM = "LLVM IR"
    MACHINE = "machine IR"
    HLO = "HLO"


_OF_SCOPE = {each.value: each for each in Language}
_OPENINGS = {
    Language.HLO: re.compile(rb"\s*HloModule "),
    Language.MACHINE: re.compile(rb"\s*# Machine code for "),
    Language.LLVM: re.compile(
        rb"\s*(?:;|source_filename|target (?:triple|datalayout)|(?:define|declare) [^\n]*@)"
    ),
}


def language_of_scope(scope: str) -> Language:
    return _OF_SCOPE.get(scope.partition("/")[0], Language.MLIR)


def language_of_text(head: bytes) -> Language:
    found = (language for language, opening in _OPENINGS.items() if opening.match(head))
    return next(found, Language.MLIR)
