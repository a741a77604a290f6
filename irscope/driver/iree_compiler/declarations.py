"""The types of entry points, which IREE leaves out of a module that came from torch or ONNX."""

import re

from msgspec.structs import replace

from irscope.inputs.files import InputFile
from irscope.ir.skeleton.tokens import closing, split_commas
from irscope.vm.module import DECLARATION, Module

_HEADER = re.compile(rb"func\.func (?:public )?@([\w$.]+)(\([^\n]*!torch\.[^\n]*)")
_TENSOR = re.compile(r"!torch\.v?tensor<\[([\d?, ]*)\], ?(complex<\w+>|\w+)")


def with_declarations(module: Module, source: InputFile) -> Module:
    """Return the module with its entry points' types, by which inputs are checked or made up."""
    headers = {name.decode(): rest for name, rest in _HEADER.findall(source.mapped())}
    functions = list(module.functions)
    for export, ordinal in module.exports.items():
        header, function = headers.get(export.removesuffix("$async")), functions[ordinal]
        if header and DECLARATION not in function.attrs:
            declaration = f"func @{export}{_declaration(header.decode(errors='replace'))}"
            functions[ordinal] = replace(
                function, attrs={**function.attrs, DECLARATION: declaration}
            )
    return replace(module, functions=functions)


def _declaration(header: str) -> str:
    end = closing(header, 0)
    inputs = map(_TENSOR.search, split_commas(header[1 : end - 1]))
    outputs = _TENSOR.finditer(header[end:].partition(" attributes ")[0])
    return " -> ".join(
        f"({', '.join(f'%{role}{n}: {_builtin(type)}' for n, type in enumerate(types) if type)})"
        for role, types in (("input", inputs), ("output", outputs))
    )


def _builtin(tensor: re.Match[str]) -> str:
    sizes = [size.strip() for size in tensor[1].split(",") if size.strip()]
    return f"tensor<{'x'.join([*sizes, re.sub(r'^[su]i', 'i', tensor[2])])}>"
