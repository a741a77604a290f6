from types import SimpleNamespace

from rapidfuzz.distance import Indel

from irscope.ir.skeleton.diff import diff

OLD = """\
#map = affine_map<(d0) -> (0)>
#map1 = affine_map<(d0) -> (d0)>
func.func @f(%arg0: i32) -> i32 {
  %0 = a.dead {map = #map} : i32
  %1 = a.twice %arg0 {map = #map1} : i32 loc(#loc3)
  %2 = a.twice %1 {map = #map1} : i32
  return %2 : i32
}""".splitlines()


def changes(old, new):
    return [line for line in diff(old, new).unified(0) if not line.startswith("@@")]


def test_renumbering_is_no_change():
    new = """\
#map = affine_map<(d0) -> (d0)>
func.func @f(%arg0: i32) -> i32 {
  %0 = a.twice %arg0 {map = #map} : i32 loc(#loc1)
  %1 = a.twice %0 {map = #map} : i32
  return %1 : i32
}""".splitlines()
    assert changes(OLD, new) == ["-" + OLD[0], "-" + OLD[3]]


def test_using_another_value_is_a_change():
    new = [line.replace("return %2", "return %1") for line in OLD]
    assert changes(OLD, new) == ["-  return %2 : i32", "+  return %1 : i32"]


def test_the_users_of_a_rewritten_op_are_no_change():
    new = [line.replace("a.twice %arg0", "b.double %arg0") for line in OLD]
    assert changes(OLD, new) == ["-" + OLD[4], "+" + new[4]]


def test_rows_hold_both_texts_even_when_they_are_long():
    old = [f"%{i} = a.constant {i % 977} : i32" for i in range(20_000)]
    new = [f"%{i} = a.constant {i % 977} : i32" for i in range(20_000) if i % 1000]
    result = diff(old, new)
    assert [row.old for row in result.rows if row.old is not None] == list(range(len(old)))
    assert [row.text for row in result.rows if row.new is not None] == new
    assert (result.removed - result.added, result.added <= 10) == (20, True)


def test_hunk_headers_count_from_one():
    assert list(diff(["a", "b"], ["a", "c"]).unified()) == ["@@ -1,2 +1,2 @@", " a", "-b", "+c"]


def test_an_alias_equals_what_it_stands_for():
    inline = [line.replace("#map1", "affine_map<(d0) -> (d0)>") for line in OLD[4:]]
    assert not [line for line in changes(OLD, inline) if line.startswith("+")]


def test_long_snapshots_are_compared_in_tables_of_bounded_size(monkeypatch):
    cells, editops = [], Indel.editops

    def counted(old, new):
        cells.append(len(old) * len(new))
        return editops(old, new)

    def chain(ops):
        return [f"%{n + 1} = a.op %{n} {{tag = {tag}}}" for n, tag in enumerate(ops)]

    monkeypatch.setattr("irscope.ir.skeleton.diff.MAX_TABLE_SIZE", 100 * 100)
    monkeypatch.setattr("irscope.ir.skeleton.diff.Indel", SimpleNamespace(editops=counted))
    found = diff(chain(range(5000)), chain(n for n in range(5000) if n % 500 != 7))
    # Each of the ten removed ops also leaves its user with another operand.
    assert (found.removed, found.added) == (20, 10)
    assert sum(cells) <= 100 * 5000
