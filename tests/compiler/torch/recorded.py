"""Calls of ATen ops that tools/make_torch_samples.py recorded, as functions to compile."""

import base64
import json
import lzma
import struct

import ml_dtypes
import numpy as np
from msgspec import Struct

from tests.support import ROOT

DTYPES = {
    "i1": "?",
    "ui8": "u1",
    "si8": "i1",
    "si16": "i2",
    "si32": "i4",
    "si64": "i8",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "complex<f32>": "c8",
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
}
TOLERANCES = {"f16": 4e-3, "bf16": 3e-2}
NUMBERS = {bool: "bool", int: "int", float: "float", str: "str"}


def recorded(path=ROOT / "tests/data/torch/samples.jsonl.xz"):
    with lzma.open(path, "rt") as lines:
        return [Call(**json.loads(line)) for line in lines]


def leaves(value):
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def array(tensor):
    data = base64.b64decode(tensor["data"])
    return np.frombuffer(data, DTYPES[tensor["element"]]).reshape(tensor["shape"])


def tensor(values):
    element = next(name for name, dtype in DTYPES.items() if dtype == values.dtype)
    return {"element": element, "shape": values.shape, "data": base64.b64encode(values)}


def type_of(value, dynamic=False):
    if isinstance(value, dict):
        sizes = ",".join("?" if dynamic and size > 1 else str(size) for size in value["shape"])
        return f"!torch.vtensor<[{sizes}],{value['element']}>"
    if isinstance(value, list):
        return "!torch.list<any>"
    return "!torch.none" if value is None else f"!torch.{NUMBERS[type(value)]}"


class Call(Struct):
    op: str
    operands: list
    results: list

    @property
    def arrays(self):
        return [array(x) for x in leaves(self.operands) if isinstance(x, dict)]

    @property
    def elements(self):
        return {x["element"] for x in leaves([self.operands, self.results]) if isinstance(x, dict)}

    def __str__(self):
        def shown(value):
            if isinstance(value, list):
                return f"[{', '.join(map(shown, value))}]"
            return f"{value['element']}{value['shape']}" if isinstance(value, dict) else repr(value)

        return f"{self.op}{shown(self.operands)}"

    def function(self, name, dynamic=False):
        arguments, lines = [], []

        def typed(values):
            return ", ".join(type_of(value, dynamic) for value in values)

        def define(text):
            lines.append(f"%{len(lines)} = {text}")
            return f"%{len(lines) - 1}"

        def operand(value):
            if isinstance(value, dict):
                arguments.append(f"%arg{len(arguments)}: {typed([value])}")
                return f"%arg{len(arguments) - 1}"
            if isinstance(value, list):
                items, types = (
                    ", ".join(map(operand, value)),
                    f"({typed(value)}) -> {typed([value])}",
                )
                return define(f"torch.prim.ListConstruct {items} : {types}")
            text = "" if value is None else json.dumps(value)
            if isinstance(value, float):
                text = "0x" + struct.pack(">d", value).hex()
            return define(f"torch.constant.{type_of(value).removeprefix('!torch.')} {text}")

        used = ", ".join(map(operand, self.operands))
        declared = ", ".join("!torch.vtensor" if x is None else typed([x]) for x in self.results)
        names = ", ".join(f"%made{n}" for n in range(len(self.results)))
        lines.append(f"{names} = {self.op} {used} : {typed(self.operands)} -> {declared}")
        returned = []
        for n, result in enumerate(self.results):
            if isinstance(result, list) and result:
                parts = [f"%part{n}_{k}" for k in range(len(result))]
                types = f"{typed([result])} -> {typed(result)}"
                lines.append(f"{', '.join(parts)} = torch.prim.ListUnpack %made{n} : {types}")
                returned += parts
            elif leaves(result):
                returned.append(f"%made{n}")
        types = typed(leaves(self.results))
        lines.append(f"return {', '.join(returned)} : {types}" if returned else "return")
        return "\n".join(
            [f"func.func @{name}({', '.join(arguments)}) -> ({types}) {{", *lines, "}\n"]
        )

    def check(self, machine, name):
        found = machine.call(name, self.arrays)
        tolerance = max(TOLERANCES.get(element, 2e-5) for element in self.elements or {""})
        for got, result in zip(found, leaves(self.results), strict=True):
            wanted = array(result) if isinstance(result, dict) else np.array(result)
            if isinstance(result, dict):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), str(self)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted, str(self))
                continue
            precise = "c16" if wanted.dtype.kind == "c" else "f8"
            got, wanted = np.asarray(got).astype(precise), wanted.astype(precise)
            # A sum is as exact as its terms are, so what is near zero is held to the typical size.
            finite = np.abs(wanted[np.isfinite(wanted)])
            typical = max(np.median(finite), 1) if finite.size else 1
            np.testing.assert_allclose(
                got, wanted, tolerance, tolerance * typical, err_msg=str(self)
            )
