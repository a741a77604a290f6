"""Files and folders that can be read but not compiled, each with what its user can do instead."""

import shlex
from pathlib import Path

from irscope.importers.formats.xla_dumps import jax_programs, xla_files
from irscope.ir.other_dialects import advice_of_owner, dialects_in
from irscope.ir.skeleton.languages import Language, language_of_text

_OF_LANGUAGE = {
    Language.HLO: (
        "this is HLO, which is only read; to run it, export StableHLO, "
        "as `jax.jit(f).lower(x).as_text()` does"
    ),
    Language.LLVM: "this is LLVM IR, not MLIR, so it is only read; `irscope passes` shows it",
    Language.MACHINE: "this is machine IR, not MLIR, so it is only read; `irscope passes` shows it",
}


def why_not_mlir(head: bytes) -> str | None:
    return _OF_LANGUAGE.get(language_of_text(head))


def why_no_compiler_takes(head: bytes) -> str | None:
    return advice_of_owner(dialects_in(head.decode(errors="replace")))


def why_only_read(folder: Path) -> str | None:
    """Return what to do with a folder of XLA's or JAX's dumps, or None if it is neither."""
    if xla_files(folder):
        return "XLA's dumps are only read; to run the program, check what JAX_DUMP_IR_TO writes"
    if program := max(jax_programs(folder), key=lambda path: path.stat().st_size, default=None):
        example = f"irscope check {shlex.quote(str(program))}"
        return f"a folder of programs is only listed; give one of them, as in `{example}`"
    return None
