"""From the layers that differ on their own inputs to what is at fault."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from irscope.compiler.frontends.passes import FRONT_ENDS
from irscope.support.commands import Invocation, extract_arguments
from irscope.support.text import count, some
from irscope.triage.layers.activations import Activations
from irscope.triage.layers.dataflow import Node
from irscope.triage.layers.distances import Distance
from irscope.triage.layers.magnifying import magnifiers
from irscope.triage.layers.measuring import Measurements
from irscope.triage.layers.results import Cause, LayerDifference, Status
from irscope.triage.layers.running import check_kernels
from irscope.triage.numerics.tolerance import Limits, Mismatch, Tolerance, mismatch
from irscope.triage.numerics.traces import signed_like
from irscope.triage.results import Kind, NotChecked
from irscope.triage.runs import Build

_CLEARLY_LESS = 1 / 8


class _Verdict(NamedTuple):
    kind: Kind
    causes: tuple[Cause, ...]
    text: str
    dispatch: int | None
    next_step: str | None = None


class Blame:
    def __init__(
        self,
        measured: Measurements,
        activations: Activations,
        limits: Limits,
        build: Build,
        with_kernels: Callable[[], Build],
    ) -> None:
        """`with_kernels` builds again with the IR of the kernels, which only a fault calls for."""
        self._measured, self._graph, self._run = measured, measured.graph, measured.run
        self._names, self._label, self._limits = activations.names, activations.label, limits
        self._build, self._with_kernels = build, with_kernels
        self._is_iree = build.options.compiler == "iree"
        self._order = measured.in_order(self._names)
        self._nodes = {tensor: each.node for tensor, each in measured.of_source.items()}
        self._miscompiled = {node for node, each in measured.of_run.items() if each.differs}
        self._wrong = {tensor for tensor, each in measured.of_source.items() if each.differs}
        self._misread: list[int] = []
        self.wrong_dispatches: list[int] = []
        """Those of the first difference that are wrong on their own inputs."""
        if self._is_iree:
            self._excuse_our_import()
        self._faults = {*self._miscompiled, *(self._nodes[each] for each in self._wrong)}
        self._beyond = self._beyond_limits()
        if self._beyond is not None:
            self._hold_to_limits({self._nodes[each] for each in self._beyond})
        self._spoilt = set(self._graph.downstream(self._faults))

    def status(self, tensor: int) -> Status:
        node, shapes = self._nodes[tensor], self._measured.placement.shapes
        if node in self._faults:
            there = [each for each in self._order if self._nodes[each] == node]
            wrong = [each for each in there if each in self._wrong] or there
            if tensor in wrong:
                # A transpose or a reshape of a wrong value shares its node, and is not at fault.
                return "differs" if shapes[tensor] == shapes[wrong[0]] else "inherits"
        is_beyond = self._beyond is None or tensor in self._beyond
        return "inherits" if node in self._spoilt and is_beyond else "agrees"

    def is_view_of_fault(self, tensor: int) -> bool:
        """Return whether it only rearranges a wrong layer's elements, and so adds no error."""
        is_wrong = tensor in self._wrong or self._nodes[tensor] in self._miscompiled
        return (
            is_wrong and self._nodes[tensor] in self._faults and self.status(tensor) == "inherits"
        )

    def first_difference(self) -> LayerDifference | None:
        if not self._faults:
            return self._magnified_rounding()
        measured, node = self._measured, min(self._faults)
        differing = [each for each in self._order if self.status(each) == "differs"]
        tensor = next((each for each in differing if self._nodes[each] == node), None)
        if tensor in self._wrong:
            verdict = self._of_source(tensor)
        elif node in self._miscompiled:
            verdict = self._of_compiler(node)
        else:
            text = "it is only rounding, but more than the tolerance that was given"
            verdict = _Verdict("layer", ("rounding",), text, self._run.dispatch_of(node))
        if tensor is None:
            error = measured.of_run[node].apart
            message = f"a result is {_off_by(error)} from what the source makes of the last layers"
        elif self._beyond and verdict.causes == ("rounding",) and tensor in self._beyond:
            error, message = measured.accumulated(tensor), self._beyond[tensor].text
        else:
            error = measured.own(tensor)
            message = f"on the inputs of {self._label}, it is {_off_by(error)}"
            if measured.placement.places[tensor].evidence == "order":
                message += "; nothing but shape and order says that this is its place"
        return LayerDifference(
            kind=verdict.kind,
            message=message,
            max_abs_error=error.max_abs if error.max_abs < float("inf") else None,
            origins=self._graph.origins(node),
            dispatch=verdict.dispatch,
            name=None if verdict.dispatch is None else measured.dispatches[verdict.dispatch].name,
            side="file",
            also_wrong=[],
            handed_down=sum(self.status(each) == "inherits" for each in self._order),
            next_step=verdict.next_step,
            layer=None if tensor is None else self._names[tensor],
            causes=verdict.causes,
            verdict=verdict.text,
            other_layers=[self._names[each] for each in differing if self._nodes[each] != node],
        )

    def _magnified_rounding(self) -> LayerDifference | None:
        """Return where results come to be far apart though no layer is wrong, if they do."""
        measured = self._measured
        coarsest = self._graph.coarsest_type
        if self._beyond is not None or (coarsest and coarsest.bits < 32):
            return None
        tensors = {self._nodes[each]: each for each in reversed(self._order)}
        errors = {node: measured.accumulated(each).relative for node, each in tensors.items()}
        if not (nodes := magnifiers(self._graph, errors)):
            return None
        first, *others = (tensors[node] for node in nodes)
        error, dispatch = measured.accumulated(first), self._run.dispatch_of(nodes[0])
        last = max(tensors.keys() & self._graph.upstream(self._graph.results))
        message = f"it is {_off_by(error)}, which grows to {errors[last]:.2g} in the last layer"
        if others:
            message += f"; also magnified by {some([self._names[each] for each in others])}"
        return LayerDifference(
            kind="layer",
            message=message,
            max_abs_error=error.max_abs if error.max_abs < float("inf") else None,
            origins=self._graph.origins(nodes[0]),
            dispatch=dispatch,
            name=None if dispatch is None else measured.dispatches[dispatch].name,
            side="file",
            also_wrong=[],
            handed_down=0,
            layer=self._names[first],
            causes=("rounding",),
            verdict="nothing is at fault: each layer is right on its own inputs, "
            "but this one magnifies their rounding",
        )

    def not_checked(self) -> Iterator[NotChecked]:
        if names := [self._names[each] for each in self._misread]:
            yield NotChecked(
                f"{count(len(names), 'layer')} ({some(names)}) on their own inputs",
                "irscope's import is at fault there: the reference, which uses it, differs from "
                f"{self._label}, and IREE's module agrees",
            )

    def _excuse_our_import(self) -> None:
        """Drop the faults that only the reference has, where IREE's module is right."""
        measured = self._measured
        written = {n for n in self._nodes.values() if not self._run.is_recomputed(n)}
        for tensor in sorted(self._wrong):
            node = self._nodes[tensor]
            after = {node} if node in written else set(self._graph.downstream([node], written))
            next_ones = [each for each in self._order if self._nodes[each] in after & written]
            straying = [each for each in next_ones if self._nodes[each] in self._miscompiled]
            if straying and all(
                measured.accumulated(each).rms
                < _CLEARLY_LESS * measured.of_run[self._nodes[each]].apart.rms
                for each in straying
            ):
                self._misread.append(tensor)
        for tensor in self._misread:
            self._wrong.remove(tensor)
            node = self._nodes[tensor]
            self._miscompiled -= (
                {node} if node in written else {*self._graph.downstream([node], written)}
            )

    def _beyond_limits(self) -> dict[int, Mismatch] | None:
        """Return the layers that the user's tolerances do not cover, or None if there are none."""
        if self._limits == Limits():
            return None
        found = {}
        for tensor in self._order:
            expected = self._measured.placement.load(tensor)
            actual = signed_like(self._measured.actual(tensor), expected)
            if wrong := mismatch(actual, expected, self._limits.over(Tolerance(expected.dtype))):
                found[tensor] = wrong
        return found

    def _hold_to_limits(self, beyond: set[Node]) -> None:
        """Keep the faults that lead beyond the limits, and add where rounding alone first does."""
        past_layers = self._faults - set(self._nodes.values())
        self._faults &= self._graph.upstream(beyond) | past_layers
        self._faults |= beyond - set(self._graph.downstream(beyond | self._faults))

    def _of_source(self, tensor: int) -> _Verdict:
        """Return the verdict on a layer whose source gives another value than the framework."""
        node = self._nodes[tensor]
        dispatch = self._run.dispatch_of(node)
        if self._measured.of_source[tensor].is_overflow:
            text = f"it overflows in {self._graph.coarsest_type}, and is finite in a wider type"
            return _Verdict("layer", ("rounding",), text, dispatch)
        causes: tuple[Cause, ...] = ("export",)
        step = None
        if not self._is_imported:
            text = "the export is at fault: the IR or its weights give another value"
        elif self._is_iree and self._is_seconded(node):
            text = "the export is at fault: IREE and irscope agree on what its IR and weights give"
        else:
            causes = ("export", "import")
            text = "the export or the import is at fault: it is wrong before any optimization"
            if not self._is_iree:
                step = "add `--compiler iree`, whose import is another, to tell which"
        if self._is_first_to_read_inputs(node):
            causes = ("inputs", *causes)
            text = (
                f"the activations may be from other inputs, since no earlier layer confirms those "
                f"that it reads; otherwise {text}"
            )
        return _Verdict("layer", causes, text, dispatch, step)

    def _is_seconded(self, node: Node) -> bool:
        """Return whether the run has at a node what the source gives, as far as can be seen."""
        written = {n for n in self._run.observed if not self._run.is_recomputed(n)}
        after = {node} if node in written else set(self._graph.downstream([node], written))
        return bool(after & written) and after.isdisjoint(self._miscompiled)

    def _is_first_to_read_inputs(self, node: Node) -> bool:
        sketches = self._measured.placement.sketches
        later = {node, *self._graph.downstream([node])}
        right = [
            each
            for tensor, each in self._nodes.items()
            if each not in later
            and tensor not in self._wrong
            and (sketches[tensor].is_telling or each in self._graph.arguments)
        ]
        unconfirmed = self._graph.upstream([node]) - self._graph.upstream(right)
        return not unconfirmed.isdisjoint(self._graph.arguments)

    def _of_compiler(self, node: Node) -> _Verdict:
        """Return the verdict on a layer whose source is right, and whose run is not."""
        file, options = self._build.file, self._build.options
        given = Invocation(file.given or file.name, options.arguments())
        suspects = self._run.dispatches_of(node)
        checked = check_kernels(self._build if self._is_iree else self._with_kernels(), suspects)
        self.wrong_dispatches = [dispatch for dispatch, wrong in checked.items() if wrong]
        bisect = f"{given.line('bisect')} names the pass"
        for dispatch, wrong in checked.items():
            if wrong:
                extract = given.line("extract", *extract_arguments(dispatch))
                text = f"a kernel is at fault: on its own inputs, {wrong.text}"
                step = f"{extract} saves it with its inputs, and {bisect}"
                return _Verdict("kernel", ("kernel",), text, dispatch, step)
        causes: list[Cause] = ["pass"]
        if self._is_iree and self._is_imported:
            causes.insert(0, "import")
        if len(checked) < len(suspects):
            causes.append("kernel")
            reason = "the source is right, and not every kernel could be held to its own IR"
        else:
            reason = "the source is right, and each kernel does what its own IR says"
        culprits = " or ".join("IREE's import" if c == "import" else f"a {c}" for c in causes)
        text = f"{culprits} is at fault: {reason}"
        return _Verdict("rewritten", tuple(causes), text, self._run.first_astray(node), bisect)

    @cached_property
    def _is_imported(self) -> bool:
        """Whether the source is in a dialect that a front end lowers."""
        ops = self._build.source.walk()
        return any(front_end.is_needed_by(op) for op in ops for front_end in FRONT_ENDS)


def _off_by(error: Distance) -> str:
    if error.max_abs == float("inf"):
        return "off where only one side is finite"
    return f"off by up to {error.max_abs:.3g}, with a relative error of {error.relative:.2g}"
