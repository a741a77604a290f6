"""In-place ops change every tensor that shares memory with their target; values must too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.torch.rules import Call, find_rule, full_names
from irscope.compiler.frontends.torch.scatters import put_back, select_scatter, slice_scatter
from irscope.ir.core import Op, Value
from irscope.ir.dialects import torch
from irscope.support.origin import Origins

if TYPE_CHECKING:
    from irscope.compiler.frontends.torch.translator import TorchTranslator

_SAME_ORDER = set(
    full_names(
        "view view_as _unsafe_view _reshape_alias squeeze squeeze.dim|dims unsqueeze unflatten.int"
        " alias detach lift_fresh torch::tensor_static_info_cast"
    )
)
_SAME_IF_CONTIGUOUS = set(full_names("reshape reshape_as flatten.using_ints ravel contiguous"))
_SAME_IF_OF_ONE_TYPE = set(full_names("to.dtype|dtype_layout|device|other type_as"))
_REARRANGED = set(
    full_names(
        "slice.Tensor select.int narrow transpose.int t permute movedim.int|intlist swapaxes mT"
        " numpy_T expand expand_as broadcast_to diagonal unfold as_strided chunk unbind.int"
        " split.Tensor|sizes split_with_sizes tensor_split.sections|indices"
    )
)
_RESHAPING = set(full_names("resize_ unsqueeze_ squeeze_ squeeze_.dim|dims t_ transpose_"))
_TAKEN_FROM_LIST = set(full_names("prim::ListUnpack __getitem__.t"))
_TAKING_A_FORMAT = set(full_names("clone contiguous _to_copy to.dtype|dtype_layout|device|other"))
_ALWAYS_ROW_MAJOR = set(
    full_names(
        "linear matmul mm bmm addmm baddbmm layer_norm native_layer_norm cumsum _softmax"
        " softmax.int _log_softmax log_softmax.int"
    )
)
_CONTIGUOUS_FORMAT, _PRESERVE_FORMAT = 0, 1
_VIEWS = _SAME_ORDER | _SAME_IF_CONTIGUOUS | _SAME_IF_OF_ONE_TYPE | _REARRANGED


class Meanings(dict[Value, Any]):
    """After a write, the other views of that memory are dropped, and made again when next used."""

    def __init__(self, tb: TorchTranslator) -> None:
        self._tb = tb
        self._bases: dict[Value, Value] = {}
        self._views: dict[Value, list[Value]] = {}
        self._same: set[Value] = set()
        """Results of in-place ops, each of which is its base under another name."""
        self.writers: dict[Value, Origins] = {}
        """For each tensor that has been changed in place, the last op to do so."""
        self._remade: list[Value] = []
        self._region: Op | None = None

    def __missing__(self, value: Value) -> Any:
        base = self._bases[value]
        self[value] = self._tb.fit(self._seen_through(value, self[base]), value.type)
        self._remade.append(value)
        return self[value]

    def note_view(self, op: Op) -> None:
        name = op.known_as
        if name in _SAME_IF_CONTIGUOUS and not self._is_contiguous(op.operands[0]):
            return
        if name in _SAME_IF_OF_ONE_TYPE and op.operands[0].type is not op.results[0].type:
            return
        if name in _VIEWS or (name in _TAKEN_FROM_LIST and op.operands[0] in self._bases):
            for result in op.results:
                self._link(result, op.operands[0])

    def note_in_place(self, op: Op, target: Value, contents: Array) -> None:
        if op.known_as in _RESHAPING or (op.known_as.endswith(".out") and self[target].count == 0):
            # The name now stands for another arrangement, which we take to be a copy.
            self[target] = contents
            if base := self._bases.pop(target, None):
                self._views[base].remove(target)
        else:
            self.overwrite(target, contents)
        self._same.add(op.results[0])
        self._link(op.results[0], target)

    @contextmanager
    def inside(self, region: Op) -> Iterator[None]:
        """Mark that a loop or a branch is being built, whose views cannot be used after it."""
        outer, self._region, remade = self._region, region, len(self._remade)
        yield
        self._region = outer
        while len(self._remade) > remade:
            self.pop(self._remade.pop(), None)

    def root(self, value: Value) -> Value:
        while value in self._bases:
            value = self._bases[value]
        return value

    def overwrite(self, target: Value, contents: Array) -> None:
        root = self.root(target)
        if self._region is not None and not self._region.defines(root):
            raise MismatchError("changes in place a tensor from outside its loop or branch")
        old, self.writers[root] = self[target], self._tb.rw.origins
        value, written = target, {target: tn.broadcast_to(contents.astype(old.dtype), old.shape)}
        while value is not root:
            base = self._bases[value]
            # A list of views holds no contents of its own.
            base = self._bases[base] if isinstance(self[base], list) else base
            written[base] = self._written_through(value, base, written[value])
            value = base
        stale = [root]
        while stale:
            views = self._views.get(stale.pop(), [])
            stale += views
            for view in views:
                self.pop(view, None)
        self[root] = written[root]

    def view_of(self, value: Value, base: Value, contents: Array) -> Any:
        """Return what `value` would show if `base`, which it is a view of, held those contents."""
        if value is base:
            return contents
        return self._seen_through(value, self.view_of(self._bases[value], base, contents))

    def reordering(self, root: Value) -> Op | None:
        """Return the op after which PyTorch may keep `root` in another order than row by row.

        A result of its operand's shape usually takes that operand's order too.
        """
        pending, seen = [root], set()
        while pending:
            value = pending.pop()
            op = value.owner
            if value in seen or not isinstance(op, Op) or op.known_as in _ALWAYS_ROW_MAJOR:
                continue
            seen.add(value)
            if value in self._bases and not self._is_contiguous(value):
                return op
            format = self.get(op.operands[-1]) if op.known_as in _TAKING_A_FORMAT else None
            if format in (None, _PRESERVE_FORMAT):
                pending += (each for each in op.operands if _shape(each) == _shape(value))
            elif format != _CONTIGUOUS_FORMAT:
                return op
        return None

    def _link(self, view: Value, base: Value) -> None:
        self._bases[view] = base
        self._views.setdefault(base, []).append(view)

    def _is_contiguous(self, value: Value) -> bool:
        while value in self._bases:
            if value not in self._same and _maker(value).known_as in _REARRANGED:
                return _keeps_order(self[value])
            value = self._bases[value]
        return True

    def _seen_through(self, value: Value, base: Any) -> Any:
        if value in self._same:
            return base
        op = _maker(value)
        rule = find_rule(op.known_as)
        assert rule is not None
        made = rule.apply(Call(self._tb, op), [base, *(self[other] for other in op.operands[1:])])
        return made[value.index] if isinstance(made, tuple) else made

    def _written_through(self, view: Value, base: Value, contents: Array) -> Array:
        op, old = _maker(view), self[base]
        if view in self._same or op.known_as in _VIEWS - _REARRANGED:
            return tn.reshape(contents, old.shape)
        if inverse := _INVERSES.get(op.known_as):
            return inverse(old, contents, *(self[other] for other in op.operands[1:]))
        return put_back(old, contents, lambda places: self.view_of(view, base, places))


_INVERSES: dict[str, Callable[..., Array]] = {
    "torch.aten.slice.Tensor": slice_scatter,
    "torch.aten.select.int": select_scatter,
}


def _maker(value: Value) -> Op:
    assert isinstance(value.owner, Op)
    return value.owner


def _shape(value: Value) -> object:
    type = torch.tensor_type(value.type)
    return type and type.shape


def _keeps_order(view: Array | list[Array]) -> bool:
    """Return whether a view neither transposes nor broadcasts. A slice's gaps do not count."""
    if isinstance(view, list):
        return True
    followed = [axis for axis in view.reads if axis is not None and view.shape[axis] != 1]
    return followed == [axis for axis, size in enumerate(view.shape) if size != 1]
