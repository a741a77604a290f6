"""Constants in IR of any dialect, and those that a pass cut down to 32 bits.

A narrowing is told by its effect, and never by the name of a pass: a wide constant is gone, and
its low half stands in its place.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from irscope.capture.changes import covers, overlap, pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.facts import ConstantUse, Narrowing
from irscope.importers.snapshots import distinct_snapshots
from irscope.ir.attributes import Attribute, Number
from irscope.ir.elements import Array, Elements
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.parsing import leading_attribute
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.types import F32, F64, I32, I64, INDEX, Integer, Scalar
from irscope.support.errors import IrscopeError

MAX_TEXT_LENGTH = 200
_CONSTANT = r"\.(?:constant|global|literal|const(?:\.[if]\d\d)?)"
_CONSTANT_NAME = re.compile(rf"{_CONSTANT}$")
_LONG_CONSTANT = re.compile(rf'{_CONSTANT}[ "(][^\n]*?(?:\d{{10}}|[eE]\+(?:[3-9]\d|\d{{3}})|0x)')
_VALUE_START = re.compile(
    r"\bvalue = |\binitial_value = |^[ (](?=[-\d]|dense<)|@\S+ = |@\S+\((?=dense<)"
)
_TYPE_IN_NAME = {"i32": I32, "i64": I64, "f32": F32, "f64": F64}
_SIGNED_USE = re.compile(
    r"cmpi s[lg][te]|cmpi.*predicate = [2-5]\b|(?:min|max|div|rem|shr|ext)si\b|sitofp|index_cast\b"
)
_TRUNCATIONS = ("arith.trunci", "arith.truncf")
_INDEX_CASTS = ("arith.index_cast", "arith.index_castui")


class _Constant(NamedTuple):
    op: Op
    type: Scalar
    elements: Array
    function: str | None

    @property
    def users(self) -> list[Op]:
        return [use.op for value in self.op.results for use in value.uses]

    def overflow(self) -> tuple[int, int | float] | None:
        """Return the position and the value of the first element that 32 bits cannot hold."""
        if self.type.bits != 64 or self.elements.dtype.kind == "c":
            return None
        if isinstance(self.type, Integer):
            is_lost = self.elements != self.elements.astype(np.int32)
        else:
            is_lost = np.isfinite(self.elements) & (abs(self.elements) > np.finfo(np.float32).max)
        position = int(is_lost.argmax())
        return (position, self.elements[position].item()) if is_lost[position] else None


class _Constants:
    """Those of one text."""

    def __init__(self, text: str) -> None:
        self.skeleton = Skeleton(text.split("\n"))
        self.all = [found for op in self.skeleton.ops if (found := _constant(op))]
        self.wide = [(each, *lost) for each in self.all if (lost := each.overflow())]

    def text_of(self, op: Op) -> str:
        return self.skeleton.lines[op.line].partition(" loc(")[0].strip()[:MAX_TEXT_LENGTH]


def value_of(op: Op) -> Attribute | None:
    """Return the value of a constant or the initial one of a global, in custom or generic form."""
    start = _VALUE_START.search(op.text)
    return leading_attribute(op.text[start.end() :]) if start else None


def narrowings(capture: Capture) -> Iterator[Narrowing]:
    """Yield each constant that lost bits from one dump to the next, once for each function."""

    @lru_cache(maxsize=4)
    def constants_in(index: int) -> _Constants:
        return _Constants(capture.snapshot_text(index))

    # By scope, the latest dumps that have wide constants, with those. Most logs have none.
    holders: dict[str, tuple[Snapshot, set[int | float]]] = {}
    reported: set[tuple[int | float, str | None]] = set()
    for snapshot in distinct_snapshots(capture):
        text = capture.snapshot_text(snapshot.index)
        present = _wide_values(text)
        for earlier, values in sorted(holders.values(), key=lambda held: -held[0].index):
            if not overlap(earlier.scope, snapshot.scope):
                continue
            gone = values - present
            if not any(_may_hold(text, _narrowed(value)) for value in gone):
                continue
            before, after = constants_in(earlier.index), constants_in(snapshot.index)
            for old, position, wide in before.wide:
                if wide not in gone or (wide, old.function) in reported:
                    continue
                if new := _replacement(old, position, wide, before, after):
                    reported.add((wide, old.function))
                    made_by = pass_that_made(capture, snapshot, earlier.scope)
                    yield _describe(old, new, wide, before, after, made_by, snapshot)
        for scope in [scope for scope in holders if covers(snapshot.scope, scope)]:
            del holders[scope]
        if present:
            holders[snapshot.scope] = snapshot, present


def _constant(op: Op) -> _Constant | None:
    value = value_of(op) if _CONSTANT_NAME.search(op.name) else None
    if isinstance(value, Number):
        type = _TYPE_IN_NAME.get(op.name.rpartition(".")[2], value.type)
        elements = np.array([value.value])
    elif isinstance(value, Elements) and value.type.count:
        if value.is_splat:
            value = value.reshaped(value.type.with_shape(()))
        try:
            type, elements = value.type.element, value.array.ravel()
        except IrscopeError:  # its data was left out, or is damaged
            return None
    else:
        return None
    functions = (parent.symbol for parent in op.ancestors() if parent.name.endswith("func"))
    return _Constant(op, type, elements, next(functions, None))


def _wide_values(text: str) -> set[int | float]:
    """Return the values that 32 bits cannot hold. Only lines that may have one are parsed."""
    lines = []
    for match in _LONG_CONSTANT.finditer(text):
        start, end = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.end())
        line = text[start:end] if end >= 0 else text[start:]
        if "64" in line or "index" in line:
            lines.append(line)
    return {wide for _, _, wide in _Constants("\n".join(lines)).wide}


def _narrowed(wide: int | float) -> int | float:
    if isinstance(wide, float):
        return math.copysign(math.inf, wide)
    return (wide + (1 << 31)) % (1 << 32) - (1 << 31)


def _may_hold(text: str, narrow: int | float) -> bool:
    spelling = "F800000" if isinstance(narrow, float) else str(narrow)
    return spelling in text or '"0x' in text


def _replacement(
    old: _Constant, position: int, wide: int | float, before: _Constants, after: _Constants
) -> _Constant | None:
    """Return the 32-bit constant that took the place of one that is gone, if any did."""
    # A truncation that the program asks for, and a fold of it, lose nothing that was wanted.
    harmless = _TRUNCATIONS + _INDEX_CASTS if old.type is INDEX else _TRUNCATIONS
    uses = {(user.name, len(user.operands)) for user in old.users if user.name not in harmless}
    if old.op.results and not uses:
        return None
    # Sizes are narrowed all at once, as they are lowered, and their users become other ops.
    if old.type is INDEX and any(each.type is INDEX for each in after.all):
        return None

    def standing_in(value: int | float) -> list[_Constant]:
        return [
            each
            for each in after.all
            if each.type.bits == 32
            and (each.function, each.elements.size) == (old.function, old.elements.size)
            and each.elements[position] == value
            and (
                old.type is INDEX
                or not uses
                or any((user.name, len(user.operands)) in uses for user in each.users)
            )
        ]

    found = standing_in(_narrowed(wide))
    if old.type is I64 and isinstance(wide, int) and wide >> 32 not in (0, -1):
        # Where the high half has the same users, the constant was split and nothing is lost.
        existed = any(wide >> 32 in each.elements for each in before.all if each.type is I64)
        if not existed and wide >> 32 != _narrowed(wide) and standing_in(wide >> 32):
            return None
    origins = before.skeleton.origins(old.op)
    same_place = (each for each in found if after.skeleton.origins(each.op) == origins)
    return next(same_place, found[0]) if found else None


def _describe(
    old: _Constant,
    new: _Constant,
    wide: int | float,
    before: _Constants,
    after: _Constants,
    made_by: Snapshot | None,
    snapshot: Snapshot,
) -> Narrowing:
    origins = before.skeleton.origins
    uses = tuple(
        ConstantUse(
            op.name, before.text_of(op), origins(op), bool(_SIGNED_USE.search(op.name + op.text))
        )
        for op in old.users
    )
    return Narrowing(
        wide=wide,
        narrow=_narrowed(wide),
        type=old.type,
        text_before=before.text_of(old.op),
        text_after=after.text_of(new.op),
        uses=uses,
        origins=origins(old.op),
        made_by=made_by,
        snapshot=snapshot,
        line=new.op.line,
    )
