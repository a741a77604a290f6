"""Small functions with their arguments and NumPy's results, compiled many to a module."""

from string import Template

import numpy as np
import pytest
from msgspec import Struct

from irscope.support.dtypes import BY_NUMPY_NAME
from tests.support import load

RANDOM = np.random.default_rng(7)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("f4")


def integers(*shape, below=10):
    return RANDOM.integers(0, below, shape).astype("i4")


def type_of(array):
    sizes = "".join(f"{size}x" for size in array.shape)
    return f"tensor<{sizes}{BY_NUMPY_NAME[array.dtype.name]}>"


class Case(Struct):
    """The body has `%a`, `%b`... of types `$a`, `$b`..., and makes `%r` of type `$r`.

    With several results, it makes `%r#0`, `%r#1`... of types `$r`, `$s`...
    """

    name: str
    body: str
    arguments: list
    results: list

    @property
    def text(self):
        given = dict(zip("abcdef", map(type_of, self.arguments)))
        made = dict(zip("rst", (type_of(np.asarray(each)) for each in self.results)))
        names = [f"%r#{n}" for n in range(len(made))] if len(made) > 1 else ["%r"]
        arguments, types = (
            ", ".join(f"%{n}: {t}" for n, t in given.items()),
            ", ".join(made.values()),
        )
        body = Template(self.body).substitute(given | made)
        return (
            f"func.func @{self.name}({arguments}) -> ({types}) {{\n"
            f"{body}\nreturn {', '.join(names)} : {types}\n}}\n"
        )


def checks_for(cases):
    """A fixture named `machine`, and a test of each case on it."""

    @pytest.fixture(scope="module")
    def machine():
        with load("".join(case.text for case in cases)) as loaded:
            yield loaded

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
    def test(machine, case):
        for got, wanted in zip(machine.call(case.name, case.arguments), case.results, strict=True):
            assert got.shape == np.shape(wanted)
            np.testing.assert_allclose(got.astype("f8"), np.asarray(wanted, "f8"), 1e-5, 1e-5)

    return machine, test
