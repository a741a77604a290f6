"""A cut or corrupt module is refused with the offset at fault, and never derails the VM."""

import random
import re

import pytest
from msgspec.structs import replace

from irscope.support.errors import IrscopeError
from irscope.vm import isa, vmfb
from irscope.vm.executables import read_exports
from irscope.vm.isa import Callee, assemble
from irscope.vm.module import Import
from irscope.vm.observer import Observer
from irscope.vm.signature import entry_point, entry_points
from irscope.vm.status import MalformedModule
from tests.vm.building import (
    cpu_executable,
    fixture,
    goto,
    machine_on,
    module_of,
    op,
    pair,
    ref,
    to_bytes,
    word,
)

RETURN = op("return", [])
CONSTANT = assemble("main", "0v_v", [[op("const.i64", 1, pair(0)), RETURN]])


def main(*body, **fields):
    return module_of(assemble("main", "0v_v", [body]), **fields)


def patched(function, offset, *values):
    code = bytearray(function.bytecode)
    code[offset : offset + len(values)] = values
    return module_of(replace(function, bytecode=bytes(code)))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (patched(CONSTANT, 0, 0), "0x0: a block does not begin with its marker"),
        (patched(CONSTANT, 1, 0xD0), "0x1: unknown opcode 0xd0"),
        (patched(CONSTANT, 10, 2), "0x1: %i2:3 is beyond the function's 2"),
        (patched(replace(CONSTANT, word_count=4), 10, 1), "0x1: %i1:2 does not begin on an even"),
        (patched(CONSTANT, 11, 0x80), "0x1: %r0 cannot hold i64"),
        (module_of(replace(CONSTANT, bytecode=CONSTANT.bytecode[:6])), "0x1: the code is cut"),
        (module_of(replace(CONSTANT, block_count=0)), "0x0: it does not have the 0 blocks"),
        (patched(main(op("br", goto(0))).functions[0], 2, 3), "0x1: no block begins at its target"),
        (main(op("return", [word(0)])), "0x1: there are 1 results, where 0"),
        (main(op("call", Callee(3, True), [], []), RETURN), "0x1: the module has no import 3"),
        (main(op("const.ref.rodata", 0, ref(0)), RETURN), "0x1: the module has no rodata"),
        (main(op("global.load.i64", 4, pair(0)), RETURN, global_bytes=8), "0x1: .* no global 4"),
        (main(op("cmp.nz.ref", ref(0, True), word(0)), RETURN), "0x1: %R0 cannot be moved"),
        (main(RETURN, imports=[Import("hal.x", "0q_v")]), r"\d+ .*not a calling convention"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_verifier_names_the_fault(module, message):
    with pytest.raises(MalformedModule, match=f"offset {message}"):
        vmfb.read(to_bytes(module))


def test_a_cut_module_is_refused():
    data = fixture("tour.cpu.3.14.0")
    after_the_last_constant = data.index(b"PK\1\2") - 200
    for length in range(0, after_the_last_constant, 37):
        with pytest.raises(MalformedModule, match=r"offset \d+"):
            vmfb.read(data[:length])


def test_the_message_names_the_file(tmp_path):
    (path := tmp_path / "cut.vmfb").write_bytes(fixture("tour.cpu.3.14.0")[:500])
    with pytest.raises(MalformedModule, match=r"cut\.vmfb: cut short at offset 500"):
        vmfb.read(path)


@pytest.mark.parametrize("name", ["tour.cpu.3.4.0", "extras.cpu.3.14.0"])
def test_a_module_survives_writing_and_reading(name):
    module = vmfb.read(fixture(name))
    again = vmfb.read(to_bytes(module))
    assert replace(again, rodata=()) == replace(module, rodata=())
    assert [each.data for each in again.rodata] == [each.data for each in module.rodata]


class Budget(Observer):
    """A corrupt branch may loop for ever."""

    steps = 0

    def step(self, frame, instruction):
        self.steps += 1
        if self.steps > 2000:
            raise IrscopeError("out of steps")


def corrupt(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        value = chance.choice([b"\0", b"\1", b"\x80", b"\xff", b"\xff" * 4, chance.randbytes(1)])
        at = chance.randrange(len(data) - 4)
        data[at : at + len(value)] = value
    return bytes(data)


def exercise(module):
    """All that a debugger does with a module, short of running its native code."""
    for function in module.functions:
        for instruction in isa.decode(module, function):
            isa.text(instruction, module)
    with machine_on("sim sim", module, observer=Budget()) as machine:
        machine.initialize()
        machine.globals()
        for name in entry_points(module):
            machine.call(name, entry_point(module, name).example_inputs())


FUZZED = ["tour.cpu.3.14.0", "tour.vulkan.3.9.0", "tour.cuda.3.14.0", "extras.cpu.3.1.0"]


@pytest.mark.parametrize("name", FUZZED)
def test_a_fuzzed_module_fails_cleanly(name, rounds=60):
    data, chance, refused = fixture(name), random.Random(name), 0
    for _ in range(rounds):
        try:
            module = vmfb.read(corrupt(data, chance))
        except IrscopeError as error:
            assert re.search("offset|bytecode version", error.message)
            refused += 1
            continue
        try:
            exercise(module)
        except IrscopeError as error:
            assert error.message
    assert 0 < refused < rounds


def test_a_fuzzed_elf_fails_cleanly(rounds=500):
    elf, chance, refused = cpu_executable(), random.Random(0), 0
    for _ in range(rounds):
        try:
            read_exports("embedded-elf-x86_64", memoryview(corrupt(elf, chance)))
        except MalformedModule:
            refused += 1
    assert 0 < refused < rounds
