"""The help: the shown panel's keys first, then all others, then the console's commands."""

from collections.abc import Iterator

from irscope.console.commands import COMMANDS
from irscope.ui.keys import Keymap, groups_for, key_labels
from irscope.ui.models import cells
from irscope.ui.models.rows import Note, Notes


class KeyHelp(Notes):
    def __init__(self, panel: str, keymap: Keymap) -> None:
        super().__init__([*_keys(panel, keymap), *_commands()])


def _keys(panel: str, keymap: Keymap) -> Iterator[Note]:
    for group, actions in groups_for(panel):
        yield Note([("heading", group)])
        for action in actions:
            keys = " ".join(key_labels(action, keymap))
            yield Note([("", action.help)], label=[("key", f"  {keys:11} ")])
        yield Note(())


def _commands() -> Iterator[Note]:
    yield Note([("heading", "Console commands")])
    for name, command in COMMANDS.items():
        usage = [("type", command.usage.removeprefix(name).strip())] if " " in command.usage else []
        summary = [("", command.help.split("\n")[0].removesuffix("."))]
        yield Note(cells.facts([usage, summary]), label=[("key", f"  {name:17}")])
