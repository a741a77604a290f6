"""A `torch.nn.Module` as MLIR, through `torch.export` and iree-turbine."""

import operator
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from iree.compiler.extras.fx_importer import ContextCache
from iree.compiler.ir import DenseResourceElementsAttr, Location
from iree.turbine import aot
from torch.export.graph_signature import InputKind

from irscope.frameworks.archive import Archive
from irscope.support.dtypes import dtype_named
from irscope.support.string_literals import unquote

_SCOPE = "model"
_KEY = re.compile(rf'"{_SCOPE}"::(".*")>')
_EXPORTABLE = torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool | int | float | None


class TracedModule:
    """The one graph from which both the program and the activations come, so that names agree."""

    def __init__(
        self, model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], dynamic_shapes: Any
    ) -> None:
        with model.register_forward_hook(_without_objects):
            program = torch.export.export(model, arguments, keywords, dynamic_shapes=dynamic_shapes)
        self._program = program.run_decompositions(aot.current_aot_decompositions())
        self._arguments = torch.utils._pytree.tree_leaves((arguments, keywords))

    def inputs(self) -> list[Any]:
        return [_to_numpy(each) for each in self._arguments if isinstance(each, torch.Tensor)]

    def write_program(self, path: Path, weights: Path | None) -> None:
        # iree-turbine keeps the names of external weights only, and can embed none in bf16.
        tensors = self._weights()
        with _named_locations(self._program.graph), _marked_external(tensors):
            module = aot.export(self._program, import_symbolic_shape_expressions=True).mlir_module
        if weights:
            builder = aot.ParameterArchiveBuilder()
            for name, tensor in tensors.items():
                builder.add_tensor(name, tensor.reshape(-1))
            builder.save(weights)
        else:
            _embed(module, tensors)
        with path.open("wb") as file:
            module.print(file=file, binary=True, enable_debug_info=True)

    def write_activations(self, archive: Archive) -> None:
        state, arguments = self._program.state_dict | self._program.constants, iter(self._arguments)
        values = [
            next(arguments) if spec.kind == InputKind.USER_INPUT else state[spec.target]
            for spec in self._program.graph_signature.input_specs
        ]
        with torch.no_grad():
            _SavingInterpreter(self._program.graph_module, archive).run(*values)

    def _weights(self) -> dict[str, Any]:
        """Return the weights by name. Tied weights are one tensor, which gets its first name."""
        named: dict[int, tuple[str, Any]] = {}
        for name, tensor in (self._program.state_dict | self._program.constants).items():
            named.setdefault(id(tensor), (name, tensor))
        return dict(named.values())


def _without_objects(_module: Any, _arguments: Any, output: Any) -> Any:
    """Return the output without what no program can return, such as a cache of transformers'."""
    leaves = torch.utils._pytree.tree_leaves(output)
    kept = tuple(leaf for leaf in leaves if isinstance(leaf, _EXPORTABLE))
    return output if len(kept) == len(leaves) else kept


@contextmanager
def _marked_external(tensors: dict[str, Any]) -> Iterator[None]:
    """Mark the tensors for iree-turbine. They are the user's, so the marks must not last."""
    with ExitStack() as stack:
        for name, tensor in tensors.items():
            stack.enter_context(mock.patch.dict(vars(tensor)))
            aot.ExternalTensorTrait(external_scope=_SCOPE, external_name=name).set(tensor)
        yield


def _embed(module: Any, tensors: dict[str, Any]) -> None:
    """Give each global that names a weight the weight's elements."""
    for op in module.regions[0].blocks[0]:
        if "initial_value" in op.attributes:
            name = unquote(_KEY.findall(str(op.attributes["initial_value"]))[0])
            elements = tensors[name].detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
            op.attributes["initial_value"] = DenseResourceElementsAttr.get_from_buffer(
                elements, "weight", op.attributes["type"].value, 64, context=module.context
            )


def _layer_name(node: Any) -> str:
    """Return the path of the module that made a node, and the node's own name."""
    if node.target is operator.getitem:
        return _layer_name(node.args[0])
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return f"{paths[-1]}/{node.name}" if paths and paths[-1] else str(node.name)


def _named_locations(graph: Any) -> Any:
    """Return a context in which the importer, which has no hook for it, names the graph's ops."""
    python_stack = ContextCache.get_node_location

    def location(cache: Any, node: Any) -> Any:
        stack = python_stack(cache, node) or Location.unknown(cache._c)
        # The graphs of branches and loops repeat the names of the outer one.
        if node.graph is not graph or node.op != "call_function":
            return stack
        return Location.name(_layer_name(node), stack, cache._c)

    return mock.patch.object(ContextCache, "get_node_location", location)


class _SavingInterpreter(torch.fx.Interpreter):
    def __init__(self, module: Any, archive: Archive) -> None:
        super().__init__(module)
        self._archive = archive

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        if node.op == "call_function" and isinstance(value, torch.Tensor):
            result = node.args[1] if node.target is operator.getitem else None
            self._archive.add(_layer_name(node), _to_numpy(value), result)
        return value


def _to_numpy(tensor: Any) -> Any:
    """Return a tensor's elements, also of the types that `Tensor.numpy` refuses, such as bf16."""
    dtype = dtype_named(str(tensor.dtype).removeprefix("torch."))
    if dtype.type.__module__ == "numpy":
        return tensor.numpy(force=True)
    return tensor.float().numpy(force=True).astype(dtype)
