"""The types of entry points that a module does not declare, read from its source.

IREE declares none for torch and ONNX, and neither compiler for a function of buffer views.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from irscope.importers.dialects.signatures import function_types
from irscope.inputs.files import InputFile
from irscope.support.errors import UsageError
from irscope.vm.module import DECLARATION, Module
from irscope.vm.signature import Declared, Signature, entry_point, entry_points

_NARROWING_FLAGS = {
    ("f64", "f32"): "--iree-input-demote-f64-to-f32",
    ("f32", "f16"): "--iree-input-demote-f32-to-f16",
    ("i64", "i32"): "--iree-input-demote-i64-to-i32",
}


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


def narrowing_hint(signature: Signature, source: InputFile, inputs: Sequence[str]) -> str | None:
    """Return why the module refuses inputs that its source takes, if IREE narrowed their type."""
    if (types := function_types(source.mapped()).get(signature.name)) is None:
        return None
    pairs = list(zip(signature.arguments, types.inputs))
    written = tuple(Declared(compiled.code, type) for compiled, type in pairs)
    try:
        replace(signature, arguments=written).parse(inputs)
    except UsageError:
        return None
    for wide, narrow in zip(written, signature.arguments):
        if wide.element and narrow.element:
            before, after = wide.element.name, narrow.element.name
            if flag := _NARROWING_FLAGS.get((before, after)):
                return (
                    f"the source takes {wide}, but IREE made every {before} an {after}, in the "
                    f"inputs and results too; give {after}, or compile with {flag}=false"
                )
    return None


def _lacks_types(module: Module, name: str) -> bool:
    arguments = entry_point(module, name).arguments
    return any(each.code == "r" and each.type in ("", "!hal.buffer_view") for each in arguments)
