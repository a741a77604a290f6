"""A JAX function as StableHLO. One walk over its jaxpr both names the ops and computes them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import core, source_info_util

from irscope.frameworks.archive import Archive
from irscope.support.errors import UsageError
from irscope.support.string_literals import quote

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
"""These are inlined, since the ops of a function that is called twice could have only one name."""
_MARK = "irscope-layer-"
_MARKED_NAME = re.compile(rf'"[^"\n]*?{_MARK}(\d+)[^"\n]*"')

Visit = Callable[[str, Sequence[Any]], None]
"""Takes the name and the results of an equation."""


class TracedFunction:
    def __init__(
        self, model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], dynamic_shapes: Any
    ) -> None:
        leaves, tree = jax.tree.flatten((arguments, keywords))
        self._arrays = self._specs = [jax.numpy.asarray(leaf) for leaf in leaves]

        def flat_model(*arrays: Any) -> Any:
            arguments, keywords = tree.unflatten(arrays)
            return model(*arguments, **keywords)

        self._concrete = self._symbolic = jax.make_jaxpr(flat_model)(*self._arrays)
        if dynamic_shapes is not None:
            arguments, keywords = tree.unflatten(self._arrays)
            specs = jax.export.symbolic_args_specs(arguments, tuple(dynamic_shapes))
            self._specs = jax.tree.leaves((specs, keywords))
            self._symbolic = jax.make_jaxpr(flat_model)(*self._specs)
        self._named = _Walk()

    def inputs(self) -> list[Any]:
        return [_to_numpy(array) for array in self._arrays]

    def write_program(self, path: Path, weights: Path | None) -> None:
        if weights:
            hint = "pass the weights as arguments, and they become input files"
            raise UsageError("external_weights is for PyTorch modules only", hint=hint)

        def main(*arrays: Any) -> Any:
            self._named = _Walk()
            return self._named.run(self._symbolic, arrays)

        text = jax.export.export(jax.jit(main, keep_unused=True))(*self._specs).mlir_module()
        # JAX adds to each scope's name, so the walk leaves marks, which stand for whole names.
        text = _MARKED_NAME.sub(lambda mark: quote(self._named.names[int(mark[1])]), text)
        path.write_text(text, encoding="utf-8")

    def write_activations(self, archive: Archive) -> None:
        counted = _Walk()
        jax.eval_shape(lambda *arrays: counted.run(self._concrete, arrays), *self._arrays)
        # Dynamic shapes add equations, and where they do, the numbers in the names do not agree.
        bases = zip(counted.names, counted.bases)
        shared = {name for name, base in bases if counted.uses[base] == self._named.uses[base]}

        def save(name: str, results: Sequence[Any]) -> None:
            for index, value in enumerate(results):
                if name in shared and isinstance(value, jax.Array):
                    archive.add(name, _to_numpy(value), index if len(results) > 1 else None)

        _Walk(save).run(self._concrete, self._arrays)


class _Walk:
    """Names are the name stack and the primitive, as `layer0/add`; a repeat is `layer0/add_1`."""

    def __init__(self, visit: Visit = lambda name, results: None) -> None:
        self._visit = visit
        self.names: list[str] = []
        self.bases: list[str] = []
        self.uses = Counter[str]()

    def run(self, function: Any, arguments: Sequence[Any], scope: str = "") -> list[Any]:
        """Evaluate a jaxpr, with arrays or with tracers. A value is dropped after its last use."""
        jaxpr = function.jaxpr if isinstance(function, core.ClosedJaxpr) else function
        values = dict(zip(jaxpr.invars, arguments))
        values.update(zip(jaxpr.constvars, getattr(function, "consts", ())))
        last_use = {id(each): equation for equation in jaxpr.eqns for each in equation.invars}
        last_use |= {id(each): None for each in jaxpr.outvars}

        def read(atom: Any) -> Any:
            return atom.val if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(each) for each in equation.invars], scope)
            values.update(zip(equation.outvars, results))
            for each in equation.invars:
                if last_use[id(each)] is equation and not isinstance(each, core.Literal):
                    values.pop(each, None)
        return [read(each) for each in jaxpr.outvars]

    def _apply(self, equation: Any, operands: list[Any], outer: str) -> Sequence[Any]:
        primitive, parameters, source = equation.primitive, equation.params, equation.source_info
        scope = _joined(outer, str(source.name_stack))
        if primitive.name in _CALLS:
            callee = parameters.get("jaxpr") or parameters["call_jaxpr"]
            own = parameters["name"] if primitive.name == "jit" else ""
            return self.run(callee, operands, _joined(scope, own))
        base = _joined(scope, primitive.name)
        name = f"{base}_{self.uses[base]}" if self.uses[base] else base
        stack = source_info_util.new_name_stack(f"{_MARK}{len(self.names)}")
        self.uses[base] += 1
        self.names.append(name)
        self.bases.append(base)
        with (
            source_info_util.user_context(source.traceback, name_stack=stack),
            equation.ctx.manager,
        ):
            results = primitive.bind(*operands, **primitive.get_bind_params(parameters))
        results = results if primitive.multiple_results else [results]
        self._visit(name, results)
        return list(results)


def _joined(*parts: str) -> str:
    return "/".join(filter(None, parts))


def _to_numpy(array: Any) -> Any:
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)
