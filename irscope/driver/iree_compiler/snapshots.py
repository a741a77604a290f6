"""The IR after each of IREE's passes, whole and with its constants, so that it can be evaluated.

IREE dumps only the op that a pass ran on, which is mostly one function. Asking it for the whole
module each time would repeat the weights for each kernel of each constant that it folds.
"""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from irscope.driver.iree_compiler.command import UNVERIFIED_DUMPS
from irscope.driver.iree_compiler.compiling import run_to_success
from irscope.driver.iree_compiler.origins import Tagger
from irscope.emulator import KernelIr
from irscope.importers.dialects.last_kernels import Dump, kernels_in_dumps
from irscope.importers.formats.mlir_dumps import tree_files
from irscope.inputs.files import InputFile
from irscope.ir.dialects.builtin import Module
from irscope.ir.skeleton.elision import without_large_constants
from irscope.ir.skeleton.locations import positions
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.text.kernel_parser import KernelParser
from irscope.ir.text.parser import Parser
from irscope.ir.text.reading import read_module
from irscope.ir.text.source import Source
from irscope.support.errors import CompileError, NoVerdict
from irscope.support.text import format_bytes
from irscope.targets import Target

MAX_DUMP_BYTES = 16 << 30
MAX_RESOURCE_LENGTH = 1024
"""A longer resource is left out of each dump, and taken from the input, which has it by name."""

_DUMPING = (
    *("--mlir-print-ir-after-all", "--mlir-print-ir-after-change", "--mlir-print-debuginfo"),
    f"--mlir-elide-resource-strings-if-larger={MAX_RESOURCE_LENGTH}",
    UNVERIFIED_DUMPS,
)
_CONTAINERS = ("iree-op-pipeline-adaptor", "iree-util-fixed-point-iterator")
"""These passes only run others."""
_FUNCTIONS = ("func_func_", "util_func_")
_INITIALIZERS = "util_initializer_"
_EXECUTABLES = "hal_executable_"
_COUNTERS = re.compile(r"^(?:\d+_)+")
_HAS_THREADS = re.compile(rb"gpu\.(?:thread|lane|subgroup)_id")
_GLOBAL = re.compile(rb"memref\.global [^@\n]*(@\S+) .*\n")


class Snapshot(NamedTuple):
    pass_name: str
    text: Callable[[], bytes]
    """This raises `CompileError` if the dumps do not tell what the IR was."""
    is_kernel: bool = False

    @property
    def is_container(self) -> bool:
        return self.pass_name in _CONTAINERS


class Snapshots:
    """Has `iree-compile` dump its passes, which it does into files under `folder`."""

    def __init__(self, command: Sequence[str], file: InputFile, folder: Path) -> None:
        self._command, self._file, self._folder = command, file, folder
        self._tagger, self._source = Tagger(file), file.path
        if self._tagger.needs_copy:
            self._source = Path(tempfile.mkdtemp(dir=folder)) / "tagged.mlir"
            self._tagger.write_copy(self._source)

    def of_program(self) -> list[Snapshot]:
        """Return the whole program after each pass that changes it, to the end of `flow`."""
        root = self._dump("flow")
        snapshots: list[Snapshot] = []
        dumps = [(path, path.relative_to(root).parts) for path in tree_files(root)]
        # A module within the program's is one that IREE compiles and runs to fold constants.
        outer = [
            path
            for path, parts in dumps
            if len(parts) == 2 or parts[1].startswith((*_FUNCTIONS, _INITIALIZERS))
        ]
        module = self._source
        for is_module, paths in groupby(outer, lambda path: path.parent.parent == root):
            if is_module:
                for module in paths:
                    snapshots.append(Snapshot(_pass_name(module), partial(self._whole, module, ())))
            else:
                snapshots += self._of_functions(module, list(paths))
        return snapshots

    def of_kernel(self, name: str) -> list[Snapshot]:
        """Return the function of one export after each pass that changes it."""
        root = self._dump("executable-targets", "--mlir-elide-elementsattrs-if-larger=1024")
        snapshots, previous, constants = [], b"", dict[bytes, bytes]()
        for path in tree_files(root):
            if path.relative_to(root).parts[1].startswith(_EXECUTABLES):
                text = _kernel_function(dump := _body(path), name)
                if text and text != previous:
                    constants = constants | {each[1]: each[0] for each in _GLOBAL.finditer(dump)}
                    readable = partial(self._kernel, text, constants)
                    snapshots.append(Snapshot(_pass_name(path), readable, is_kernel=True))
                    previous = text
        return snapshots

    def parse(self, snapshot: Snapshot) -> Module:
        """Return a snapshot's IR, in which each op has its origins in the input."""
        text = snapshot.text()
        try:
            parser = KernelParser if snapshot.is_kernel else Parser
            module = read_module(parser(Source(text, f"<after {snapshot.pass_name}>")))
        except CompileError as error:
            # The parser's message is about a line of a text that the user does not have.
            unread = _skeleton(text).op_at(error.at.line - 1) if error.at else None
            what = f"op '{unread.name}'" if unread else "text"
            raise CompileError(f"irscope cannot read its {what}", at=error.at) from error
        for op in module.walk():
            places = positions(op.origins[0].loc) if op.origins else ()
            op.origins = tuple(map(self._tagger.restore, places))
        return module

    def threaded(self, listed: Sequence[Snapshot], target: Target) -> KernelIr | None:
        """Return the last of a kernel's snapshots for the emulator, if it has threads by then."""
        if not _HAS_THREADS.search(listed[-1].text()):
            return None
        dumps = [Dump(each.text().decode(errors="replace")) for each in reversed(listed)]
        return kernels_in_dumps(dumps, target)[0]

    def _dump(self, phase: str, *flags: str) -> Path:
        work = Path(tempfile.mkdtemp(dir=self._folder))
        root, free = work / "passes", shutil.disk_usage(work).free
        limit = min(MAX_DUMP_BYTES, free // 2)

        def check_size() -> None:
            is_suspect = free - shutil.disk_usage(work).free > limit
            if is_suspect and sum(path.stat().st_size for path in root.rglob("*.mlir")) > limit:
                raise NoVerdict(
                    f"IREE's dumps of this program take more than {format_bytes(limit)}",
                    hint="make it smaller first: irscope reduce --finding difference",
                )

        dumping = [*_DUMPING, *flags, f"--mlir-print-ir-tree-dir={root}", f"--compile-to={phase}"]
        files = [str(self._source), "-o", str(work / "output.mlir")]
        run_to_success([*self._command, *dumping, *files], check_size)
        return root

    def _of_functions(self, module: Path, dumps: list[Path]) -> Iterator[Snapshot]:
        """Yield a snapshot for each dump of a function between two dumps of the module.

        Passes on functions are independent, so any function may be taken to have come first.
        Initializers come last: they have no names, so their dumps overwrite each other.
        """
        latest: dict[Path, Path] = {}
        for dump in sorted(dumps, key=_is_of_initializer):
            latest[dump.parent] = dump
            yield Snapshot(_pass_name(dump), partial(self._whole, module, tuple(latest.values())))

    def _whole(self, module: Path, functions: Sequence[Path]) -> bytes:
        """Return the input or a dump of the module, with later dumps of its functions."""
        text = module.read_bytes() if module == self._source else _body(module)
        if functions:
            text = _with_functions(text, [_body(dump) for dump in functions])
        return self._with_resources(text)

    def _kernel(self, function: bytes, constants: Mapping[bytes, bytes]) -> bytes:
        """Return a kernel's function after the globals that it uses."""
        used = (line for name, line in constants.items() if name + b" " in function)
        return self._with_resources(b"".join([*used, function]))

    def _with_resources(self, text: bytes) -> bytes:
        source = self._file.mapped()
        if b"dense_resource<" not in text or (start := source.rfind(b"{-#")) < 0:
            return text
        # The parser takes one section, and finds the entries anywhere within it.
        head, opening, rest = text.partition(b"{-#")
        own = rest.partition(b"#-}")[0] if opening else b""
        return b"".join([head, b"\n{-#", own, source[start + len(b"{-#") :]])


def _pass_name(dump: Path) -> str:
    return _COUNTERS.sub("", dump.stem)


def _body(dump: Path) -> bytes:
    return dump.read_bytes().partition(b"\n")[2]


def _is_of_initializer(dump: Path) -> bool:
    return dump.parent.name.startswith(_INITIALIZERS)


def _skeleton(text: bytes) -> Skeleton:
    return Skeleton(without_large_constants(text).decode(errors="replace").split("\n"))


def _with_functions(module: bytes, functions: Sequence[bytes]) -> bytes:
    """Return the module with each of the functions in place of the one of the same name."""
    root = _skeleton(module).root
    wrappers = [op for op in root.children if op.name == "builtin.module"]
    members, lines = (wrappers[0] if wrappers else root).children, module.split(b"\n")
    for function in functions:
        new = _skeleton(function.partition(b"\n")[0]).ops[0]
        old = [op for op in members if (op.name, op.symbol) == (new.name, new.symbol)]
        if len(old) != 1:
            raise CompileError("its dump does not tell which function or initializer it ran on")
        first, last = old[0].line, old[0].end_line
        lines[first : last + 1] = [function, *[b""] * (last - first)]
    return b"\n".join(lines)


def _kernel_function(dump: bytes, name: str) -> bytes | None:
    """Return a kernel's function, at the margin, from a dump of it or of an op around it."""
    head = rb"^( *)\w+\.func @%b\(.*\{$" % re.escape(name.encode())
    if start := re.search(head, dump, re.MULTILINE):
        end = re.compile(rb"\n%b\}.*\n" % start[1]).search(dump, start.end())
        return re.sub(rb"(?m)^%b" % start[1], b"", dump[start.start() : end.end()]) if end else None
    return None
