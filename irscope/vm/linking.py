"""Joining modules into one, which behaves as they do in one context of IREE's runtime.

The main module comes first in each table, so its offsets and its debug information stay valid.
"""

import os
import re
import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from irscope.support.errors import UsageError
from irscope.vm import vmfb
from irscope.vm.debug_info import ATTRIBUTE, DebugInfo, Site, encode, merged
from irscope.vm.isa import BY_MNEMONIC, Callee, Instruction, Op, assemble, decode
from irscope.vm.isa.fields import RODATA, TYPE, CalleeField, Cursor, Index, Output
from irscope.vm.module import Function, Import, Module
from irscope.vm.signature import INITIALIZER, entry_points

_NATIVE = re.compile(r"\.(?:so|dll|dylib)(?:[.@?].*)?$")
_GLOBAL_ALIGNMENT = 8


class _Bases(NamedTuple):
    """Where a module's part of each table begins."""

    functions: int = 0
    types: int = 0
    rodata: int = 0
    global_bytes: int = 0
    global_refs: int = 0

    def after(self, module: Module) -> "_Bases":
        return _Bases(
            self.functions + len(module.functions),
            self.types + len(module.types),
            self.rodata + len(module.rodata),
            self.global_bytes + module.global_bytes + -module.global_bytes % _GLOBAL_ALIGNMENT,
            self.global_refs + module.global_refs,
        )


def link(main: Module, paths: Sequence[Path]) -> Module:
    """Return `main` with those modules. Each may call the ones before it, and starts after them."""
    return join([main, *map(_read, paths)])


def join(modules: Sequence[Module], *, exports_all: bool = False) -> Module:
    """Return the modules as one, of which the first is the main one and starts last.

    With `exports_all`, a function of any other can be called too, as `MODULE.FUNCTION`.
    """
    main = modules[0]
    bases = [_Bases()]
    for module in modules:
        bases.append(bases[-1].after(module))
        if module.bytecode_version[0] != main.bytecode_version[0]:
            raise UsageError(
                f"the module {module.name} has bytecode version {module.bytecode_version[0]}, "
                f"and {main.name} has {main.bytecode_version[0]}",
                hint="no runtime loads both; compile them with one release of IREE",
            )
    imports: list[Import] = []
    functions: dict[int, Function] = {}
    loaded: dict[str, tuple[Module, _Bases]] = {}
    names: set[str] = set()
    start: list[Op] = []
    exports = dict(main.exports)
    infos: list[DebugInfo] = []
    for position in (*range(1, len(modules)), 0):
        module, base = modules[position], bases[position]
        callees = [_resolve(each, module, loaded, modules, imports) for each in module.imports]
        new_names: dict[str, str] = {}
        for ordinal, function in enumerate(module.functions, base.functions):
            name = function.name
            if position or name == INITIALIZER:
                name = f"{module.name}.{name}"
            names.add(name := f"{name}${position}" if name in names else name)
            bytecode = _relocated(module, function, base, callees)
            functions[ordinal] = replace(function, name=name, bytecode=bytecode)
            new_names[function.name] = name
        if info := DebugInfo.of(module):
            if position:  # Only the main module's globals keep their places.
                info = replace(info, globals={})
            infos.append(info.moved(partial(_renamed, new_names)))
        for name in entry_points(module) if exports_all and position else ():
            exports[f"{module.name}.{name}"] = base.functions + module.exports[name]
        if INITIALIZER in module.exports:
            initializer = Callee(base.functions + module.exports[INITIALIZER], imported=False)
            start.append(Op("vm.call", (initializer, (), ())))
        loaded[module.name] = module, base
    functions[len(functions)] = assemble(INITIALIZER, "0v_v", [[*start, Op("vm.return", ((),))]])
    needed = (each for module in modules for each in module.dependencies if each.name not in loaded)
    return replace(
        main,
        functions=[functions[ordinal] for ordinal in sorted(functions)],
        attrs={**main.attrs, ATTRIBUTE: encode(merged(infos))} if infos else main.attrs,
        exports={**exports, INITIALIZER: len(functions) - 1},
        imports=imports,
        dependencies=list(dict.fromkeys(needed)),
        types=[each for module in modules for each in module.types],
        rodata=[each for module in modules for each in module.rodata],
        global_bytes=bases[-1].global_bytes,
        global_refs=bases[-1].global_refs,
    )


def _renamed(new_names: dict[str, str], site: Site) -> list[Site]:
    return [site._replace(function=new_names.get(site.function, site.function))]


def _read(path: Path) -> Module:
    if _NATIVE.search(path.name):
        raise UsageError(
            f"{path} is a native module, which irscope cannot load",
            hint="`irscope disasm` still reads the module that calls it",
        )
    if not os.path.isfile(path):
        raise UsageError(f"cannot read the module {path}: there is no such file")
    return vmfb.read(path)


def _resolve(
    wanted: Import,
    importer: Module,
    loaded: dict[str, tuple[Module, _Bases]],
    modules: Sequence[Module],
    imports: list[Import],
) -> Callee:
    """Return the function that an import names, or else its place in `imports`, which may grow."""
    owner, _, name = wanted.name.partition(".")
    asks = f"the module {importer.name} imports @{wanted.name}"
    if owner in loaded and name in loaded[owner][0].exports:
        module, base = loaded[owner]
        convention = module.functions[module.exports[name]].convention
        if convention != wanted.convention:
            raise UsageError(f"{asks} as {wanted.convention}, but its signature is {convention}")
        return Callee(base.functions + module.exports[name], imported=False)
    if not wanted.optional and owner in loaded:
        raise UsageError(f"{asks}, which {owner} does not export")
    if not wanted.optional and any(module.name == owner for module in modules):
        raise UsageError(f"{asks}, but is given before {owner}", hint="put the main module last")
    if wanted not in imports:
        imports.append(wanted)
    return Callee(imports.index(wanted), imported=True)


def _relocated(module: Module, function: Function, base: _Bases, callees: list[Callee]) -> bytes:
    """Return the bytecode with each index moved to the joined tables. No offset changes."""
    code, cursor = bytearray(function.bytecode), Cursor(module, function)
    for instruction in decode(module, function):
        if ".indirect." in instruction.mnemonic and (base.global_bytes or base.global_refs):
            message = f"the module {module.name} takes a global's address, so it cannot be linked"
            raise UsageError(message)
        cursor.position = instruction.offset + (2 if instruction.row.opcode > 0xFF else 1)
        for field in instruction.row.fields.values():
            start, output = cursor.position, Output()
            operand = field.decode(cursor)
            if isinstance(field, Index):
                field.encode(output, operand + _base_of(field, instruction, base))
            elif isinstance(field, CalleeField) and not operand.imported:
                field.encode(output, Callee(base.functions + operand.ordinal, imported=False))
            elif isinstance(field, CalleeField):
                callee = callees[operand.ordinal]
                if instruction.mnemonic == "vm.import.resolved" and not callee.imported:
                    # The answer is known now, and a constant has the same layout.
                    code[instruction.offset] = BY_MNEMONIC["vm.const.i32"].opcode
                    output += struct.pack("<i", 1)
                else:
                    field.encode(output, callee)
            code[start : start + len(output)] = output
    return bytes(code)


def _base_of(field: Index, instruction: Instruction, base: _Bases) -> int:
    if field is RODATA:
        return base.rodata
    if field is TYPE:
        return base.types
    return base.global_refs if instruction.mnemonic.endswith(".ref") else base.global_bytes
