"""The environment variables that we set for ourselves, which a user's program must not inherit."""

import os

_ours: set[str] = set()


def set_for_ourselves(name: str, value: str) -> None:
    """Set a variable, unless the user has."""
    if name not in os.environ:
        os.environ[name] = value
        _ours.add(name)


def as_given() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _ours}
