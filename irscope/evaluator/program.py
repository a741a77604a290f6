"""A module as the reference evaluator runs it: its globals, and calls of its functions."""

import copy
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import can_evaluate
from irscope.compiler.frontends.passes import LowerComposites
from irscope.compiler.input.affine_ops import LowerAffine
from irscope.compiler.input.bounds_checks import CheckBounds
from irscope.compiler.input.extensions import LowerExtensions
from irscope.compiler.input.loops import LowerLoops
from irscope.compiler.input.named_ops import GeneralizeOps
from irscope.compiler.input.pipeline import passes
from irscope.compiler.input.tensor_ops import LowerTensorOps
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import PassManager
from irscope.evaluator.control import run_region
from irscope.evaluator.frame import Frame, as_bytes, from_bytes, rule, rule_for, unevaluable
from irscope.evaluator.iree_kernels import has_kernel_rule
from irscope.evaluator.kernels import launch
from irscope.evaluator.rounding import Perturbation, Rounder
from irscope.ir.attributes import DialectAttribute, Number
from irscope.ir.core import Op, Trait
from irscope.ir.dialects import flow, func, util
from irscope.ir.dialects.builtin import Module, Symbol
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Complex, DialectType, Integer, Scalar, Tensor, Type, element_of
from irscope.targets import Target, find_target
from irscope.vm.parameters import Parameters, Request

OnResults = Callable[[Op, list[Any], list[Any]], None]
"""This is given an op, its operands and its results."""
OnOp = Callable[[Frame, Op, list[Any], list[Any]], None]


class Reference:
    """An evaluator of a module. Ops that it has no rule for are lowered by the `input` phase."""

    def __init__(
        self,
        module: Module,
        *,
        wide: bool = False,
        parameters: Parameters | None = None,
        max_ops: float = math.inf,
        target: Target | None = None,
    ) -> None:
        """With `wide`, all floats are f64. Evaluation gives up after `max_ops` ops.

        `target` is the one that any scheduled kernels are for.
        """
        self.target = target
        self.module = lowered(module)
        self.symbols = self.module.symbols()
        self.wide = wide
        self.rounder: Rounder | None = None
        self.on_results: OnResults | None = None
        """This is told of each op of the host code."""
        self.on_op: OnOp | None = None
        """This is told of each op that runs, within kernels and generic ops too."""
        self.ops_left = max_ops
        self.globals: dict[str, Any] = {}
        self._parameters = parameters or Parameters()
        self._is_initialized = False

    def restarted(self, perturbation: Perturbation | None = None) -> "Reference":
        """Return an evaluator of the same module that has run nothing, and rounds in that way."""
        other = copy.copy(self)
        other.globals, other._is_initialized = {}, False
        if perturbation:
            other.rounder = Rounder(perturbation, self.module)
            other.wide = perturbation.has_excess_precision
        return other

    def call(self, name: str, arguments: Sequence[Any]) -> list[Array]:
        """Return a function's results. Arrays have the types that its callers see."""
        function = self.symbols[name]
        assert isinstance(function, func.Function)
        self.initialize()
        with np.errstate(all="ignore"):
            given = list(map(self.argument, arguments, function.signature.inputs))
            results = run_region(Frame(self), function.body, given)
            declared = function.attributes.get("irscope.signature", function.signature).results
            return [as_declared(value, type) for value, type in zip(results, declared)]

    def initialize(self) -> None:
        """Run the module's initializers, if that has not been done."""
        if not self._is_initialized:
            self._is_initialized = True
            with np.errstate(all="ignore"):
                for initializer in self.module.walk(util.Initializer):
                    run_region(Frame(self), initializer.body, [])

    def argument(self, value: Any, type: Type) -> Any:
        """Return what a caller gives as this evaluation holds it."""
        return _taken(Frame(self), value, type)

    def launch(self, kernel: str, arguments: Sequence[Array], bindings: Sequence[Array]) -> None:
        """Run one kernel on bindings that are arrays of bytes, and write to them as it does."""
        found = self.symbols[kernel]
        assert isinstance(found, flow.Kernel)
        with np.errstate(all="ignore"):
            launch(self, found, arguments, bindings)

    def parameter(self, scope: str, key: str, size: int) -> Array:
        (held,) = self._parameters.find(scope, [Request(key, 0, size)])
        data = np.frombuffer(held.data, np.uint8)
        return np.resize(data, size) if held.is_splat else data[:size]


def launch_iree_kernel(
    module: Module,
    grid: tuple[int, ...],
    words: Sequence[Array],
    bindings: Sequence[Array],
    max_ops: int,
) -> None:
    """Run the module's one function on arrays of bytes, and write to them as it does."""
    lower_to_generics(module)
    function = module.walk(func.Function)[0]
    for op in function.walk():
        if not (has_kernel_rule(op) if isinstance(op, KernelOp) else _has_rule(op)):
            unevaluable(op)
    program = Reference(module, max_ops=max_ops)
    # Until its work is shared out, one run of a kernel does it all.
    is_shared_out = any(op.known_as == "hal.interface.workgroup.id" for op in function.walk())
    frame = Frame(program, is_host=False, bindings=bindings, arguments=words, grid=grid)
    with np.errstate(all="ignore"):
        for workgroup in np.ndindex(grid if is_shared_out else (1, 1, 1)):
            frame.workgroup = workgroup
            run_region(frame, function.body, [])


def lower_to_generics(module: Module) -> None:
    """Rewrite one of IREE's kernels as generic ops and scalar loops, with its types unchanged."""
    lowering = [LowerLoops(), LowerAffine(), LowerComposites(), LowerExtensions(), LowerTensorOps()]
    PassManager().run(module, [*lowering, GeneralizeOps()], "input")


def lowered(module: Module, *, sanitize: bool = False) -> Module:
    if not (sanitize or _needs_lowering(module)):
        return module
    made = module.clone({})
    listed = passes(CompileOptions(find_target("host"), sanitize=sanitize))
    # The evaluator checks each access itself, and so can judge the compiler's checks.
    PassManager().run(made, [each for each in listed if not isinstance(each, CheckBounds)], "input")
    return made


def _needs_lowering(module: Module) -> bool:
    """Return whether the module has an op, or a type in a signature, that has no rule."""
    for op in module.body.ops:
        if isinstance(op, flow.Kernel) or op.op_name.startswith("stream."):
            return False
    return not all(map(_has_rule, module.walk()))


def _has_rule(op: Op) -> bool:
    if isinstance(op, func.Function):
        return "!torch." not in op.signature.text and "complex<" not in op.signature.text
    if isinstance(op, Symbol | util.Initializer) or Trait.TERMINATOR in op.traits:
        return True
    return bool(rule_for(op) or (op.operands and op.results and can_evaluate(op)))


def _taken(frame: Frame, value: Any, type: Type) -> Any:
    if isinstance(type, DialectType):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "c":
        # Lowering gives complex numbers an axis for their parts, or packs each in an integer.
        is_packed = isinstance(element_of(type), Integer)
        array = array.view(np.int64) if is_packed else np.stack([array.real, array.imag], -1)
    return frame.held(array.astype(numpy_type(element_of(type)), copy=False), type)


def as_declared(array: Array, type: Type) -> Array:
    """Return an array with the sign or the complex elements that lowering took from its type."""
    if not isinstance(type, Tensor | Scalar):
        return array
    element = element_of(type)
    if isinstance(element, Complex) and array.dtype == np.int64:
        return array.view(np.complex64)
    if isinstance(element, Complex) and array.dtype.kind != "c":
        whole = np.result_type(array.dtype, np.complex64)
        return np.ascontiguousarray(array).view(whole)[..., 0]
    return array.astype(numpy_type(element)) if array.dtype.kind in "iu" else array


@rule(func.Call)
def _call(frame: Frame, op: func.Call, *arguments: Any) -> list[Any]:
    callee = frame.program.symbols[op.callee]
    return run_region(Frame(frame.program), callee.regions[0], arguments)


@rule(util.GlobalStore)
def _store(frame: Frame, op: util.GlobalStore, value: Any) -> None:
    frame.program.globals[op.name] = value


@rule(util.GlobalLoad)
def _load(frame: Frame, op: util.GlobalLoad) -> list[Any]:
    program = frame.program
    if op.name not in program.globals:
        variable = program.symbols[op.name]
        assert isinstance(variable, util.Global)
        program.globals[op.name] = _initial_value(frame, variable)
    return [program.globals[op.name]]


def _initial_value(frame: Frame, variable: util.Global) -> Array | None:
    value, type = variable.initial_value, variable.type
    if not isinstance(type, Tensor | Scalar):
        return None
    shape = [size or 0 for size in type.shape] if isinstance(type, Tensor) else []
    if isinstance(value, Elements):
        return frame.held(value.array, type)
    if isinstance(value, DialectAttribute) and value.name.endswith(".parameter.named"):
        *scope, key = re.findall(r'"([^"]*)"', (value.parameters or "").partition(",")[0])
        size = as_bytes(np.zeros(()), type).size * int(np.prod(shape))
        data = frame.program.parameter("".join(scope), key, size)
        return frame.held(from_bytes(variable, data, type, shape), type)
    number = value.value if isinstance(value, Number) else value is True
    return np.full(shape, number, frame.dtype(type))
