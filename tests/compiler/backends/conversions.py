"""Kernels that convert between element types, run with guard bytes around each output."""

import numpy as np

from irscope.support.dtypes import BY_NAME
from irscope.triage.dispatches.operands import OwnLayouts
from irscope.triage.inspection.guard_bytes import guard_outputs
from irscope.vm.debug_info import DebugInfo
from irscope.vm.observer import Observer
from tests.support import load

INTEGERS = ("i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64")
FLOATS = ("f16", "bf16", "f32", "f64", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ")
TYPES = INTEGERS + FLOATS
LENGTHS = range(1, 301)
# One for each way in which LLVM stores a vector's tail on x86: by element, with AVX's masks for
# 32 and 64 bits, with AVX-512's for those, and with AVX-512's for every width.
X86_TARGETS = ("x86-64", "x86-64-v2", "sandybridge", "x86-64-v3", "knl", "x86-64-v4", "znver4")


def pairs(shift):
    """Each type with the one `shift` further on. All shifts together give every conversion."""
    return [(name, TYPES[(n + shift) % len(TYPES)]) for n, name in enumerate(TYPES)]


def _signless(name):
    return name.removeprefix("u")


def _conversion(source, target, value, made):
    """The lines that compute `made`. Doubling comes first, so that no copy can stand for them."""
    old, new = BY_NAME[source], BY_NAME[target]
    held, wanted = _signless(source), _signless(target)
    sign = "u" if source == "i1" or source != held else "s"
    double = "ori" if source == "i1" else "addi" if old.is_integer else "addf"
    lines = [f"{made}_sum = arith.{double} {value}, {value} : {held}"]
    value = f"{made}_sum"
    if target == "i1":
        test, zero = ("cmpi ne", "0") if old.is_integer else ("cmpf une", "0.0")
        lines.append(f"{made}_zero = arith.constant {zero} : {held}")
        return [*lines, f"{made} = arith.{test}, {value}, {made}_zero : {held}"]
    if held == wanted:
        op = "bitcast"
    elif old.is_integer and new.is_integer:
        op = f"ext{sign}i" if old.bits < new.bits else "trunci"
    elif old.is_integer or new.is_integer:
        op = f"{sign}itofp" if old.is_integer else "fptosi" if target == wanted else "fptoui"
    elif old.bits == new.bits:
        lines.append(f"{made}_wide = arith.extf {value} : {held} to f32")
        op, value, held = "truncf", f"{made}_wide", "f32"
    else:
        op = "extf" if old.bits < new.bits else "truncf"
    return [*lines, f"{made} = arith.{op} {value} : {held} to {wanted}"]


def function(name, length, conversions):
    """One kernel for all `conversions`, each with an input of its own. `length` may be `?`."""
    sources, targets = ([_signless(pair[side]) for pair in conversions] for side in (0, 1))
    ins, outs = ([f"tensor<{length}x{each}>" for each in side] for side in (sources, targets))

    def named(prefix, types=None):
        names = [f"%{prefix}{n}" for n in range(len(conversions))]
        return ", ".join(map(": ".join, zip(names, types)) if types else names)

    size = "%size" if length == "?" else ""
    maps = ", ".join(["affine_map<(i) -> (i)>"] * 2 * len(conversions))
    lines = [
        f"func.func @{name}({named('in', ins)}) -> ({', '.join(outs)}) {{",
        "%first = arith.constant 0 : index",
        f"%size = tensor.dim %in0, %first : {ins[0]}",
        *(f"%empty{n} = tensor.empty({size}) : {out}" for n, out in enumerate(outs)),
        f"{named('out')} = linalg.generic",
        f'{{indexing_maps = [{maps}], iterator_types = ["parallel"]}}',
        f"ins({named('in')} : {', '.join(ins)}) outs({named('empty')} : {', '.join(outs)}) {{",
        f"^bb0({named('x', sources)}, {named('old', targets)}):",
    ]
    for n, pair in enumerate(conversions):
        lines += _conversion(*pair, f"%x{n}", f"%y{n}")
    lines.append(f"linalg.yield {named('y')} : {', '.join(targets)}")
    lines += f"}} -> ({', '.join(outs)})", f"return {named('out')} : {', '.join(outs)}", "}\n"
    return "\n".join(lines)


def guarded(text, device="cpu", **options):
    """A machine on which a kernel that writes beside an output fails."""
    machine = load(text, device, observer=Observer(), verify_each=False, **options)
    guard_outputs(machine, OwnLayouts(DebugInfo.of(machine.module)))
    return machine


def check(machine, name, length, conversions):
    """The numbers are 0 to 4, whose doubles every type holds exactly."""
    numbers = np.random.default_rng(length).integers(0, 5, length)
    inputs = [numbers.astype(BY_NAME[_signless(source)].dtype) for source, _ in conversions]
    for (source, target), got in zip(conversions, machine.call(name, inputs), strict=True):
        wanted = numbers != 0 if "i1" in (source, target) else 2 * numbers
        assert np.array_equal(got.astype(int), wanted), f"{source} to {target} at length {length}"


def check_lengths(cases, device="cpu", *, dynamic=False, **options):
    """Each case is a length and a shift. A dynamic kernel serves every length of its shift."""
    functions, calls = {}, []
    for length, shift in cases:
        for half in 0, 1:  # A kernel has too few bindings for all the types at once.
            conversions = pairs(shift)[half::2]
            name = f"shift{shift}_half{half}" + ("" if dynamic else f"_length{length}")
            functions[name] = "?" if dynamic else length, conversions
            calls.append((name, length, conversions))
    text = "".join(function(name, *described) for name, described in functions.items())
    with guarded(text, device, **options) as machine:
        for call in calls:
            check(machine, *call)
