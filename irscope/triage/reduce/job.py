"""From a file and the user's idea of a failure to a search."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from irscope.driver.options import Options
from irscope.driver.running import parameter_files
from irscope.inputs.files import InputFile
from irscope.ir.dialects import func
from irscope.ir.dialects.builtin import Module
from irscope.ir.text.reading import parse_module
from irscope.ir.types import Float, Scalar
from irscope.support.errors import CompileError, UsageError
from irscope.triage.reduce.module_search import ModuleSearch
from irscope.triage.reduce.program import Program, tensor_of
from irscope.triage.reduce.standins import real_values
from irscope.triage.reduce.symptoms import Observe
from irscope.triage.reduce.text_program import TextProgram
from irscope.triage.reduce.text_search import TextSearch
from irscope.vm.parameters import Parameters
from irscope.vm.signature import Declared, Signature
from irscope.vm.values import parse_values

_HIDDEN_SIZE = "11"
"""For a dynamic size that only the test knows. No tile divides it, so it shows more faults."""


def begin(
    file: InputFile, options: Options, ways: Sequence[Observe], folder: Path
) -> ModuleSearch | TextSearch | None:
    """Return a search for the first of those ways in which the program goes wrong, if any.

    The text itself is edited if our parser cannot read it, or if printing it again hides the fault.
    """
    path = folder / "candidate.mlir"
    module = None
    with suppress(CompileError):
        module = parse_module(file.mapped(), file.name)
    if module and _functions(module) and (parsed := _of_module(module, options, ways, path)):
        return parsed
    lines = file.path.read_text("utf-8", "replace").split("\n")
    searches = (TextSearch(TextProgram(file.name, lines), observe, path) for observe in ways)
    return next((search for search in searches if search.symptom), None)


def _of_module(
    module: Module, options: Options, ways: Sequence[Observe], path: Path
) -> ModuleSearch | None:
    parameters = Parameters(parameter_files(options))
    given = parse_values(options.inputs)
    program = Program(module, _entry(module, options.function))
    for observe in ways:
        search = ModuleSearch(
            program,
            observe,
            path,
            lambda each, is_fixed: real_values(each, _arguments(each, given, is_fixed), parameters),
        )
        if search.symptom:
            if not options.function:
                search.best = Program(module, _holder(module, search) or program.entry)
            return search
    return None


def _functions(module: Module) -> list[func.Function]:
    return [op for op in module.body.ops if isinstance(op, func.Function) and op.body.blocks]


def _entry(module: Module, name: str | None) -> str:
    defined = sorted(_functions(module), key=lambda op: (op.name != "main", not op.is_public))
    names = [op.name for op in defined]
    if name is None:
        return names[0]
    if (name := name.removeprefix("@").removeprefix("module.")) not in names:
        raise UsageError(f"the module has no function {name!r}")
    return name


def _holder(module: Module, search: ModuleSearch) -> str | None:
    """Return the public function with the blamed op, which need not be the one that runs."""
    blamed = set(search.blamed[:1])
    public = (op for op in module.body.ops if isinstance(op, func.Function) and op.is_public)
    for function in public:
        if any(blamed.intersection(op.origins) for op in (function, *function.walk())):
            return function.name
    return None


def _arguments(program: Program, given: Sequence[Any], is_fixed: bool) -> list[Any] | None:
    """Return what a run of it is given: the user's inputs, or else the seeded examples."""
    declared = []
    for type in program.function.signature.inputs:
        if tensor := tensor_of(type):
            guess = _HIDDEN_SIZE if is_fixed and not given else "?"
            declared.append(Declared("r", tensor.text.replace("?", guess)))
        elif isinstance(type, Scalar):
            declared.append(Declared("F" if isinstance(type, Float) else "I"))
        else:
            return None
    signature = Signature(program.entry, tuple(declared), ())
    with suppress(UsageError, MemoryError):
        return signature.check(given) if given else signature.example_inputs()
    return None
