"""Starts the journal when a process imports IREE's runtime, and otherwise keeps out of sight.

Python imports this at start-up, since its folder leads PYTHONPATH, and so does each child process.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every child process.
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_BINDING = "iree.runtime._binding"


class _Finder:
    """Has the binding patched once it is loaded, before `iree.runtime` copies names from it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != _BINDING:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            # A process that outlives the recording finds the folder gone.
            with contextlib.suppress(OSError):
                _load_hooks().install(sys.modules[_BINDING], _FOLDER)

        spec.loader.exec_module = execute_and_patch
        return spec


def _load_hooks() -> Any:
    """Return the module of hooks, from this folder taken as a package of its own."""
    package = type(sys)("_irscope_" + os.path.basename(_FOLDER).replace(".", "_"))
    package.__path__ = [_FOLDER]
    sys.modules[package.__name__] = package
    os.stat(_FOLDER)
    return importlib.import_module(package.__name__ + ".hooks")


def _hand_over() -> None:
    """Import the `sitecustomize` that this one hides, if there is one."""
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _FOLDER]
    if importlib.machinery.PathFinder.find_spec("sitecustomize"):
        del sys.modules["sitecustomize"]
        importlib.import_module("sitecustomize")


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _hand_over()
