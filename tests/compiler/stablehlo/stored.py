"""The programs and results that tools/stablehlo_cases took from JAX."""

import io
import json
import lzma
from functools import cache

import numpy as np
from msgspec import Struct

from tests.support import ROOT

FOLDER = ROOT / "tests/data/stablehlo"


class Stored(Struct, frozen=True):
    group: str
    name: str
    text: str
    generic: str
    tolerance: float

    def __str__(self):
        return f"{self.group}.{self.name}"

    def arrays(self, side):
        held = _arrays(self.group)
        return [held[key] for key in held if key.startswith(f"{self.name}.{side}.")]

    def assert_matches(self, results):
        for number, (result, wanted) in enumerate(zip(results, self.arrays("out"), strict=True)):
            assert_same(result, wanted, self.tolerance, f"result {number}")


def assert_same(result, wanted, tolerance=1e-5, what=""):
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), what
    if wanted.dtype.kind in "fc":
        np.testing.assert_allclose(result, wanted, tolerance, tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(result, wanted, what)


@cache
def _arrays(group):
    return dict(np.load(io.BytesIO(lzma.decompress((FOLDER / f"{group}.npz.xz").read_bytes()))))


CASES = [
    Stored(path.name.split(".")[0], name, **entry)
    for path in sorted(FOLDER.glob("*.json.xz"))
    for name, entry in json.loads(lzma.decompress(path.read_bytes())).items()
]
