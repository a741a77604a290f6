"""Constant tensors, gathered into pools that are loaded once."""

from msgspec import Struct

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Globals, host_code, host_ops, new_initializer
from irscope.compiler.stream.lifetimes import mutable_globals
from irscope.compiler.stream.scalars import Scalars, aligned, alignment_for
from irscope.ir.core import Value
from irscope.ir.dialects import stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Elements
from irscope.targets import Target

_POOL = stream.allocation_type("constant")


class _Pool(Struct, eq=False):
    name: str
    device: int
    lifetime: str
    """`variable` for the initial values of mutable globals, which are no weights."""
    size: int = 0
    members: list[stream.Constant] = []
    offsets: list[int] = []


class PackConstants(Pass, name="pack-constants"):
    """Lay the constants end to end, in as few pools as the target's largest allocation allows."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        declare, mutable = Globals(module, rw), mutable_globals(module)
        pools: list[_Pool] = []
        places: dict[tuple[int, str, Elements], tuple[_Pool, int]] = {}
        for host in host_code(module):
            scalars = Scalars(host, rw)
            for op in host_ops(host):
                if not isinstance(op, stream.Constant):
                    continue
                is_variable = all(
                    isinstance(user, util.GlobalStore) and user.name in mutable
                    for user in op.result.users
                )
                lifetime = "variable" if is_variable else "constant"
                if (key := (op.device, lifetime, op.value)) not in places:
                    places[key] = self._place(op, lifetime, pools, declare)
                pool, offset = places[key]
                rw.before(op)
                range_ = scalars.of(offset), scalars.of(_size(op))
                rw.replace(op, rw(stream.Subview, _loaded(pool, scalars), *range_))
        if pools:
            scalars = Scalars(new_initializer(module, rw, is_setup=True), rw)
            for pool in pools:
                _load(pool, scalars)

    def _place(
        self, op: stream.Constant, lifetime: str, pools: list[_Pool], declare: Globals
    ) -> tuple[_Pool, int]:
        limit, alignment = self.target.max_allocation_bytes, alignment_for(self.target)
        for pool in pools:
            offset = aligned(pool.size, alignment)
            is_alike = (pool.device, pool.lifetime) == (op.device, lifetime)
            if is_alike and (limit is None or offset + _size(op) <= limit):
                break
        else:
            pool, offset = _Pool(declare.add("__constants", _POOL), op.device, lifetime), 0
            pools.append(pool)
        pool.size = offset + _size(op)
        pool.members.append(op)
        pool.offsets.append(offset)
        return pool, offset


def _size(op: stream.Constant) -> int:
    return op.value.type.count * op.value.type.element.bytes


def _loaded(pool: _Pool, scalars: Scalars) -> Value:
    return scalars.once(pool, lambda: scalars.rw(util.GlobalLoad, name=pool.name, type=_POOL))


def _load(pool: _Pool, scalars: Scalars) -> None:
    rw, tensors = scalars.rw, tuple(member.tensor for member in pool.members)
    offsets = tuple(map(str, pool.offsets))
    rw.origins = max(pool.members, key=_size).origins
    loaded = rw(
        stream.Constants,
        scalars.of(pool.size),
        values=[member.value for member in pool.members],
        offsets=pool.offsets,
        contents=stream.Contents(pool.lifetime, str(pool.size), tensors, offsets),
        device=pool.device,
        type=_POOL,
    )
    rw.create(util.GlobalStore, loaded, name=pool.name)
