"""The events of buffers, commands and dispatches that a trace log's calls imply."""

from collections.abc import Callable
from functools import partial
from math import prod

from msgspec.structs import replace

from irscope.capture import events
from irscope.capture.recorder import Recorder
from irscope.capture.records import Device, Object
from irscope.capture.writer import CaptureWriter
from irscope.importers.trace.arguments import (
    Arguments,
    accesses_of,
    device_of,
    exports_of,
    listed,
    places_of,
    records_of,
    span,
    text_of,
    type_of,
)
from irscope.importers.trace.hal_objects import Command, HalObject, HalObjects, Place
from irscope.importers.trace.queue import Queue
from irscope.vm.debug_info import Category
from irscope.vm.executables import Export
from irscope.vm.hal.flags import WHOLE
from irscope.vm.imports.buffers import category_of


class Hal:
    def __init__(self, writer: CaptureWriter) -> None:
        self._writer = writer
        self.objects = HalObjects(self._found, self._free)
        self.queue = Queue(Recorder(writer), self.objects)
        self.emit = self.queue.emit
        self._allocators: dict[HalObject, HalObject] = {}
        self._export_names: dict[tuple[HalObject, int], str] = {}
        self._first_device: str | None = None
        """Where `iree-run-module` puts the inputs."""
        self._dealloca_frees = False
        """Before HAL 7, IREE's CPU devices kept the memory until the last reference went."""
        self.stuck = False
        """The last call was a wait that cannot end."""

    def call(self, name: str, given: Arguments, result: object, returned: bool) -> HalObject | None:
        """Return the object that the call makes. `result` is what later lines show of that."""
        group, _, verb = name.removeprefix("hal.").removesuffix(".indirect").rpartition(".")
        if group in ("device.queue", "io_parameters") and verb != "flush":
            return self._submit(verb, given, returned)
        if group == "command_buffer" and (commands := given.get("commands")):
            self._record(commands, verb.removesuffix("_buffer"), given)
        elif group == "allocator" and verb in ("allocate", "import") and result != "null":
            buffer = self._allocate(name, given, "variable", returned)
            buffer.is_committed = True
            return buffer
        elif group == "fence":
            return self._fence(verb, given, result, returned)
        elif name == "hal.device.allocator" and (device := given["device"]):
            if device not in self._allocators:
                self._allocators[device] = replace(self.objects.make("allocator"), device=device)
            return self._allocators[device]
        elif name in ("hal.buffer.subspan", "hal.buffer_view.create") and returned:
            return self._part(given, is_view=verb == "create")
        elif group == "buffer_view" and (view := given.get("view")) and returned:
            return self._view(verb, view, given)
        elif name in ("hal.executable.create", "hal.command_buffer.create"):
            if (format := text_of(given.get("format"))) and "-elf-" not in format:
                self._dealloca_frees = True
            return replace(self.objects.make(group), exports=exports_of(given) or ())
        elif name == "hal.executable.lookup.function":
            self._dealloca_frees, text = True, text_of(given["name"])
            if given["executable"] and text and isinstance(result, int):
                self._export_names[given["executable"], result] = text
        return None

    def mark_result(self, result: HalObject) -> None:
        if (whole := result.allocation) and whole.kind == "buffer":
            self.emit(events.BufferReturned(whole.number))

    def mark_stored(self, stored: HalObject) -> None:
        if (whole := stored.allocation) and whole.kind == "buffer":
            self.emit(events.BufferStored(whole.number))

    def _found(self, found: HalObject) -> None:
        if found.kind == "fence":
            self.queue.create_fence(found, None)
        elif found.kind == "device":
            self._writer.put(Device(str(found.ref)))
            self._first_device = self._first_device or str(found.ref)
        elif found.kind == "buffer":
            found.is_committed = True
            self.emit(events.BufferAllocated(found.number, None))

    def _free(self, buffer: HalObject) -> None:
        if buffer.is_committed and not buffer.is_freed:
            buffer.is_freed = True
            self.emit(events.BufferFreed(buffer.number))

    def _allocate(
        self, name: str, given: Arguments, otherwise: Category, returned: bool
    ) -> HalObject:
        buffer, size = self.objects.make("buffer"), given["size"]
        if size == WHOLE and given.get("source"):
            size = given["source"].size
        buffer.size = size
        buffer.category = category_of(given["memory_type"] or 0, given["usage"] or 0, otherwise)
        self.emit(
            events.BufferAllocated(
                id=buffer.number,
                bytes=size,
                device=device_of(given),
                made_by=name,
                category=buffer.category,
                requested_at=self.queue.step,
                refused=not returned or (size or 0) < 0,
                imported=name.endswith("import"),
                origins=self.queue.origins,
            )
        )
        return buffer

    def _commit(self, buffer: HalObject) -> None:
        if not buffer.is_committed:
            buffer.is_committed = True
            self.emit(events.BufferCommitted(buffer.number))

    def _part(self, given: Arguments, is_view: bool) -> HalObject:
        part = self.objects.make("buffer_view" if is_view else "buffer")
        part.is_part = True
        part.whole, part.offset, part.size = span(given["buffer"], given["offset"], given["length"])
        part.hold(part.whole)
        self._describe(part, type_of(given) if is_view else None)
        return part

    def _describe(self, part: HalObject, type: str | None) -> None:
        whole, offset, length = span(part, 0, WHOLE)
        text = f"{type or f'{length} bytes'} in {whole.ref if whole else 'null'}"
        self._writer.put(
            Object(str(part.ref), text, whole.number if whole else None, offset or 0, length, type)
        )

    def _view(self, verb: str, view: HalObject, given: Arguments) -> HalObject | None:
        if not view.is_part:
            view.is_part, view.whole = True, self._input_buffer()
            view.hold(view.whole)
        whole, shape = view.whole, list(listed(given, "shape"))
        if verb == "assert" and view.foreign and None not in (*shape, given["element_type"]):
            size = -(-prod(shape) * (given["element_type"] & 0xFF) // 8)
            if whole and 0 <= size < 1 << 63:
                whole.size = view.size = size
                self.emit(events.BufferSized(whole.number, size))
                self._describe(view, type_of(given))
        if verb != "buffer" or whole is None:
            return None
        if view.offset == 0:
            return whole
        return self._part({"buffer": view, "offset": 0, "length": WHOLE}, is_view=False)

    def _input_buffer(self) -> HalObject:
        buffer = self.objects.make("buffer")
        buffer.is_committed = True
        self.emit(
            events.BufferAllocated(buffer.number, None, self._first_device, "input", "external")
        )
        return buffer

    def _fence(
        self, verb: str, given: Arguments, result: object, returned: bool
    ) -> HalObject | None:
        fences = [fence for fence in (*listed(given, "fences"), given.get("fence")) if fence]
        made = None
        if verb == "create":
            made = self.objects.make("fence")
            self.queue.create_fence(made, device_of(given))
        elif verb == "join" and fences:
            made = self.objects.make("fence")
            self.queue.join(made, fences)
        elif verb in ("signal", "fail"):
            self.queue.signal(given["fence"], failed=verb == "fail")
        elif verb == "await" or (verb == "query" and result == 0):
            timeout = given.get("timeout_ms", 0)
            timeout = None if timeout == -1 else timeout
            can_end = self.queue.wait(fences, timeout, not result if returned else None)
            self.stuck = not can_end and timeout is None and not returned
        return made

    def _record(self, commands: HalObject, verb: str, given: Arguments) -> None:
        places, dispatch = places_of(verb, given), None
        if verb == "dispatch":
            executable = given["executable"]
            export = self._export(executable, given["function"])
            read_only = export.read_only or ()
            for index, binding in enumerate(records_of(given, "bindings")):
                writes = not read_only[index] if index < len(read_only) else None
                offset, length = binding["offset"], binding["length"]
                places.append(Place(binding["buffer"], binding["slot"], offset, length, writes))
            dispatch = events.Dispatched(
                export=export,
                origins=self.queue.origins,
                recorded_at=self.queue.step,
                executable=executable.number if executable else None,
                workgroup_count=(given.get("x"), given.get("y"), given.get("z")),
                constants=tuple(listed(given, "constants")),
                finished=True,
            )
        for place in places:
            commands.hold(place.buffer)
        commands.commands.append(Command(self.queue.step, places, dispatch))

    def _export(self, executable: HalObject | None, function: int | None) -> Export:
        if executable and function is not None:
            if name := self._export_names.get((executable, function)):
                named = (export for export in executable.exports if export.name == name)
                return next(named, Export(name))
            if 0 <= function < len(executable.exports):
                return executable.exports[function]
        return Export(f"{executable.ref if executable else 'null'}:{function}")

    def _submit(self, verb: str, given: Arguments, returned: bool) -> HalObject | None:
        step, device, made = self.queue.step, device_of(given), None
        table = list(records_of(given, "bindings"))
        commands = [Command(step, places_of(verb, given))]
        for command_buffer in filter(None, (given.get("commands"), *listed(given, "commands"))):
            commands += command_buffer.commands
        work: Callable[[], None] | None = None
        if verb == "alloca":
            made = self._allocate("hal.device.queue.alloca", given, "transient", returned)
            made.is_committed = self.queue.is_reached(given["wait"])
            commands = [Command(step, [Place(made, None, 0, WHOLE, True)])]
            work = partial(self._commit, made)
        elif verb == "dealloca":
            whole = span(given["buffer"], 0, WHOLE)[0]
            if whole and whole.category in ("transient", "staging"):
                commands = [Command(step, [Place(whole, None, 0, WHOLE, True)])]
                work = partial(self._free, whole) if self._dealloca_frees else None
        resolved = [(command.dispatch, accesses_of(command, table)) for command in commands]

        def launch(id: int) -> None:
            if work:
                work()
            for dispatch, bindings in resolved:
                if dispatch:
                    self.emit(replace(dispatch, submission=id, device=device, bindings=bindings))

        used = [made, *(each for each in given.values() if isinstance(each, HalObject))]
        accesses = [access for _, each in resolved for access in each]
        if returned:
            self.queue.submit(verb, device, given["wait"], given["signal"], accesses, used, launch)
        return made
