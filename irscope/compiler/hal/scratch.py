"""Memory for the temporaries that kernels cannot keep on their stacks."""

from irscope.compiler.hal.executables import evaluate, kernels_of
from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import host_code, host_ops
from irscope.compiler.stream.formulas import Formulas
from irscope.compiler.stream.packing import Slice, lay_out
from irscope.compiler.stream.scalars import Scalars, alignment_for, known
from irscope.compiler.stream.table import Table
from irscope.ir.affine import Affine
from irscope.ir.dialects import stream
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import I8, Tensor
from irscope.targets import Target


class AllocateScratch(Pass, name="allocate-scratch"):
    """Bind a part of one more transient to each launch of a kernel that asks for scratch."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        sizes = {
            name: kernel.scratch_bytes.results[0]
            for name, kernel in kernels_of(module).items()
            if kernel.scratch_bytes
        }
        table = Table(module)
        for host in host_code(module) if sizes else ():
            scalars, formulas = Scalars(host, rw), Formulas(host)
            for op in host_ops(host):
                if isinstance(op, stream.Commands):
                    rw.before(op)
                    if launches := _slices(op, sizes, scalars, formulas, table):
                        self._allocate(op, launches, scalars, formulas)

    def _allocate(
        self,
        region: stream.Commands,
        launches: dict[Slice, stream.Launch],
        scalars: Scalars,
        formulas: Formulas,
    ) -> None:
        rw, limits = scalars.rw, (alignment_for(self.target), self.target.max_allocation_bytes)
        for layout in lay_out(list(launches), scalars, *limits):
            made = layout.allocate("transient", region.after, region.device, scalars, formulas)
            rw.update(region, after=made.done)
            for each, offset in layout.offsets.items():
                launch = launches[each]
                rw.update(
                    launch,
                    buffers=[*launch.buffers, made.memory],
                    offsets=[*launch.offsets, scalars.of(offset)],
                    lengths=[*launch.lengths, each.size],
                    tensors=[*launch.tensors, each.tensor],
                )
            with rw.detour():
                rw.after(region).origins = made.origins
                rw.create(stream.Dealloca, region.done, made.memory, device=region.device)


def _slices(
    region: stream.Commands,
    sizes: dict[str, Affine],
    scalars: Scalars,
    formulas: Formulas,
    table: Table,
) -> dict[Slice, stream.Launch]:
    launches, wave = {}, 0
    for op in region.body.ops:
        wave += isinstance(op, stream.Barrier)
        if isinstance(op, stream.Launch) and op.kernel in sizes:
            size = evaluate(sizes[op.kernel], op.arguments, scalars)
            type, formula = Tensor((known(size),), I8), formulas.of(size)
            dims = [] if type.is_static else [formula]
            tensor = table.add(type, op.origins, formula, dims, is_temporary=True)
            launches[Slice(size, wave, wave, tensor, op.origins)] = op
    return launches
