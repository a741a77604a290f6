"""The reference evaluator: runs the IR in NumPy, and shares no code with the back ends."""

from irscope.emulator.faults import Fault, UnevaluableError
from irscope.evaluator import control, iree_vectors, kernels, streams, structured, tensors
from irscope.evaluator.frame import OutOfBounds
from irscope.evaluator.program import Reference
from irscope.evaluator.rounding import Perturbation

# Each of these modules adds its ops to the table of rules.
del control, iree_vectors, kernels, streams, structured, tensors

__all__ = ["Fault", "OutOfBounds", "Perturbation", "Reference", "UnevaluableError"]
