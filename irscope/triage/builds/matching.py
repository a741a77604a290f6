"""Finds the launches of two builds that do the same part of the source, however each fused it."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from irscope.capture.reader import Capture
from irscope.support.origin import Origins
from irscope.triage.compare.aligning import line_map
from irscope.triage.profiling.results import TimedLaunch

LineMap = Mapping[int, int] | None
"""From the other side's source lines to ours. None if both have the same text."""

_NUMBER = re.compile(r".*dispatch_\d+_")


class Match(NamedTuple):
    """Launches of each side, in the order of execution. One of the lists may be empty."""

    ours: list[TimedLaunch]
    theirs: list[TimedLaunch]


class _Site(NamedTuple):
    is_ours: bool
    name: str
    keys: tuple[int | str, ...]
    """Its source lines, with that of its chief op first; or else what its name says it does."""


def stem(kernel: str) -> str:
    """Return what a kernel's name says that it does, without its number, which shifts."""
    return _NUMBER.sub("", kernel)


def lines_between(ours: Capture | None, theirs: Capture | None) -> LineMap:
    mine, other = (each.sources()[:1] if each else [] for each in (ours, theirs))
    if mine and other and mine[0].text != other[0].text:
        return line_map(other[0].text, mine[0].text)
    return None


def our_lines(origins: Origins, lines: LineMap) -> tuple[int, ...]:
    own = (each.line for each in origins)
    return tuple(own if lines is None else (lines[each] for each in own if each in lines))


def matches(
    ours: Sequence[TimedLaunch], theirs: Sequence[TimedLaunch], lines: LineMap = None
) -> list[list[Match]]:
    """Return the matches, with those of the same kernels, as in a model's layers, together."""
    by_origin = have_origins(ours, theirs, lines)
    grouped = defaultdict[object, list[Match]](list)
    for match in _by_origin(ours, theirs, lines) if by_origin else _by_order(ours, theirs):
        grouped[tuple(frozenset(each.name for each in side) for side in match)].append(match)
    return list(grouped.values())


def have_origins(
    ours: Sequence[TimedLaunch], theirs: Sequence[TimedLaunch], lines: LineMap
) -> bool:
    mine = {origin.line for each in ours for origin in each.origins}
    return any(not mine.isdisjoint(our_lines(each.origins, lines)) for each in theirs)


def _by_origin(
    ours: Sequence[TimedLaunch], theirs: Sequence[TimedLaunch], lines: LineMap
) -> Iterator[Match]:
    """Yield the connected groups, where each site is linked only to its best counterparts.

    A link for every shared line would join a whole model through its masks and its reshapes.
    """
    launches = defaultdict[_Site, list[TimedLaunch]](list)
    for is_ours, side in ((True, ours), (False, theirs)):
        for launch in side:
            keys = our_lines(launch.origins, None if is_ours else lines) or (stem(launch.name),)
            launches[_Site(is_ours, launch.name, keys)].append(launch)
    holders = defaultdict[tuple[bool, int | str], list[_Site]](list)
    for site in launches:
        for key in site.keys:
            holders[site.is_ours, key].append(site)
    near = {
        site: [each for key in site.keys for each in holders[not site.is_ours, key]]
        for site in launches
    }
    unchanged = {site for site in launches if any(_is_twin(site, each) for each in near[site])}
    groups = {site: [site] for site in launches}
    for site in launches:
        for other in _counterparts(site, near[site], unchanged):
            if groups[other] is not groups[site]:
                joined = groups[site] + groups[other]
                groups.update(dict.fromkeys(joined, joined))
    for group in {id(each): each for each in groups.values()}.values():
        match = Match([], [])
        for site in group:
            (match.ours if site.is_ours else match.theirs).extend(launches[site])
        yield Match(*(sorted(side, key=lambda each: each.index) for side in match))


def _is_twin(site: _Site, other: _Site) -> bool:
    return set(site.keys) == set(other.keys) and stem(site.name) == stem(other.name)


def _counterparts(site: _Site, near: Sequence[_Site], unchanged: Container[_Site]) -> list[_Site]:
    """Return the most alike of the other side's sites that share a line with this one.

    Where each side cuts one op into kernels in its own way, only all of them can be compared.
    """
    parts = [each for each in near if each.keys[0] == site.keys[0] and each not in unchanged]
    if parts and site not in unchanged:
        return parts
    best = max((_likeness(site, each) for each in near), default=None)
    return [each for each in near if _likeness(site, each) == best]


def _likeness(site: _Site, other: _Site) -> tuple[float, ...]:
    mine, others = set(site.keys), set(other.keys)
    return (
        site.keys[0] in others,
        len(mine & others) / len(mine | others),
        stem(site.name) == stem(other.name),
        site.name == other.name,
    )


def _by_order(ours: Sequence[TimedLaunch], theirs: Sequence[TimedLaunch]) -> Iterator[Match]:
    """Yield the launches whose names align, and as one match, each stretch between those."""
    stems = ([stem(each.name) for each in side] for side in (ours, theirs))
    i = j = 0
    for block in Indel.editops(*stems).as_matching_blocks():
        if i < block.a or j < block.b:
            yield Match(list(ours[i : block.a]), list(theirs[j : block.b]))
        i, j = block.a + block.size, block.b + block.size
        for mine, other in zip(ours[block.a : i], theirs[block.b : j]):
            yield Match([mine], [other])
