"""The last IR of IREE's kernels before LLVM or SPIR-V, which `iree-compile` is asked to dump."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from irscope.driver.iree_compiler.caching import IreeBuild
from irscope.driver.iree_compiler.command import UNVERIFIED_DUMPS
from irscope.driver.iree_compiler.compiling import run_to_success
from irscope.driver.iree_compiler.origins import Tagger
from irscope.importers.dialects.last_kernels import Dump, kernels_in_dumps, resources_for
from irscope.importers.formats.mlir_dumps import tree_files
from irscope.inputs.files import InputFile
from irscope.support.mapping import map_file
from irscope.targets import Target

_LOWERINGS = ("iree-convert-to-llvm", "iree-convert-to-nvvm", "iree-convert-to-rocdl")
_LAST_PASSES = (*_LOWERINGS, "iree-convert-to-spirv", "strip-debuginfo")
"""For cuda and hip, the last of these comes just before the lowering and drops the locations."""
_TRANSLATION = "iree-hal-translate-target-executable-variants"
"""The dump before it names a kernel's target and its subgroup's size, which later ones may not."""


def compile_with_kernels(
    command: Sequence[str], file: InputFile, target: Target, folder: Path
) -> IreeBuild:
    tagger, work = Tagger(file), Path(tempfile.mkdtemp(dir=folder))
    source, dumps = file.path, work / "passes"
    if tagger.needs_copy:
        tagger.write_copy(source := work / "tagged.mlir")
    flags = [
        f"--mlir-print-ir-before={_TRANSLATION},{','.join(_LAST_PASSES)}",
        f"--mlir-print-ir-tree-dir={dumps}",
        "--mlir-print-debuginfo",
        UNVERIFIED_DUMPS,
        "--mlir-elide-resource-strings-if-larger=64",
    ]
    run_to_success([*command, *flags, str(source), "-o", str(work / "module.vmfb")])
    texts = (path.read_text(errors="replace") for path in reversed(tree_files(dumps)))
    kernels = [
        replace(
            kernel,
            origins=tuple(tuple(map(tagger.restore, line)) for line in kernel.origins),
            resources=resources_for(kernel.text, file.mapped()) or kernel.resources,
        )
        for kernel in kernels_in_dumps(list(map(Dump, texts)), target)
    ]
    return IreeBuild(map_file(work / "module.vmfb"), kernels=kernels)
