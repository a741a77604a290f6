"""A register for each value, and the release of each reference after its last use."""

from collections.abc import Iterable

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Liveness, edges_into
from irscope.compiler.vm.emitter import view_of
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import hal, vm
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F64, I64, Scalar, Type
from irscope.vm.convention import VIEWS, argument_registers

_CODES = {view: code for code, view in VIEWS.items()}
_NEVER_FREED = (hal.DEVICE, hal.ALLOCATOR, hal.EXECUTABLE, hal.BYTES)
_TAKE_REFERENCES = ("vm.call", "vm.return", "vm.global.store.ref")


class AllocateRegisters(Pass, name="allocate-registers"):
    """Give each value the lowest free register, a 64-bit one an aligned pair.

    A reference's last use moves it, or a `vm.discard.refs` follows, so that memory is freed as
    soon as the program is done with it.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        for function in module.body.ops:
            if isinstance(function, vm.Func):
                _Allocation(function, rw).run()


def convention_codes(types: Iterable[Type]) -> str:
    return "".join(_CODES[view_of(type)] for type in types)


def holds_memory(value: Value) -> bool:
    """Return whether a value is a reference that may be the last to something."""
    if isinstance(value.type, Scalar) or value.type in _NEVER_FREED:
        return False
    return not (isinstance(value.owner, Op) and value.owner.op_name == "vm.const.ref.zero")


def _bank(value: Value) -> str:
    return "words" if isinstance(value.type, Scalar) else "refs"


class _Banks:
    """The registers in use, as a set of bits for each bank."""

    def __init__(self, numbers: dict[Value, int]) -> None:
        self._numbers = numbers
        self._used = {"refs": 0, "words": 0}

    def flip(self, value: Value) -> None:
        mask = 3 if value.type in (I64, F64) else 1
        self._used[_bank(value)] ^= mask << self._numbers[value]

    def take(self, value: Value) -> int:
        used = self._used[_bank(value)]
        if value.type in (I64, F64):
            odd_words = (4 ** (used.bit_length() // 2 + 2) // 3) << 1
            used |= used >> 1 | odd_words
        self._numbers[value] = (~used & used + 1).bit_length() - 1
        self.flip(value)
        return self._numbers[value]


class _Allocation:
    """Allocates a function's registers. In SSA form, one walk in dominance order is enough."""

    def __init__(self, function: vm.Func, rw: Rewriter) -> None:
        self.function, self.rw = function, rw
        self.liveness = Liveness(function.body, lambda _: True)
        self.numbers: dict[Value, int] = {}

    def run(self) -> None:
        function, numbers = self.function, self.numbers
        places = argument_registers(convention_codes(function.signature.inputs))
        numbers |= {value: each.number for value, each in zip(function.entry.arguments, places)}
        for block in function.body.blocks:
            self._assign(block)
        self._release_on_edges()
        self._release_on_return()
        lists = [tuple(numbers[v] for v in block.arguments) for block in function.body.blocks]
        self.rw.update(function, block_registers=lists)

    def _assign(self, block: Block) -> None:
        banks = _Banks(self.numbers)
        for value in self.liveness.live_in[block]:
            banks.flip(value)
        for value in block.arguments:
            banks.flip(value) if value in self.numbers else banks.take(value)
        self._drop([value for value in block.arguments if not value.users], block.ops[0], banks)
        for op in block.ops:
            if isinstance(op, vm.Discard):
                continue
            last_uses = {value: position for position, value in enumerate(op.operands)}
            dying = [value for value in last_uses if self.liveness.dies_at(value, op)]
            held = list(filter(holds_memory, dying))
            if held and op.op_name in _TAKE_REFERENCES:
                op.attributes["moves"], held = tuple(sorted(map(last_uses.__getitem__, held))), []
            for value in set(dying).difference(held):
                banks.flip(value)
            if op.results:
                op.attributes["registers"] = tuple(map(banks.take, op.results))
            if op.next is not None:
                self._drop([*held, *(v for v in op.results if not v.users)], op.next, banks)

    def _drop(self, values: list[Value], place: Op, banks: _Banks) -> None:
        for value in values:
            banks.flip(value)
        if held := list(filter(holds_memory, values)):
            self.rw.before(place).create(vm.Discard, held)

    def _release_on_return(self) -> None:
        """Discard references before each return.

        IREE clears no register on return. A device left in one would outlive its driver.
        """
        lasting = {n for value, n in self.numbers.items() if value.type in _NEVER_FREED}
        for op in self.function.walk(vm.Return):
            returned = (value for value in op.operands if not isinstance(value.type, Scalar))
            if stale := lasting.difference(map(self.numbers.__getitem__, returned)):
                self.rw.before(op).create(vm.Discard, stale=sorted(stale))

    def _release_on_edges(self) -> None:
        """Discard the references that die on a branch.

        A branch copies references, so what is dead after it is discarded where it leads.
        """
        live = self.liveness
        for block, edges in edges_into(self.function.body).items():
            if not edges or isinstance(block.terminator, vm.Fail):
                continue
            before = (
                v for e in edges for v in (*live.live_out[e.branch.block], *e.branch.operands)
            )
            kept = (*live.live_in[block], *block.arguments)
            stale = {self.numbers[value] for value in before if holds_memory(value)}
            stale -= {self.numbers[value] for value in kept if not isinstance(value.type, Scalar)}
            if stale:
                self.rw.before(block.ops[0]).create(vm.Discard, stale=sorted(stale))
