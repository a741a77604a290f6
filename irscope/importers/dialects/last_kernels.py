"""Each kernel's last IR before LLVM or SPIR-V, cut out of dumps for the emulator."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.emulator.kernel import KernelIr, Triple, subgroup_size_of
from irscope.importers.dialects.functions import OpText, functions
from irscope.importers.dialects.iree_targets import functions_with_targets
from irscope.importers.snapshots import backwards, once_per_compile
from irscope.ir.skeleton.locations import positions, resolve
from irscope.ir.skeleton.parsing import integer, integers, named_attribute
from irscope.ir.skeleton.tokens import OP_START, closing
from irscope.ir.text.source import Bytes
from irscope.support.origin import Origin, Origins
from irscope.support.text import natural_order
from irscope.targets import GPU_TARGETS, Target

MAX_STATIC_COUNT = 65534
"""A larger bound on a workgroup's id is only its target's limit."""
MAX_EXPORT_LENGTH = 4000
_USUAL_SUBGROUP = 32
_IS_KERNEL = re.compile(r"hal\.interface\.binding\.subspan|flow\.buffer ")
_IS_THREADED = re.compile(r"\bgpu\.|spirv\.")
_ARCHITECTURE = re.compile(r'iree_gpu\.target<arch = "(\w+)"')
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
    search, finished = _Search(capture.program.target), set[str]()
    for snapshot in backwards(capture):
        if snapshot.scope in finished:
            continue
        text = capture.snapshot_text(snapshot.index)
        if not _IS_KERNEL.search(text):
            continue
        dump = Dump(text, cache(partial(_line_origins, capture, snapshot)))
        is_settled = [
            search.take(function, dump, stated.architecture if stated else None)
            for function, stated in functions_with_targets(capture, text)
        ]
        if all(is_settled):
            finished.add(snapshot.scope)
    return search.kernels()


def _line_origins(capture: Capture, snapshot: Snapshot) -> Sequence[Origins]:
    """Return the origins of each line. A lone dump with no locations is its own source."""
    origins = capture.snapshot_origins(snapshot.index)
    if any(origins) or snapshot.name != "input" or capture.program.read_only:
        return origins
    starts = map(OP_START.match, capture.snapshot_text(snapshot.index).split("\n"))
    return [
        (Origin(capture.program.path, number, start.start("name") + 1),) if start else ()
        for number, start in enumerate(starts, start=1)
    ]


def kernels_in_dumps(dumps: Sequence[Dump], target: Target | None = None) -> list[KernelIr]:
    """Return the kernels of some dumps, which come latest first."""
    search = _Search(target)
    mentioned = {name for dump in dumps for name in _ARCHITECTURE.findall(dump.text)}
    architecture = mentioned.pop() if len(mentioned) == 1 else None
    for dump in dumps:
        for function in reversed(list(functions(dump.text))):
            search.take(function, dump, architecture)
    return search.kernels()


class _Search:
    """Takes functions, latest first. Earlier ones have sizes and locations that later ones lose."""

    def __init__(self, target: Target | None) -> None:
        """`target` is that of the kernels whose dumps do not tell their own."""
        self._target = target
        self._found: dict[tuple[str, str | None], tuple[KernelIr, _Sizes]] = {}

    def take(self, function: OpText, dump: Dump, architecture: str | None) -> bool:
        """Take a function, and return whether its earlier dumps can tell no more."""
        if function.dialect not in ("func", "flow") or not _IS_KERNEL.search(function.text):
            return function.dialect not in ("llvm", "spirv")
        target = GPU_TARGETS.get(architecture) if architecture else self._target
        key = function.name, architecture or (target.name if target else None)
        kernel, later = self._found.get(key, (None, _Sizes(None, None)))
        if kernel is None:
            kernel = _read(function, dump, key[1], target)
        elif not any(kernel.origins):
            kernel = _with_origins_of(kernel, _read(function, dump, key[1], target))
        stated = _stated_sizes(function)
        sizes = _Sizes(later.workgroup or stated.workgroup, later.subgroup or stated.subgroup)
        self._found[key] = kernel, sizes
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


def _with_origins_of(kernel: KernelIr, earlier: KernelIr) -> KernelIr:
    """Return the kernel with the origins of an earlier dump, if that has the same function."""
    function = earlier.text[earlier.text.find("func.func") :]
    if not kernel.text.endswith(function):
        return kernel
    count = function.count("\n")
    return replace(kernel, origins=kernel.origins[:-count] + earlier.origins[-count:])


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
    first = _ATTRIBUTES.sub(r"\1 {", lines[len(head)])
    lines[len(head)] = _BINARY.sub("", first).replace(", }", "}")
    text = "".join(f"{function.expand(line)}\n" for line in lines)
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
        resources_for(text, function.whole[function.whole.rfind("{-#") :].encode()),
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


def resources_for(text: str, holder: Bytes) -> str:
    """Return a section with those of the resources at the end of `holder` that the text uses."""
    if not (names := dict.fromkeys(_RESOURCE_USE.findall(text))):
        return ""
    start = holder.rfind(b"{-#")
    patterns = (re.compile(rb'\s%b: "0x[^"]*"' % re.escape(name.encode())) for name in names)
    entries = (pattern.search(holder, start) for pattern in patterns if start >= 0)
    listed = b",\n".join(entry[0] for entry in entries if entry).decode()
    return f"{{-# dialect_resources: {{ builtin: {{\n{listed}\n}} }} #-}}\n" if listed else ""


def _stated_sizes(function: OpText) -> _Sizes:
    """Return what the function's attributes tell, or else the export or the configuration of it."""
    naming = rf"(?:\.export \w+|dispatch_config) @{re.escape(function.name)} "
    texts = [function.header, *_entries(naming, function.whole)]
    workgroup = subgroup = None
    for text in texts:
        # A device's limits have an entry of the same name.
        own = text.partition("resource_limits")[0]
        subgroup = subgroup or integer(named_attribute(own, "subgroup_size"))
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
