"""The first layer that differs from the framework's, and what is at fault."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from irscope.driver.options import Note
from irscope.driver.saving import Saver
from irscope.frameworks.archive import Archive
from irscope.ir.dialects import func
from irscope.ir.dialects.builtin import Module, SymbolUser
from irscope.support.errors import NoVerdict, UsageError
from irscope.support.text import count, some
from irscope.triage.compare import coverage
from irscope.triage.compare.comparing import Side
from irscope.triage.layers.activations import Activations
from irscope.triage.layers.blaming import Blame
from irscope.triage.layers.dataflow import Dataflow
from irscope.triage.layers.measuring import Measurements, place_activations
from irscope.triage.layers.placing import Placement
from irscope.triage.layers.results import EXPECTED_SUFFIX, Layer, LayersResult
from irscope.triage.layers.running import Spill, record
from irscope.triage.numerics.tolerance import Limits
from irscope.triage.numerics.traces import Call
from irscope.triage.results import NotChecked
from irscope.triage.runs import Build

ActivationSource = Activations | Callable[[Call], Activations]
"""Values that were saved for the user's inputs, or what computes them for any."""


def compare_layers(
    side: Side,
    activations: ActivationSource,
    folder: Path,
    note: Note,
    limits: Limits,
    save: Path | None = None,
) -> LayersResult:
    """Run the module unchanged, and hold it against the activations. `save` takes both sides."""
    if side.file.kind != "mlir":
        message = f"activations are placed in MLIR text, and {side.file.name} has none"
        raise UsageError(message, hint="give the program's source")
    saver = Saver.of(side.file.given, side.options)
    saver.check(save)
    build = Build(*side, folder, note, with_kernel_ir=False)
    if callable(activations):
        activations = activations(build.call)
    elif build.call.is_made_up:
        message = f"the values of {activations.label} can be compared only on the same inputs"
        raise UsageError(message, hint="give those with --input")
    spill = Spill(folder / "tensors")
    run = record(build, spill)
    gc.collect()  # The machine has cycles, and holds its weights until they are collected.
    graph = Dataflow(called_part(build), build.call)
    placement = place_activations(graph, activations)
    _require_a_match(placement, activations)
    measured = Measurements(placement, run, spill, is_iree=side.options.compiler == "iree")
    blame = Blame(measured, activations, limits, build, partial(Build, *side, folder, note))
    names, order = activations.names, measured.in_order(activations.names)
    layers = [_layer(measured, blame, each, names[each]) for each in order]
    unplaced = [
        Layer(name, placement.shapes[tensor])
        for tensor, name in enumerate(names)
        if tensor not in placement.places
    ]
    if save:
        with saver.replacing(save) as draft, Archive(draft) as archive:
            for tensor in order:
                archive.add(names[tensor], measured.actual(tensor))
                archive.add(names[tensor] + EXPECTED_SUFFIX, placement.load(tensor))
    first, narrowest = blame.first_difference(), graph.coarsest_type
    return LayersResult(
        first_difference=first,
        result_count=len(run.results),
        results=[],
        wrong_dispatches=blame.wrong_dispatches,
        unchecked_dispatches=[],
        changes=None,
        not_checked=[
            *_not_placed(placement, unplaced),
            *blame.not_checked(),
            *coverage.of_call(build, build.call),
        ],
        against=activations.label,
        layers=[*layers, *unplaced],
        saved=save,
        narrow_type=str(narrowest) if narrowest and narrowest.bits == 16 else None,
    )


def _layer(measured: Measurements, blame: Blame, tensor: int, name: str) -> Layer:
    layer = measured.layer(tensor, name, blame.status(tensor))
    if blame.is_view_of_fault(tensor):
        return replace(layer, own_error=0.0, own_relative_error=0.0)
    return layer


def called_part(build: Build) -> Module:
    """Return the source without the functions that are never called, which take long to lower."""
    source = build.source
    called = {
        *build.call.functions,
        *(name for each in source.walk(SymbolUser) for name in each.targets),
    }
    for op in source.body.ops:
        if isinstance(op, func.Function) and op.is_public and op.name not in called:
            op.detach()
    return source


def _require_a_match(placement: Placement, activations: Activations) -> None:
    """Refuse activations of which none that depends on the inputs is found by more than a guess."""
    graph = placement.graph
    varying = {*graph.arguments, *graph.downstream(graph.arguments)} or set(graph.tensors)
    if any(p.node in varying and p.evidence != "order" for p in placement.places.values()):
        return
    subject = f"none of the {count(len(activations.names), 'activation')} of {activations.label}"
    if placement.places:
        subject += " that depend on the inputs"
    sizes = {np.prod(graph.shapes[node]) for node in varying if node in placement.candidates}
    if any(each.size in sizes for each in placement.sketches.values()):
        cause = "some have the right size, so they may be from other weights or other inputs"
    else:
        cause = "none even has the size of one; they are from another model, or from other inputs"
    raise NoVerdict(f"{subject} matches a value of the program", hint=cause)


def _not_placed(placement: Placement, unplaced: list[Layer]) -> Iterator[NotChecked]:
    if unplaced:
        names = some([each.name for each in unplaced], 6)
        subject = f"{count(len(unplaced), 'activation')} ({names})"
        yield NotChecked(subject, "no value of the program was found to match")
    graph, claimed = placement.graph, placement.by_node()
    for number, node in enumerate(graph.results):
        is_covered = node in claimed or graph.is_reshape_of(node, claimed)
        if node in placement.candidates and not is_covered:
            reason = "no activation is that result; save the model's output among them"
            yield NotChecked(f"the export of the last ops before result {number}", reason)
