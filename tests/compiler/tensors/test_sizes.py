import operator

from hypothesis import given
from hypothesis import strategies as st

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder.sizes import sizes_of
from irscope.ir.core import Block
from irscope.ir.types import F32, Tensor

SYMBOLS = M, N = sizes_of(Block([Tensor((None, None), F32)]).arguments[0])
ON_NUMBERS = {tn.smaller: min, tn.larger: max}
ATOMS = {"floordiv": operator.floordiv, "min": min, "max": max}

leaves = st.sampled_from(SYMBOLS) | st.integers(-6, 6)
functions = st.sampled_from(
    [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, *ON_NUMBERS]
)
trees = st.recursive(leaves, lambda inner: st.tuples(functions, inner, inner), max_leaves=6)
inputs = st.tuples(st.integers(0, 9), st.integers(0, 9))


def value_of(size, given):
    if isinstance(size, int):
        return size

    def atom_value(atom):
        if atom.kind == "axis":
            return given[atom.right]
        return ATOMS[atom.kind](value_of(atom.left, given), value_of(atom.right, given))

    return sum(n * tn.product(map(atom_value, term.atoms)) for term, n in size.terms.items())


def both_ways(tree, given):
    if not isinstance(tree, tuple):
        return tree, value_of(tree, given)
    sizes, numbers = zip(*(both_ways(side, given) for side in tree[1:]))
    if tree[0] in (operator.floordiv, operator.mod) and not numbers[1]:
        return 0, 0
    return tree[0](*sizes), ON_NUMBERS.get(tree[0], tree[0])(*numbers)


@given(trees, trees, inputs)
def test_folding_keeps_the_value_and_the_order(first, second, given):
    (left, left_value), (right, right_value) = both_ways(first, given), both_ways(second, given)
    assert value_of(left, given) == left_value
    assert tn.at_most(left, right) in (None, left_value <= right_value)


def test_a_reshape_finds_its_sizes_again():
    assert M * N * 64 // (N * 16) == 4 * M
    assert (M + 1) * N // (M + 1) == N
    assert (2 * N + 5) // 2 == N + 2


@given(
    st.integers(0, 6),
    st.none() | st.integers(-8, 8),
    st.none() | st.integers(-8, 8),
    st.sampled_from([-3, -1, 1, 2]),
)
def test_slice_bounds_are_pythons(length, start, stop, step):
    wanted = range(length)[start:stop:step]
    for size in (length, M):
        first, count = (value_of(n, [length]) for n in tn.slice_bounds(size, start, stop, step))
        assert range(first, first + count * step, step) == wanted
