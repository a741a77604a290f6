"""The types of entry points that a module does not declare, read from its source.

IREE declares none for torch and ONNX, and neither compiler for a function of buffer views.
"""

from msgspec.structs import replace

from irscope.importers.dialects.signatures import function_types
from irscope.inputs.files import InputFile
from irscope.vm.module import DECLARATION, Module
from irscope.vm.signature import entry_point, entry_points


def with_declarations(module: Module, source: InputFile) -> Module:
    """Return the module with its entry points' types, by which inputs are checked or made up."""
    untyped = [name for name in entry_points(module) if _lacks_types(module, name)]
    if not untyped:
        return module
    types, functions = function_types(source.mapped()), list(module.functions)
    for name in untyped:
        stem = name.removesuffix("$async")
        if found := types.get(f"{stem}$async") or types.get(stem):
            inputs, outputs = (
                ", ".join(f"%{role}{position}: {type}" for position, type in enumerate(listed))
                for role, listed in (("input", found.inputs), ("output", found.results))
            )
            function = functions[module.exports[name]]
            attrs = {**function.attrs, DECLARATION: f"func @{name}({inputs}) -> ({outputs})"}
            # IREE keeps this mark only where the source has it in `iree.reflection`.
            if name in types and types[name].inputs[-2:] == ["!hal.fence"] * 2:
                attrs.setdefault("iree.abi.model", "coarse-fences")
            functions[module.exports[name]] = replace(function, attrs=attrs)
    return replace(module, functions=functions)


def _lacks_types(module: Module, name: str) -> bool:
    arguments = entry_point(module, name).arguments
    return any(each.code == "r" and each.type in ("", "!hal.buffer_view") for each in arguments)
