"""The loop of the host's code that a run was in when its recording ended."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.capture.steps import Step

MAX_STEPS = 20_000
"""How far back to look."""
_MIN_ITERATIONS = 3


class Loop(NamedTuple):
    iterations: int
    """Within the steps that were looked at."""
    steps: int
    branch: Step
    """The last run of the branch that decides whether it goes on, or else of its jump back."""
    tests: list[Step]
    """The comparison behind that branch in each iteration, if the host made one."""

    @property
    def has_exit(self) -> bool:
        return self.branch.instruction.op != "vm.br"


def running_loop(capture: Capture) -> Loop | None:
    """Return the outermost loop that repeats in the last steps, and was still going at the end."""
    end = capture.step_count
    steps = list(capture.steps(max(0, end - MAX_STEPS), end))
    jumps = [(at, *pair) for at, pair in enumerate(pairwise(steps)) if _jumps_back(*pair)]
    counts = Counter(source.instruction.id for _, source, _ in jumps)
    for _, source, _ in sorted(jumps, key=lambda jump: (jump[2].depth, jump[2].instruction.offset)):
        if counts.pop(source.instruction.id, 0) < _MIN_ITERATIONS:
            continue
        places = [at for at, each, _ in jumps if each.instruction.id == source.instruction.id]
        period = max(later - earlier for earlier, later in pairwise(places))
        if len(steps) - places[-1] <= period + 1:
            return _loop(steps, places)
    return None


def _jumps_back(source: Step, target: Step) -> bool:
    is_within_a_call = source.depth == target.depth and source.instruction.op != "vm.return"
    return is_within_a_call and target.instruction.offset <= source.instruction.offset


def _loop(steps: Sequence[Step], jumps: Sequence[int]) -> Loop:
    """Return the loop with these jumps back. It decides there, or else at the next branch."""
    branches = []
    for jump, following in pairwise(jumps):
        found = (at for at in range(jump, following) if _is_branch(steps[at], steps[jump].depth))
        branches.append(next(found, jump))
    tests = [test for branch in branches if (test := _comparison(steps, branch))]
    return Loop(len(jumps), len(steps), steps[branches[-1]], tests)


def _is_branch(step: Step, depth: int) -> bool:
    return step.instruction.op == "vm.cond_br" and step.depth == depth


def _comparison(steps: Sequence[Step], branch: int) -> Step | None:
    """Return the step just before a branch, if it compares two numbers for that branch."""
    before, conditions = steps[max(branch - 1, 0)], steps[branch].operands[:1]
    is_comparison = before.instruction.op.startswith("vm.cmp.") and len(before.operands) == 2
    return before if is_comparison and before.writes == conditions else None
