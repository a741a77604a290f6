"""Short ways to write a module by hand, and to run it in our VM and in IREE's."""

import io
import lzma
from types import MappingProxyType

import pytest

from irscope.support.errors import IrscopeError
from irscope.vm import imports, vmfb
from irscope.vm.convention import PLAIN_SEGMENT, VIEWS, parse_convention
from irscope.vm.hal.device import open_device
from irscope.vm.isa import Branch, Callee, Op, Register, assemble
from irscope.vm.machine import Machine
from irscope.vm.module import Dependency, Import, Module, Rodata
from irscope.vm.observer import Observer
from tests.support import ROOT, missing

CODES = {view: code for code, view in VIEWS.items()}
MODULES = ROOT / "tests/data/modules"
RELEASES = ("20241104.1068", "3.1.0", "3.4.0", "3.9.0", "3.10.0", "3.11.0", "3.14.0")


def fixture(name):
    """The bytes of a module that tools/make_module_fixtures.py made."""
    return lzma.decompress((MODULES / f"{name}.vmfb.xz").read_bytes())


def cpu_executable():
    segments = (bytes(each.data) for each in vmfb.read(fixture("tour.cpu.3.14.0")).rodata)
    return next(each for each in segments if each.startswith(b"\x7fELF"))


def machine_on(devices, module, **options):
    """`devices` are names with spaces between; `module` may be a path or bytes."""
    try:
        opened = [open_device(name) for name in devices.split()]
    except IrscopeError:
        missing(f"a driver for {devices}")
    return Machine(module if isinstance(module, Module) else vmfb.read(module), opened, **options)


def word(number):
    return Register(number, "i32")


def pair(number):
    return Register(number, "i64")


def ref(number, move=False):
    return Register(number, "ref", move)


def op(mnemonic, *operands):
    return Op(f"vm.{mnemonic}", operands)


def goto(block, *moves):
    return Branch(block, moves)


def module_of(*functions, **fields):
    exports = {function.name: ordinal for ordinal, function in enumerate(functions)}
    return Module(functions=functions, exports=exports, **fields)


def to_bytes(module):
    file = io.BytesIO()
    vmfb.write(module, file)
    return file.getvalue()


class IreeVm:
    """A module without imports, loaded into IREE's own interpreter."""

    def __init__(self, module):
        try:
            import iree.runtime as runtime
        except ImportError:
            missing("iree.runtime")
        self._runtime = runtime
        instance = runtime.VmInstance()
        self._module = runtime.VmModule.copy_buffer(instance, to_bytes(module))
        self._context = runtime.VmContext(instance, modules=[self._module])

    def call(self, name, arguments=()):
        inputs, outputs = (self._runtime.VmVariantList(4) for _ in range(2))
        for value in arguments:
            (inputs.push_float if isinstance(value, float) else inputs.push_int)(value)
        self._context.invoke(self._module.lookup_function(name), inputs, outputs)
        return [outputs.get_variant(index) for index in range(len(outputs))]


class Script:
    """A straight run of import calls, whose arguments are given by name, or are zero."""

    DEFAULTS = MappingProxyType({"categories": 3, "memory_type": 48, "usage": 3075, "affinity": -1})
    """Transfers and dispatches, on the device's own memory and on any queue."""

    def __init__(self):
        self._ops, self._imports, self._rodata = [], {}, []
        self._words = self._refs = 0
        self.device = self.call("hal.devices.get")
        self.allocator = self.call("hal.device.allocator", device=self.device)

    def call(self, name, /, **given):
        native = imports.lookup(name)
        given = {"device": getattr(self, "device", None), **self.DEFAULTS, **given}
        operands, segments = [], []
        for parameter in native.parameters:
            value = given.get(parameter.name)
            items = (value or ()) if parameter.repeats else [value]
            segments.append(len(items) if parameter.repeats else PLAIN_SEGMENT)
            for item in items:
                parts = item if parameter.record else [item]
                operands += map(self._operand, parameter.slots, parts)
        results = [self._new(slot.scalar.code) for slot in native.results]
        callee = Callee(self._imports.setdefault(name, len(self._imports)), True)
        if parse_convention(native.convention).is_variadic:
            self._ops.append(op("call.variadic", callee, segments, operands, results))
        else:
            self._ops.append(op("call", callee, operands, results))
        return results[0] if len(results) == 1 else results

    def fence(self):
        return self.call("hal.fence.create")

    def allocate(self, size, **given):
        return self.call("hal.allocator.allocate", allocator=self.allocator, size=size, **given)

    def wait(self, *fences, timeout_ms=-1):
        return self.call("hal.fence.await", timeout_ms=timeout_ms, fences=fences)

    def drop(self, *registers):
        self._ops.append(op("discard.refs", registers))

    def returning(self, *results):
        convention = "0v_" + ("".join(CODES[each.view] for each in results) or "v")
        return module_of(
            assemble("main", convention, [[*self._ops, op("return", results)]]),
            imports=[Import(name, imports.lookup(name).convention) for name in self._imports],
            dependencies=[Dependency("hal", 7)],
            rodata=self._rodata,
        )

    def _new(self, code):
        if code == "r":
            self._refs += 1
            return ref(self._refs - 1)
        self._words += 2
        return Register(self._words - 2, VIEWS[code])

    def _operand(self, slot, value):
        if isinstance(value, Register):
            return value
        register = self._new(slot.scalar.code)
        if isinstance(value, bytes):
            self._ops.append(op("const.ref.rodata", len(self._rodata), register))
            self._rodata.append(Rodata([value]))
        elif not register.is_ref:
            self._ops.append(op(f"const.{register.view}", value or 0, register))
        return register


class Log(Observer):
    """Keeps the arguments of every event, by the name of its method."""

    LEFT_OUT = (
        "run_frame",
        "wrote",
        "writing",
        "jumping",
        "frame_entered",
        "frame_left",
        "watches_each_dispatch",
    )
    """These are given a frame, which would keep its objects alive, or must give an answer."""

    def __init__(self):
        self.events = []
        for name in vars(Observer):
            if not name.startswith("_") and name not in self.LEFT_OUT:
                setattr(self, name, self._keeper(name))

    def _keeper(self, name):
        def keep(*arguments):
            if name == "step":
                arguments = (arguments[0].site, arguments[1].mnemonic)
            self.events.append((name, arguments))

        return keep

    def of(self, wanted):
        """For each such event its only argument, or else all of them."""
        found = (arguments for name, arguments in self.events if name == wanted)
        return [arguments[0] if len(arguments) == 1 else arguments for arguments in found]


observed_or_not = pytest.mark.parametrize(
    "observer", [lambda: None, Log], ids=["plain", "observed"]
)
