"""Text and charts, without a screen."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irscope.analysis.memory import Allocation, PlacedTensor
from irscope.support.origin import Origin
from irscope.ui import colours
from irscope.ui.models import cells, charts
from irscope.ui.models.changes import Changes, Comparison
from irscope.ui.models.contents import Contents
from irscope.ui.models.folding import FoldedListing
from irscope.ui.models.listing import Listing
from irscope.ui.models.shorthand import shortened
from irscope.ui.models.spans import fitted, plain, tail, width_of, wrapped
from irscope.ui.models.tensor import Digest, HeatMap, TensorGrid

lines = st.lists(st.tuples(st.just(""), st.text("ab \t\x1b界é", max_size=30)), max_size=4)


@given(lines, st.integers(0, 40))
def test_a_fitted_line_has_exactly_its_width(line, width):
    assert width_of(fitted(line, width)) == width


@given(lines, st.integers(6, 40))
def test_wrapping_fits_and_loses_nothing_but_spaces(line, width):
    parts = list(wrapped(line, width))
    assert all(width_of(part) <= width for part in parts)
    assert "".join("".join(map(plain, parts)).split()) == "".join(plain(line).split())


def test_a_cell_of_a_stacked_plot_shows_two_kinds():
    top, bottom = charts.stacked([{"constant": 3, "transient": 7}], full=16, height=2)
    assert top == [("transient area", "▂")]
    assert bottom == [("constant on:transient area", "▃")]


def test_without_colour_a_plot_has_no_holes():
    lines = charts.stacked(
        [{"constant": 3, "transient": 15}, {"constant": 7, "external": 1}], 24, 3
    )
    shown = ["".join(colours.textured(colours.PLAIN, *span) for span in line) for line in lines]
    assert shown == ["▂ ", "▒ ", "▒█"]


def test_a_gauge_past_its_limit_marks_the_limit():
    assert plain(charts.gauge(5, 10, 8)) == "━━━━────"
    assert plain(charts.gauge(40, 10, 8)) == "━━╋━━━━━"


@pytest.mark.parametrize(
    ("line", "short"),
    [
        (
            "linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, "
            "affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>], "
            'iterator_types = ["parallel", "parallel", "reduction"]} ins(%a',
            "linalg.generic ‹ik, kj, ij; reduces k› ins(%a",
        ),
        (
            "linalg.matmul indexing_maps = [affine_map<(m,n)->((m * 2 + n) floordiv 3, 0)>, "
            "affine_map<(m,n)->()>, affine_map<(m,n)->(n, 0)>] ins",
            "linalg.matmul ‹((i * 2 + j) floordiv 3, 0), (), j0› ins",
        ),
        ("subspan layout(<bindings = [#hal.b<(x)>]>) binding(1)", "subspan layout(‹…›) binding(1)"),
        ("linalg.generic {indexing_maps = [#map, #map1]} ins", None),
    ],
)
def test_shorthand(line, short):
    assert shortened(line) == (short or line)


def test_a_diff_marks_the_words_that_changed_and_not_the_names():
    old = Listing(["%4 = arith.addi %1, %2 : i64", "%5 = arith.muli %4, %4 : i64"])
    new = Listing(["%c = arith.constant 1 : i8", "%9 = arith.addi %7, %8 : i32"])
    rows = Changes(Comparison(old, new))
    marked = [
        [text for role, text in rows.row(index, 80).body if role.endswith("-word")]
        for index in range(len(rows))
    ]
    assert marked == [["i64"], [], [], ["i32"]]


@pytest.mark.parametrize("width", range(46, 100, 7))
def test_a_tensor_in_a_pool_takes_one_line_and_keeps_its_size(width):
    origins = (Origin("model.mlir", 1234, 1),)
    tensor = PlacedTensor("@a_long_name" * 4, "tensor<1x384x1536xf32>", 10**7, 128, None, origins)
    pool = Allocation(1, None, 10**8, None, None, None, 0, None, 0, (), (tensor,), False, False)
    line = Contents(pool).row(1, width).body
    assert width_of(line) <= width
    assert "1x384x1536xf32" in plain(line)
    assert "128 B" in plain(line)


def test_a_call_site_reads_as_its_frames():
    loc = 'callsite("models/bert.py":293:0 at callsite("models/bert.py":323:4 at "run.py":7:0))'
    assert cells.frames(loc) == "bert.py:293 ← bert.py:323 ← run.py:7"


def test_one_nan_among_a_million_shows_in_the_heat_map():
    array = np.ones((1000, 1000), np.float32)
    array[999, 0] = np.nan
    heat = HeatMap(Digest.of(array))
    heat.fit(40, 10)
    assert [plain(heat.row(y, 40).body).find("!") for y in range(10)] == [-1] * 9 + [0]


def test_a_grid_pages_sideways_and_keeps_integers_exact():
    grid = TensorGrid(Digest.of(np.arange(24).reshape(2, 3, 4) + 2**62))
    grid.fit(50, 10)
    grid.shift(1)
    row = grid.row(5, 50)
    assert plain(row.gutter).strip() == "1,2"
    assert plain(row.body).split() == [str(2**62 + 21), str(2**62 + 22)]


def constants(values):
    return [f"  %c{value} = arith.constant {value} : i32" for value in values]


def test_a_run_of_constants_is_one_row_until_something_in_it_is_wanted():
    listing = Listing(["func.func @f() {", *constants(range(9)), "  return", "}"])
    rows = FoldedListing(listing)
    assert len(rows) == 4 and plain(rows.row(1, 80).body) == "  ⋯ 9 constants"
    assert (rows.line_at(2), rows.row_of(10)) == (10, 2)
    assert rows.text(rows.unfold(1, re.compile("constant 7"))) == listing.lines[8]
    assert [rows.text(index) for index in range(len(rows))] == listing.lines


def test_a_diff_in_columns_puts_an_op_beside_what_it_became():
    same = [f"  test.op{number}" for number in range(20)]
    old = Listing(["  %a = test.gone : i64", "  %b = test.add : i64", *same])
    new = Listing([*constants(range(6)), "  %b = test.add : i32", *same])
    rows = Changes(Comparison(old, new), in_columns=True)
    texts = [plain(rows.row(index, 81).body) for index in range(len(rows))]
    assert "⋯ 6 constants" in texts
    assert "%b = test.add : i32" in "".join(texts) and "test.op15" not in "".join(texts)
    assert rows.text(rows.reveal(22)) == "  test.op15"

    rows = Changes(Comparison(old, Listing(new.lines[6:])), in_columns=True)
    left, right = plain(rows.row(1, 81).body).split("│")
    assert "test.add : i64" in left and "test.add : i32" in right


@pytest.mark.parametrize(
    ("name", "width", "shown"),
    [
        ("model.layers.12.self_attn.q_proj", 21, "….12.self_attn.q_proj"),
        ("model.layers.12.self_attn.q_proj", 16, "…12.…attn.q_proj"),
        ("model.layers.12.self_attn.q_proj", 8, "….q_proj"),
        ("smollm_v1.5.mlir:733", 16, "…m_v1.5.mlir:733"),
    ],
)
def test_a_name_that_is_cut_keeps_its_blocks_number(name, width, shown):
    assert plain(tail([("", name)], width)) == shown
