"""The user's theme and keys, from `config.toml` in their configuration folder."""

import os
import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import platformdirs
from msgspec import Struct

from irscope.support.errors import UsageError
from irscope.ui.colours import PLAIN, THEMES
from irscope.ui.keys import ACTIONS, Keymap, clashes


class Settings(Struct, frozen=True):
    theme: str = "dark"
    keys: Keymap = {}


def load_settings(path: Path | None = None) -> Settings:
    path = path or platformdirs.user_config_path("irscope") / "config.toml"
    table = _read(path)

    def known(what: str, name: object, choices: Collection[str]) -> str:
        if not isinstance(name, str) or name not in choices:
            near = get_close_matches(str(name), choices) or sorted(choices)
            raise UsageError(f"{path}: there is no {what} {name!r}", hint=f"try {', '.join(near)}")
        return name

    for name in table:
        known("setting", name, ("theme", "keys"))
    keys = table.get("keys", {})
    if not isinstance(keys, dict) or not all(
        isinstance(v, str) and v.split() for v in keys.values()
    ):
        raise UsageError(f"{path}: keys must be text", hint='under [keys], write step = "s f11"')
    theme = known("theme", table.get("theme", _terminal_theme()), THEMES)
    keymap = {known("action", name, ACTIONS): value for name, value in keys.items()}
    if clash := next(clashes(keymap), None):
        key, first, second = clash
        raise UsageError(
            f"{path}: the key {key} would be both {first} and {second}",
            hint="give one of them another key",
        )
    return Settings(PLAIN if os.environ.get("NO_COLOR") else theme, keymap)


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None


def _terminal_theme() -> str:
    """Return the theme for `COLORFGBG`, which many terminals set; 7 and 15 are white."""
    return "light" if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) else "dark"
