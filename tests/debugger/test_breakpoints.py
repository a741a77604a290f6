"""Breakpoints and watchpoints, which behave the same live and in a saved capture.

A turn of the loop is 9 steps and the first begins at step 6: see `fence_loop`.
"""

import pytest

import irscope
from tests.debugger.modules import fence_loop

TURNS = 5


def turn(number, offset=0):
    return 6 + 9 * number + offset


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    with irscope.open(module := fence_loop(folder, TURNS), function="main") as debugger:
        assert debugger.run() == "finished"
        debugger.save(folder / "run.irscope")
    return {"live": module, "saved": folder / "run.irscope"}


@pytest.fixture(params=["live", "saved"])
def debugger(request, files):
    with irscope.open(files[request.param]) as opened:
        yield opened


def stops(debugger, *, reverse=False):
    found = []
    while debugger.resume(reverse=reverse) == "breakpoint":
        found.append(debugger.position)
    return found


EVERY = range(TURNS)
PLACES = {
    "break hal.fence.signal": [turn(n, 1) for n in EVERY],
    "break hal.fence.*": [turn(n, offset) for n in EVERY for offset in (0, 1)],
    "break fence.create if %i0 == 2": [turn(3)],
    "break hal.fence.* if fence == fence#2": [turn(1, 1)],
    "break add if global.i8 >= 9": [turn(3, 3), turn(4, 3)],
    "break vm.global.store.*": [turn(n, 5) for n in EVERY],
    "break add+0001 if step < 20": [turn(0, 3), turn(1, 3)],
    "watch global.i8": [turn(n, 6) for n in EVERY],
    "watch global.i8 if global.i8 == 6": [turn(1, 6)],
    "watch %i0 if step > 6": [turn(n, 8) for n in EVERY],
    "watch fence#2": [turn(1, 1), turn(1, 2)],
}


def test_each_kind_stops_at_the_same_steps_in_both_directions(debugger):
    for command, expected in PLACES.items():
        debugger.execute("delete")
        debugger.goto(0)
        debugger.execute(command)
        assert stops(debugger) == expected, command
        assert stops(debugger, reverse=True) == expected[::-1], command


def test_the_engine_judges_a_step_that_it_has_not_run_yet(files):
    with irscope.open(files["live"]) as debugger:
        debugger.goto(0)
        for command in ("break add if global.i8 >= 9", "watch fence#2", "watch %i0 if %i0 == 4"):
            debugger.execute(command)
        assert stops(debugger) == [turn(0, 8), turn(1, 1), turn(1, 2), turn(3, 3), turn(4, 3)]


def test_a_search_crosses_checkpoints(tmp_path):
    with irscope.open(fence_loop(tmp_path, 300)) as debugger:
        debugger.run()
        debugger.execute("break vm.const.i64")
        debugger.execute("break add if global.i8 == 57 * 3 || global.i8 == 227 * 3")
        assert stops(debugger, reverse=True) == [turn(227, 3), turn(57, 3), 1, 0]
        debugger.execute("delete 2")
        debugger.execute(f"break main+{debugger.execute('disassemble main').split()[-3][5:]}")
        assert stops(debugger) == [1, turn(300)]


def test_counts_temporary_and_logging_ones(debugger):
    debugger.execute("break hal.fence.create")
    debugger.execute("ignore 1 3")
    debugger.execute("tbreak add")
    debugger.execute("log hal.fence.signal")
    assert "[3] step 7, main+" in debugger.execute("run")
    assert debugger.position == turn(0, 3)
    assert stops(debugger) == [turn(3), turn(4)]
    rows = [line.split()[:3] for line in debugger.execute("info breakpoints").split("\n")[1:]]
    assert rows == [["1", "break", "5"], ["3", "log", "5"]]
    assert debugger.execute("info imports").split()[-2:] == ["hal.fence.signal", "5"]


def test_next_finish_and_their_reverses_keep_to_frames(debugger):
    debugger.goto(turn(1, 2))
    moves = [
        ("next", turn(1, 7)),
        ("reverse-next", turn(1, 2)),
        ("step 2", turn(1, 4)),
        ("reverse-finish", turn(1, 2)),
        ("s", turn(1, 3)),
        ("fin", turn(1, 7)),
        ("rs", turn(1, 6)),
    ]
    for command, step in moves:
        debugger.execute(command)
        assert debugger.position == step, command
    frames = debugger.execute("bt").split("\n")
    assert [line.split()[1].partition("+")[0] for line in frames] == ["add", "main"]
    debugger.execute("up")
    assert debugger["%i0"] == TURNS - 1
    debugger.execute("down")
    assert "vm.const.i64 3" in debugger.execute("why %i2:3")


def test_mistakes_are_explained(debugger):
    debugger.goto(turn(0))
    assert "did you mean hal.fence.create?" in debugger.execute("break hal.fence.craete")
    mistakes = {
        "print flag": "did you mean flags",
        "break main if": "a condition is missing",
        "print 1 +": "expected a value",
        "print 1 / 0": "cannot apply '/'",
        "print __import__('os')": "there is no function '__import__'",
        "delete 9": "no breakpoint 9",
        "re": "could be",
        "contniue": "did you mean continue",
        "info nothing": "unknown topic",
        "goto -1": "whole number",
        "frame 3": "no frame 3",
    }
    for command, complaint in mistakes.items():
        with pytest.raises(irscope.UsageError, match=complaint):
            debugger.execute(command)


def test_set_changes_the_future_and_is_repeated(files, tmp_path):
    with irscope.open(files["live"]) as debugger:
        debugger.run()
        debugger.goto(turn(2))
        debugger["%i4:5"] = "4GiB"
        assert (debugger.resume(), debugger.results) == ("finished", [6 + 3 * 2**32])
        assert (debugger.run(), debugger.results) == ("finished", [6 + 3 * 2**32])
        debugger.save(tmp_path / "edited.irscope")
        debugger.execute("unset")
        assert (debugger.resume(), debugger.results) == ("finished", [15])
    with irscope.open(tmp_path / "edited.irscope") as debugger:
        assert "%i4:5 = 4294967296" in debugger.execute("info edits")
        debugger.goto(turn(2))
        with pytest.raises(irscope.UsageError, match="is a capture"):
            debugger["%i0"] = 1


def test_until_stops_once_and_leaves_no_breakpoint(debugger):
    assert "Breakpoint" not in debugger.execute("until hal.fence.signal if $step > 10")
    assert debugger.position == turn(1, 1)
    assert debugger.resume() == "finished"


def test_display_prints_at_each_stop_that_has_the_value(debugger):
    debugger.execute("display fence")
    assert "fence = fence#1" in debugger.execute("until hal.fence.signal")
    assert "fence =" not in debugger.execute("step")
    debugger.execute("undisplay")
    assert "fence =" not in debugger.execute("until hal.fence.signal")
