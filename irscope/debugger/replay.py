"""Looking for the next stop among steps that are already recorded, in either direction."""

from collections.abc import Iterable
from threading import Event

from irscope.debugger.program_state import ProgramState, Timeline
from irscope.debugger.stop_conditions import NEVER, RunUntil, StopConditions
from irscope.debugger.stops import Position, Stop


def search_forwards(
    timeline: Timeline, until: RunUntil, start: Position | None, edge: Position, interrupt: Event
) -> Stop | None:
    """Return the first stop after `start`, or from the beginning, up to and including `edge`."""
    if start and start.order >= edge.order:
        return None
    if not until.breakpoints and until.depth is None:
        reachable = until.until is not None and until.until.order <= edge.order
        return Stop("arrived", until.until) if reachable else None
    conditions = StopConditions(until, timeline.capture, timeline.at(start) if start else None)
    log, step = timeline.capture.step_log, start.step if start else 0
    while step <= edge.step:
        end = min(log.checkpoint_after(step) or NEVER, edge.step + 1)
        for state in _states(timeline, conditions, step, end):
            if state.position.order > edge.order:
                return None
            is_ahead = not start or state.position.order > start.order
            if is_ahead and (stop := conditions.check(state)):
                return stop
        if interrupt.is_set():
            reached = Position(end - 1) if end - 1 > step else start
            return Stop("interrupted", reached or Position(0))
        step = end
    return None


def search_backwards(
    timeline: Timeline, until: RunUntil, start: Position, interrupt: Event
) -> Stop:
    """Return the last stop before `start`. Steps replay only forwards, from each checkpoint."""
    conditions = StopConditions(until, timeline.capture, None)
    end = start
    while end.order > Position(0).order and (until.breakpoints or until.depth is not None):
        last = end.step - 1 if end.dispatch is None else end.step
        first = timeline.capture.step_log.checkpoint_before(last)
        if conditions.wants_from == 0:
            conditions.look_from(timeline.at(Position(first - 1)) if first else None)
        found = None
        for state in _states(timeline, conditions, first, last + 1):
            if state.position.order >= end.order:
                break
            found = conditions.check(state) or found
        if found:
            return found
        end = Position(first)
        if interrupt.is_set():
            return Stop("interrupted", end)
    return Stop("beginning", Position(0))


def _states(
    timeline: Timeline, conditions: StopConditions, first: int, end: int
) -> Iterable[ProgramState]:
    """Return the states that the conditions want, of steps between neighbouring checkpoints."""
    checkpoint = timeline.capture.step_log.checkpoint_before(first)
    if not conditions.may_stop_between(timeline.capture, checkpoint, end):
        return ()
    return timeline.states(first, end, conditions.wants)
