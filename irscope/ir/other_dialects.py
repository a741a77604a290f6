"""Which compiler takes the dialects that ours does not, so that advice names one that can work."""

import re
import shlex
from collections.abc import Iterable

from irscope.support.text import some

IREE_DIALECTS = frozenset(
    """
    affine amdgpu arith arm_neon arm_sme arm_sve bufferization builtin cf check chlo complex emitc
    flow func gpu hal hal_inline hal_loader io_parameters linalg llvm math memref ml_program nvgpu
    nvvm pcf pdl pdl_interp quant rocdl rocm scf shape smt spirv stablehlo stream tensor tm_tensor
    torch torch_c tosa transform ub util vector vhlo vm vmvx
    """.split()  # noqa: SIM905
)
"""With its own `iree_*`, those that `iree-compile` registers."""
TRITON_DIALECTS = frozenset(
    "tt ttg ttng tti nvg nvws amdg gluon triton_gpu triton_nvidia_gpu".split()  # noqa: SIM905
)

_ADVICE = {
    TRITON_DIALECTS: (
        "this is Triton's IR, of which only the shared memory is checked; "
        "`irscope passes` shows the IR"
    ),
    frozenset(("onnx", "krnl", "zhigh", "zlow")): (
        "this is onnx-mlir's dialect, which neither irscope nor IREE compiles; give the .onnx file"
    ),
    frozenset(("tf", "tf_executor", "tf_saved_model", "tf_device", "tfl")): (
        "this is TensorFlow's dialect, which neither irscope nor IREE compiles; "
        "export the model to StableHLO or TOSA"
    ),
}
_OP = re.compile(r'^ *(?:%[^=\n]*= )?"?([a-z]\w*)\.[A-Za-z_][\w.]*+(?! =)[ "(<\r\n]', re.MULTILINE)
_RESOURCES = "\n{-#"


def dialects_in(text: str) -> set[str]:
    """Return the dialects of the ops that start a line. A weight's name may look like an op's."""
    return set(_OP.findall(text.partition(_RESOURCES)[0]))


def advice_of_owner(dialects: Iterable[str]) -> str | None:
    """Return what to do with IR that only some other compiler takes, or None if it is not such."""
    used = set(dialects)
    return next((advice for owned, advice in _ADVICE.items() if owned & used), None)


def advice_for_ops(names: Iterable[str], path: str) -> str:
    """Return the next step for a file with ops that our compiler does not take."""
    dialects = {name.partition(".")[0] for name in names if "." in name}
    # A name such as `<stdin>` stands for text that no command can be given again.
    file = shlex.quote(path) if path and not path.endswith(">") else None
    if advice := advice_of_owner(dialects):
        return advice
    if lacking := sorted(name for name in dialects - IREE_DIALECTS if not name.startswith("iree_")):
        advice = (
            f"IREE's compiler has no dialect {some(lacking)}; rewrite these ops with the tool that "
            "made them"
        )
        reading = f", or read the file with `irscope passes {file} --show 1`" if file else ""
        return advice + reading
    how = f"irscope tui {file} --compiler iree" if file else "add --compiler iree"
    return f"IREE's compiler may take it: {how}"
