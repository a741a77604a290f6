"""The devices and the code on them, which a module finds and loads before all else."""

from collections.abc import Iterable

from irscope.compiler.backends.linking import executable_format
from irscope.compiler.hal.executables import as_elements
from irscope.compiler.stream.cfg import Globals, fresh_name, new_initializer
from irscope.compiler.stream.devices import device_names
from irscope.compiler.stream.scalars import Scalars
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, hal, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, I32, I64, Type
from irscope.targets import Target
from irscope.vm.hal.sim import SIMULATED
from irscope.vm.status import Status


class Setup:
    """Hands out globals as host code asks for them, and at the end writes what sets them."""

    def __init__(self, module: Module, target: Target, rw: Rewriter) -> None:
        self._module, self._target, self._rw = module, target, rw
        self._declare = Globals(module, rw)
        self._names: dict[tuple[int, str, str], str] = {}

    def device(self, device: int, scalars: Scalars) -> Value:
        return self._load((device, "device", ""), hal.DEVICE, scalars)

    def is_simulated(self, device: int, scalars: Scalars) -> Value:
        return self._load((device, "is_simulated", ""), I1, scalars)

    def kernel(self, device: int, name: str, scalars: Scalars) -> tuple[Value, Value]:
        """Return the executable, and the kernel's number in it."""
        executable = self._load((device, "executable", ""), hal.EXECUTABLE, scalars)
        return executable, self._load((device, "kernel", name), I64, scalars)

    def _load(self, key: tuple[int, str, str], type: Type, scalars: Scalars) -> Value:
        if key not in self._names:
            device, role, name = key
            self._names[key] = self._declare.add(f"__{name or role}_{device}", type)
        return scalars.once(
            key, lambda: self._rw(util.GlobalLoad, name=self._names[key], type=type)
        )

    def finish(self) -> None:
        if not self._names:
            return
        rw, names = self._rw, device_names(self._module)
        code = self._declare_executable()
        scalars = Scalars(new_initializer(self._module, rw, is_setup=True), rw)
        wanted = f"{len(names)} devices: {', '.join(names)}" if len(names) > 1 else "a device"
        present = rw(arith.CmpI, rw(hal.DeviceCount), scalars.of(len(names)), predicate="sge")
        self._require(present, Status.NOT_FOUND, f"the module needs {wanted}")
        for device in sorted({key[0] for key in self._names}):
            own = [(role, name) for index, role, name in self._names if index == device]
            self._open(device, own, code, scalars)

    def _declare_executable(self) -> str:
        """Declare an empty executable for `link-executable` to fill, and return its name."""
        name = fresh_name("__kernels", set(self._module.symbols()))
        if any(role == "executable" for _, role, _ in self._names):
            self._rw.at_end(self._module.body).origins = ()
            format, binary = executable_format(self._target), as_elements(b"\0")
            self._rw.create(
                hal.Executable, name=name, format=format, binary=binary, regions=[Block()]
            )
        return name

    def _open(
        self, index: int, wanted: Iterable[tuple[str, str]], code: str, scalars: Scalars
    ) -> None:
        rw = self._rw
        device = rw(hal.GetDevice, scalars.of(index))
        values = {"device": device}
        for role, name in wanted:
            if role == "is_simulated":
                values[role] = self._answers_yes(device, *SIMULATED, scalars)
            elif role == "executable":
                format = executable_format(self._target)
                accepts = self._answers_yes(device, "hal.executable.format", format, scalars)
                message = f"the module is compiled for {self._target.name} ({format})"
                self._require(
                    accepts, Status.INCOMPATIBLE, f"{message}, which the device cannot run"
                )
                values[role] = rw(hal.CreateExecutable, device, name=code)
            elif role == "kernel":
                values[role] = rw(hal.LookUpKernel, values["executable"], kernel=name)
            rw.create(util.GlobalStore, values[role], name=self._names[index, role, name])

    def _answers_yes(self, device: Value, category: str, key: str, scalars: Scalars) -> Value:
        query = self._rw.create(hal.Query, device, category=category, key=key)
        is_set = self._rw(arith.CmpI, query.value, scalars.of(0, I64), predicate="ne")
        return self._rw(arith.AndI, query.is_known, is_set)

    def _require(self, condition: Value, status: Status, message: str) -> None:
        codes = [self._rw.constant(int(code), I32) for code in (Status.OK, status)]
        self._rw.create(hal.CheckStatus, self._rw(arith.Select, condition, *codes), message=message)
