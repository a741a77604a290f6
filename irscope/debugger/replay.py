"""Looking for the next stop among steps that are already recorded, in either direction."""

from collections.abc import Iterable
from threading import Event

from irscope.debugger.program_state import Moment, Timeline
from irscope.debugger.stop_conditions import NEVER, Goal, Judge
from irscope.debugger.stops import Position, Stop


def search_forwards(
    timeline: Timeline, goal: Goal, start: Position | None, edge: Position, interrupt: Event
) -> Stop | None:
    """The first stop after `start` (None is before everything), up to and including `edge`."""
    if start and start.order >= edge.order:
        return None
    if not goal.breakpoints and goal.depth is None:
        reachable = goal.until is not None and goal.until.order <= edge.order
        return Stop("arrived", goal.until) if reachable else None
    judge = Judge(goal, timeline.capture, timeline.at(start) if start else None)
    log, step = timeline.capture.step_log, start.step if start else 0
    while step <= edge.step:
        end = min(log.checkpoint_after(step) or NEVER, edge.step + 1)
        for moment in _moments(timeline, judge, step, end):
            if moment.position.order > edge.order:
                return None
            if (not start or moment.position.order > start.order) and (stop := judge.check(moment)):
                return stop
        if interrupt.is_set():
            return Stop(
                "interrupted", Position(end - 1) if end - 1 > step else start or Position(0)
            )
        step = end
    return None


def search_backwards(timeline: Timeline, goal: Goal, start: Position, interrupt: Event) -> Stop:
    """The last stop before `start`. Steps replay only forwards, so this goes by checkpoints."""
    judge = Judge(goal, timeline.capture, None)
    end = start
    while end.order > Position(0).order and (goal.breakpoints or goal.depth is not None):
        first = timeline.capture.step_log.checkpoint_before(end.step - (end.dispatch is None))
        if judge.wants_from == 0:
            judge.look_from(timeline.at(Position(first - 1)) if first else None)
        found = None
        for moment in _moments(timeline, judge, first, end.step + (end.dispatch is not None)):
            if moment.position.order >= end.order:
                break
            found = judge.check(moment) or found
        if found:
            return found
        end = Position(first)
        if interrupt.is_set():
            return Stop("interrupted", end)
    return Stop("beginning", Position(0))


def _moments(timeline: Timeline, judge: Judge, first: int, end: int) -> Iterable[Moment]:
    """Those that the judge wants, of steps that lie between two neighbouring checkpoints."""
    checkpoint = timeline.capture.step_log.checkpoint_before(first)
    if not judge.may_stop_between(timeline.capture, checkpoint, end):
        return ()
    return timeline.moments(first, end, judge.wants)
