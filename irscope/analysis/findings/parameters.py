"""Weights that a file lacks, or holds in another size or type than the program declares."""

import re
import struct
from collections.abc import Iterator

from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.capture.reader import Capture
from irscope.capture.records import Parameter
from irscope.importers.dialects.shapes import Shaped, parse_shaped
from irscope.ir.skeleton.locations import unquote
from irscope.ir.skeleton.tokens import OP_START, STRING
from irscope.support.origin import Origin, Origins
from irscope.support.text import count, some

RULE = "parameter-mismatch"

_DECLARATION = re.compile(
    rf"#\w+\.parameter\.named<(?:({STRING})::)?({STRING})[^>]*> : (tensor<.*)"
)
MAX_FINDINGS = 20
_SMALL_INTEGER = 1 << 23
"""The bits of a smaller positive integer are a denormal f32, and those of a negative one a NaN."""


def _has_parameters(capture: Capture) -> bool:
    return bool(capture.count(Parameter) or (capture.failure and capture.failure.rule == RULE))


@rule(RULE, subject="parameters", applies=_has_parameters)
def parameter_mismatch(capture: Capture) -> Iterator[Finding | NotChecked]:
    held = capture.select(Parameter)
    failure = capture.failure
    declared = dict(_declarations(capture))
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
    for entry in held:
        type, origins = declared.get((entry.scope, entry.key), (None, ()))
        if entry.requested is None or not (problem := _problem(entry, type)):
            continue
        certain = not problem.startswith("seems")
        wanted_text = _spelt(type) if type else f"{entry.requested} bytes"
        yield Finding(
            RULE,
            "error" if certain and type else "warning",
            f"the parameter {_name(entry.scope, entry.key)} is wanted as {wanted_text}, "
            f"but the file's entry {problem}",
            ("the runtime takes the bytes as they are, and does not fail",),
            "convert the entry, or export the program and its weights again together",
            origins,
            panel="memory",
        )
        if (found := found + 1) == MAX_FINDINGS:
            return


def _declarations(capture: Capture) -> Iterator[tuple[tuple[str, str], tuple[Shaped, Origins]]]:
    for source in capture.sources():
        for number, line in enumerate(source.text.split("\n"), 1):
            match = _DECLARATION.search(line) if "parameter.named" in line else None
            if match and (type := parse_shaped(match[3])):
                start = OP_START.match(line)
                origin = Origin(source.path, number, start.start("name") + 1 if start else 1)
                yield (unquote(match[1] or '""'), unquote(match[2])), (type, (origin,))


def _problem(entry: Parameter, wanted: Shaped | None) -> str | None:
    size = wanted.bytes if wanted else entry.requested
    typed = parse_shaped(f"tensor<{entry.type}>") if entry.type else None
    if wanted and typed:
        same_element = _signless(typed.element) == _signless(wanted.element)
        # Types that safetensors lacks travel as bytes.
        packed = typed.element == "ui8" and typed.bytes == size and wanted.element_bytes is None
        if not packed and not (same_element and _squeezed(typed) == _squeezed(wanted)):
            return f"is {entry.type} ({entry.size} bytes)"
    if size is not None and entry.size != size:
        return f"has {entry.size} bytes, of which only the first {size} are used"
    if wanted is None or typed:
        return None
    width = wanted.element_bytes
    if entry.is_splat and width and len(entry.sample) != width and len(set(entry.sample)) > 1:
        return f"repeats an element of {len(entry.sample)} bytes, and not of {width}"
    if wanted.element == "f32" and (numbers := _as_small_integers(entry.sample)):
        as_float = struct.unpack("<f", struct.pack("<i", numbers[0]))[0]
        return f"seems to hold i32 values: {numbers[0]} is read as the f32 {as_float:.2g}"
    return None


def _as_small_integers(sample: bytes) -> list[int]:
    """An `.irpa` file stores no types, but real weights are not all denormals and NaNs."""
    numbers = [number for (number,) in struct.iter_unpack("<i", sample[: len(sample) // 4 * 4])]
    return [n for n in numbers if n] if all(abs(n) < _SMALL_INTEGER for n in numbers) else []


def _signless(element: str) -> str:
    return re.sub(r"^[su]i", "i", element)


def _squeezed(type: Shaped) -> list[int | None]:
    return [size for size in type.shape if size != 1]


def _spelt(type: Shaped) -> str:
    return f"{'x'.join([*map(str, type.shape), type.element])} ({type.bytes} bytes)"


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
