"""Writes the polynomials that kernels compute math functions with. It needs mpmath.

python tools/make_polynomials.py > irscope/compiler/kernels/passes/legalize/polynomials.py
"""

import struct

import mpmath as mp

mp.mp.prec = 1400
TWO_OVER_PI = int(mp.floor(2 / mp.pi * 2**1280))
mp.mp.prec = 200


def of_root(function):
    return lambda square: function(mp.sqrt(square))


def scaled_erfc(t):
    x = 2 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + 0.5)


def fits(bits):
    """Each name, what it stands for, its function, its interval, and the weight of its error."""
    half_ln2, eighth_turn = mp.log(2) / 2 + 0.001, mp.pi / 4 + 0.01
    log_limit = (3 - 2 * mp.sqrt(2)) ** 2
    erf_limit, erfc_limit = (4, 10.1) if bits == 32 else (6, 27.3)
    erf_half = (erf_limit - 1) / 2
    return [
        ("EXP", "(exp(r) - 1 - r) / r^2, in r", lambda r: (mp.expm1(r) - r) / r**2,
         (-half_ln2, half_ln2 + 1e-9), 0.35),
        ("LOG", "(2 atanh(s) - 2 s) / s^3, in s^2", of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
         (0, log_limit), 0.5),
        ("SIN", "(sin(r) - r) / r^3, in r^2", of_root(lambda r: (mp.sin(r) - r) / r**3),
         (0, eighth_turn**2), 0.7),
        ("COS", "(cos(r) - 1) / r^2, in r^2", of_root(lambda r: (mp.cos(r) - 1) / r**2),
         (0, eighth_turn**2), 0.9),
        ("ATAN", "(atan(t) - t) / t^3, in t^2", of_root(lambda t: (mp.atan(t) - t) / t**3),
         (0, 1), 1),
        ("ERF", "erf(x) / x - 1, in x^2", of_root(lambda x: mp.erf(x) / x - 1), (0, 1), 1),
        ("ERF_TAIL", "erf(x) from 1 to where it rounds to 1, in x less the middle of that range",
         lambda u: mp.erf(u + 1 + erf_half), (-erf_half, erf_half), 0.7),
        ("ERFC", "erfc(x) exp(x^2) (x + 1/2), in (x - 2) / (x + 2)", scaled_erfc,
         (-1, (erfc_limit - 2) / (erfc_limit + 2)), 2),
    ]  # fmt: skip


def shortest(function, interval, weight, bits):
    allowed = mp.mpf(2) ** (-25 if bits == 32 else -54) / weight
    for count in range(2, 60):
        coefficients, error = mp.chebyfit(function, interval, count, error=True)
        if error < allowed:
            return [spell(float(number), bits) for number in coefficients]
    raise ValueError("no polynomial is close enough")


def spell(number, bits):
    return repr(number) if bits == 64 else f"{struct.unpack('f', struct.pack('f', number))[0]:.9g}"


def wrapped(words, indent, width=99):
    lines = [indent]
    for word in words:
        if len(lines[-1]) + len(word) >= width:
            lines.append(indent)
        lines[-1] += word + " "
    return "\n".join(line.rstrip() for line in lines)


print('"""Made by tools/make_polynomials.py. By float width; the highest power comes first."""\n')
print("# fmt: off")
for single, double in zip(fits(32), fits(64)):
    print(f"# {single[1]}\n{single[0]} = {{")
    for bits, (_, _, *fit) in (32, single), (64, double):
        numbers = wrapped([f"{number}," for number in shortest(*fit, bits)], " " * 8)
        print(f"    {bits}: (\n{numbers}\n    ),")
    print("}")
digits = f"{TWO_OVER_PI:x}"
print("# The first 1280 bits of 2 / pi after the point.\nTWO_OVER_PI = int(")
print(
    "\n".join(f'    "{digits[at : at + 80]}"' for at in range(0, len(digits), 80)) + ",\n    16,\n)"
)
