"""Which device holds each tensor and runs each dispatch."""

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Host, edges_from, host_code, host_ops, is_entry_point
from irscope.ir.attributes import DialectAttribute, Dictionary, Number
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, cf, flow, func, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I64, Tensor

_NAMES = "stream.devices"
_DEVICE = "stream.device"
_AFFINITY = "iree.abi.affinity"
_MADE_ANYWHERE = (arith.Constant, tensor.Empty, tensor.Splat, tensor.FromElements)
_RUN_ANYWHERE = (flow.Dispatch, flow.Reshape, tensor.Extract, arith.Select)


class AssignDevices(Pass, name="assign-devices"):
    """Run each op where its first operand is, and transfer the operands that are elsewhere.

    The devices are those that the program names, in the order of their names. Globals, and the
    tensors that functions pass each other, are on the first.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        hosts = host_code(module)
        names = sorted({name for host in hosts for name in _named_devices(host)})
        if len(names) > 1:
            rw.update(module, **{_NAMES: tuple(names)})
            for host in hosts:
                _Placement(host, names, rw).place()


def device_names(module: Module) -> tuple[str, ...]:
    """Return the program's devices, or one empty name if it does not tell them apart."""
    return tuple(module.attributes.get(_NAMES, ("",)))


def assigned_device(op: Op) -> int:
    """Return the number of the device that an op on tensors runs on."""
    number = op.attributes.get(_DEVICE)
    return int(number.value) if isinstance(number, Number) else 0


def _argument_device(function: func.Function, position: int, names: tuple[str, ...]) -> int:
    entries = function.argument_attributes[position : position + 1]
    name = _name(entries[0].get(_AFFINITY), function) if entries else None
    return names.index(name) if function.is_public and name in names else 0


def _name(attribute: object, user: Op) -> str | None:
    if attribute is None:
        return None
    if not isinstance(attribute, DialectAttribute) or "@" not in (attribute.parameters or ""):
        user.fail("names no device", hint="write #hal.device.promise<@name>")
    return (attribute.parameters or "").partition(",")[0].strip().removeprefix("@")


def _named_devices(host: Host) -> list[str]:
    named = [_name(op.device, op) for op in host_ops(host) if isinstance(op, flow.Transfer)]
    if isinstance(host, func.Function):
        lists = (*host.argument_attributes, *host.result_attributes)
        named += [_name(entries.get(_AFFINITY), host) for entries in lists]
    return [name for name in named if name]


class _Placement:
    def __init__(self, host: Host, names: list[str], rw: Rewriter) -> None:
        self.host, self.names, self.rw = host, tuple(names), rw
        self.devices: dict[Value, int] = {}
        self.copies: dict[tuple[Block, Value, int], Value] = {}

    def place(self) -> None:
        if isinstance(self.host, func.Function):
            for value in self.host.entry.arguments:
                self.devices[value] = _argument_device(self.host, value.index, self.names)
        for op in host_ops(self.host):
            self.rw.before(op)
            if isinstance(op, flow.Transfer):
                self._transfer(op, self._index(op.device, op))
            elif isinstance(op, cf.Branching):
                for edge in edges_from(op.block):
                    pairs = zip(edge.values, edge.target.arguments)
                    edge.set_values([self._pass(value, to) for value, to in pairs], self.rw)
            elif isinstance(op, func.Return):
                wanted = zip(op.values, self._result_devices(len(op.values)))
                self.rw.set_operands(op, [self._on(value, device) for value, device in wanted])
            elif not isinstance(op, (*_MADE_ANYWHERE, tensor.Dim)):
                self._run(op)

    def _index(self, attribute: object, user: Op) -> int:
        name = _name(attribute, user)
        return self.names.index(name) if name else 0

    def _result_devices(self, count: int) -> list[int]:
        host = self.host
        lists = host.result_attributes if is_entry_point(host) else ()
        return [self._index(each.get(_AFFINITY), host) for each in lists or [Dictionary()] * count]

    def _run(self, op: Op) -> None:
        placed = (self.devices[value] for value in op.operands if value in self.devices)
        device = next(placed, 0) if isinstance(op, _RUN_ANYWHERE) else 0
        self.rw.set_operands(op, [self._on(value, device) for value in op.operands])
        self._assign(op, device)

    def _assign(self, op: Op, device: int) -> None:
        made = [value for value in op.results if isinstance(value.type, Tensor)]
        self.devices |= dict.fromkeys(made, device)
        if device and (made or isinstance(op, tensor.Extract)):
            self.rw.update(op, **{_DEVICE: Number(device, I64)})

    def _transfer(self, op: flow.Transfer, device: int) -> None:
        self._home(op.source, device)
        self._assign(op, device)

    def _home(self, value: Value, wanted: int) -> int:
        """Return the device that holds a value.

        What can be made anywhere is made where it is first wanted.
        """
        if value not in self.devices and isinstance(value.owner, Op):
            self._assign(value.owner, wanted)
        return self.devices.get(value, 0)

    def _pass(self, value: Value, argument: Value) -> Value:
        if not isinstance(value.type, Tensor):
            return value
        return self._on(value, self.devices.setdefault(argument, self._home(value, 0)))

    def _on(self, value: Value, device: int) -> Value:
        if not isinstance(value.type, Tensor) or self._home(value, device) == device:
            return value
        rw, key = self.rw, (self.rw.block, value, device)
        if key not in self.copies:
            sizes = [rw(tensor.Dim, value, rw.constant(axis)) for axis in value.type.dynamic_axes]
            target = DialectAttribute("hal.device.promise", f"@{self.names[device]}")
            copy = rw.create(flow.Transfer, value, sizes, device=target)
            self._transfer(copy, device)
            self.copies[key] = copy.output
        return self.copies[key]
