"""What each context is made of: its modules, its parameter files and its devices.

The binding's objects take neither attributes nor weak references, and to hold them would keep
their memory. So what is known of each is kept by its `id`, and replaced when that is used again.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import pathlib
from typing import Any

from .journal import Journal

MAX_OPENED_FILES = 256
_BLOCK_BYTES = 1 << 20

File = dict[str, Any]


class Context:
    def __init__(self) -> None:
        self.modules: list[File] = []
        self.parameters: list[tuple[str, File]] = []
        self.devices: list[Any] = []
        self.written_in: str | None = None
        """The process whose journal has it as it now is."""
        self.first_called_in: str | None = None
        self.running = 0
        """How many threads are calling it."""


class Contexts:
    def __init__(self, binding: Any, journal: Journal) -> None:
        self._binding, self._journal = binding, journal
        self._contexts: dict[int, Context] = {}
        self._opening: dict[int, Context] = {}
        self._devices: dict[int, list[Any]] = {}
        self._parameters: dict[int, list[tuple[str, File]]] = {}
        """Of each provider and each module of parameters: the files, with their scopes."""
        self._loads: dict[int, list[tuple[range, File]]] = {}
        """Of each index: the files, with the entries that each gave."""
        self._entries_before: dict[int, int] = {}
        self._opened: collections.deque[Any] = collections.deque(maxlen=MAX_OPENED_FILES)
        self._serial = itertools.count()

    def start(self) -> None:
        """Journal the release, as the package's folder tells: `importlib.metadata` is slow."""
        site = pathlib.Path(self._binding.__file__).parents[2]
        names = (each.stem for each in site.glob("iree*_runtime-*.dist-info"))
        self._journal.write("started", release=next((n.partition("-")[2] for n in names), None))

    def release(self) -> None:
        self._contexts.clear()
        self._opening.clear()
        self._devices.clear()

    def to_call(self, vm_context: Any) -> Context:
        """Return a context that is about to be called, which the journal then describes."""
        context, process = self._contexts[vm_context.context_id], self._journal.process
        context.first_called_in = context.first_called_in or process
        if context.written_in != process:
            context.written_in = process
            self._write("context", context, vm_context.context_id)
        return context

    def note_open(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Remember the files that are opened, since a module that is read has no path."""
        if event == "open" and isinstance(path := arguments[0], (str, os.PathLike)):
            with contextlib.suppress(OSError, TypeError):
                path = os.path.abspath(path)
                if not path.endswith((".py", ".pyc")) and not path.startswith(self._journal.folder):
                    self._opened.append(path)

    def note_hal(self, module: Any, *arguments: Any, **keywords: Any) -> None:
        given = dict(zip(("instance", "device", "devices"), arguments), **keywords)
        self._devices[id(module)] = list(given.get("devices") or [given["device"]])

    def note_index(self, _: None, index: Any) -> None:
        self._loads[id(index)] = []

    def note_loading(self, index: Any, *_: Any, **__: Any) -> None:
        self._entries_before[id(index)] = len(index)

    def note_loaded(self, _: None, index: Any, file_path: Any, *__: Any, **___: Any) -> None:
        entries = range(self._entries_before.pop(id(index)), len(index))
        self._loads.setdefault(id(index), []).append((entries, _file(file_path)))

    def note_provider(self, provider: Any, index: Any, scope: str = "", *_: Any, **__: Any) -> None:
        loads = list(self._loads.get(id(index), ()))
        others = [n for n in range(len(index)) if not any(n in entries for entries, _ in loads)]
        if others:
            loads.append((range(others[0], others[-1]), self._archive(index, others)))
        loads.sort(key=lambda load: load[0].start)
        self._parameters[id(provider)] = [(scope, file) for _, file in loads]

    def note_parameters(self, module: Any, instance: Any, *providers: Any) -> None:
        files = [file for each in providers for file in self._parameters[id(each)]]
        self._parameters[id(module)] = files

    def note_new(self, vm_context: Any, instance: Any, modules: Any = None) -> None:
        self._add(vm_context, Context(), modules or ())

    def note_more(self, vm_context: Any, modules: Any) -> None:
        self._add(vm_context, self._contexts[vm_context.context_id], modules)

    def note_opened(self, _: None, vm_context: Any, *__: Any, **___: Any) -> None:
        self._contexts[vm_context.context_id] = self._opening.pop(id(vm_context))
        self._journal.write("opened")

    def note_refused(self, error: Exception) -> None:
        self._journal.write("refused", error=str(error))

    def _add(self, vm_context: Any, context: Context, modules: Any) -> None:
        """Add modules to a context before they start up, which may fail or crash."""
        self._opening[id(vm_context)] = context
        context.written_in = None
        for module in modules:
            if (blob := module.stashed_flatbuffer_blob) is not None:
                with memoryview(blob) as data:
                    context.modules.append(self._module_file(data.cast("B")))
            elif module.name == "hal":
                context.devices = self._devices.get(id(module), [])
            elif module.name == "io_parameters":
                context.parameters += self._parameters.get(id(module), ())
        self._write("opening", context, 0)

    def _write(self, event: str, context: Context, number: int) -> None:
        self._journal.write(
            event,
            id=number,
            modules=context.modules,
            parameters=context.parameters,
            devices=[repr(device) for device in context.devices],
            is_inherited=context.first_called_in not in (None, self._journal.process),
        )

    def _module_file(self, data: memoryview) -> File:
        """Return the file that a module came from. A small one is also copied, in case it goes."""
        path = next((each for each in reversed(list(self._opened)) if _holds(each, data)), None)
        file = _file(path) if path else {}
        if not path or len(data) <= 64 * _BLOCK_BYTES:
            file["copy"] = self._journal.keep(data)
        return file

    def _archive(self, index: Any, positions: list[int]) -> File:
        """Save the entries of an index that came from no named file."""
        others = self._binding.ParameterIndex()
        for entry in map(index.__getitem__, positions):
            if entry.is_splat:
                others.add_splat(entry.key, entry.splat_pattern, entry.length)
            else:
                handle, offset = entry.file_storage
                others.add_from_file_handle(entry.key, handle, entry.length, offset=offset)
        name = f"{self._journal.process}-{next(self._serial)}.irpa"
        others.create_archive_file(os.path.join(self._journal.folder, name))
        return {"copy": name}


def _file(path: Any) -> File:
    """Return what tells later whether a file has changed. A digest would slow the program."""
    status = os.stat(path)
    return {"path": os.path.abspath(path), "size": status.st_size, "modified": status.st_mtime_ns}


def _holds(path: str, data: memoryview) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) == len(data):
            with open(path, "rb") as file:
                blocks = (data[at : at + _BLOCK_BYTES] for at in range(0, len(data), _BLOCK_BYTES))
                return all(file.read(_BLOCK_BYTES) == bytes(block) for block in blocks)
    return False
