"""The ops within IREE's kernels on their way to LLVM, which only the reference evaluator runs.

Our own kernels use some of the same names for narrower ops, so whoever reads one of IREE's puts
`codegen.` before each name in `RESULTS`. IREE has verified them, so one lenient parser serves.
"""

import re
from typing import Any

from irscope.ir.core import Block, Op, Value
from irscope.ir.definition import build, define
from irscope.ir.dialects.func import Yielding
from irscope.ir.fields import block, operands, results
from irscope.ir.text.parser import Parser
from irscope.ir.types import INDEX, MemRef, Shaped, Tensor, Type, Vector

PREFIX = "codegen."
_FIRST, _LAST = 0, -1


def _named(dialect: str, names: str, result: int | None) -> dict[str, int | None]:
    return {f"{dialect}.{name}": result for name in names.split()}


RESULTS = {
    **_named("hal.interface", "binding.subspan constant.load workgroup.count workgroup.id", _LAST),
    **_named("iree_tensor_ext.dispatch.tensor", "load", _LAST),
    **_named("iree_tensor_ext.dispatch.tensor", "store", None),
    **_named("flow.dispatch.tensor", "load", _LAST),
    **_named("flow.dispatch.tensor", "store", None),
    **_named("iree_codegen", "load_from_buffer", _LAST),
    **_named("iree_codegen", "workgroup_count_hint", None),
    **_named("iree_codegen", "store_to_buffer", None),
    **_named("bufferization", "alloc_tensor to_buffer to_memref", _LAST),
    **_named("ub", "poison", _LAST),
    **_named("amdgpu", "fat_raw_buffer_cast", _LAST),
    **_named("memref", "assume_alignment cast collapse_shape dim expand_shape subview", _LAST),
    **_named("memref", "alloc alloca get_global", _LAST),
    **_named("memref", "copy dealloc", None),
    **_named("vector", "broadcast constant_mask contract create_mask extract_strided_slice", _LAST),
    **_named("vector", "fma from_elements gather insert insert_strided_slice load mask", _LAST),
    **_named("vector", "maskedload multi_reduction outerproduct reduction shape_cast", _LAST),
    **_named("vector", "shuffle splat step to_elements transfer_read transfer_write", _LAST),
    **_named("vector", "bitcast transpose", _LAST),
    **_named("vector", "extract", _FIRST),
    **_named("vector", "maskedstore store", None),
}
"""For each op, which of the types after its colon is that of its result, if it has one."""

_KEPT_FIELDS = ("binding", "ordinal", "offset", "copy")
_BINDING = re.compile(r"!\w+\.dispatch\.tensor<\w+:")
_OUTPUTS = re.compile(r"outs\(([^:\n]*):")
_NAMED_RESULT = re.compile(r"= [\w.]+\s*\Z")


class KernelOp(Op):
    """The attribute `items` has what precedes its colon, with None for each operand in turn."""

    inputs = operands()
    outputs = results()

    @property
    def known_as(self) -> str:
        return self.op_name.removeprefix(PREFIX)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        is_assigned = _NAMED_RESULT.search(parser.text, parser.position - 100, parser.position)
        values: list[Value] = []
        items, attributes = list[Any](), dict[str, Any]()
        if cls.op_name.endswith("workgroup_count_hint"):  # It alone has no types.
            parser.accept("sizes")
            parser.bracketed()
            return cls(attributes={"items": ()})
        while not parser.accept(":"):
            if parser.peek("{"):
                attributes |= parser.dictionary()
            elif parser.peek("<"):
                attributes["kind"] = parser.bracketed()
            elif word := parser.peek_word():
                items += _field(parser, word, values)
            elif not parser.accept(","):
                items.append(_item(parser, values))
        types = [_type(parser, values, attributes)]
        while any(map(parser.accept, (",", "->", "to", "into", "from"))):
            types.append(_type(parser, values, attributes))
        name = cls.op_name.removeprefix(PREFIX)
        made = _result_types(name, types, items)
        if name == "memref.assume_alignment" and not is_assigned:  # So it was until 2025.
            made = []
        return cls(values, made, attributes | {"items": tuple(items)})


def _item(parser: Parser, values: list[Value]) -> Any:
    if parser.peek(("[", "(")):
        brackets = "[]" if parser.peek("[") else "()"
        return tuple(parser.delimited(brackets[0], brackets[1], lambda: _item(parser, values)))
    if parser.peek("%"):
        values.append(parser.operand())
        return None
    return parser.integer()


def _field(parser: Parser, word: str, values: list[Value]) -> list[Any]:
    """Read a keyword with what belongs to it, and return that if it bears on the op's meaning."""
    parser.word()
    if word in _KEPT_FIELDS and parser.peek("("):
        return parser.delimited("(", ")", lambda: _item(parser, values))
    if not parser.accept("=") and parser.peek(("(", "<")):
        parser.bracketed()
    return []


def _type(parser: Parser, values: list[Value], attributes: dict[str, Any]) -> Type:
    """Parse a type, with any dynamic sizes. A binding on tensors stands for its tensor."""
    is_binding = parser.match(_BINDING)
    start, type = parser.position, parser.type()
    if is_binding:
        attributes["is_encoded"] = "," in parser.text[start : parser.position]
        parser.expect(">")
    if parser.peek("{%"):
        values += parser.delimited("{", "}", parser.operand)
    return type


def _result_types(name: str, types: list[Type], items: list[Any]) -> list[Type]:
    first, last, position = types[0], types[-1], RESULTS[name]
    if position is None or (name == "vector.transfer_write" and last.text.startswith("memref")):
        return []
    if name == "memref.dim":
        return [INDEX]
    if isinstance(first, Vector):
        if name == "vector.to_elements":
            return [first.element] * first.count
        if name == "vector.shuffle":
            return [Vector((len(items[-1]), *first.shape[1:]), first.element)]
        if name == "vector.outerproduct":
            columns = last.shape if isinstance(last, Shaped) else ()
            return [Vector((*first.shape, *columns), first.element)]
    return [types[position]]


@define("codegen.yield")
class Yield(Yielding):
    pass


@define("codegen.vector.mask")
class Masked(Op):
    """Its operands are the mask, and perhaps what the lanes outside it are to hold."""

    inputs = operands()
    outputs = results()
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values = parser.operands()
        parser.expect("{")
        body = Block()
        body.insert(inner := parser.op())
        body.insert(build(Yield, inner.results))
        parser.expect("}", ":")
        parser.type()
        if parser.accept("->"):
            parser.result_types()
        return build(cls, values, types=[each.type for each in inner.results], regions=[body])


@define("codegen.on_buffers")
class OnBuffers(Op):
    """Goes before a structured op on buffers, which it holds as the same op on tensors."""

    inputs = operands()
    """The last are the outputs, one for each value that the body yields."""
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        outputs = _OUTPUTS.search(parser.text, parser.position)
        inner, count = parser.op(), outputs[1].count("%") if outputs else 0
        given = inner.operands
        inner.set_operands(())
        types = [each.type for each in given]
        body = Block(Tensor(t.shape, t.element) if isinstance(t, MemRef) else t for t in types)
        made = [each.type for each in body.arguments[len(given) - count :]]
        parts = inner.attributes, inner.regions, (), inner.segments, inner.origins
        body.insert(on_tensors := type(inner)(body.arguments, made, *parts))
        body.insert(build(Yield, on_tensors.results))
        return build(cls, given, regions=[body])


def define_on_demand(name: str) -> None:
    if name.removeprefix(PREFIX) in RESULTS:
        define(name)(type(name, (KernelOp,), {}))
