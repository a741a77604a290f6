"""The environment variables of the processes that irscope starts."""

import os
import sys

_SAVED_PATH = "IRSCOPE_USERS_PYTHONPATH"


def for_irscope() -> dict[str, str]:
    """So that another irscope imports what this one does."""
    saved = os.environ.get(_SAVED_PATH, os.environ.get("PYTHONPATH", ""))
    ours = os.pathsep.join(filter(None, sys.path))
    return {**os.environ, "PYTHONPATH": ours, _SAVED_PATH: saved}


def for_other_tools() -> dict[str, str]:
    """As the user set it. Given our path, another release's `iree-compile` would load ours."""
    variables = dict(os.environ)
    if _SAVED_PATH in variables:
        variables.pop("PYTHONPATH", None)
        if saved := variables.pop(_SAVED_PATH):
            variables["PYTHONPATH"] = saved
    return variables
