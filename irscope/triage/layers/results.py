"""What `compare --activations` returns, and how it is printed."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from irscope.analysis.wording import location
from irscope.ir.elements import Array
from irscope.support.errors import UsageError
from irscope.support.origin import Origins
from irscope.support.text import count, some
from irscope.triage.results import CompareResult, FirstDifference, not_checked_lines

Cause = Literal["inputs", "export", "import", "pass", "kernel", "rounding"]
Status = Literal["agrees", "differs", "inherits", "unplaced"]
"""A layer `differs` on the framework's inputs; one that `inherits` only passes a fault on."""
Evidence = Literal["value", "name", "effect", "order"]
"""`effect` means that later layers agree once the program goes on from the tensor there."""

EXPECTED_SUFFIX = ":expected"
"""In the file of `--save-layers`, the framework's tensor has this after the layer's name."""
_MAX_ROWS = 5


class Layer(Struct, frozen=True):
    """One activation. If it could not be placed, it has only a name and a shape."""

    name: str
    shape: tuple[int, ...]
    status: Status = "unplaced"
    placed_by: Evidence | None = None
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


class SourceValue(NamedTuple):
    """What a run has for one value of its source."""

    array: Array | None
    """None if the dispatches that it takes have not run yet."""
    dispatch: int | None
    """The one that writes it, or else the one that it was fused into."""
    is_recomputed: bool


class LayerDifference(FirstDifference, frozen=True, kw_only=True):
    layer: str | None
    """None if the difference comes after the last activation."""
    causes: tuple[Cause, ...]
    """Those that the evidence leaves. One of them is at fault."""
    verdict: str = ""
    other_layers: Sequence[str] = ()
    """The later ones that differ on their own inputs. `handed_down` counts layers too."""

    def document(self) -> dict[str, Any]:
        own = {"layer": self.layer, "causes": list(self.causes), "verdict": self.verdict}
        return {**super().document(), **own}

    def lines(self) -> Iterator[str]:
        where = "after the last activation" if self.layer is None else f"layer {self.layer}"
        if self.dispatch is not None:
            where += f", in dispatch {self.dispatch} ({self.name})"
        yield f"first difference: {where}"
        yield f"    {self.verdict}"
        yield f"    {self.message}"
        if self.origins:
            yield f"  at: {self.origins[0]}"
        if self.other_layers:
            yield f"  also differ on their own inputs: {some(self.other_layers, 6)}"
        if self.handed_down:
            yield f"  handed down to: {count(self.handed_down, 'later layer')}"
        if self.next_step:
            yield f"  next: {self.next_step}"


class LayersResult(CompareResult, frozen=True, kw_only=True):
    first_difference: LayerDifference | None
    against: str
    """Whose values they are: a file's name, or `onnxruntime`."""
    layers: list[Layer]
    """In the order of execution, and then those that could not be placed."""
    saved: Path | None = None
    """The file of `--save-layers`."""

    narrow_type: str | None = None
    """`f16` or `bf16`, if the program rounds to it."""

    def document(self) -> dict[str, Any]:
        rounding = {"type": self.narrow_type, "layers": [each.name for each in self.roundest]}
        return {
            **super().document(),
            "layers": [each.document() for each in self.layers],
            "rounding": rounding if self.roundest else None,
        }

    @property
    def roundest(self) -> list[Layer]:
        """The layers that add most error, if all that differs is rounding in a narrow type."""
        first = self.first_difference
        if not self.narrow_type or (first and first.causes != ("rounding",)):
            return []
        adding = _once_each(each for each in self.layers if each.own_relative_error)
        return nlargest(_MAX_ROWS, adding, key=lambda each: each.own_relative_error or 0)

    def lines(self) -> Iterator[str]:
        placed = [each for each in self.layers if each.matched]
        if first := self.first_difference:
            yield from first.lines()
        else:
            worst = max(placed, key=lambda each: each.relative_error or 0)
            yield f"equal: {count(len(placed), 'layer')} within tolerance of {self.against}"
            if error := worst.relative_error:
                yield f"    the largest relative error is {error:.2g}, in {worst.name}"
        if self.roundest:
            yield f"the differences are only rounding in {self.narrow_type}; these layers add most:"
            yield from _table(self.roundest)
        elif first and first.layer is not None:
            at = next(n for n, each in enumerate(placed) if each.name == first.layer)
            yield from _table(placed[max(at - 2, 0) :][:_MAX_ROWS])
        recomputed = sum(each.is_recomputed for each in placed)
        summary = f"placed: {len(placed)} of {count(len(self.layers), 'activation')}"
        if recomputed:
            summary += f"; the reference recomputed {recomputed} that no dispatch writes"
        yield summary
        yield from not_checked_lines(self.not_checked)

    def tensors(self, name: str) -> tuple[Array, Array]:
        """Return the program's and the framework's tensor of a layer, in the latter's layout."""
        if self.saved is None:
            raise UsageError("the tensors were not kept", hint="compare with save_layers=FILE")
        with np.load(self.saved) as archive:
            if name + EXPECTED_SUFFIX not in archive:
                raise UsageError(f"no layer called '{name}' was placed")
            return archive[name], archive[name + EXPECTED_SUFFIX]


def _once_each(layers: Iterable[Layer]) -> Iterable[Layer]:
    """Return the layers without those that repeat another, as a module does its last child."""
    found: dict[object, Layer] = {}
    for layer in layers:
        found.setdefault((layer.origins, layer.dispatch, layer.own_error), layer)
    return found.values()


def _table(layers: Sequence[Layer]) -> Iterator[str]:
    width = max(len("layer"), *(len(each.name) for each in layers))
    yield f"  {'layer':{width}}  dispatch  max error   relative  own error  own relative"
    for each in layers:
        errors = each.max_abs_error, each.relative_error, each.own_error, each.own_relative_error
        figures = "".join(f"{error:{size}.2g}" for error, size in zip(errors, (11, 11, 11, 14)))
        dispatch = "" if each.dispatch is None else each.dispatch
        status = f"{each.status}, recomputed" if each.is_recomputed else each.status
        yield f"  {each.name:{width}}  {dispatch:>8}{figures}  {status}"


def _for_json(error: float | None) -> float | None:
    """Return None for an infinity, which JSON lacks."""
    return error if error is not None and np.isfinite(error) else None
