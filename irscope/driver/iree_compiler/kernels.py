"""IREE's kernels, from its `executable-sources` IR, as plain functions on tensors."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from irscope.driver.iree_compiler.subspans import Passed, Subspan, in_one_region
from irscope.importers.dialects.integers import constant_ordinal, formula
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import STRING, VALUE, closing, split_commas
from irscope.support.origin import Origins

_NAME = re.compile(rf"{VALUE}(?:#\d+)?")
_LOCATION = re.compile(rf"{STRING}| loc\(")
_TENSOR = re.compile(r"(?<![\w.])tensor<")
_ACCESS = re.compile(
    rf"(?:({_NAME.pattern}), )?({VALUE}), offsets = (\[.*?\]), sizes = (\[.*?\]), "
    r"strides = (\[.*?\]) : (.*)"
)
_LINE_NUMBER = re.compile(r" // line (\d+)$")
_RESOURCES = "\n{-#\n  dialect_resources: {\n    builtin: {\n      ENTRIES\n    }\n  }\n#-}\n"
_SCALAR_OPS = ("arith.", "affine.", "util.assume.int", "hal.interface.constant.load")
_SAME_VALUE = ("workload.ordinal", "set_encoding", "tie_shape", "compute_barrier")
"""Parts of the names of the ops that give back their operand, as far as its elements go."""


class KernelSource:
    def __init__(self, skeleton: Skeleton, function: Op) -> None:
        self._skeleton, self._function = skeleton, function
        self._scalars: list[Op] = []
        """The ops that compute offsets and sizes from the dispatch's constants."""
        self._body: list[Op] = []
        for op in function.children[:-1]:
            is_scalar = op.name.startswith(_SCALAR_OPS) or op.name.endswith("workload.ordinal")
            makers = (use.value and use.value.op for use in op.operands)
            is_scalar = is_scalar and "tensor<" not in op.text
            is_scalar = is_scalar and all(maker in self._scalars for maker in makers)
            (self._scalars if is_scalar else self._body).append(op)

    @cached_property
    def origins(self) -> Origins:
        """Of the op that does the most first, then from the results backwards."""
        ops = [op for op in self._body if op.name.startswith(("linalg.", "iree_linalg_ext."))]
        ops = [op for op in ops if op.name != "linalg.fill"][::-1]
        ops.sort(key=lambda op: op.name == "linalg.generic" and '"reduction"' not in op.text)
        stored = [op for op in self._body if op.name.endswith("tensor.store")]
        stored += [use.value.op for op in stored for use in op.operands[:1] if use.value]
        inner = (each for op in ops for each in op.walk())
        found = (o for op in (*ops, *stored, *inner) for o in self._skeleton.origins(op))
        return tuple(dict.fromkeys(found))

    @cached_property
    def subspans(self) -> list[Subspan]:
        ops = (op for op in self._body if op.name == "hal.interface.binding.subspan")
        return [found for op in ops if (found := self._subspan(op))]

    @cached_property
    def scalars(self) -> dict[str, str]:
        """The type of each scalar that depends on the dispatch's constants and is used later."""
        users = (inner for op in self._body for inner in (op, *op.walk()))
        uses = (use for op in users for use in op.operands if use.value)
        found = {
            use.text: use.value.op for use in uses if use.value and use.value.op in self._scalars
        }
        return {name: _scalar_type(op, name) for name, op in found.items()}

    @cached_property
    def constant_count(self) -> int:
        ordinals = (
            constant_ordinal(op) for op in self._scalars if op.name.endswith("constant.load")
        )
        return max(ordinals, default=-1) + 1

    def formula_of(self, name: str) -> int | str | None:
        """Return a subspan's offset or size, in terms of the dispatch's constants."""
        ops = (op for op in self._body if op.name == "hal.interface.binding.subspan")
        return formula(next((use for op in ops if (use := op.operand(name))), None))

    def scalar_function(self) -> str:
        """Return a function from the dispatch's 32-bit constants to `scalars`."""
        words = ", ".join(f"%word_{n}: i32" for n in range(self.constant_count))
        lines = [line for op in self._scalars for line in self._scalar_lines(op)]
        return _function(words, lines, list(self.scalars.items()))

    def located_function(self) -> tuple[str, list[Origins]]:
        """Return `tensor_function`, and the origins of the op on each of its lines."""
        text = self.tensor_function(is_numbered=True)
        by_line = {op.line: self._skeleton.origins(op) for op in self._function.walk()}
        numbers = (_LINE_NUMBER.search(line) for line in text.split("\n"))
        return text, [by_line.get(int(each[1]), ()) if each else () for each in numbers]

    def tensor_function(
        self, known: dict[str, str] | None = None, *, exact: bool = False, is_numbered: bool = False
    ) -> str:
        """Return a function from the tensors that are read to those that are written.

        `known` has the text of a value for each of `scalars`; without it they are arguments too.
        If `exact`, IREE must keep the ops in one dispatch, and their tensors in the same layouts.
        If `is_numbered`, a comment on each line says which line of IREE's IR it was.
        """
        passed = [Passed(each, self._held(each) if exact else each.type) for each in self.subspans]
        latest = {each.subspan.name: each.first for each in passed}
        names = {name: name.replace("#", "_of_") for name in self.scalars}
        head = [] if known is None else list(self._definitions(names, known))
        lines = [
            f"{each.name} = tensor.empty({', '.join(each.sizes)}) : {each.type}"
            for each in self.subspans
            if not each.reads and not self._is_overwritten(each)
        ]
        for op in self._body:
            text = self._text(op) if exact else _plain_types(self._text(op))
            is_same = any(part in op.name for part in _SAME_VALUE) and len(op.results) == 1
            if op.name.endswith(("tensor.load", "tensor.store")) and (m := _ACCESS.search(text)):
                lines += self._access(op, m, latest, names)
            elif is_same and not (exact and op.name.startswith("iree_encoding.")):
                names[op.results[0].name] = names.get(op.operands[0].text, op.operands[0].text)
            elif op.name != "hal.interface.binding.subspan":
                lines += _numbered(text, op.line) if is_numbered else text.split("\n")
        arguments = [f"{each.name}: {each.type}" for each in self.subspans if each.reads]
        if known is None:
            arguments += [f"{names[name]}: {type}" for name, type in self.scalars.items()]
        results = [(latest[each.name], each.type) for each in self.subspans if each.writes]
        if exact:
            lines, results = in_one_region(passed, lines, latest)
        text = _function(", ".join(arguments), [*head, *lines], results)
        text = _with_aliases(_NAME.sub(lambda name: names.get(name[0], name[0]), text))
        return text + self._resources_of(text)

    def _resources_of(self, text: str) -> str:
        """Return the data of the small weights that IREE has put in the kernel itself."""
        starts = tuple(f'{name}: "0x' for name in re.findall(r"dense_resource<(.*?)> :", text))
        stripped = (line.strip(" ,") for line in self._skeleton.lines) if starts else ()
        if not (entries := ",\n      ".join(line for line in stripped if line.startswith(starts))):
            return ""
        return _RESOURCES.replace("ENTRIES", entries)

    def _held(self, whole: Subspan) -> str:
        """Return the type that the kernel's ops give it, which may have an encoding."""
        for op in self._body:
            if (match := _ACCESS.search(self._text(op))) and match[2] == whole.name:
                part = _part_type(match)
                return part if _plain_types(part) == whole.type else whole.type
        return whole.type

    def _definitions(self, names: dict[str, str], known: dict[str, str]) -> Iterator[str]:
        body = (inner for op in self._body for inner in (op, *op.walk()))
        used = {use.text for op in body if not op.name.startswith("hal.") for use in op.operands}
        used.update(size for each in self.subspans for size in each.sizes)
        for name, type in self.scalars.items():
            if name not in used:
                continue
            maker = next(op for op in self._scalars if op.results[0].name == name.partition("#")[0])
            measured = [
                (each, [axis for axis, size in enumerate(_shape(each.type)) if size == "?"][at])
                for each in self.subspans
                for at, size in enumerate(each.sizes)
                if each.reads and size == name
            ]
            new = names[name]
            if maker.name == "arith.constant":
                yield self._text(maker)
            elif measured:
                source, axis = measured[0]
                yield f"%axis_{new[1:]} = arith.constant {axis} : index"
                yield f"{new} = tensor.dim {source.name}, %axis_{new[1:]} : {source.type}"
            else:
                yield f"%known_{new[1:]} = arith.constant {known[name]} : {type}"
                yield f"{new} = util.optimization_barrier %known_{new[1:]} : {type}"

    def _access(
        self, op: Op, match: re.Match[str], latest: dict[str, str], names: dict[str, str]
    ) -> Iterator[str]:
        value, target, offsets, sizes, strides, _ = match.groups()
        whole = next(each for each in self.subspans if each.name == target)
        window = f"{latest[target]}{offsets} {sizes} {strides}"
        part = _part_type(match)
        is_whole = _plain_types(part) == whole.type and _covers(match, whole.type, whole.sizes)
        if value is None:
            if is_whole:
                names[op.results[0].name] = names.get(latest[target], latest[target])
            else:
                made = op.results[0].name
                yield f"{made} = tensor.extract_slice {window} : {whole.type} to {part}"
        elif is_whole:
            latest[target] = value
        else:
            latest[target] = made = f"%stored_{op.line}"
            yield f"{made} = tensor.insert_slice {value} into {window} : {part} into {whole.type}"

    def _stores(self, name: str) -> list[re.Match[str]]:
        stores = (op for op in self._function.walk() if op.name.endswith("tensor.store"))
        found = (_ACCESS.search(_plain_types(self._text(op))) for op in stores)
        return [match for match in found if match and match[2] == name]

    def _is_overwritten(self, whole: Subspan) -> bool:
        """Return whether a value of its very type replaces it, and so can stand for it."""
        return all(match[6].startswith(f"{whole.type} ->") for match in self._stores(whole.name))

    def _subspan(self, op: Op) -> Subspan | None:
        text = self._text(op)
        binding = re.search(r"\bbinding\((\d+)\)", text)
        access = re.search(r"dispatch\.tensor<(\w+):tensor<", text)
        if not (binding and access):
            return None
        end = closing(text, access.end() - 1)
        element, *encoding = split_commas(text[access.end() : end - 1])
        offset = re.search(rf"\boffset\(({_NAME.pattern})\)", text)
        name, type, sizes = op.results[0].name, f"tensor<{element}>", _NAME.findall(text, end)
        stores = self._stores(name)
        is_loaded = any(use.op.name.endswith("tensor.load") for use in op.results[0].uses)
        reads = is_loaded or not any(_covers(store, type, sizes) for store in stores)
        where = (name, int(binding[1]), offset[1] if offset else None, tuple(sizes))
        return Subspan(*where, type, "".join(encoding), reads, access[1] != "readonly")

    def _scalar_lines(self, op: Op) -> Iterator[str]:
        made = op.results[0].name
        if op.name.endswith("constant.load"):
            yield f"{made} = util.optimization_barrier %word_{constant_ordinal(op)} : i32"
        elif op.name.endswith("workload.ordinal"):
            yield f"{made} = util.optimization_barrier {op.operands[0].text} : index"
        else:
            yield self._text(op)

    def _text(self, op: Op) -> str:
        lines = self._skeleton.lines[op.line : op.end_line + 1]
        indent = len(lines[0]) - len(lines[0].lstrip())
        return self._skeleton.expand("\n".join(_without_locations(line[indent:]) for line in lines))


def kernel_sources(text: str) -> dict[str, KernelSource]:
    """Return the IR of each kernel, by the name of its export."""
    skeleton = Skeleton(text.split("\n"))
    return {
        op.symbol: KernelSource(skeleton, op)
        for op in skeleton.ops
        if op.name == "func.func"
        and op.symbol
        and any(each.name == "hal.executable" for each in op.ancestors())
    }


def _function(arguments: str, lines: Sequence[str], pairs: list[tuple[str, str]]) -> str:
    """Return the text of a function. `pairs` are the name and the type of each result."""
    names, types = (", ".join(pair[side] for pair in pairs) for side in (0, 1))
    body = "\n  ".join([*lines, f"return {names} : {types}" if pairs else "return"])
    return f"func.func @main({arguments}) -> ({types}) {{\n  {body}\n}}\n"


def _numbered(text: str, first: int) -> list[str]:
    return [f"{line} // line {number}" for number, line in enumerate(text.split("\n"), first)]


def _scalar_type(op: Op, name: str) -> str:
    if op.name in ("arith.cmpi", "arith.cmpf") or op.bare_text.strip() in ("true", "false"):
        return "i1"
    types = op.result_types or ["index"]
    return types[int(name.partition("#")[2] or 0)]


def _shape(type: str) -> list[str]:
    return re.findall(r"(\d+|\?)x", type.partition("complex")[0])


def _part_type(access: re.Match[str]) -> str:
    """Return the type of the tensor that is loaded or stored."""
    types, is_load = access[6], access[1] is None
    start = types.index("-> tensor<") + len("-> ") if is_load else 0
    return types[start : closing(types, types.index("<", start))]


def _covers(access: re.Match[str], type: str, dynamic_sizes: Sequence[str]) -> bool:
    rest = iter(dynamic_sizes)
    whole = [next(rest, "?") if size == "?" else size for size in _shape(type)]
    offsets, sizes = (split_commas(access[group][1:-1]) for group in (3, 4))
    return set(offsets) <= {"0"} and sizes == whole


def _without_locations(line: str) -> str:
    position = 0
    while found := _LOCATION.search(line, position):
        position = found.end()
        if found[0] == " loc(":
            line, position = (
                line[: found.start()] + line[closing(line, position - 1) :],
                found.start(),
            )
    return line


def _with_aliases(text: str) -> str:
    """Give each encoding an alias, since one is far longer than the rest of its line."""
    encodings: list[str] = []
    while found := re.search(r"#iree_encoding\.\w+<", text):
        encodings.append(text[found.start() : closing(text, found.end() - 1)])
        text = text.replace(encodings[-1], f"#encoding{len(encodings)}")
    return "".join(f"#encoding{n} = {each}\n" for n, each in enumerate(encodings, 1)) + text


def _plain_types(text: str) -> str:
    """Drop the encodings, which change where the elements lie and not what they are."""
    position = 0
    while found := _TENSOR.search(text, position):
        position, end = found.end(), closing(text, found.end() - 1)
        text = text[:position] + split_commas(text[position : end - 1])[0] + text[end - 1 :]
    return text
