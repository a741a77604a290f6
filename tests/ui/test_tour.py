"""The tour's keys do what it says."""

import pytest

from tests.ui import tour


@pytest.mark.slow
@pytest.mark.parametrize("part", tour.parts(), ids=lambda part: part.arguments[0])
def test_the_screen_shows_what_the_tour_says(part):
    assert any(line.startswith("| `") for line in part.lines)
    tour.play(part)
