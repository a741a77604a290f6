from hypothesis import given, settings
from hypothesis import strategies as st

from irscope.ir.skeleton.tokens import split_commas, tokenize


def kinds(line):
    return {token.text: token.kind for token in tokenize(line)}


def test_an_op_of_an_unknown_dialect():
    found = kinds('%0 = my.op %a#1, @f {x = #my.a<1.5e-3>} : tensor<4x?xf32> loc("a":1:2) // no')
    assert found["my.op"] == "op"
    assert found["%a#1"] == "value"
    assert found["@f"] == "symbol"
    assert found["#my.a"] == "attribute"
    assert found["1.5e-3"] == "number"
    assert found["4x?xf32"] == "type"
    assert found['loc("a":1:2)'] == "location"
    assert found["// no"] == "comment"


def test_generic_form_and_strings():
    found = kinds('"a.b"(%x) {s = "// %y"} : (i1) -> ()')
    assert (found['"a.b"'], found['"// %y"']) == ("op", "string")


def test_a_long_line_is_cut():
    *_, last = tokenize('dense<"0x' + "A" * 1_000_000, limit=9)
    assert last == ("ellipsis", "… 1,000,000 more characters")


def test_commas_within_brackets_do_not_split():
    text = 'memref<4xf32, #a<b, c>>, (i1, i1) -> i1, ",", affine_set<(d) : (d >= 0, d == 1)>'
    assert len(split_commas(text)) == 4


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from([*'%"\\^@#!<>(){}x1. =', "loc(", "a.b", "//", "f32"])))
def test_tokens_spell_the_line(pieces):
    line = "".join(pieces)
    assert "".join(token.text for token in tokenize(line)) == line
