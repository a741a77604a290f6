"""Weights that a file lacks, or holds in another size or type than the program declares."""

import struct
from collections.abc import Iterator

from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.capture.reader import Capture
from irscope.capture.records import Parameter
from irscope.importers.dialects.iree_parameters import declared_parameters
from irscope.ir.skeleton.parsing import packed_bytes, shaped_type
from irscope.ir.types import F32, Integer, Scalar, Shaped
from irscope.support.text import count, some

RULE = "parameter-mismatch"

MAX_FINDINGS = 20
_SMALL_INTEGER = 1 << 23
"""The bits of a smaller positive integer are a denormal f32, and those of a negative one a NaN."""


def _has_parameters(capture: Capture) -> bool:
    return bool(capture.count(Parameter) or (capture.failure and capture.failure.rule == RULE))


@rule(RULE, subject="parameters", applies=_has_parameters)
def parameter_mismatch(capture: Capture) -> Iterator[Finding | NotChecked]:
    held = capture.select(Parameter)
    failure = capture.failure
    declared = declared_parameters(capture)
    used = [entry for entry in held if entry.requested is not None]
    if any(entry.type is None for entry in used):
        yield NotChecked("an .irpa file stores none; give a .safetensors file", "parameter types")
    elif any((entry.scope, entry.key) not in declared for entry in used):
        yield NotChecked("only the source declares them; check that", "parameter types")
    if failure and failure.rule == RULE:
        scope, keys = failure.evidence.get("scope", ""), failure.evidence.get("keys", [])
        wanted = [(key, *declared[scope, key]) for key in keys[:4] if (scope, key) in declared]
        yield Finding(
            RULE,
            "error",
            failure.message,
            (
                *(
                    f"the program wants {_name(scope, key)} as {_spelt(type)}"
                    for key, type, _ in wanted
                ),
                *_contents(held),
            ),
            failure.hint
            or "rename or remake the entry, or give the file that goes with this program",
            wanted[0][2] if wanted else failure.origins,
            panel="bytecode",
            step=failure.step,
        )
    found = 0
    for entry in used:
        type, origins = declared.get((entry.scope, entry.key), (None, ()))
        mismatch = _mismatch(entry, type)
        if not (problem := mismatch or _suspicion(entry, type)):
            continue
        wanted_text = _spelt(type) if type else f"{entry.requested} bytes"
        yield Finding(
            RULE,
            "error" if mismatch and type else "warning",
            f"the parameter {_name(entry.scope, entry.key)} is wanted as {wanted_text}, "
            f"but the file's entry {problem}",
            ("the runtime takes the bytes as they are, and does not fail",),
            "convert the entry, or export the program and its weights again together",
            origins,
            panel="memory",
        )
        if (found := found + 1) == MAX_FINDINGS:
            return


def _mismatch(entry: Parameter, wanted: Shaped | None) -> str | None:
    """Return how a file's entry certainly differs from what the program wants, if it does."""
    size = packed_bytes(wanted) if wanted else entry.requested
    held = shaped_type(f"tensor<{entry.type}>") if entry.type else None
    if wanted and held:
        # Types that safetensors lacks travel as bytes.
        is_bytes = held.element is Integer(8, "u") and packed_bytes(held) == size
        is_packed = is_bytes and wanted.element.bits < 8
        if not is_packed and _layout(held) != _layout(wanted):
            return f"is {entry.type} ({entry.size} bytes)"
    if size is not None and entry.size != size:
        return f"has {entry.size} bytes, of which only the first {size} are used"
    if wanted and not held and entry.is_splat and wanted.element.bits >= 8:
        width = wanted.element.bytes
        if len(entry.sample) != width and len(set(entry.sample)) > 1:
            return f"repeats an element of {len(entry.sample)} bytes, and not of {width}"
    return None


def _suspicion(entry: Parameter, wanted: Shaped | None) -> str | None:
    """Return why an entry that has no type seems to be of another than the program wants."""
    if entry.type or wanted is None or wanted.element is not F32:
        return None
    if not (numbers := _as_small_integers(entry.sample)):
        return None
    as_float = struct.unpack("<f", struct.pack("<i", numbers[0]))[0]
    return f"seems to hold i32 values: {numbers[0]} is read as the f32 {as_float:.2g}"


def _as_small_integers(sample: bytes) -> list[int]:
    """Return the sample's i32 values if all are small: real weights are not denormals and NaNs."""
    numbers = [number for (number,) in struct.iter_unpack("<i", sample[: len(sample) // 4 * 4])]
    return [n for n in numbers if n] if all(abs(n) < _SMALL_INTEGER for n in numbers) else []


def _layout(type: Shaped) -> tuple[Scalar, list[int | None]]:
    """Return a type without signedness and axes of size 1, which change no byte."""
    element = Integer(type.element.bits) if isinstance(type.element, Integer) else type.element
    return element, [size for size in type.shape if size != 1]


def _spelt(type: Shaped) -> str:
    return f"{'x'.join(map(str, [*type.shape, type.element]))} ({packed_bytes(type)} bytes)"


def _name(scope: str, key: str) -> str:
    return f'"{scope}"::"{key}"' if scope else f'"{key}"'


def _contents(held: list[Parameter]) -> Iterator[str]:
    scopes: dict[str, list[str]] = {}
    for entry in held:
        contents = entry.type or f"{entry.size} bytes"
        scopes.setdefault(entry.scope, []).append(f'"{entry.key}" ({contents})')
    for scope, entries in scopes.items():
        where = f'the scope "{scope}"' if scope else "the file with no scope"
        yield f"{where} holds {count(len(entries), 'parameter')}: {some(entries, 8)}"
