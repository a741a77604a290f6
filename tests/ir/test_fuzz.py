"""Damaged programs are read or refused, and never crash the parser or the verifier."""

import random
import re
from contextlib import suppress

import pytest

from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.support.errors import IrscopeError
from tests.support import FAULTS, SAMPLES

SEEDS = [path for path in sorted(FAULTS.glob("*.mlir")) if path.stat().st_size < 4000]
TOKEN = re.compile(r'"[^"\n]*"|[%@#!^]?[\w.]+|\s+|.')
ODD = ["0", "-1", "99999999999999999999", "?", "<", ">", "{", "}", "[]", "()", "i0", "\x00", "é"]


def damaged(text, generator):
    tokens = TOKEN.findall(re.sub("//.*", "", text))
    for _ in range(generator.randint(1, 2)):
        at = generator.randrange(len(tokens))
        alike = [token for token in tokens if token[:1] == tokens[at][:1]]
        tokens[at] = generator.choice(generator.choice([[""], ODD, tokens, alike, alike]))
    return "".join(tokens)


@pytest.mark.parametrize("path", [*SEEDS, SAMPLES / "mlp.mlir"], ids=lambda path: path.stem)
def test_damaged_program(path):
    generator, text = random.Random(path.name), path.read_text()
    opened = 0
    for _ in range(150):
        module = None
        with suppress(IrscopeError):
            module = parse_module(damaged(text, generator))
        if module:
            opened += 1
            assert print_op(parse_module(print_op(module))) == print_op(module)
    assert 5 <= opened < 150
