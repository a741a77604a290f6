"""Reads a kernel that is on its way to LLVM or SPIR-V, as any release of its compiler prints it.

That compiler has verified the ops on buffers, vectors and threads, so one lenient syntax serves for
them all: items and keywords, then a colon and types. Other ops have their usual parsers.
"""

import re
from typing import Any

from irscope.ir.attributes import DenseArray, DialectAttribute, Number, Unit
from irscope.ir.core import Block, Op, Value
from irscope.ir.definition import build, find_op
from irscope.ir.dialects.codegen import KernelOp, LaidOut, Masked, OnBuffers, Slot, Yield
from irscope.ir.text.parser import Parser
from irscope.ir.text.source import Source
from irscope.ir.types import I1, INDEX, MemRef, Scalar, Shape, Shaped, Tensor, Type, Vector
from irscope.support.errors import CompileError

_FIRST, _LAST = 0, -1


def _named(dialect: str, names: str, result: int | None) -> dict[str, int | None]:
    return {f"{dialect}.{name}": result for name in names.split()}


RESULTS = {
    **_named("hal.interface", "binding.subspan constant.load", _LAST),
    **_named("hal.interface.workgroup", "count id size", _LAST),
    **_named("iree_tensor_ext.dispatch.tensor", "load", _LAST),
    **_named("iree_tensor_ext.dispatch.tensor", "store", None),
    **_named("flow.dispatch.tensor", "load", _LAST),
    **_named("flow.dispatch.tensor", "store", None),
    **_named("iree_codegen", "index_hint load_from_buffer", _LAST),
    **_named("iree_codegen", "store_to_buffer workgroup_count_hint", None),
    **_named("iree_vector_ext", "to_layout", _LAST),
    **_named("bufferization", "alloc_tensor to_buffer to_memref", _LAST),
    **_named("llvm", "inline_asm", _LAST),
    **_named("ub", "poison", _LAST),
    **_named("memref", "alloc alloca assume_alignment atomic_rmw cast collapse_shape", _LAST),
    **_named("memref", "dim expand_shape extract_strided_metadata get_global load", _LAST),
    **_named("memref", "memory_space_cast reinterpret_cast subview view", _LAST),
    **_named("memref", "copy dealloc global prefetch store", None),
    **_named("vector", "bitcast broadcast constant_mask contract create_mask", _LAST),
    **_named("vector", "deinterleave extract_strided_slice fma from_elements gather", _LAST),
    **_named("vector", "insert insert_strided_slice insertelement interleave load", _LAST),
    **_named("vector", "maskedload multi_reduction outerproduct reduction shape_cast", _LAST),
    **_named("vector", "shuffle splat step to_elements transfer_read transfer_write", _LAST),
    **_named("vector", "extractelement transpose", _LAST),
    **_named("vector", "extract", _FIRST),
    **_named("vector", "maskedstore scatter store", None),
    **_named("gpu", "block_dim block_id grid_dim thread_id", _LAST),
    **_named("gpu", "lane_id num_subgroups subgroup_id subgroup_size", _LAST),
    **_named("gpu", "ballot shuffle subgroup_broadcast subgroup_reduce", _LAST),
    **_named("gpu", "subgroup_mma_compute subgroup_mma_constant_matrix", _LAST),
    **_named("gpu", "subgroup_mma_elementwise subgroup_mma_load_matrix", _LAST),
    **_named("gpu", "barrier subgroup_mma_store_matrix", None),
    **_named("amdgpu", "dpp fat_raw_buffer_cast mfma permlane_swap swizzle_bitmode", _LAST),
    **_named("amdgpu", "sparse_mfma transpose_load wmma", _LAST),
    **_named("amdgpu", "gather_to_lds lds_barrier memory_counter_wait sched_barrier", None),
    **_named("rocdl", "ballot readfirstlane readlane", _LAST),
    **_named("rocdl", "permlanex16", _FIRST),
    **_named("rocdl", "asyncmark wait.asyncmark s.barrier s.setprio s.waitcnt", None),
    **_named("rocdl", "iglp.opt sched.barrier sched.group.barrier", None),
    **_named("nvgpu", "device_async_copy device_async_create_group ldmatrix mma.sync", _LAST),
    **_named("nvgpu", "device_async_wait", None),
    **_named("nvvm", "cp.async.commit.group cp.async.wait.group", None),
}
"""For each op, which of the types after its colon is that of its result, if it has one."""

_NAME = re.compile(r'"?([A-Za-z_][\w$.]*)')
_BINDING = re.compile(r"!\w+\.dispatch\.tensor<\w+:")
_ON_BUFFERS = re.compile(r"\w*linalg\w*\..* outs\(([^:\n]*): memref<")
_NAMED_RESULT = re.compile(r"=\s*\Z")
_SHAPE = re.compile(r"\d+(?:x\d+)+")
_DIMENSION = re.compile(r"(\d{1,19}|\?)x")
_SHARED = re.compile(r"(?:#gpu\.address_space<workgroup>|#spirv\.storage_class<Workgroup>|3\b)")
_STRIDES = re.compile(r"strided<\[([-\d?, ]*)\][^>]*>")
_KEYWORD = re.compile(r"([A-Za-z_][\w.]*)(\(|<| = |: (?=\[)| (?=[\[\d])(?!\d+x))?")
_TYPE_SEPARATORS = (",", "->", "to", "into", "from")


class UnknownOp(CompileError):
    """A kernel has an op that irscope cannot read. That says nothing about the program."""

    name = ""


class KernelParser(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names: dict[Value, str] = {}
        """The name that the text gives each value."""

    def _define(self, name: str, value: Value, position: int) -> None:
        self.names[value] = name
        super()._define(name, value, position)

    def _new_op(self, start: int) -> Op:
        name = found[1] if (found := _NAME.match(self.text, start)) else ""
        is_generic = self.peek('"')
        if name in RESULTS and not is_generic:
            return self._lenient(self.word(), start)
        if name == "vector.mask" and self.accept(name):
            return self._masked()
        if name in RESULTS or ("." in name and not find_op(name)):
            form = " in generic form" if is_generic and name in RESULTS else ""
            error = UnknownOp(f"irscope cannot read its op '{name}'{form}", at=self.origin(start))
            error.name = name
            raise error
        if outputs := _ON_BUFFERS.match(self.text, start):
            return _on_buffers(super()._new_op(start), outputs[1].count("%"))
        return super()._new_op(start)

    def _masked(self) -> Op:
        values = self.operands()
        self.expect("{")
        body = Block()
        body.insert(inner := self.op())
        body.insert(build(Yield, inner.results))
        self.expect("}", ":")
        self.type()
        if self.accept("->"):
            self.result_types()
        return build(Masked, values, types=[each.type for each in inner.results], regions=[body])

    def _lenient(self, name: str, start: int) -> Op:
        values: list[Value] = []
        attributes: dict[str, Any] = {"op": name}
        end = self.text.find("\n", start) % (len(self.text) + 1)
        items = self._items(values, attributes, end)
        types = self._types(values, attributes) if self.position < end and self.accept(":") else []
        if name == "memref.global" and self.accept("=") and not self.accept("uninitialized"):
            attributes["value"] = self._elements.parse(self.word(), types[0])
        self._items(values, attributes, end)
        made = _result_types(name, types, items)
        is_assigned = _NAMED_RESULT.search(self.text, max(start - 8, 0), start)
        if name == "memref.assume_alignment" and not is_assigned:  # So it was until 2025.
            made = []
        return KernelOp(values, made, attributes | {"items": tuple(items), "types": tuple(types)})

    def _items(self, values: list[Value], attributes: dict[str, Any], end: int) -> list[Any]:
        """Read up to a colon or the op's end, and return the items that have no keyword."""
        items = []
        while self.position < end and not self.peek((":", "loc(", "}", ")")):
            if self.peek("{"):
                attributes |= {key: _plain(value) for key, value in self.dictionary().items()}
            elif self.peek("<"):
                self._angled(values, attributes)
            elif self.peek("@"):
                attributes["symbol"] = self.symbol()
            elif shape := self.match(_SHAPE):
                attributes |= zip("mnk", map(int, shape[0].split("x")))
            elif keyword := _KEYWORD.match(self.text, self.position):
                self._keyword(keyword, values, attributes, end)
            elif not any(map(self.accept, ",*+")):
                items.append(self._item(values))
        return items

    def _angled(self, values: list[Value], attributes: dict[str, Any]) -> None:
        """Read `<add>`, or properties in either of their forms."""
        start, inner = self.position, self.bracketed()
        if "=" in inner:
            after = self.position
            self.seek(start + 1)
            self._items(values, attributes, start + len(inner) + 1)
            self.seek(after)
        else:
            attributes["kind"] = inner

    def _keyword(
        self, found: re.Match[str], values: list[Value], attributes: dict[str, Any], end: int
    ) -> None:
        word, joint = found.groups()
        self.seek(found.end(1) if joint in ("(", "<") else found.end())
        if joint == "(":
            self.expect("(")
            if word == "cluster":  # It holds keywords of its own.
                self._items(values, attributes, end)
            else:
                attributes[word] = self._element(values)
            self.expect(")")
        else:
            attributes[word] = self._item(values) if joint else True

    def _item(self, values: list[Value]) -> Any:
        if self.peek(("[", "(")):
            opener, closer = "[]" if self.peek("[") else "()"
            return tuple(self.delimited(opener, closer, lambda: self._element(values)))
        if self.peek("%"):
            values.append(self.operand())
            return Slot(len(values) - 1)
        if self.peek("<"):
            return self.bracketed()
        if self.peek(("#", '"', "affine_map", "array<", "dense<")):
            return _plain(self.attribute())
        if word := self.peek_word():
            return {"true": True, "false": False}.get(self.word(), word)
        return self.integer()

    def _element(self, values: list[Value]) -> Any:
        item = self._item(values)
        if self.accept(":"):
            self.type()
        return item

    def _types(self, values: list[Value], attributes: dict[str, Any]) -> list[Type]:
        """Parse the types after the colon, with dynamic sizes. A binding stands for its tensor."""
        types: list[Type] = []
        while not types or any(map(self.accept, _TYPE_SEPARATORS)):
            if self.peek("("):
                types += self.delimited("(", ")", self.type)
                continue
            is_binding = self.match(_BINDING)
            start = self.position
            types.append(self.type())
            if is_binding:
                attributes["is_encoded"] = "," in self.text[start : self.position]
                self.expect(">")
            if self.peek("{%"):
                attributes["dynamic_sizes"] = tuple(
                    self.delimited("{", "}", lambda: self._item(values))
                )
        return types

    def _shaped_type(self, name: str) -> Type:
        if name != "memref":
            return super()._shaped_type(name)
        self.expect("<")
        sizes = []
        while size := self.match(_DIMENSION):
            sizes.append(size[1])
        start, held = self.position, self.type()
        element_shape = held.static_shape if isinstance(held, Vector) else ()
        element = held.element if isinstance(held, Vector) else held
        if not isinstance(element, Scalar):
            self.fail(f"a memref cannot hold {held}", start)
        is_shared, strides = False, None
        while self.accept(","):
            if layout := self.match(_STRIDES):
                strides = _sizes(layout[1].replace(",", " ").split())
            else:
                is_shared = is_shared or bool(_SHARED.match(self.text, self.position))
                self.attribute()
        self.expect(">")
        return LaidOut(_sizes(sizes), element, is_shared, strides, element_shape)


def _sizes(texts: list[str]) -> Shape:
    return tuple(None if text == "?" else int(text) for text in texts)


def _plain(attribute: Any) -> Any:
    match attribute:
        case Number():
            return attribute.value
        case Unit():
            return True
        case DenseArray():
            return attribute.values
        case DialectAttribute():
            return attribute.parameters
        case tuple():
            return tuple(map(_plain, attribute))
    return attribute


def _result_types(name: str, types: list[Type], items: list[Any]) -> list[Type]:
    if (position := RESULTS[name]) is None:
        return []
    if not types or name in ("memref.dim", "nvgpu.device_async_copy"):
        return [INDEX]  # The emulator's tokens are numbers too.
    first, last = types[0], types[-1]
    match name:
        case "memref.load" | "memref.atomic_rmw" if isinstance(last, LaidOut):
            return [
                Vector(last.element_shape, last.element) if last.element_shape else last.element
            ]
        case "memref.extract_strided_metadata":
            return types[1:]
        case "vector.transfer_write" if isinstance(last, MemRef):
            return []
        case "gpu.shuffle":
            return [first, I1]
        case "vector.deinterleave":
            return [last, last]
        case "vector.extractelement" if isinstance(first, Vector):
            return [first.element]
        case "vector.to_elements" if isinstance(first, Vector):
            return [first.element] * first.count
        case "vector.shuffle" if isinstance(first, Vector):
            return [Vector((len(items[-1]), *first.shape[1:]), first.element)]
        case "vector.outerproduct" if isinstance(first, Vector):
            columns = last.shape if isinstance(last, Shaped) else ()
            return [Vector((*first.shape, *columns), first.element)]
    return [types[position]]


def _on_buffers(inner: Op, output_count: int) -> Op:
    given = inner.operands
    inner.set_operands(())
    types = [each.type for each in given]
    body = Block(Tensor(t.shape, t.element) if isinstance(t, MemRef) else t for t in types)
    made = [each.type for each in body.arguments[len(given) - output_count :]]
    parts = inner.attributes, inner.regions, (), inner.segments, inner.origins
    body.insert(on_tensors := type(inner)(body.arguments, made, *parts))
    body.insert(build(Yield, on_tensors.results))
    return build(OnBuffers, given, regions=[body])
