"""The VM's registers at one step, rebuilt from a checkpoint and the events after it.

An event is two 64-bit words, a code and a value. The code's low four bits are its kind, the
next three are flags, and the bits from 8 up are a register's number.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct, field

from irscope.capture.registers import Reading, Register, Value, View, decode

VIEWS: tuple[View, ...] = ("i32", "i64", "f32", "f64", "ref")

I32, I64, F32, F64, REF = range(5)
"""A write of the value's bits to the register, with that view."""
STEP = 5
"""A step begins. The value is its instruction's id; the events up to the next are its effects."""
ENTER, LEAVE = 6, 7
"""A frame is pushed or popped."""
MOVE, MOVE_REF = 8, 9
"""A branch copies the word or the ref that the value numbers to the register, with its view."""
KIND = 15

GLOBAL, UNKNOWN = 16, 32
EDIT = 64
"""The user made this write, so it shows at its own step and not only after it."""

Words = Sequence[int]
"""Events, as each one's code followed by its value."""

_HIGH = 15
"""The view of the upper word of a pair."""


def write_code(register: Register) -> int:
    bank = GLOBAL if register.is_global else 0
    return register.number << 8 | bank | VIEWS.index(register.view)


@lru_cache(4096)
def written_register(code: int) -> Register:
    view = VIEWS[{MOVE: I32, MOVE_REF: REF}.get(code & KIND, code & KIND)]
    return Register(view, code >> 8, bool(code & GLOBAL))


class Bank(Struct):
    """Only registers that have been written are present."""

    words: dict[int, tuple[int, int | None]] = {}
    """The view that each word was written with, and its bits if known."""
    refs: dict[int, int | None] = {}

    def read(self, register: Register) -> Value:
        if register.view == "ref":
            return decode("ref", self.refs.get(register.number, 0))
        bits = self._word(register.number)
        if register.is_pair and bits is not None:
            high = self._word(register.number + 1)
            bits = None if high is None else high << 32 | bits
        return decode(register.view, bits)

    def as_written(self, number: int, is_global: bool = False) -> Register:
        """Return the register that starts at a word, with the view that it was last given."""
        view = self.words.get(number, (I32,))[0]
        has_high = self.words.get(number + 1, (I32,))[0] == _HIGH
        whole = view == F32 or (view in (I64, F64) and has_high)
        return Register(VIEWS[view if whole else I32], number, is_global)

    def readings(self, is_global: bool = False) -> list[Reading]:
        """Return every register, with each pair as one value."""
        registers: list[Register] = []
        for number in sorted(self.words):
            register = self.as_written(number, is_global)
            if not (registers and registers[-1].overlaps(register)):
                registers.append(register)
        registers += [Register("ref", number, is_global) for number in sorted(self.refs)]
        return [Reading(register, self.read(register)) for register in registers]

    def _word(self, number: int) -> int | None:
        return self.words.get(number, (I32, None))[1]


class Frame(Bank):
    instruction: int = -1
    """The id of the instruction about to run, or in a caller, of the call."""
    step: int = -1
    entered_at: int = -1
    """The step of the call that made this frame, which tells it from others of its function."""


class VmState(Struct):
    step: int = -1
    frames: list[Frame] = []
    """Outermost first. Empty before the first step and once the program has returned."""
    globals: Bank = field(default_factory=Bank)

    def read(self, register: Register, frame: int = -1) -> Value:
        if register.is_global:
            return self.globals.read(register)
        return self.frames[frame].read(register) if self.frames else None

    def registers(self, frame: int = -1) -> list[Reading]:
        return self.frames[frame].readings() if self.frames else []

    def global_registers(self) -> list[Reading]:
        return self.globals.readings(is_global=True)

    def apply(self, events: Iterable[tuple[int, int]]) -> None:
        """Apply events. Every recorded or replayed step comes here, so this is one flat loop."""
        frames, step = self.frames, self.step
        frame = frames[-1] if frames else Frame()
        for code, value in events:
            if code == STEP:
                frame.instruction = value
                frame.step = step = step + 1
            elif (kind := code & KIND) < REF:
                words = self.globals.words if code & GLOBAL else frame.words
                words[code >> 8] = (kind, None if code & UNKNOWN else value & 0xFFFFFFFF)
                if kind in (I64, F64):
                    words[(code >> 8) + 1] = (_HIGH, None if code & UNKNOWN else value >> 32)
            elif kind == REF:
                refs = self.globals.refs if code & GLOBAL else frame.refs
                refs[code >> 8] = None if code & UNKNOWN else value
            elif kind == MOVE:
                frame.words[code >> 8] = frame.words.get(value, (I32, None))
            elif kind == MOVE_REF:
                frame.refs[code >> 8] = frame.refs.get(value, 0)
            elif kind == ENTER:
                frames.append(frame := Frame(entered_at=step))
            elif kind == LEAVE:
                frames.pop()
                frame = frames[-1] if frames else Frame()
        self.step = step
