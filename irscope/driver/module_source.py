"""Giving a module of IREE's the lines and types that a new build of its source has.

The module's own code still runs. The two are matched by their kernels and their calls to imports,
which the flags for a code generator leave alone.
"""

from collections import defaultdict

from msgspec.structs import replace

from irscope.vm import isa
from irscope.vm.debug_info import ATTRIBUTE, DebugInfo, Site, encode
from irscope.vm.executables import executables_of, read_exports
from irscope.vm.module import DECLARATION, Function, Module
from irscope.vm.signature import INITIALIZER

_Stretch = list[isa.Instruction]
"""Instructions up to and including a call to an import."""
_Interface = tuple[int | None, int | None]


def with_debug_info(module: Module, rebuilt: Module) -> Module | None:
    """Return the module with what `rebuilt` knows, or None if that is another program.

    The module may join several, of which any number were built from the source.
    """
    info, ours, theirs = DebugInfo.of(rebuilt), _kernels(module), _kernels(rebuilt)
    if info is None or any(ours[name] != interfaces for name, interfaces in theirs.items()):
        return None
    twins = {function.name: function for function in rebuilt.functions}
    places: defaultdict[Site, list[Site]] = defaultdict(list)
    functions, unmatched = list(module.functions), set(twins) - {INITIALIZER}
    is_main = False
    for ordinal, function in enumerate(module.functions):
        twin = twins.get(function.name) or twins.get(function.name.rpartition(".")[2])
        if not twin or (pairs := _paired(_stretches(rebuilt, twin), module, function)) is None:
            continue
        unmatched.discard(twin.name)
        is_main |= twin.name == function.name
        for old, new in pairs:
            places[Site(twin.name, old)].append(Site(function.name, new))
        if declaration := twin.attrs.get(DECLARATION):
            attrs = {**function.attrs, DECLARATION: declaration}
            functions[ordinal] = replace(function, attrs=attrs)
    if unmatched:
        return None
    if not is_main:  # The globals of any other have moved.
        info = replace(info, globals={})
    attrs = {**module.attrs, ATTRIBUTE: encode(info.moved(places.__getitem__))}
    return replace(module, functions=functions, attrs=attrs)


def _kernels(module: Module) -> defaultdict[str, set[_Interface]]:
    """Return for each kernel's name how many constants and bindings it takes."""
    kernels: defaultdict[str, set[_Interface]] = defaultdict(set)
    for format, data in executables_of(module):
        for export in read_exports(format, data) or ():
            kernels[export.name].add((export.constant_count, export.binding_count))
    return kernels


def _paired(
    old: list[_Stretch], module: Module, function: Function
) -> list[tuple[int, int]] | None:
    """Return the offsets of the instructions that correspond, or None if the calls differ."""
    new = _stretches(module, function)
    if [_import_of(each[-1]) for each in old] != [_import_of(each[-1]) for each in new]:
        return None
    pairs = []
    for theirs, ours in zip(old, new):
        is_same = [each.mnemonic for each in theirs] == [each.mnemonic for each in ours]
        matched = zip(theirs, ours) if is_same else zip(theirs[-1:], ours[-1:])
        pairs += [(one.offset, other.offset) for one, other in matched]
    return pairs


def _stretches(module: Module, function: Function) -> list[_Stretch]:
    stretches: list[_Stretch] = [[]]
    for instruction in isa.decode(module, function):
        stretches[-1].append(instruction)
        if _import_of(instruction):
            stretches.append([])
    return list(filter(None, stretches))


def _import_of(instruction: isa.Instruction) -> str | None:
    callee = instruction.callee
    return callee.name if callee and callee.imported else None
