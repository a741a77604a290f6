"""A binary search in which some places cannot be judged, as with `git bisect skip`."""

from collections.abc import Callable


def find_change(has_changed: Callable[[int], bool | None], low: int, high: int) -> tuple[int, int]:
    """Return the last place that is as `low` is, and the first that is as `high` is.

    `has_changed` is asked only about places between the two, and at most once about each. It gave
    None for every place that lies between those that are returned.
    """
    skipped: set[int] = set()
    while untried := [place for place in range(low + 1, high) if place not in skipped]:
        place = untried[len(untried) // 2]
        verdict = has_changed(place)
        if verdict is None:
            skipped.add(place)
        elif verdict:
            high = place
        else:
            low = place
    return low, high
