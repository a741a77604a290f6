"""The `io_parameters` imports, which bring weights from files into buffers."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from irscope.vm.hal.buffers import Buffer, DeviceHandle, Span
from irscope.vm.hal.device import Fill
from irscope.vm.hal.queue import Fence
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.arguments import Affinity, MemoryType, Usage
from irscope.vm.imports.buffers import new_allocation
from irscope.vm.imports.native import export
from irscope.vm.imports.queues import accesses_of
from irscope.vm.objects import Bytes, List
from irscope.vm.parameters import Parameter, Request
from irscope.vm.status import Status, Trap

_KEY, _SPAN = struct.Struct("<II"), struct.Struct("<QQQ")


class _Piece(NamedTuple):
    parameter: Parameter
    request: Request
    buffer_offset: int


@export("io_parameters.load", "buffers")
def load(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    scope: Bytes | None,
    target_affinity: Affinity,
    memory_type: MemoryType,
    usage: Usage,
    key_table: Bytes,
    key_data: Bytes,
    spans: Bytes,
) -> List:
    buffers, uploads = [], []
    for piece in _pieces(hal, scope, key_table, key_data, spans):
        parameter, (_, offset, length) = piece.parameter, piece.request
        buffer = new_allocation(device, length, memory_type, usage)
        memory = None
        if buffer.category == "constant" and not parameter.is_splat:
            memory = device.device.import_bytes(parameter.data[offset : offset + length])
        buffer.commit(memory)
        buffers.append(buffer)
        _report(hal, scope, piece, buffer)
        if memory is None:
            uploads.append((piece, buffer.span()))
    _queue_uploads(hal, "load", device, wait, signal, uploads)
    return List(hal.state.registry, Buffer.type_name, buffers)


@export("io_parameters.gather")
def gather(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    scope: Bytes | None,
    target: Buffer,
    key_table: Bytes,
    key_data: Bytes,
    spans: Bytes,
) -> None:
    uploads = []
    for piece in _pieces(hal, scope, key_table, key_data, spans):
        uploads.append((piece, target.span(piece.buffer_offset, piece.request.length)))
        _report(hal, scope, piece, target, piece.buffer_offset)
    _queue_uploads(hal, "gather", device, wait, signal, uploads)


@export("io_parameters.scatter")
def scatter(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    source: Buffer,
    scope: Bytes | None,
    key_table: Bytes,
    key_data: Bytes,
    spans: Bytes,
) -> None:
    raise Trap(Status.PERMISSION_DENIED, "the program writes parameters, whose files are read-only")


def _pieces(
    hal: Runtime, scope: Bytes | None, key_table: Bytes, key_data: Bytes, spans: Bytes
) -> list[_Piece]:
    count = len(key_table.data) // _KEY.size
    keys = _KEY.iter_unpack(key_table.view(0, count * _KEY.size))
    ranges = list(_SPAN.iter_unpack(spans.view(0, count * _SPAN.size)))
    requests = [
        Request(str(key_data.view(*key), "utf-8", "replace"), offset, length)
        for key, (offset, _, length) in zip(keys, ranges)
    ]
    name = scope.text if scope else ""
    return [
        _Piece(parameter, request, buffer_offset)
        for parameter, request, (_, buffer_offset, _) in zip(
            hal.parameters.find(name, requests), requests, ranges
        )
    ]


def _report(hal: Runtime, scope: Bytes | None, piece: _Piece, buffer: Buffer, at: int = 0) -> None:
    key, skipped, _ = piece.request
    if (observer := hal.state.observer) and not skipped:
        name = scope.text if scope else ""
        observer.parameter_placed(name, key, buffer.allocation.id, buffer.offset + at)


def _queue_uploads(
    hal: Runtime,
    operation: str,
    device: DeviceHandle,
    wait: Fence | None,
    signal: Fence | None,
    uploads: Sequence[tuple[_Piece, Span]],
) -> None:
    def work(_: int) -> None:
        for piece, span in uploads:
            _upload(piece.parameter, piece.request.offset, span)

    accesses = partial(accesses_of, hal, [span for _, span in uploads], writes=True)
    hal.queue.submit(operation, device, wait, signal, work, accesses)


def _upload(parameter: Parameter, offset: int, span: Span) -> None:
    buffer, start, length = span
    if not parameter.is_splat:
        buffer.write(start, parameter.data[offset : offset + length])
        return
    size = len(parameter.data)
    pattern = (bytes(parameter.data) * 2)[offset % size :][:size]
    if length and size in (1, 2, 4, 8) and not (start | length) % size:
        buffer.owner.submit(Fill(span.range, pattern))
    else:
        buffer.write(start, (pattern * (length // size + 1))[:length])
