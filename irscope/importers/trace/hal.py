"""The buffers, commands and dispatches that a trace log's calls imply."""

from collections.abc import Callable
from functools import partial
from itertools import count
from math import prod

from msgspec.structs import replace

from irscope.capture.records import Buffer, Device, Dispatch, Object
from irscope.capture.writer import CaptureWriter
from irscope.importers.trace.arguments import (
    Arguments,
    Command,
    Place,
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
from irscope.importers.trace.hal_objects import Thing, Things
from irscope.importers.trace.queue import Queue
from irscope.vm.debug_info import Category
from irscope.vm.executables import Export
from irscope.vm.hal.flags import WHOLE
from irscope.vm.imports.buffers import category_of


class Hal:
    def __init__(self, writer: CaptureWriter) -> None:
        self._writer = writer
        self.things = Things(self._found, self._free)
        self.queue = Queue(writer, self.things)
        self._order, self._dispatches = count(), count()
        self._export_names: dict[tuple[Thing, int], str] = {}
        self._first_device: str | None = None
        """Where `iree-run-module` puts the inputs."""
        self._dealloca_frees = False
        """Before HAL 7, IREE's CPU devices kept the memory until the last reference went."""
        self.stuck = False
        """The last call was a wait that cannot end."""

    def call(self, name: str, given: Arguments, result: object, returned: bool) -> Thing | None:
        """`result` is what later lines show of it. Gives the object that the call makes."""
        group, _, verb = name.removeprefix("hal.").removesuffix(".indirect").rpartition(".")
        if group in ("device.queue", "io_parameters") and verb != "flush":
            return self._submit(verb, given, returned)
        if group == "command_buffer" and (commands := given.get("commands")):
            self._record(commands, verb.removesuffix("_buffer"), given)
        elif group == "allocator" and verb in ("allocate", "import") and result != "null":
            buffer = self._allocate(name, given, "variable", returned)
            self._commit(buffer)
            return buffer
        elif group == "fence":
            return self._fence(verb, given, result, returned)
        elif name == "hal.device.allocator" and (device := given["device"]):
            allocator = device.facts.get("allocator") or self.things.make("allocator")
            allocator.facts["device"], device.facts["allocator"] = device, allocator
            return allocator
        elif name in ("hal.buffer.subspan", "hal.buffer_view.create") and returned:
            return self._part(given, is_view=verb == "create")
        elif group == "buffer_view" and (view := given.get("view")) and returned:
            return self._view(verb, view, given)
        elif name in ("hal.executable.create", "hal.command_buffer.create"):
            made = self.things.make(group)
            made.facts["exports"] = exports_of(given)
            self._dealloca_frees |= "-elf-" not in (text_of(given.get("format")) or "-elf-")
            return made
        elif name == "hal.executable.lookup.function":
            self._dealloca_frees, text = True, text_of(given["name"])
            if given["executable"] and text and isinstance(result, int):
                self._export_names[given["executable"], result] = text
        return None

    def mark_result(self, thing: Thing) -> None:
        whole = thing.facts.get("whole", thing)
        if whole and whole.facts.get("category") in ("transient", "variable"):
            self._writer.update(Buffer, whole.number, category="external")

    def mark_stored(self, thing: Thing) -> None:
        """A global now holds it, so it outlives the call."""
        whole = thing.facts.get("whole", thing)
        if whole and whole.facts.get("category") == "transient":
            self._writer.update(Buffer, whole.number, category="variable")

    def _found(self, thing: Thing) -> None:
        if thing.kind == "fence":
            self.queue.add_fence(thing, None)
        elif thing.kind == "device":
            self._writer.put(Device(str(thing.ref)))
            self._first_device = self._first_device or str(thing.ref)
        elif thing.kind == "buffer":
            thing.facts["live"] = True
            self._writer.put(Buffer(thing.number, None, max(self._writer.step, 0)))

    def _free(self, thing: Thing) -> None:
        if thing.facts.pop("live", False):
            step, order = self._writer.step, next(self._order)
            self._writer.update(Buffer, thing.number, freed_at=step, freed_order=order)

    def _allocate(self, name: str, given: Arguments, otherwise: Category, returned: bool) -> Thing:
        buffer, size, step = self.things.make("buffer"), given["size"], self._writer.step
        if size == WHOLE and given.get("source"):
            size = given["source"].facts.get("size")
        category = category_of(given["memory_type"] or 0, given["usage"] or 0, otherwise)
        buffer.facts |= {"size": size, "category": category}
        self._writer.put(
            Buffer(
                *(buffer.number, size, step, device_of(given), name, category),
                requested_at=step,
                refused=not returned or (size or 0) < 0,
                imported=name.endswith("import"),
                origins=self.queue.origins,
            )
        )
        return buffer

    def _commit(self, buffer: Thing) -> None:
        if not buffer.facts.get("committed"):
            buffer.facts["committed"] = buffer.facts["live"] = True
            step, order = self._writer.step, next(self._order)
            self._writer.update(Buffer, buffer.number, allocated_at=step, allocated_order=order)

    def _part(self, given: Arguments, is_view: bool) -> Thing:
        part = self.things.make("buffer_view" if is_view else "buffer")
        whole, offset, length = span(given["buffer"], given["offset"], given["length"])
        part.facts |= {"whole": whole, "offset": offset, "size": length}
        part.hold(whole)
        self._describe(part, type_of(given) if is_view else None)
        return part

    def _describe(self, part: Thing, type: str | None) -> None:
        whole, offset, length = span(part, 0, WHOLE)
        text = f"{type or f'{length} bytes'} in {whole.ref if whole else 'null'}"
        self._writer.put(
            Object(str(part.ref), text, whole.number if whole else None, offset or 0, length, type)
        )

    def _view(self, verb: str, view: Thing, given: Arguments) -> Thing | None:
        if "whole" not in view.facts:
            given_buffer = self.things.make("buffer")
            view.facts |= {"whole": given_buffer, "offset": 0}
            view.hold(given_buffer)
            self._writer.put(
                Buffer(given_buffer.number, None, 0, self._first_device, "input", "external")
            )
            self._commit(given_buffer)
        whole: Thing | None = view.facts["whole"]
        shape = list(listed(given, "shape"))
        if verb == "assert" and view.foreign and None not in (*shape, given["element_type"]):
            size = -(-prod(shape) * (given["element_type"] & 0xFF) // 8)
            if whole and 0 <= size < 1 << 63:
                whole.facts["size"] = view.facts["size"] = size
                self._writer.update(Buffer, whole.number, bytes=size)
                self._describe(view, type_of(given))
        if verb != "buffer" or whole is None:
            return None
        if view.facts["offset"] == 0:
            return whole
        return self._part({"buffer": view, "offset": 0, "length": WHOLE}, is_view=False)

    def _fence(self, verb: str, given: Arguments, result: object, returned: bool) -> Thing | None:
        fences = [fence for fence in (*listed(given, "fences"), given.get("fence")) if fence]
        if verb == "create" or (verb == "join" and fences):
            fence = self.things.make("fence")
            self.queue.add_fence(fence, device_of(given), fences)
            return fence
        if verb in ("signal", "fail"):
            self.queue.signal(given["fence"], failed=verb == "fail")
        elif verb == "await" or (verb == "query" and result == 0):
            timeout = given.get("timeout_ms", 0)
            timeout = None if timeout == -1 else timeout
            can_end = self.queue.wait(fences, timeout, not result if returned else None)
            self.stuck = not can_end and timeout is None and not returned
        return None

    def _record(self, commands: Thing, verb: str, given: Arguments) -> None:
        places, dispatch = places_of(verb, given), None
        if verb == "dispatch":
            executable, function = given["executable"], given["function"]
            export = self._export(executable, function)
            read_only = export.read_only or ()
            for index, binding in enumerate(records_of(given, "bindings")):
                writes = not read_only[index] if index < len(read_only) else None
                offset, length = binding["offset"], binding["length"]
                places.append(Place(binding["buffer"], binding["slot"], offset, length, writes))
            dispatch = Dispatch(
                *(0, export.name, 0, self._writer.step),
                executable=executable and executable.number,
                workgroup_count=(given.get("x"), given.get("y"), given.get("z")),
                workgroup_size=export.workgroup_size,
                shared_memory_bytes=export.shared_memory_bytes,
                constants=tuple(listed(given, "constants")),
                finished=True,
                origins=self.queue.origins,
            )
        for place in places:
            commands.hold(place.buffer)
        commands.facts.setdefault("commands", []).append(
            Command(self._writer.step, places, dispatch)
        )

    def _export(self, executable: Thing | None, function: int | None) -> Export:
        exports: tuple[Export, ...] = (executable and executable.facts.get("exports")) or ()
        if (
            name := executable
            and function is not None
            and self._export_names.get((executable, function))
        ):
            return next((export for export in exports if export.name == name), Export(name))
        if function is not None and 0 <= function < len(exports):
            return exports[function]
        return Export(f"{executable.ref if executable else 'null'}:{function}")

    def _submit(self, verb: str, given: Arguments, returned: bool) -> Thing | None:
        step, device, made = self._writer.step, device_of(given), None
        table = list(records_of(given, "bindings"))
        buffers = [thing for thing in (given.get("commands"), *listed(given, "commands")) if thing]
        commands = [Command(step, places_of(verb, given))]
        commands += (command for each in buffers for command in each.facts.get("commands", ()))
        work: Callable[[], None] | None = None
        if verb == "alloca":
            made = buffer = self._allocate("hal.device.queue.alloca", given, "transient", returned)
            if self.queue.is_reached(given["wait"]):
                self._commit(buffer)
            commands = [Command(step, [Place(buffer, None, 0, WHOLE, True)])]
            work = partial(self._commit, buffer)
        elif verb == "dealloca":
            whole = span(given["buffer"], 0, WHOLE)[0]
            if whole and whole.facts.get("category") in ("transient", "staging"):
                commands = [Command(step, [Place(whole, None, 0, WHOLE, True)])]
                work = partial(self._free, whole) if self._dealloca_frees else None
        resolved = [(command, accesses_of(command, table)) for command in commands]

        def launch(submission: int) -> None:
            if work:
                work()
            for command, bindings in resolved:
                if command.dispatch:
                    row = replace(
                        command.dispatch,
                        index=next(self._dispatches),
                        ran_at=self._writer.step,
                        submission=submission,
                        device=device,
                        order=next(self._order),
                        bindings=bindings,
                    )
                    self._writer.put(row)

        used = [made, *(thing for thing in given.values() if isinstance(thing, Thing))]
        accesses = [access for _, each in resolved for access in each]
        fences = (given["wait"], given["signal"])
        if returned:
            self.queue.submit(verb, device, fences, accesses, used, launch)
        return made
