"""The calls of a recorded application, as a run makes them."""

from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from irscope.capture.journal import Earlier
from irscope.capture.reader import Capture
from irscope.capture.records import ApplicationCall
from irscope.driver.applications.values import to_host
from irscope.driver.building import CompiledProgram
from irscope.driver.requests import EarlierResult, RequestedCall
from irscope.support.errors import UsageError
from irscope.vm.signature import Signature, entry_point


def recorded_calls(program: CompiledProgram, path: Path) -> list[RequestedCall]:
    with Capture.open(path) as capture, capture.reading():
        if not (rows := capture.select(ApplicationCall)):
            hint = "`irscope record -o FILE -- python app.py` makes one"
            raise UsageError(f"{path} is no capture of an application", hint=hint)
        signature_of = cache(partial(_signature, program))
        value_of = cache(partial(to_host, capture))
        read_back: defaultdict[int, list[int]] = defaultdict(list)

        def earlier(value: Earlier) -> EarlierResult:
            """An input that is read back after its call comes after that call's own results."""
            if value.role == "result":
                return EarlierResult(value.call, value.number)
            if value.number not in (positions := read_back[value.call]):
                positions.append(value.number)
            results = signature_of(rows[value.call - 1].function).results
            return EarlierResult(value.call, len(results) + positions.index(value.number))

        inputs: list[list[Any]] = [
            [earlier(each) if isinstance(each, Earlier) else value_of(each) for each in row.inputs]
            for row in rows
        ]
    calls = []
    for row, given in zip(rows, inputs):
        signature = signature_of(row.function)
        if len(signature.arguments) == len(given) + 2:
            given += [None, None]  # The module does not mark these as fences, and takes null ones.
        calls.append(RequestedCall(signature, given, read_back=tuple(read_back[row.index])))
    return calls


def _signature(program: CompiledProgram, name: str) -> Signature:
    """Return the function. A source has only the one of which `NAME$async` is another entry."""
    module, is_source = program.module, program.file.kind == "mlir"
    if is_source and name.removesuffix("$async") in module.exports:
        name = name.removesuffix("$async")
    if name not in module.exports:
        raise UsageError(
            f"the application called @{name}, which {program.file.name} does not have",
            hint="a source stands for one module of one context" if "." in name else None,
        )
    return entry_point(module, name)
