"""The IR that the `vm` phase leaves, as a module that can be written or run."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np

from irscope.compiler.options import CompileOptions
from irscope.compiler.vm.debugging import Describer, location
from irscope.compiler.vm.encoding import Encoder
from irscope.compiler.vm.registers import convention_codes
from irscope.ir.dialects import builtin, vm
from irscope.ir.elements import Elements
from irscope.ir.types import Scalar
from irscope.support.errors import CompileError
from irscope.vm import debug_info, isa
from irscope.vm.module import (
    DECLARATION,
    HAL_VERSION,
    Deferred,
    Dependency,
    Function,
    Import,
    Module,
    Rodata,
)
from irscope.vm.state import global_name

_VERSIONS = {"hal": HAL_VERSION}
MIN_DEFERRED_BYTES = 1 << 16


def serialize(
    module: builtin.Module, options: CompileOptions, tensor_ir: Mapping[str, str] = {}
) -> Module:
    """Return the module. `tensor_ir` has the text of each kernel before it was scheduled."""
    ops, symbols = module.body.ops, module.symbols()
    describer, types = Describer(module, options.target.name, tensor_ir), dict[str, int]()
    functions = [op for op in ops if isinstance(op, vm.Func)]
    assembled = [_assemble(function, symbols, types, describer) for function in functions]
    imports = [Import(op.name, op.convention) for op in ops if isinstance(op, vm.Import)]
    variables = [op for op in ops if isinstance(op, vm.Global)]
    ends = [
        (v.ordinal or 0) + v.value_type.bytes for v in variables if isinstance(v.value_type, Scalar)
    ]
    for each in variables:
        view = "i32" if isinstance(each.value_type, Scalar) else "ref"
        describer.info.globals[global_name(view, each.ordinal or 0)] = f"@{each.name}"
    needed = {each.name.partition(".")[0] for each in imports}
    return Module(
        name=module.name or "module",
        functions=assembled,
        exports={each.name: index for index, each in enumerate(functions) if each.is_public},
        imports=imports,
        dependencies=[Dependency(name, _VERSIONS.get(name, 0)) for name in _in_order(needed)],
        types=list(types),
        rodata=[Rodata(list(_pieces(op, options))) for op in ops if isinstance(op, vm.Rodata)],
        global_bytes=max(ends, default=0),
        global_refs=len(variables) - len(ends),
        attrs={debug_info.ATTRIBUTE: debug_info.encode(describer.info)},
    )


def _in_order(modules: set[str]) -> list[str]:
    """Sort the names of modules so that `hal` comes first, since the others depend on it."""
    return sorted(modules, key=lambda name: (name != "hal", name))


def _assemble(
    function: vm.Func,
    symbols: Mapping[str, builtin.Symbol],
    types: dict[str, int],
    describer: Describer,
) -> Function:
    encoder, locate = Encoder(function, symbols, types), cache(location)
    blocks = [block.ops for block in function.body.blocks]
    encoded = [
        [isa.Op(*encoder.encode(op), locate(op.origins[0]) if op.origins else None) for op in ops]
        for ops in blocks
    ]
    signature, declaration = function.signature, function.attributes.get(DECLARATION)
    inputs, results = (
        convention_codes(side) or "v" for side in (signature.inputs, signature.results)
    )
    attrs = {DECLARATION: declaration} if declaration and function.is_public else {}
    try:
        made = isa.assemble(function.name, f"0{inputs}_{results}", encoded, attrs)
    except CompileError as error:
        error.at = next(iter(function.origins), None)
        raise
    for offset, op in zip(made.locations, (op for ops in blocks for op in ops), strict=True):
        describer.describe(op, debug_info.Site(function.name, offset), encoder.registers)
    return made


def _pieces(rodata: vm.Rodata, options: CompileOptions) -> Iterator[bytes | memoryview | Deferred]:
    if rodata.text is not None:
        yield rodata.text.encode(errors="surrogateescape")
    end = 0
    for value, offset in zip(rodata.values, rodata.offsets):
        if offset > end:
            yield bytes(offset - end)
        size = value.type.count * value.type.element.bytes
        end = offset + size
        if options.defer_weights and value.has_data and size > MIN_DEFERRED_BYTES:
            yield Deferred(size, partial(_bytes_of, value))
        else:
            yield _bytes_of(value)


def _bytes_of(value: Elements) -> memoryview:
    """Return a view of its elements where they are, unless they are out of order there."""
    return np.ascontiguousarray(value.read()).reshape(-1).view(np.uint8).data.toreadonly()
