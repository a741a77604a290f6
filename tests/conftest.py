"""Keeps every test seeded, and away from the user's own cache, settings and signals."""

import os
import signal
import tempfile
from pathlib import Path

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_home = tempfile.TemporaryDirectory(prefix="irscope-tests-")
for _kind in ("CACHE", "CONFIG", "STATE", "DATA"):
    os.environ[f"XDG_{_kind}_HOME"] = os.path.join(_home.name, _kind.lower())

# All workers share IREE's builds, for this run. A test of the cache sets a folder of its own.
_shared = Path(os.environ.setdefault("IRSCOPE_TESTS_SHARED", _home.name), "iree-builds")
_shared.mkdir(exist_ok=True)
(_caches := Path(os.environ["XDG_CACHE_HOME"], "irscope")).mkdir(parents=True)
(_caches / _shared.name).symlink_to(_shared)

# A shell starts a background job with SIGINT ignored, and every process below would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# As the command line does, before NumPy is imported: its idle threads would spin on the other core.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"


def pytest_collection(session):
    """Run in each process that runs tests, and not in the one that only hands them out."""
    if session.config.pluginmanager.has_plugin("dsession"):
        return
    from tests import fork_server, preloaded  # noqa: F401

    fork_server.install()
