"""The tensors that a program's functions take and give, however their signatures are written."""

import re
from typing import NamedTuple

from irscope.ir.skeleton.elision import without_large_constants
from irscope.ir.skeleton.ops import Op, Value
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import STRING, closing, split_commas
from irscope.support.mapping import Text

_FUNCTIONS = ("func.func", "util.func")
_HEADER = re.compile(rf"\bfunction_type\s*=\s*(?=\()|@(?:[\w$.\-]+|{STRING})\s*(?=\()")
_TYPE_NAME = re.compile(r"(?:%[\w$.\-]+\s*:\s*)?(!?[\w.]+)")
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<\s*\[([\d?,\s]*)\]\s*,\s*(complex<\w+>|\w+)")
_TORCH_SCALARS = {"!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}
_IMPORTED = re.compile(r"(?:target_encoding\s*=|->)\s*(?=[!t])")
_OTHER_OP = re.compile(r'^( +)%[\w$.:]+ = (?!"?hal\.)[^{}\n]*\n(?=\1%)', re.MULTILINE)
"""An op of one line that tells nothing of a signature. A model is mostly these."""


class FunctionTypes(NamedTuple):
    inputs: list[str]
    """Builtin types where there are any. A buffer view is the tensor that is imported from it."""
    results: list[str]


def function_types(source: Text) -> dict[str, FunctionTypes]:
    """Return the types of each function that has a body, by its name."""
    text = without_large_constants(source).decode(errors="replace")
    skeleton = Skeleton(_OTHER_OP.sub("", text).splitlines())
    return {
        op.symbol: types
        for op in skeleton.ops
        if op.name in _FUNCTIONS and op.symbol and (types := _types_of(op, skeleton))
    }


def _types_of(function: Op, skeleton: Skeleton) -> FunctionTypes | None:
    text = skeleton.expand(function.text)
    if not (header := _HEADER.search(text)):
        return None
    end = closing(text, header.end())
    inputs = [_type_at(each) for each in split_commas(text[header.end() + 1 : end - 1])]
    for position, argument in enumerate(function.arguments[: len(inputs)]):
        if inputs[position] == "!hal.buffer_view":
            inputs[position] = _imported_type(argument, skeleton) or inputs[position]
    rest = text[end:].strip()
    results = rest.removeprefix("->").strip() if rest.startswith("->") else "()"
    if not results.startswith("("):
        return FunctionTypes(inputs, [_type_at(results)])
    listed = split_commas(results[1 : closing(results, 0) - 1])
    return FunctionTypes(inputs, list(map(_type_at, listed)))


def _imported_type(view: Value, skeleton: Skeleton) -> str | None:
    for use in view.uses:
        text = skeleton.expand(use.op.text)
        if use.op.name == "hal.tensor.import" and (match := _IMPORTED.search(text)):
            return _type_at(text[match.end() :])
    return None


def _type_at(text: str) -> str:
    """Return the type that the text starts with, after any name, and with torch's made builtin."""
    if not (match := _TYPE_NAME.match(text)):
        return "none"
    has_parameters = text.startswith("<", match.end())
    type = text[match.start(1) : closing(text, match.end()) if has_parameters else match.end()]
    if tensor := _TORCH_TENSOR.match(type):
        sizes = re.findall(r"[\d?]+", tensor[1])
        return f"tensor<{'x'.join([*sizes, re.sub(r'^[su]i', 'i', tensor[2])])}>"
    return _TORCH_SCALARS.get(type, "".join(type.split()))
