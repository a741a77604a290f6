"""Imports irscope ahead, so that no process that is forked from this one has to."""

import gc
import importlib
import pkgutil

import irscope

# These are programs, or need a screen, a driver or an extra.
_LEFT_OUT = (".__main__", ".hook", ".ui", ".frameworks.", ".cuda", ".onnx_import")

gc.set_threshold(100_000)  # As in irscope's own processes.
for _module in pkgutil.walk_packages(irscope.__path__, "irscope."):
    if not any(part in _module.name for part in _LEFT_OUT):
        importlib.import_module(_module.name)
gc.freeze()
