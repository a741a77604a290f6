"""Globals that hold tensors, and the parameters that some of them start as."""

import json
import re

from irscope.compiler.stream.cfg import Globals, new_initializer
from irscope.compiler.stream.initial_values import is_parameter
from irscope.compiler.stream.table import Table
from irscope.ir.attributes import DialectAttribute
from irscope.ir.dialects import stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Tensor

_STRING = r'"(?:[^"\\]|\\["\\])*"'
_SCOPE_AND_KEY = re.compile(rf"\s*(?:({_STRING})\s*::\s*)?({_STRING})")


def split_globals(module: Module, table: Table, rw: Rewriter) -> dict[str, list[str]]:
    """Make each tensor global hold a resource, and return for each the new globals of its
    dimensions.
    """
    declare, dims = Globals(module, rw), {}
    tensors = [
        (op, op.type)
        for op in module.body.ops
        if isinstance(op, util.Global) and isinstance(op.type, Tensor)
    ]
    if any(is_parameter(variable) for variable, _ in tensors):
        new_initializer(module, rw, is_setup=True)
    for variable, type in tensors:
        if is_parameter(variable):
            _load_parameter(variable, type, table, rw)
        dims[variable.name] = [
            declare.add(f"{variable.name}.dim{axis}", INDEX, is_mutable=variable.is_mutable)
            for axis in type.dynamic_axes
        ]
        rw.update(variable, type=stream.RESOURCE, initial_value=None)
    return dims


def _load_parameter(variable: util.Global, type: Tensor, table: Table, rw: Rewriter) -> None:
    assert isinstance(variable.initial_value, DialectAttribute)
    found = _SCOPE_AND_KEY.match(variable.initial_value.parameters or "")
    if found is None:
        variable.fail("names no parameter", hint='write #flow.parameter.named<"scope"::"key">')
    if not type.is_static:
        variable.fail(f"is a parameter, so its type cannot be the dynamic {type}")
    scope, key = (json.loads(text or '""', strict=False) for text in found.groups())
    rw.origins, size = variable.origins, type.count * type.element.bytes
    number = table.add(type, variable.origins, str(size))
    lifetime = "variable" if variable.is_mutable else "constant"
    contents = stream.Contents(lifetime, str(size), (number,), ("0",))
    loaded = rw(stream.Parameter, scope=scope, key=key, size=size, contents=contents)
    rw.create(util.GlobalStore, loaded, name=variable.name)
