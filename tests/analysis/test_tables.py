from irscope.support.tables import table


def test_a_table_is_aligned_whole_and_safe_for_a_terminal():
    long = "x" * 500
    rows = [(7, "", "\x1b[2J"), (None, "", long), (1024, "", "[bold]")]
    assert list(table(("size", "empty", "name"), rows)) == [
        "size  name",
        "   7  ␛[2J",
        f"   ?  {long}",
        "1024  [bold]",
    ]
    assert list(table((), [("a", None)], "-")) == ["a  -"]
    assert not list(table(("size",), []))
