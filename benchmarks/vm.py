"""The cost of one VM instruction, import call and submission, beside an empty Python call.

    python benchmarks/vm.py

Each row is a loop in bytecode. It is the difference between a long run and a short one, so that
loading and starting do not count. The recorded rows run in the engine and write a capture.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from irscope.debugger.session import Session, Status
from irscope.driver.options import Options
from irscope.vm import imports, vmfb
from irscope.vm.convention import PLAIN_SEGMENT
from irscope.vm.hal.device import open_device
from irscope.vm.isa import Branch, Callee, Op, Register, assemble
from irscope.vm.machine import Machine
from irscope.vm.module import HAL_VERSION, Dependency, Import, Module

ROUNDS = 5
IMPORTS = (
    "hal.devices.get",
    "hal.devices.count",
    "hal.fence.create",
    "hal.device.queue.barrier",
    "hal.fence.await",
)
LIMIT, INDEX, ONE, SUM, SCRATCH, ZERO = (Register(2 * number, "i64") for number in range(6))
FLAG, FOREVER = Register(12), Register(13)
DEVICE, NULL, FENCE = (Register(number, "ref") for number in range(3))


def call(name: str, operands: Sequence[Register], results: Sequence[Register] = ()) -> Op:
    return Op("vm.call", [Callee(IMPORTS.index(name), True), operands, results])


def turn(first: int, body: Sequence[Op], then: int, otherwise: int) -> list[list[Op]]:
    """Two blocks, numbered from `first`: a test of the count, and the body that advances it."""
    test = Op("vm.cmp.lt.i64.s", [INDEX, LIMIT, FLAG])
    advance = [
        Op("vm.add.i64", [INDEX, ONE, SCRATCH]),
        Op("vm.br", [Branch(then, ((SCRATCH, INDEX),))]),
    ]
    return [
        [test, Op("vm.cond_br", [FLAG, Branch(first + 1), Branch(otherwise)])],
        [*body, *advance],
    ]


class Loop(NamedTuple):
    name: str
    body: Sequence[Op]
    units: int
    """How many of what it measures one turn has."""
    turns: int

    def module(self) -> Module:
        """Its `main` takes a count of turns, and returns how many it made."""
        start = [
            Op("vm.const.i64", [1, ONE]),
            Op("vm.const.i32", [-1, FOREVER]),
            call("hal.devices.get", [FLAG], [DEVICE]),
            Op("vm.br", [Branch(1)]),
        ]
        blocks = [start, *turn(1, self.body, then=1, otherwise=3), [RETURN]]
        return Module(
            functions=[assemble("main", "0I_I", blocks)],
            exports={"main": 0},
            imports=[Import(name, imports.lookup(name).convention) for name in IMPORTS],
            dependencies=[Dependency("hal", HAL_VERSION)],
        )


ARITHMETIC = [Op("vm.mul.i64", [INDEX, INDEX, SCRATCH]), Op("vm.add.i64", [SUM, SCRATCH, SUM])]
RETURN = Op("vm.return", [[INDEX]])
AWAIT = Callee(IMPORTS.index("hal.fence.await"), True)
SUBMISSION = [
    call("hal.fence.create", [DEVICE, ZERO], [FENCE]),
    call("hal.device.queue.barrier", [DEVICE, ZERO, NULL, FENCE, ZERO]),
    Op("vm.call.variadic", [AWAIT, [*[PLAIN_SEGMENT] * 2, 1], [FOREVER, ZERO, FENCE], [FLAG]]),
]
LOOPS = (
    Loop("instruction", ARITHMETIC, 6, 200_000),
    Loop("import call", [call("hal.devices.count", [], [FLAG])] * 20, 20, 500),
    Loop("fence, submit, wait", SUBMISSION, 1, 2_000),
)


def empty() -> None:
    pass


def call_empty(turns: int) -> None:
    for _ in range(turns):
        empty(), empty(), empty(), empty(), empty()


def run_plain(machine: Machine, turns: int) -> None:
    assert machine.call(None, [turns]) == [turns]


def run_recorded(path: Path, turns: int) -> None:
    with Session(path, Options(inputs=(str(turns),))) as session:
        session.run_to_end()
        assert session.status == Status.FINISHED and session.capture.step_count > turns


def seconds(run: Callable[[int], None], turns: int) -> float:
    start = time.perf_counter()
    run(turns)
    return time.perf_counter() - start


def main() -> None:
    rows = {"empty Python call": (call_empty, 500_000, 5)}
    with tempfile.TemporaryDirectory() as folder:
        for index, loop in enumerate(LOOPS):
            with (path := Path(folder, f"{index}.vmfb")).open("wb") as file:
                vmfb.write(loop.module(), file)
            machine = Machine(vmfb.read(path), [open_device("cpu")])
            rows[f"{loop.name}, plain"] = partial(run_plain, machine), loop.turns, loop.units
            rows[f"{loop.name}, recorded"] = partial(run_recorded, path), loop.turns, loop.units
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in rows}
        for _ in range(ROUNDS):
            for name, (run, turns, _) in rows.items():
                times[name].append((seconds(run, 0), seconds(run, turns)))
    costs = {}
    for name, (_, turns, units) in rows.items():
        short, long = map(min, zip(*times[name]))
        cost = costs[name] = (long - short) / (turns * units)
        print(f"{name:34}{cost * 1e9:10.0f} ns{cost / costs['empty Python call']:10.1f} x")


if __name__ == "__main__":
    main()
