"""Listing and installing releases of IREE's compiler, with the user's own pip and its settings."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import platformdirs
from packaging.version import InvalidVersion, Version

from irscope.driver.options import Note
from irscope.support.errors import UsageError
from irscope.support.text import format_bytes, some

PACKAGE = "iree-base-compiler"
_PROGRAM = Path("iree/compiler/_mlir_libs/iree-compile")
"""The native program, which unlike the wheel's script needs none of the package's dependencies."""
_LISTED = re.compile(r"^Available versions: (.+)", re.MULTILINE)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("irscope") / "iree-releases"


def releases_in(span: str, scratch: Path) -> list[str]:
    """Return the releases that pip offers within `OLD..NEW`, oldest first. An end may be empty."""
    old, new = _ends(span)
    wants_nightlies = any(end and end.is_prerelease for end in (old, new))
    listing = ["index", "versions", PACKAGE, "--only-binary=:all:"]
    if wants_nightlies:
        listing.append("--pre")
    found = _LISTED.search(_pip(listing, f"list the releases of {PACKAGE}", scratch))
    offered = sorted(found[1].strip().split(", ") if found else (), key=Version)
    within = [name for name in offered if (old or Version(name)) <= Version(name)]
    within = [name for name in within if Version(name) <= (new or Version(name))]
    if len(within) < 2:
        raise UsageError(
            f"pip offers fewer than two releases of {PACKAGE} in {span}",
            hint=f"it offers {some(offered, 30) or 'none'}",
        )
    return within


def install(release: str, folder: Path, scratch: Path, note: Note) -> Path:
    """Return a release's `iree-compile`, which is first installed under `folder` if need be.

    A release gets its name there only once it is whole, so an interrupt leaves none half done.
    """
    home, partial = folder / release, folder / "partial"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(partial, ignore_errors=True)
        if not (home / _PROGRAM).is_file():
            wheels, staged = scratch / f"{release}.wheels", scratch / f"{release}.staged"
            wanted = ["--no-deps", "--only-binary=:all:", f"{PACKAGE}=={release}"]
            note(f"downloading {PACKAGE} {release} with pip")
            _pip(["download", *wanted, f"--dest={wheels}"], f"download {release}", scratch)
            wheel = next(wheels.glob("*.whl"))
            note(f"installing {PACKAGE} {release} ({_sizes(wheel)}) in {home}")
            flags = ["--no-deps", "--no-compile", "--no-user", f"--target={staged}"]
            _pip(["install", *flags, str(wheel)], f"install {release}", scratch)
            wheel.unlink()
            if not (staged / _PROGRAM).is_file():
                raise UsageError(f"the wheel {wheel.name} has no {_PROGRAM}")
            shutil.move(staged, partial)
            shutil.rmtree(home, ignore_errors=True)
            partial.rename(home)
    return home / _PROGRAM


def installed(version: str, scratch: Path, note: Note) -> Path:
    """Return the `iree-compile` of a release as a user names it, such as `3.9`."""
    try:
        release = str(Version(version))
    except InvalidVersion:
        raise UsageError(f"cannot read the release '{version}'", hint="write 3.9") from None
    if re.fullmatch(r"\d+\.\d+", release):
        release += ".0"
    return install(release, cache_folder(), scratch, note)


def _sizes(wheel: Path) -> str:
    with ZipFile(wheel) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
    return f"{format_bytes(wheel.stat().st_size)}, and {format_bytes(unpacked)} unpacked"


def _ends(span: str) -> tuple[Version | None, Version | None]:
    hint = "write the older and the newer release, as in 3.5..3.14; either may be left out"
    old, dots, new = span.partition("..")
    try:
        first, last = (Version(end) if end else None for end in (old, new))
    except InvalidVersion:
        raise UsageError(f"cannot read --releases '{span}'", hint=hint) from None
    if not dots or (first and last and first >= last):
        raise UsageError(f"--releases '{span}' is not a range from old to new", hint=hint)
    return first, last


def _pip(arguments: list[str], purpose: str, scratch: Path) -> str:
    """Return what pip prints. Its own temporary files go in `scratch`, which outlives no kill."""
    quietly = ["--disable-pip-version-check", "--no-input", "--no-color"]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "pip", *arguments, *quietly],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, "TMPDIR": str(scratch), "PIP_QUIET": "0"},
        check=False,
    )
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise UsageError(f"pip could not {purpose}: {last}")
    return done.stdout
