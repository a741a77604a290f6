"""What may be done with an op, going by its traits."""

from irscope.ir.core import Op, Trait

_REMOVABLE = (Trait.PURE | Trait.READS | Trait.ALLOCATES).value
_PURE = Trait.PURE.value
_AS_ITS_BODY = Trait.AS_ITS_BODY.value
_TERMINATOR = Trait.TERMINATOR.value


def is_pure(op: Op) -> bool:
    """Return whether an op may be moved, copied, or merged with its like."""
    return _only(op, _PURE)


def is_dead(op: Op) -> bool:
    for value in op.results:
        if value.users:
            return False
    return _only(op, _REMOVABLE)


def _only(op: Op, allowed: int) -> bool:
    # Plain integers: these run for every op of every pass, and `Flag` is slow.
    traits: int = op.traits._value_
    if not traits & _AS_ITS_BODY:
        return bool(traits & allowed)
    allowed |= _AS_ITS_BODY | _TERMINATOR
    return all(inner.traits._value_ & allowed for inner in op.walk())
