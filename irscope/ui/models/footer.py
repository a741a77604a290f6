"""The footer: as many of the keys that can act now as there is room for."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from irscope.ui.keys import ACTIONS, GROUPS, Action, Keymap, key_labels
from irscope.ui.models.spans import Line, width_of

_FIRST_HINTS = 2
"""Of a panel's own, that come before the key to run, which a small terminal must show too."""
_STEPPING_PANELS = ("Bytecode", "Kernel")
"""In these, the keys that step come first."""
_ALWAYS = ("palette", "help", "quit")
_OF_PROMPTS = {
    "command": {"enter": "run", "tab": "complete", "↑↓": "history", "pgup": "scroll"},
    "search": {"enter": "find", "↑↓": "history", "/…/": "regex"},
}


class Part(NamedTuple):
    """A stretch of the footer, and what a click on it does."""

    line: Line
    action: Action | None = None


def footer(
    panel: str, enter: str, can_act: Callable[[Action], bool], keymap: Keymap, width: int
) -> list[Part]:
    """Return the parts from left to right. `enter` is what that key does in the focused pane."""
    hinted = (*_by_importance(panel, enter), *(ACTIONS[name] for name in _ALWAYS))
    names = {name for action in hinted for name in (action.opposite, action.name) if name}
    able = frozenset(name for name in names if can_act(ACTIONS[name]))
    return _laid_out(panel, enter, able, tuple(keymap.items()), width)


@lru_cache(maxsize=64)
def _laid_out(
    panel: str, enter: str, able: frozenset[str], keys: tuple[tuple[str, str], ...], width: int
) -> list[Part]:
    keymap = dict(keys)

    def hint(action: Action) -> list[Part]:
        pair = [ACTIONS[name] for name in (action.opposite, action.name) if name in able]
        if not pair:
            return []
        labels = [Part([("key", f" {_short(key_labels(it, keymap)[0])}")], it) for it in pair]
        return [Part([("", " ")]), *labels, Part([("muted", f" {action.hint}")], pair[-1])]

    right = [part for name in _ALWAYS for part in hint(ACTIONS[name])]
    left: list[Part] = []
    room = width - _width(right)
    for action in _by_importance(panel, enter):
        if len(action.hint) < room and (size := _width(parts := hint(action))) <= room:
            left += parts
            room -= size
    return [*left[1:], Part([("", " " * room)]), *right]


def prompt_footer(prompt: str) -> list[Part]:
    keys = {**_OF_PROMPTS[prompt], "esc": "leave"}
    return [Part([("key", f" {key}"), ("muted", f" {word} ")]) for key, word in keys.items()]


@cache
def _by_importance(panel: str, enter: str) -> Sequence[Action]:
    own, running, screen = (
        [action for action in GROUPS[group] if action.hint and action.name not in _ALWAYS]
        for group in (panel, "Running", "Screen")
    )
    back = ACTIONS["go-back"]
    chosen = [ACTIONS["choose"]._replace(hint=enter)] if enter else []
    if panel in _STEPPING_PANELS:
        third = ACTIONS["imports"] if panel == "Bytecode" else back
        first = [ACTIONS["step"], *own[:1], third, ACTIONS["continue"], *own[1:], *chosen]
    else:
        leading, others = own[:_FIRST_HINTS], own[_FIRST_HINTS:]
        first = [*leading, *running[:1], back, *others[:2], *chosen, *others]
    return tuple(dict.fromkeys([*first, back, *running, *screen]))


def _short(key: str) -> str:
    return key.replace("ctrl+", "^")


def _width(parts: Sequence[Part]) -> int:
    return sum(width_of(part.line) for part in parts)
