"""The initial values of globals, as code that stores them."""

import numpy as np

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import host_code, host_ops, new_initializer
from irscope.ir.attributes import DialectAttribute, Number
from irscope.ir.core import Value
from irscope.ir.dialects import arith, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.flow import Reshape
from irscope.ir.elements import Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Tensor


class MaterializeInitialValues(Pass, name="materialize-initial-values"):
    """A global that never changes becomes a constant; the rest are set before any other code.

    Parameters stay as they are, since no op on tensors stands for one.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        accesses: dict[str, list[util.GlobalAccess]] = {}
        for host in host_code(module):
            for op in host_ops(host):
                if isinstance(op, util.GlobalAccess):
                    accesses.setdefault(op.name, []).append(op)
        to_store = []
        for variable in module.body.ops:
            if not isinstance(variable, util.Global):
                continue
            users = accesses.get(variable.name, [])
            is_stored = any(isinstance(user, util.GlobalStore) for user in users)
            if users and is_parameter(variable):
                continue
            if is_stored or (
                not isinstance(variable.type, Tensor) and variable.initial_value is None
            ):
                if _needs_a_value(variable):
                    to_store.append(variable)
                continue
            for user in users:
                rw.replace(user, _initial_value(variable, rw.before(user)))
            rw.erase(variable)
        if to_store:
            new_initializer(module, rw)
        for variable in to_store:
            rw.origins = variable.origins
            rw.create(util.GlobalStore, _initial_value(variable, rw), name=variable.name)
            rw.update(variable, initial_value=None)


def is_parameter(variable: util.Global) -> bool:
    value = variable.initial_value
    return isinstance(value, DialectAttribute) and value.name.endswith(".parameter.named")


def _needs_a_value(variable: util.Global) -> bool:
    """Return whether a global needs an initializer to be made for it.

    The VM zeroes scalars, and an immutable tensor gets its value from an initializer.
    """
    is_variable_tensor = variable.is_mutable and isinstance(variable.type, Tensor)
    return variable.initial_value is not None or is_variable_tensor


def _initial_value(variable: util.Global, rw: Rewriter) -> Value:
    value, type = variable.initial_value, variable.type
    rw.origins = variable.origins or rw.origins
    if isinstance(value, bool):
        return rw.constant(int(value), type)
    if isinstance(value, Number):
        return rw(arith.Constant, value=value, type=value.type)
    if not isinstance(type, Tensor) or not isinstance(value, Elements | DialectAttribute | None):
        variable.fail(f"has an initial value that is no {type}")
    if not isinstance(value, Elements):
        pattern = bytes([_filling_byte(variable, value)]) * numpy_type(type.element).itemsize
        element = np.frombuffer(pattern, numpy_type(type.element))
        value = Elements.of(type.with_shape(size or 0 for size in type.shape), element)
    elif variable.is_mutable:
        value = _as_splat(value)
    constant = rw.constant(value)
    constant.origin = next(iter(variable.origins), None)
    if constant.type is type:
        return constant
    sizes = [rw.constant(value.type.static_shape[axis]) for axis in type.dynamic_axes]
    return rw(Reshape, constant, sizes, type=type)


def _as_splat(value: Elements) -> Elements:
    """Return a splat for data whose elements all have the same bits, and else the data.

    Exporters write out a cache of zeros in full, which would stay in memory beside the cache.
    """
    if not (value.is_weights and value.has_data):
        return value
    elements = np.ascontiguousarray(value.array).reshape(-1)
    bits = elements.view(np.uint8).reshape(elements.size, -1)
    return Elements.of(value.type, elements[:1]) if (bits == bits[0]).all() else value


def _filling_byte(variable: util.Global, value: DialectAttribute | None) -> int:
    if value is None or value.name == "util.uninitialized":
        return 0
    if value.name != "util.byte_pattern" or not (value.parameters or "").strip().isdecimal():
        variable.fail(f"has an initial value of the kind #{value.name}, which is not supported")
    return int(value.parameters or "") & 0xFF
