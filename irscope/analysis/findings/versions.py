"""Which releases of IREE fit a runtime's refusal to load a module."""

from collections.abc import Iterator, Sequence

from irscope.importers.incidents import RuntimeFailure, Transcript
from irscope.vm.releases import CHANGED_IMPORTS, RELEASES, Release, span

_OPTIONAL_FEATURE = "EXT_F"


def explain_refusal(failure: RuntimeFailure, transcript: Transcript) -> tuple[list[str], str]:
    """Return the evidence and the next step for a module that is not of its runtime's age."""
    evidence = list(_from_the_message(failure))
    if module := transcript.module:
        evidence.append(f"{module.path} has {module.versions}")
        loaders = list(module.loaded_by)
    else:
        loaders = [release.name for release in _releases(failure)[0]]
    advice = "compile the module again, with the iree-compile of the runtime's own release"
    if loaders:
        advice += f"; or run it with `pip install 'iree-base-runtime=={loaders[-1]}.*'`"
    elif not module:
        advice += "; --with-module MODULE.vmfb lists the releases that load it as it is"
    return evidence, advice


def lacks_optional_feature(failure: RuntimeFailure) -> bool:
    """Return whether the runtime was built without floats of some width, whatever its age."""
    return all(_OPTIONAL_FEATURE in each for each in failure.details.get("features", "").split("|"))


def _from_the_message(failure: RuntimeFailure) -> Iterator[str]:
    details = failure.details
    if failure.cause == "bytecode-version":
        yield f"the module has bytecode {details['module']}, and the runtime {details['runtime']}"
    elif failure.cause == "hal-version":
        yield f"the module needs HAL {details['module']}, and the runtime has {details['runtime']}"
    elif version := _version_that_changed(failure):
        yield f"{details['name']} changed in HAL {version}, and the module has the old form"
    elif failure.cause == "import-signature":
        yield f"the module and the runtime disagree on the arguments of {details['name']}"
    elif failure.cause == "module-features":
        yield "the module uses features of the VM that this runtime has no name for, so it is newer"
    else:
        yield "the module's kernels are packed in another way than this runtime expects"
    modules, runtimes = _releases(failure)
    if modules:
        yield f"such a module comes from, and loads in, IREE {_listed(modules)}"
    if runtimes:
        yield f"such a runtime is IREE {_listed(runtimes)}"


def _listed(releases: Sequence[Release]) -> str:
    if len(releases) > 1:
        return span(releases)
    return f"{releases[0].name} (bytecode {releases[0].bytecode}, HAL {releases[0].hal})"


def _version_that_changed(failure: RuntimeFailure) -> int | None:
    name = failure.details.get("name")
    return next((version for version, names in CHANGED_IMPORTS.items() if name in names), None)


def _releases(failure: RuntimeFailure) -> tuple[list[Release], list[Release]]:
    """Return the releases that the module may be from, and those that the runtime may be.

    A runtime looks at the bytecode first, so any later refusal means that the two agree on it.
    """
    theirs, ours = (int(failure.details.get(side, -1)) for side in ("module", "runtime"))
    changed = _version_that_changed(failure)

    def fits(module: Release, runtime: Release) -> bool:
        if failure.cause == "hal-version":
            return (module.hal, runtime.hal) == (theirs, ours)
        return changed is not None and module.hal < changed <= runtime.hal

    if failure.cause == "bytecode-version":
        modules = [each for each in RELEASES if each.bytecode == theirs]
        return modules, [each for each in RELEASES if each.bytecode == ours]
    pairs = [(a, b) for a in RELEASES for b in RELEASES if a.bytecode == b.bytecode and fits(a, b)]
    return list(dict.fromkeys(a for a, _ in pairs)), list(dict.fromkeys(b for _, b in pairs))
