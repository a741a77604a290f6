"""The built-in variables that tell a thread where it is."""

from irscope.compiler.backends.interface import needs_subgroup_size, uses_subgroups
from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.ir.dialects import flow, gpu
from irscope.targets import Target
from irscope.vm.executables.spirv.grammar import ENUMS

_VECTORS = {
    gpu.BlockId: "WorkgroupId",
    gpu.GridDim: "NumWorkgroups",
    gpu.ThreadId: "LocalInvocationId",
}


class BuiltIns:
    def __init__(self, code: Code, kernel: flow.Kernel, target: Target) -> None:
        self._code, self._kernel, self._target = code, kernel, target
        self.variables: dict[str, Id] = {}
        """Those in use, which the entry point must list."""

    def position(self, op: gpu.Position) -> Id:
        if isinstance(op, gpu.ThreadId) and op.axis == "x" and uses_subgroups(self._kernel):
            return self._thread_by_subgroup()
        return self._component(_VECTORS[type(op)], op.axis)

    def hidden_zero(self) -> Id:
        """Return a word that is 0, since no grid is 2^31 deep, but that a driver cannot fold."""
        return self._code.op("ShiftRightLogical", self._component("NumWorkgroups", "z"), 31)

    def _thread_by_subgroup(self) -> Id:
        """Number the threads so that those of a subgroup are neighbours, as schedules assume.

        Vulkan promises no such order of `LocalInvocationId`.
        """
        code = self._code
        code.once("Capability", "GroupNonUniform")
        if needs_subgroup_size(self._kernel):
            size = code.word(self._target.subgroup_size)
        else:  # `SubgroupSize` may be more than the lanes in use
            size = code.op("UDiv", self._kernel.workgroup_size[0], self._scalar("NumSubgroups"))
        first = code.op("IMul", self._scalar("SubgroupId"), size)
        return code.op("IAdd", first, self._scalar("SubgroupLocalInvocationId"))

    def _scalar(self, name: str) -> Id:
        return self._code.value("Load", self._code.u32, self._variable(name, self._code.u32))

    def _component(self, name: str, axis: str) -> Id:
        code = self._code
        vector, index = self._variable(name, code.vector(3)), code.word(gpu.AXES.index(axis))
        return code.load(code.pointer("Input", code.u32, vector, index))

    def _variable(self, name: str, type: int) -> Id:
        if name not in self.variables:
            self.variables[name] = self._code.variable("Input", type, name)
            self._code.add("Decorate", self.variables[name], "BuiltIn", ENUMS["BuiltIn"][name])
        return self.variables[name]
