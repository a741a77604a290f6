"""Reads types."""

import re
from typing import Literal, cast

from irscope.ir import types
from irscope.ir.text.scanner import Scanner
from irscope.ir.text.source import Source
from irscope.ir.types import FunctionType, Scalar, Shape, Shaped, Type

MAX_RANK = 32

_FLAT_TYPE = re.compile(r"!?[A-Za-z_][\w$.]*+(?:<[^<>\n]*>|(?!<))")
_NAME = re.compile(r"!?[A-Za-z_][\w$.]*")
_INTEGER = re.compile(r"([su]?)i([1-9][0-9]{0,2})")
_DIMENSION = re.compile(r"([0-9]{1,19}|\?)\s*x")
_STORAGE = re.compile(r"([su]?i|u)([1-9][0-9]?)\b")
_SCALE = re.compile(r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")
_SHAPED: dict[str, type[Shaped]] = {
    "tensor": types.Tensor,
    "vector": types.Vector,
    "memref": types.MemRef,
}


class TypeParser(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.known_types: dict[str, Type] = {"index": types.INDEX, "none": types.NONE}
        """By their text; aliases too."""
        self.known_types |= types.FLOATS

    def type(self) -> Type:
        flat = _FLAT_TYPE.match(self.text, self.position)
        if flat and (known := self.known_types.get(flat[0])):
            self.seek(flat.end())
            return known
        with self.nested():
            found = self.function_type() if self.peek("(") else self._named_type()
        # The match falls short of types such as `tensor <2xf32>`.
        if (
            flat
            and self.position >= flat.end()
            and not self.text[flat.end() : self.position].strip()
        ):
            self.known_types[flat[0]] = found
        return found

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """Parse what follows an arrow: one type, or any number in parentheses."""
        return self.delimited("(", ")", self.type) if self.peek("(") else [self.type()]

    def function_type(self) -> FunctionType:
        inputs = self.delimited("(", ")", self.type)
        self.expect("->")
        return FunctionType(tuple(inputs), tuple(self.result_types()))

    def scalar_type(self) -> Scalar:
        start = self.position
        found = self.type()
        if not isinstance(found, Scalar):
            self.fail(f"expected an integer, float or complex type, but found {found}", start)
        return found

    def _named_type(self) -> Type:
        start = self.position
        name = self.require(_NAME, "a type")[0]
        if name == "!quant.uniform":
            return self._quantized_type()
        if name[0] == "!":
            if "." not in name and not self.peek("<"):
                self.fail(f"the type alias {name} is not defined", start)
            parameters = self.bracketed() if self.peek("<") else ""
            if name.startswith("!torch."):
                # Spaces and the prefix of an inner type are optional, and make no other type.
                parameters = "".join(parameters.split()).replace("!torch.", "")
            return types.DialectType(name[1:], parameters)
        if name in _SHAPED:
            return self._shaped_type(name)
        if name == "tuple":
            return types.TupleType(tuple(self.delimited("<", ">", self.type)))
        if name == "complex":
            self.expect("<")
            part = self.scalar_type()
            self.expect(">")
            return types.Complex(part)
        if integer := _INTEGER.fullmatch(name):
            return types.Integer(int(integer[2]), cast(Literal["", "s", "u"], integer[1]))
        self.fail(f"{name!r} is not a type", start, "types look like f32, i64 or tensor<2x?xf32>")

    def _quantized_type(self) -> Type:
        self.expect("<")
        sign, bits = self.require(_STORAGE, "a storage type such as i8 or u8").groups()
        storage = types.Integer(int(bits), "u" if sign.startswith("u") else "")
        lowest = 0 if storage.sign else -(1 << storage.bits - 1)
        highest = lowest + (1 << storage.bits) - 1
        if self.accept("<"):
            lowest = self.integer()
            self.expect(":")
            highest = self.integer()
            self.expect(">")
        self.expect(":")
        start, expressed = self.position, self.type()
        if not isinstance(expressed, types.Float):
            self.fail(f"a quantized type stands for floats, not {expressed}", start)
        axis = self.integer() if self.accept(":") else None
        self.expect(",")
        pairs = [self._scale()] if axis is None else self.delimited("{", "}", self._scale)
        if not pairs:
            self.expected("a scale")
        self.expect(">")
        scales, zero_points = zip(*pairs)
        return types.Quantized(storage, expressed, lowest, highest, axis, scales, zero_points)

    def _scale(self) -> tuple[float, int]:
        """Return a scale and its zero point."""
        scale = float(self.require(_SCALE, "a scale")[0])
        return scale, self.integer() if self.accept(":") else 0

    def _shaped_type(self, name: str) -> Type:
        self.expect("<")
        if self.peek("*"):
            self.fail(f"a {name} of unknown rank is not supported", hint="give it a rank: ?x?xf32")
        shape: list[int | None] = []
        while size := self.match(_DIMENSION):
            shape.append(None if size[1] == "?" else int(size[1]))
        if len(shape) > MAX_RANK:
            self.fail(f"a rank of {len(shape)} is over the limit of {MAX_RANK}")
        found = _SHAPED[name](*self._with_element(tuple(shape)))
        while self.accept(","):
            found = self._qualified(name, found)
        self.expect(">")
        return found

    def _with_element(self, shape: Shape) -> tuple[Shape, Scalar]:
        """Read the element type that follows a shape, and return both."""
        return shape, self.scalar_type()

    def _qualified(self, name: str, found: Shaped) -> Shaped:
        """Read a layout, a memory space or an encoding, and return the type that has it."""
        if name == "memref" and self.accept("#gpu.address_space<workgroup>"):
            return types.MemRef(found.shape, found.element, True)
        # Upper bounds on dynamic sizes are a hint that changes no result.
        if name == "tensor" and (self.match(_BOUNDS) or self._skips_encoding()):
            return found
        self.fail(f"a {name} with an encoding or a layout is not supported")

    def _skips_encoding(self) -> bool:
        """Skip an encoding that leaves the elements as they are.

        Only a parser of attributes can tell.
        """
        return False


_BOUNDS = re.compile(r"#(?:stablehlo|mhlo)\.(?:bounds|type_extensions)<[^<>]*>")
