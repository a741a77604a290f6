"""What a module tells of a launch: where it comes from, and how much work it does."""

from functools import cache

from irscope.evaluator.program import lower_to_generics
from irscope.ir.core import Op
from irscope.ir.dialects import flow
from irscope.ir.text.reading import parse_module
from irscope.support.errors import IrscopeError
from irscope.support.origin import Origins
from irscope.triage.dispatches.iree_kernels import IreeKernels
from irscope.triage.dispatches.kernels import scalar_arguments
from irscope.triage.profiling.counting import Uncountable, work_of
from irscope.triage.profiling.results import Work
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.module import Module, origins_of


class LaunchFacts:
    def __init__(self, module: Module, iree_sources: str | None) -> None:
        """`iree_sources` is the IR of the kernels, for a build of IREE's that has it."""
        self.info = DebugInfo.of(module) or DebugInfo("")
        self.work = cache(self._work)
        self._locations = {function.name: function.locations for function in module.functions}
        self._iree = IreeKernels(iree_sources, self.info) if iree_sources else None
        self._kernel = cache(self._parsed_kernel)

    @property
    def has_kernel_ir(self) -> bool:
        return bool(self._iree) or any(each.tensor_ir for each in self.info.kernels.values())

    def origins(self, kernel: str, site: Site | None) -> Origins:
        if site is None:
            return ()
        if dispatch := self.info.dispatches.get(site):
            return dispatch.origins
        located = origins_of(self._locations[site.function].get(site.offset))
        origins = self.info.instructions.get(site) or tuple(each for each in located if each.line)
        return self.info.packing.with_fused(kernel, origins) if self.info.packing else origins

    def _work(self, name: str, constants: tuple[int, ...]) -> Work | None:
        """Return the work of a launch, or None if its kernel's IR is missing or does not tell."""
        if (kernel := self._kernel(name)) is None:
            return None
        arguments = kernel.regions[0].entry.arguments
        try:
            if isinstance(kernel, flow.Kernel):
                return work_of(kernel, dict(zip(arguments, scalar_arguments(kernel, constants))))
            assert self._iree
            scalars = self._iree.scalars(name, constants)
            read = [each for each in self._iree.sources[name].subspans if each.reads]
            shapes = {}
            for argument, subspan in zip(arguments, read):
                dynamic = (int(scalars[size]) for size in subspan.sizes)
                shapes[argument] = [
                    next(dynamic) if n is None else n for n in argument.tensor.shape
                ]
            return work_of(kernel, dict(zip(arguments[len(read) :], scalars.values())), shapes)
        except (Uncountable, IrscopeError, KeyError):  # A size may come from a tensor's elements.
            return None

    def _parsed_kernel(self, name: str) -> Op | None:
        try:
            if self._iree and (source := self._iree.sources.get(name)) and source.subspans:
                module = parse_module(source.tensor_function(), name)
                lower_to_generics(module)
                return module.symbols()["main"]
            if (known := self.info.kernels.get(name)) and known.tensor_ir:
                return parse_module(known.tensor_ir, name).symbols()[name]
        except IrscopeError:  # It has an op that irscope does not know.
            pass
        return None
