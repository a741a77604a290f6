"""The calls that the options ask for, with their inputs read and checked."""

import re
from collections.abc import Sequence
from typing import Any

from irscope.driver.applications.calls import recorded_calls
from irscope.driver.asserted_types import with_asserted_types
from irscope.driver.building import CompiledProgram
from irscope.driver.iree_compiler.declarations import narrowing_hint
from irscope.driver.options import CallSpec, parse_parameters
from irscope.driver.requests import EarlierResult, RequestedCall
from irscope.support.errors import UsageError
from irscope.support.text import count
from irscope.vm.parameters import Parameters, some_keys
from irscope.vm.signature import entry_point
from irscope.vm.values import ValueReader

_RESULT = re.compile(r"call([0-9]{1,9})\.result([0-9]{1,9})")


def requested_calls(program: CompiledProgram) -> list[RequestedCall]:
    """Return every call of the run, so that a mistake in any shows before the first is made."""
    options = program.options
    if len(options.parameters) > 1:
        for path, keys in Parameters(map(parse_parameters, options.parameters)).shadowed:
            ignored = f"{some_keys(keys)} in {path} is ignored"
            program.note(f"{ignored}: the first file that has a key wins")
    calls = recorded_calls(program, options.calls_from) if options.calls_from else []
    for spec in options.all_calls:
        try:
            calls.append(requested_call(program, spec, calls))
        except UsageError as error:
            if options.calls:
                error.message = f"call {len(calls) + 1}: {error.message}"
            raise
    return calls


def requested_call(
    program: CompiledProgram, spec: CallSpec, earlier: Sequence[RequestedCall]
) -> RequestedCall:
    """Return the function that the spec names, and its inputs or else seeded examples."""
    module, name = program.module, spec.function
    if name not in module.exports:
        name = name.removeprefix(f"{module.name}.")
    signature = entry_point(module, name)
    if signature.arguments and not spec.inputs:
        signature = with_asserted_types(signature, module)
        examples = signature.example_inputs()
        if not any(call.is_made_up and call.signature == signature for call in earlier):
            program.note(f"no --input was given, so seeded example inputs are used for {signature}")
        return RequestedCall(signature, examples, is_made_up=True)
    if not any(map(_RESULT.fullmatch, spec.inputs)):
        try:
            return RequestedCall(signature, signature.parse(spec.inputs))
        except UsageError as error:
            if program.file.kind == "mlir" and program.options.compiler == "iree":
                error.hint = narrowing_hint(signature, program.file, spec.inputs) or error.hint
            raise
    reader, inputs = ValueReader(), list[Any]()
    for text in spec.inputs:
        if match := _RESULT.fullmatch(text):
            inputs.append(_earlier_result(int(match[1]), int(match[2]), earlier))
        else:
            due = signature.arguments[len(inputs) :]
            inputs += reader.read(text, as_number=bool(due) and due[0].code != "r")
    reader.finish()
    signature.check_count(len(inputs))
    return RequestedCall(signature, inputs)


def _earlier_result(call: int, number: int, earlier: Sequence[RequestedCall]) -> EarlierResult:
    if not 1 <= call <= len(earlier):
        raise UsageError(f"call{call} is not an earlier call", hint="calls count from 1")
    signature = earlier[call - 1].signature
    if number >= len(signature.results):
        given = count(len(signature.results), "result")
        raise UsageError(f"call{call}, of @{signature.name}, has {given}", hint="they count from 0")
    return EarlierResult(call, number)
