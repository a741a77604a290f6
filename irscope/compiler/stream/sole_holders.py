"""Mutable globals whose memory nothing else can see, so that an update needs no copy."""

from collections import defaultdict

from irscope.compiler.stream.cfg import host_code, host_ops, is_entry_point
from irscope.ir.core import Op
from irscope.ir.dialects import cf, func, stream, util
from irscope.ir.dialects.builtin import Module

Remade = stream.Constant | stream.Splat | stream.Empty
"""A store of one of these can be given a resource of its own."""


class SoleHolders:
    def __init__(self, module: Module) -> None:
        self._accesses: dict[str, list[util.GlobalAccess]] = defaultdict(list)
        called = {call.callee for call in module.walk(func.Call)}
        shared = set()
        for host in host_code(module):
            # Such code has waited for all that it began by the time that any other runs.
            is_closed = len(host.body.blocks) == 1 and (
                host.name not in called
                if is_entry_point(host)
                else isinstance(host, util.Initializer)
            )
            for op in host_ops(host):
                if isinstance(op, util.GlobalAccess):
                    self._accesses[op.name].append(op)
                    if not (is_closed and _keeps_to_itself(op)):
                        shared.add(op.name)
        self._names = self._accesses.keys() - shared

    def may_overwrite(self, load: util.GlobalLoad, writer: stream.Dispatch) -> bool:
        """Return whether the loaded global is stored to afterwards, before anything can read it or
        fail.
        """
        here = [op for op in self._accesses[load.name] if op.block is load.block]
        if load.name not in self._names or len(here) != 2 or here[0] is not load:
            return False
        op, is_submitted = writer.next, False
        while op is not None and op is not here[1] and not isinstance(op, func.Call):
            # Until the host reads a tensor, work is held back, and a failed check drops it.
            is_submitted |= isinstance(op, stream.Load)
            if isinstance(op, cf.Assert) and (is_submitted or not op.check):
                return False
            op = op.next
        return op is here[1] and isinstance(op, util.GlobalStore)

    def stores(self, name: str) -> list[util.GlobalStore]:
        return [op for op in self._accesses[name] if isinstance(op, util.GlobalStore)]


def _keeps_to_itself(access: Op) -> bool:
    if isinstance(access, util.GlobalStore):
        value = access.value
        if isinstance(value.owner, Remade | stream.Parameter):
            return True
        if not isinstance(value.owner, stream.Async) or isinstance(value.owner, stream.Overwrite):
            return False
    else:
        value = access.result
    return all(user is access or isinstance(user, stream.Async) for user in value.users)
