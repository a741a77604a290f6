"""How a case is written down, and its seeded inputs."""

import zlib
from collections import defaultdict

import numpy as np
from msgspec import Struct

GROUPS = defaultdict(dict)


class Case(Struct):
    function: object
    inputs: list
    tolerance: float
    symbolic: tuple | None
    platform: str | None


def case(name, function, *inputs, tolerance=2e-5, symbolic=None, platform=None):
    """An input is an array, or a function of a random generator. `name` is `group.case`.

    `symbolic` gives a shape such as "b, n" for each input. `platform` is what to export for.
    """
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    arrays = [np.asarray(each(rng) if callable(each) else each) for each in inputs]
    group, short = name.split(".")
    GROUPS[group][short] = Case(function, arrays, tolerance, symbolic, platform)


def floats(*shape, low=None, high=None, dtype="f4"):
    if low is None:
        return lambda rng: rng.normal(size=shape).astype(dtype)
    return lambda rng: rng.uniform(low, high, shape).astype(dtype)


def integers(*shape, low=-20, high=20, dtype="i4"):
    return lambda rng: rng.integers(low, high, shape, dtype)


def any_bits(*shape, dtype):
    return lambda rng: rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


def complexes(*shape):
    return lambda rng: (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype("c8")


def bools(*shape):
    return lambda rng: rng.random(shape) < 0.5


SPECIAL = np.array([0, -0.0, 1, -1, 0.5, -2.5, 1.5, 3e9, -3e9, np.inf, -np.inf, np.nan], "f4")
