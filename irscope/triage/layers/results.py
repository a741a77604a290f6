"""What `compare --activations` returns, and how it is printed."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from irscope.analysis.wording import location
from irscope.ir.elements import Array
from irscope.support.errors import UsageError
from irscope.support.origin import Origins
from irscope.triage.results import CompareResult, FirstDifference

Cause = Literal["inputs", "export", "import", "pass", "kernel", "rounding"]
Status = Literal["agrees", "differs", "inherits", "unplaced"]
"""A layer `differs` on the framework's inputs; one that `inherits` only passes a fault on."""

EXPECTED_SUFFIX = ":expected"
"""In the file of `--save-layers`, the framework's tensor has this after the layer's name."""


class Layer(Struct, frozen=True):
    """One activation. If it could not be placed, it has only a name and a shape."""

    name: str
    shape: tuple[int, ...]
    status: Status = "unplaced"
    placed_by: Literal["value", "name", "effect", "order"] | None = None
    """`effect` means that later layers agree once the program goes on from this value."""
    origins: Origins = ()
    dispatch: int | None = None
    is_recomputed: bool = False
    """No dispatch wrote it, so the reference computed it from what the run did write."""
    max_abs_error: float | None = None
    """Of the run, with all that earlier layers add. It is infinite if only one side is finite."""
    relative_error: float | None = None
    """The norm of that difference, over the norm of the framework's tensor."""
    own_error: float | None = None
    """The largest absolute error when the layer is given the framework's inputs."""
    own_relative_error: float | None = None

    @property
    def matched(self) -> bool:
        """Whether its place in the program was found. That does not say that it agrees."""
        return self.status != "unplaced"

    @property
    def location(self) -> str | None:
        return location(self.origins)

    def document(self) -> dict[str, Any]:
        names = ("name", "matched", "dispatch", "status", "placed_by", "location", "shape")
        errors = ("max_abs_error", "relative_error", "own_error", "own_relative_error")
        return {
            **{name: getattr(self, name) for name in names},
            **{name: _for_json(getattr(self, name)) for name in errors},
            "recomputed": self.is_recomputed,
        }


class LayerDifference(FirstDifference, frozen=True, kw_only=True):
    layer: str | None
    """None if the difference comes after the last activation."""
    causes: tuple[Cause, ...]
    """Those that the evidence leaves. One of them is at fault."""


class LayersResult(CompareResult, frozen=True, kw_only=True):
    first_difference: LayerDifference | None
    against: str
    """Whose values they are: a file's name, or `onnxruntime`."""
    layers: list[Layer]
    """In the order of execution, and then those that could not be placed."""
    saved: Path | None = None
    """The file of `--save-layers`."""

    def tensors(self, name: str) -> tuple[Array, Array]:
        """Return the program's and the framework's tensor of a layer, in the latter's layout."""
        if self.saved is None:
            raise UsageError("the tensors were not kept", hint="compare with save_layers=FILE")
        with np.load(self.saved) as archive:
            if name + EXPECTED_SUFFIX not in archive:
                raise UsageError(f"no layer called '{name}' was placed")
            return archive[name], archive[name + EXPECTED_SUFFIX]


def _for_json(error: float | None) -> float | None:
    """Return None for an infinity, which JSON lacks."""
    return error if error is not None and np.isfinite(error) else None
