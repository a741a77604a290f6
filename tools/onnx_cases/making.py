"""Seeded arrays, and models of one op or of a few lines of ONNX's text."""

import numpy as np
import onnx
from msgspec import Struct
from onnx import helper, numpy_helper

_IR_VERSION = 11
_random = np.random.default_rng()


class Case(Struct):
    name: str
    model: onnx.ModelProto
    inputs: list
    dynamic: tuple
    """The axes of the inputs that lose their sizes in the second form."""
    by_reference: bool = False


class Fixed(Struct):
    """An input that is an initializer. Lists and numbers are too."""

    array: np.ndarray


CASES = []


def reseed():
    _random.bit_generator.state = np.random.default_rng(7).bit_generator.state


def floats(*shape, dtype="f4"):
    return np.asarray(_random.standard_normal(shape), dtype)


def between(low, high, *shape, dtype="f4"):
    return np.asarray(_random.uniform(low, high, shape), dtype)


def ints(low, high, *shape, dtype="i8"):
    return np.asarray(_random.integers(low, high, shape), dtype)


def bools(*shape):
    return ints(0, 2, *shape, dtype="?")


def weights(*shape, dtype="f4"):
    return Fixed(floats(*shape, dtype=dtype) / 2)


def _declared(name, array):
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, code, array.shape)


def _initializer(name, given):
    array = np.asarray(given.array if isinstance(given, Fixed) else given)
    is_plain_float = array.dtype == "f8" and not isinstance(given, Fixed)
    return numpy_helper.from_array(array.astype("f4") if is_plain_float else array, name)


def op(name, *inputs, outputs=1, opset=21, dynamic=(0,), reference=False, domain="", **attributes):
    """An attribute that is named like one of these options ends in an underscore."""
    attributes = {key.removesuffix("_"): value for key, value in attributes.items()}
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    given = {key: x for key, x in zip(names, inputs) if key}
    fed = {key: x for key, x in given.items() if isinstance(x, np.ndarray)}
    results = [f"y{n}" for n in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        name,
        [_declared(key, x) for key, x in fed.items()],
        [onnx.ValueInfoProto(name=key) for key in results],
        [_initializer(key, x) for key, x in given.items() if key not in fed],
    )
    opsets = [helper.make_opsetid("", opset), *[helper.make_opsetid(domain, 1)] * bool(domain)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    CASES.append(Case(name, model, list(fed.values()), dynamic, reference))


def program(name, body, outputs="y", *, opset=21, dynamic=(0,), **inputs):
    header = f'<ir_version: {_IR_VERSION}, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} {name} () => ({outputs}) {{ {body} }}")
    model.graph.input.extend(_declared(key, x) for key, x in inputs.items())
    CASES.append(Case(name, model, list(inputs.values()), dynamic))
