"""The whole run in one line: live bytes at each step, and where the cursor is."""

from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise

from irscope.analysis.memory import Timeline
from irscope.support.text import format_bytes
from irscope.ui.models.spans import Line

_LEVELS = "▁▂▃▄▅▆▇█"
_LEFT, _RIGHT = 12, 12


class Strip:
    def __init__(self, timeline: Timeline) -> None:
        self._samples, self._peak = timeline.samples, timeline.peak_bytes
        self._levels = lru_cache(maxsize=2)(self._draw_levels)

    def _from(self, step: int) -> int:
        return bisect_left(self._samples, step, key=lambda sample: sample.step)

    def _highest(self, start: int, stop: int) -> int:
        during = self._samples[max(0, self._from(start) - 1) : self._from(stop)]
        return max((sample.total for sample in during), default=0)

    def _draw_levels(self, steps: int, across: int) -> str:
        starts = [column * steps // across for column in range(across + 1)]
        highs = (self._highest(start, max(stop, start + 1)) for start, stop in pairwise(starts))
        return "".join(_LEVELS[-(-high * 7 // (self._peak or 1))] for high in highs)

    def draw(self, step: int, last_step: int, width: int) -> Line:
        across, steps = width - _LEFT - _RIGHT, last_step + 1
        if across < 1:
            return []
        levels = self._levels(steps, across)
        at = across - 1 if step >= last_step else step * across // steps
        return [
            ("muted", " live bytes".ljust(_LEFT)),
            ("past", levels[:at]),
            ("warning", "┃"),
            ("rule", levels[at + 1 :]),
            ("muted", format_bytes(self._highest(step, step + 1)).rjust(_RIGHT - 1)),
        ]


def step_at(x: int, last_step: int, width: int) -> int:
    across = max(2, width - _LEFT - _RIGHT)
    return max(0, min(last_step, round((x - _LEFT) * last_step / (across - 1))))
