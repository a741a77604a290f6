"""Journals each call before it is made, and its results once they are there."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .buffers import Buffers, Value, size_of
from .contexts import Context, Contexts
from .journal import Journal

MAX_RESULT_BYTES = 4 << 20
"""Of one call. To keep more, such as a cache that each call returns, would slow the program."""


class Call:
    def __init__(self, id: int, context: Context, owner: object, results: Any) -> None:
        self.id, self.context, self.owner = id, context, owner
        self.device = context.devices[0] if context.devices else None
        self.result_list = results
        self.arguments: list[Any] = []
        self.inputs: list[Value] = []
        """The arguments, as the journal has them."""
        self.results: list[Any] = []
        self.wait_fence: Any = None
        self.signal_fence: Any = None
        self.passed_on: set[int] = set()
        """The results that a later call took, and so may have changed, before they were read."""


class Calls:
    def __init__(self, binding: Any, journal: Journal, contexts: Contexts) -> None:
        self._binding, self._journal, self._contexts = binding, journal, contexts
        self._buffers = Buffers(binding)
        self._pending: dict[int, Call] = {}
        """The asynchronous calls whose results are not yet there."""
        self._count = 0

    def forget(self) -> None:
        self._buffers.forget()
        self._pending.clear()

    def expose(self, tensor: Any) -> None:
        """Note that the program may change a buffer, after reading the results that it could."""
        self.settle()
        self._buffers.expose(tensor)

    def begin(self, vm_context: Any, function: Any, arguments: Any, results: Any) -> Call:
        self.settle()
        self._count += 1
        context = self._contexts.to_call(vm_context)
        call = Call(self._count, context, (vm_context.context_id, function.name), results)
        given = call.arguments = list(self._items(arguments))
        fence = self._binding.HalFence
        if len(given) >= 2 and isinstance(given[-1], fence):
            *call.arguments, call.wait_fence, call.signal_fence = given
        call.inputs = [self._input(each, call) for each in call.arguments]
        self._journal.write(
            "call",
            id=call.id,
            context=vm_context.context_id,
            module=function.module_name,
            function=function.name,
            inputs=call.inputs,
            overlaps=context.running > 0,
        )
        context.running += 1
        return call

    def fail(self, call: Call, error: Exception) -> None:
        call.context.running -= 1
        self._journal.write("raised", id=call.id, error=str(error))

    def end(self, call: Call) -> None:
        call.context.running -= 1
        call.results = list(self._items(call.result_list))
        is_ready = call.signal_fence is None
        self._buffers.forget(call.owner)
        for role, values in ("input", call.arguments), ("result", call.results):
            for number, value in enumerate(values):
                if self._is_tensor(value):
                    reference = {"type": "earlier", "call": call.id, "role": role, "number": number}
                    reference.update(self._type_of(value))
                    is_read = is_ready and role == "input"
                    self._buffers.remember(value, call.device, call.owner, reference, is_read)
        if is_ready:
            self._write_results(call)
        else:
            self._journal.write("queued", id=call.id)
            self._pending[call.id] = call

    def settle(self) -> None:
        """Journal the results of each asynchronous call that has ended."""
        for call in list(self._pending.values()):
            try:
                has_ended = call.signal_fence.wait(timeout=0)
            except Exception as error:
                self._journal.write("raised", id=self._pending.pop(call.id).id, error=str(error))
                continue
            if has_ended:
                self._write_results(self._pending.pop(call.id))

    def read_late_inputs(self) -> None:
        """Journal again what calls are still waiting for, since the host may have filled it."""
        self.settle()
        for call in self._pending.values():
            if call.wait_fence is not None and not call.wait_fence.wait(timeout=0):
                call.inputs = [
                    old if old["type"] == "earlier" else self._value(value, call)
                    for old, value in zip(call.inputs, call.arguments)
                ]
                self._journal.write("filled", id=call.id, inputs=call.inputs)

    def _write_results(self, call: Call) -> None:
        sizes = {n: size_of(each) for n, each in enumerate(call.results) if self._is_tensor(each)}
        unread, room = set(call.passed_on), MAX_RESULT_BYTES
        for number in sorted(sizes, key=sizes.__getitem__):
            room -= sizes[number]
            if room < 0:
                unread.add(number)
        results = []
        for number, result in enumerate(call.results):
            results.append({"type": "unread"} if number in unread else self._value(result, call))
            if number in sizes and number not in unread:
                self._buffers.note_digest(result, results[-1]["digest"])
        self._journal.write("returned", id=call.id, results=results)

    def _input(self, value: Any, call: Call) -> Value:
        earlier = self._buffers.reference_to(value, call.device) if self._is_tensor(value) else None
        if earlier is None or any(earlier[key] != it for key, it in self._type_of(value).items()):
            return self._value(value, call)
        if earlier["role"] == "result" and (maker := self._pending.get(earlier["call"])):
            maker.passed_on.add(earlier["number"])
        return earlier

    def _value(self, value: Any, call: Call) -> Value:
        binding = self._binding
        if value is None:
            return {"type": "null"}
        if isinstance(value, (int, float)):
            return {"type": "number", "text": repr(value)}
        if isinstance(value, binding.VmVariantList):
            items = [self._value(each, call) for each in self._items(value)]
            return {"type": "list", "items": items}
        if isinstance(value, binding.VmBuffer):
            return {"type": "bytes", "digest": self._journal.keep(memoryview(value))}
        if self._is_tensor(value):
            digest = self._journal.keep(self._buffers.read(value, call.device))
            return {"type": "tensor", "digest": digest, **self._type_of(value)}
        return {"type": "unread"}

    def _type_of(self, tensor: Any) -> Value:
        if isinstance(tensor, self._binding.HalBufferView):
            return {"element": int(tensor.element_type), "shape": list(tensor.shape)}
        return {"element": None, "shape": [size_of(tensor)]}

    def _is_tensor(self, value: Any) -> bool:
        return isinstance(value, (self._binding.HalBufferView, self._binding.HalBuffer))

    def _items(self, values: Any) -> Iterator[Any]:
        """Yield the numbers of a list, and the objects that its references stand for."""
        binding = self._binding
        kinds = binding.HalBufferView, binding.HalBuffer, binding.HalFence
        for value in map(values.get_variant, range(len(values))):
            if isinstance(value, binding.VmRef):
                known = (*kinds, binding.VmVariantList, binding.VmBuffer)
                value = next((value.deref(each) for each in known if value.isinstance(each)), value)
            yield value
