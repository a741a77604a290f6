"""What a kernel is called: its kind of work, its loops and its type, as in `matmul_8x4x2_f32`."""

from collections.abc import Sequence

from irscope.compiler.flow.long_reductions import MIN_PART_LENGTH
from irscope.compiler.generics.builder import used_accesses
from irscope.compiler.generics.kinds import is_contraction, is_elementwise, is_view
from irscope.compiler.generics.sizes import estimate
from irscope.ir.dialects import linalg, math, scf, tensor
from irscope.ir.types import Shape, Type


def summary(kind: str, shape: Shape, element: Type) -> str:
    sizes = "x".join("D" if size is None else str(size) for size in shape)
    return "_".join(filter(None, (kind, sizes, element.text)))


def summarize(fused_ops: Sequence[linalg.Generic], updates: bool) -> str:
    contractions = [op for op in fused_ops if is_contraction(op)]
    if len(contractions) > 1:
        query = contractions[0].inputs[0].tensor
        return summary("attention", tuple(contractions[0].extents()), query.element)
    main = max(fused_ops, key=lambda op: (not is_elementwise(op), estimate(op.extents())))
    kind = "insert" if updates and is_view(main) else _kind(main, fused_ops)
    return summary(kind, tuple(main.extents()), main.results[0].tensor.element)


def _kind(main: linalg.Generic, fused_ops: Sequence[linalg.Generic]) -> str:
    reads = used_accesses(main)
    if is_elementwise(main):
        return _elementwise_kind(main)
    summed = set(main.reduction_loops)
    used = [{n for index in each.position for n in index.dims} for each in reads]
    own = {loop for loop in range(main.loop_count) if sum(loop in each for each in used) == 1}
    indices = [index.dims for each in reads for index in each.position]
    slides = any(loops & summed and (loops & own) - summed for loops in indices)
    if not is_contraction(main):
        reductions = [op for op in fused_ops if not is_elementwise(op)]
        if len(reductions) == 2 and any(op.walk(math.Exp) for op in fused_ops):
            return "softmax"
        is_part = estimate(main.extents()[loop] for loop in summed) >= MIN_PART_LENGTH
        return "pooling" if slides and not is_part else "reduction"
    left, right = used
    batch = "batch_" if (left & right) - summed else ""
    return "conv" if slides else batch + ("matmul" if left - right and right - left else "matvec")


def _elementwise_kind(op: linalg.Generic) -> str:
    if op.walk(tensor.Extract):
        return "elementwise" if op.walk(scf.If) else "gather"
    if not is_view(op):
        return "elementwise"
    if op.windows or op.maps[0].picked is None:
        return "slice"
    if not op.maps[0].is_permutation:
        return "broadcast"
    return "copy" if op.maps[0] == op.maps[-1] else "transpose"
