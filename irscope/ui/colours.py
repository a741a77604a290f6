"""Every colour on the screen: what each role looks like in the dark, light and plain themes."""

import re
from functools import cache

from rich.color import Color, blend_rgb
from rich.style import Style
from textual.theme import Theme

_COLOURS = {
    # name: (dark, light)
    "paper": ("#14171c", "#fcfcfa"),
    "band": ("#1e232b", "#eceef1"),
    "rule": ("#39414e", "#c3c9d2"),
    "ink": ("#d3d9e3", "#23282f"),
    "grey": ("#8d97a7", "#5b6573"),
    "pale": ("#626c7c", "#8a93a0"),
    "blue": ("#79b0f7", "#1259c3"),
    "cyan": ("#69c5cf", "#08707c"),
    "green": ("#8fcb85", "#23762c"),
    "yellow": ("#e3c078", "#8a6100"),
    "orange": ("#eda06b", "#b04e08"),
    "red": ("#f5838a", "#c4212f"),
    "violet": ("#c4a2f2", "#7a3dc4"),
    "haze": ("#466790", "#8fb2e3"),
    "bluewash": ("#27405f", "#cfe1fb"),
    "greywash": ("#262c36", "#e4e7ec"),
    "greenwash": ("#17301f", "#e0f5df"),
    "redwash": ("#3a1d22", "#fde6e6"),
    "greenmark": ("#24592f", "#aee6ac"),
    "redmark": ("#702a33", "#f8bcbc"),
    "yellowwash": ("#3a3218", "#fbf0c4"),
}

_ROLES = {
    # role: (in colour, without colour)
    "strong": ("bold", "bold"),
    "muted": ("{grey}", ""),
    "faint": ("{pale}", "dim"),
    "rule": ("{rule}", "dim"),
    "accent": ("{blue}", "bold"),
    "key": ("bold {blue}", "bold"),
    "heading": ("bold {ink}", "bold underline"),
    "good": ("{green}", ""),
    "note": ("{cyan}", ""),
    "warning": ("{yellow}", "bold"),
    "error": ("{red}", "bold"),
    "past": ("{haze}", ""),
    "related": ("{violet}", "bold"),
    "tab": ("bold {paper} on {blue}", "bold reverse"),
    "match": ("{paper} on {yellow}", "bold underline"),
    "label": ("{paper}", ""),
    # Whole rows.
    "cursor": ("on {bluewash}", "reverse"),
    "resting": ("on {greywash}", "underline"),
    "added": ("on {greenwash}", ""),
    "removed": ("on {redwash}", "dim"),
    "current": ("on {yellowwash}", "bold"),
    # The words of a line in a diff that are its own.
    "added-word": ("on {greenmark}", "bold underline"),
    "removed-word": ("on {redmark}", "underline"),
    # Code.
    "op": ("{blue}", ""),
    "value": ("{ink}", ""),
    "symbol": ("{yellow}", ""),
    "type": ("{cyan}", ""),
    "number": ("{orange}", ""),
    "string": ("{green}", ""),
    "keyword": ("{violet}", ""),
    "attribute": ("{violet}", ""),
    "block": ("{yellow}", ""),
    "comment": ("italic {pale}", "dim"),
    "location": ("{pale}", "dim"),
    "punctuation": ("{grey}", ""),
    # Errors of layers.
    "inherited": ("{haze}", ""),
    "nonfinite": ("{violet}", "bold"),
    # Elements of a kernel's buffers.
    "nonfinite-element": ("{red}", "bold"),
    "unwritten": ("{rule}", ""),
    "read-element": ("{green}", "bold"),
    "written-element": ("{violet}", "bold"),
    "own-element": ("{ink}", "bold"),
    # Kinds of memory.
    "constant": ("{blue}", ""),
    "variable": ("{violet}", ""),
    "transient": ("{orange}", ""),
    "external": ("{green}", ""),
    "staging": ("{cyan}", ""),
}

_TEXTURES = {"variable": "▓", "transient": "▒", "external": "░", "staging": "▚", "inherited": "░"}
"""What tells the bands of a plot apart without colour; the others are solid."""

HEAT_LEVELS = 8
_HEATS = {"warm": "orange", "cool": "blue", "wrong": "red", "slight": "green"}
"""The roles `warm0` to `warm8`, and so on, go from the background to these colours."""
_HEAT = re.compile(rf"(?:on:)?(?P<kind>{'|'.join(_HEATS)})(?P<level>\d)")
_SHADES = " ·░░▒▒▓▓█"
"""Each level of heat, without colour."""
_HEAT_MARKS = {"own-element": "@", "read-element": "r", "written-element": "w", "nonfinite": "!"}
"""What stands out of a heat map, without colour."""

_SOFTENING = {"dark": 0.25, "light": 0.4}

PLAIN = "plain"


def _theme(name: str, colours: dict[str, str]) -> Theme:
    return Theme(
        name,
        primary=colours["blue"],
        accent=colours["blue"],
        warning=colours["yellow"],
        error=colours["red"],
        success=colours["green"],
        foreground=colours["ink"],
        background=colours["paper"],
        surface=colours["paper"],
        panel=colours["band"],
        dark=name != "light",
        ansi=name == PLAIN,
        variables={
            "rule": colours["rule"],
            "alarm": colours["redwash"],
            "quiet": colours["grey"],
            "ansi-background": colours["paper"],
            "ansi-foreground": colours["ink"],
        },
    )


_SCHEMES = {
    "dark": {name: pair[0] for name, pair in _COLOURS.items()},
    "light": {name: pair[1] for name, pair in _COLOURS.items()},
    PLAIN: dict.fromkeys(_COLOURS, "ansi_default"),
}

THEMES = {name: _theme(name, colours) for name, colours in _SCHEMES.items()}


@cache
def style(theme: str, roles: str, base: Style) -> Style:
    """Return the roles' style. Later roles win, and `on:ROLE` makes a role the background.

    `area` softens what is before it, since a colour for letters is too strong for a whole plot.
    A role that is not in the table draws as ordinary text.
    """
    for role in roles.split():
        coloured, bare = _ROLES.get(role.removeprefix("on:"), ("", ""))
        look = Style.parse(bare if theme == PLAIN else coloured.format_map(_SCHEMES[theme]))
        if (heat := _HEAT.fullmatch(role)) and theme != PLAIN:
            look = Style(color=_heat(_SCHEMES[theme], heat["kind"], int(heat["level"])))
        if roles.endswith(" area") and look.color:
            paper = Color.parse(_SCHEMES[theme]["paper"]).get_truecolor()
            softer = blend_rgb(look.color.get_truecolor(), paper, _SOFTENING[theme])
            look = Style(color=Color.from_triplet(softer))
        base += Style(bgcolor=look.color) if role.startswith("on:") else look
    return base


def _heat(scheme: dict[str, str], kind: str, level: int) -> Color:
    cold, hot = (Color.parse(scheme[name]).get_truecolor() for name in ("band", _HEATS[kind]))
    return Color.from_triplet(blend_rgb(cold, hot, level / HEAT_LEVELS))


def textured(theme: str, roles: str, text: str) -> str:
    """Return the text to draw. Without colour, a cell of two categories shows the larger."""
    if theme == PLAIN and roles.endswith(" heat"):
        levels = [int(heat["level"]) for heat in _HEAT.finditer(roles)]
        marks = (mark for role, mark in _HEAT_MARKS.items() if role in roles)
        return next(marks, _SHADES[max(levels, default=0)]) * len(text)
    if theme != PLAIN or not roles.endswith(" area"):
        return text
    lower, _, upper = roles.removesuffix(" area").rpartition(" on:")
    own = _TEXTURES.get((lower or upper).rpartition(" ")[2])
    if lower:
        above = _TEXTURES.get(upper, "█")
        return "".join(above if glyph in "▁▂▃" else own or "█" for glyph in text)
    return text.replace("█", own).replace("■", own) if own else text
