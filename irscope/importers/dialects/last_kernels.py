"""Each kernel's last IR before LLVM or SPIR-V, cut out of dumps in the form that the emulator runs."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.emulator.kernel import KernelIr, Triple, subgroup_size_of
from irscope.importers.dialects.functions import OpText, functions
from irscope.importers.dialects.iree_targets import functions_with_targets
from irscope.importers.snapshots import backwards, once_per_compile
from irscope.ir.skeleton.locations import positions, resolve
from irscope.ir.skeleton.parsing import integer, integers, named_attribute
from irscope.ir.skeleton.tokens import closing
from irscope.support.origin import Origins
from irscope.support.text import natural_order
from irscope.targets import GPU_TARGETS, Target

MAX_STATIC_COUNT = 65534
"""A larger bound on a workgroup's id is only its target's limit."""
MAX_EXPORT_LENGTH = 4000
_USUAL_SUBGROUP = 32
_IS_KERNEL = re.compile(r"hal\.interface\.binding\.subspan|flow\.buffer ")
_IS_THREADED = re.compile(r"\bgpu\.|spirv\.")
_GLOBAL = re.compile(r"memref\.global [^@\n]*(@\S+) .*")
_RESOURCE_USE = re.compile(r'dense_resource<("[^"]*"|[^>]*)>')
_ATTRIBUTES = re.compile(r"^( *func\.func .*?) attributes \{.*\} \{$")
_THREAD_BOUND = re.compile(r"gpu\.thread_id +([xyz]) upper_bound (\d+)")
_WORKGROUP_ID = re.compile(r"workgroup\.id\[([012])\](?: upper_bound (\d+))?")
_WIDE_SUBGROUP = re.compile(r"amdgpu\.mfma|row_bcast_31|rocdl\.readlane %\S+ %c63_")
_SHUFFLE_WIDTH = re.compile(r"gpu\.shuffle \w+ \S+ \S+ %c(\d+)_i32")
_BINARY = re.compile(r"binary = dense\w*<[^>]*> : tensor<\w+>(?:, )?")


class Dump(NamedTuple):
    text: str
    line_origins: Callable[[], Sequence[Origins]] = tuple
    """The origins of each line, where the text itself has no locations."""


class _Sizes(NamedTuple):
    workgroup: Triple | None
    subgroup: int | None


@once_per_compile
def kernels_in_capture(capture: Capture) -> list[KernelIr]:
    """Return the kernels of a capture's snapshots, each as its last dump with buffers shows it."""
    search, finished = _Search(), set[str]()
    for snapshot in backwards(capture):
        if snapshot.scope in finished:
            continue
        text = capture.snapshot_text(snapshot.index)
        if not _IS_KERNEL.search(text):
            continue
        dump = Dump(text, cache(lambda: capture.snapshot_origins(snapshot.index)))  # noqa: B023
        is_settled = [
            search.take(
                function, dump, stated.architecture if stated else None, capture.program.target
            )
            for function, stated in functions_with_targets(capture, text)
        ]
        if all(is_settled):
            finished.add(snapshot.scope)
    return search.kernels()


def kernels_in_dumps(dumps: Iterable[Dump], target: Target | None = None) -> list[KernelIr]:
    """Return the kernels of some dumps, which come latest first."""
    search = _Search()
    for dump in dumps:
        for function in functions(dump.text):
            stated = named_attribute(function.header, "arch")
            search.take(function, dump, stated if isinstance(stated, str) else None, target)
    return search.kernels()


class _Search:
    """Takes functions, latest first. Earlier ones tell the sizes and locations that later ones lose."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str | None], tuple[KernelIr, _Sizes]] = {}

    def take(
        self, function: OpText, dump: Dump, architecture: str | None, target: Target | None
    ) -> bool:
        """Take a function, and return whether its earlier dumps can tell no more."""
        if function.dialect not in ("func", "flow") or not _IS_KERNEL.search(function.text):
            return function.dialect not in ("llvm", "spirv")
        target = GPU_TARGETS.get(architecture) if architecture else target
        key = function.name, architecture or (target.name if target else None)
        kernel, later = self._found.get(key, (None, _Sizes(None, None)))
        if kernel is None or not any(kernel.origins):
            read = _read(function, dump, key[1], target)
            if kernel is None:
                kernel = read
            elif (origins := read.origins[-function.text.count("\n") :]) and _same_body(
                kernel, read
            ):
                kernel = replace(
                    kernel, origins=((),) * (len(kernel.origins) - len(origins)) + origins
                )
        stated = _stated_sizes(function)
        self._found[key] = kernel, _Sizes(*(new or old for new, old in zip(later, stated)))  # type: ignore[arg-type]
        return function.dialect == "flow" or "translation_info" in function.header

    def kernels(self) -> list[KernelIr]:
        kernels = (
            replace(
                kernel,
                workgroup_size=stated.workgroup or kernel.workgroup_size,
                subgroup_size=stated.subgroup or kernel.subgroup_size,
            )
            for kernel, stated in self._found.values()
        )
        return sorted(kernels, key=lambda each: natural_order(each.name))


def _same_body(*kernels: KernelIr) -> bool:
    return len({each.text[each.text.find("func.func") :] for each in kernels}) == 1


def _read(
    function: OpText, dump: Dump, architecture: str | None, target: Target | None
) -> KernelIr:
    before = function.whole[: function.start]
    variables = {each[1]: each[0] for each in _GLOBAL.finditer(before)}
    head = [line for name, line in variables.items() if f"{name} " in function.text]
    lines = function.text.rstrip().split("\n")
    indent = len(lines[0]) - len(lines[0].lstrip())
    lines, origins = _without_locations([*head, *(line[indent:] for line in lines)], function)
    if not any(origins):
        own = dump.line_origins()[function.lines.start : function.lines.stop]
        origins[len(head) : len(head) + len(own)] = own
    lines[len(head)] = _BINARY.sub("", _ATTRIBUTES.sub(r"\1 {", lines[len(head)])).replace(
        ", }", "}"
    )
    text = "".join(
        f"{function.expand(line) if '#' in line or '!' in line else line}\n" for line in lines
    )
    bounds = {axis: int(bound) for axis, bound in _THREAD_BOUND.findall(text)}
    x, y, z = (bounds.get(axis, 1) for axis in "xyz")
    is_own = function.dialect == "flow"
    subgroup_size = subgroup_size_of(target) if is_own and target else _subgroup_size(text, target)
    return KernelIr(
        function.name,
        text,
        tuple(origins),
        (x, y, z),
        subgroup_size,
        architecture,
        None if is_own else _grid(text),
        resources_for(text, function.whole),
    )


def _without_locations(lines: list[str], function: OpText) -> tuple[list[str], list[Origins]]:
    """Return the lines without their `loc(...)`, and the origins of the op that starts on each."""
    aliases = function.skeleton_of([]).aliases
    origins_of = cache(lambda location: positions(resolve(location, aliases)))
    plain, origins, opened = list[str](), list[Origins](), list[int]()
    for number, line in enumerate(lines):
        location = ""
        if line.lstrip().startswith(("^", "func.func")):
            while (start := line.find(" loc(")) >= 0:
                line = line[:start] + line[closing(line, start + len(" loc")) :]
        else:
            line, _, location = line.partition(" loc(")
        plain.append(line)
        origins.append(())
        # The location of an op with regions comes after them.
        first = opened.pop() if opened and line.lstrip().startswith("}") else number
        if line.endswith("{"):
            opened.append(first)
        elif location:
            origins[first] = origins_of(location.rstrip()[:-1])
    return plain, origins


def resources_for(text: str, holder: str) -> str:
    """Return a section with those of the resources at the end of `holder` that the text uses."""
    section = holder[holder.rfind("{-#") :]
    entries = (
        re.search(rf'(?<![\w$.-]){re.escape(name)}: "0x[^"]*"', section)
        for name in dict.fromkeys(_RESOURCE_USE.findall(text))
    )
    listed = ",\n".join(entry[0] for entry in entries if entry)
    return f"{{-# dialect_resources: {{ builtin: {{\n{listed}\n}} }} #-}}\n" if listed else ""


def _stated_sizes(function: OpText) -> _Sizes:
    """Return what the function's attributes tell, or else the export or the configuration of it."""
    naming = rf"(?:\.export \w+|dispatch_config) @{re.escape(function.name)} "
    texts = [function.header, *_entries(naming, function.whole)]
    workgroup = subgroup = None
    for text in texts:
        subgroup = subgroup or integer(
            named_attribute(text.partition("resource_limits")[0], "subgroup_size")
        )
        for name in ("known_block_size", "workgroup_size"):
            if sizes := integers(named_attribute(text, name)):
                x, y, z, *_ = *sizes, 1, 1
                workgroup = workgroup or (x, y, z)
    return _Sizes(workgroup, subgroup)


def _entries(naming: str, text: str) -> Iterator[str]:
    for found in re.finditer(naming, text):
        entry = text[found.end() : found.end() + MAX_EXPORT_LENGTH]
        yield re.split(r"builtin\.module|\.export |func\.func|dispatch_config", entry)[0]


def _subgroup_size(text: str, target: Target | None) -> int:
    """Return the size that a kernel's ops count on, or else its target's."""
    if _WIDE_SUBGROUP.search(text):
        return 64
    if widths := _SHUFFLE_WIDTH.findall(text):
        return max(map(int, widths))
    if target and target.backend != "vulkan":
        return target.subgroup_size
    return _USUAL_SUBGROUP if target or _IS_THREADED.search(text) else 1


def _grid(text: str) -> Triple | None:
    bounds = {int(axis): int(bound or 0) for axis, bound in _WORKGROUP_ID.findall(text)}
    x, y, z = grid = [bounds.get(axis, 1) for axis in range(3)]
    return (x, y, z) if all(0 < count <= MAX_STATIC_COUNT for count in grid) else None
