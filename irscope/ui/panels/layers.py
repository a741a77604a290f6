"""Layers: the model by its framework's names, and where its numbers leave the framework's."""

import shlex
from collections.abc import Hashable, Sequence

from textual import on
from textual.app import ComposeResult

from irscope.analysis.dispatches import launches
from irscope.debugger.expressions.files import paths
from irscope.support.errors import IrscopeError
from irscope.support.origin import Origins, layer_of
from irscope.triage.layers.results import Layer, LayersResult
from irscope.ui.keys import bindings
from irscope.ui.models import layer_notes
from irscope.ui.models.difference import Difference
from irscope.ui.models.error_plot import ErrorPlot
from irscope.ui.models.layers import LayerTree, Node
from irscope.ui.models.rows import Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, clipped, wrapped
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.boxes import Horizontal, Vertical
from irscope.ui.widgets.dialogs import Question
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

_Read = tuple[LayersResult | None, LayerTree]


class _TreePane(Pane):
    def action_sideways(self, direction: int) -> None:
        """As in a file manager, right opens a module, and left closes it or goes up to it."""
        tree = self.rows
        if not isinstance(tree, LayerTree) or (node := tree.at(self.cursor)) is None:
            return
        row = self.cursor
        if node.children and node.is_open != (direction > 0):
            tree.set_open([node], is_open=direction > 0)
        elif direction > 0:
            row += 1 if node.children else 0
        elif node.parent in tree.items:
            row = tree.items.index(node.parent)
        self.show(tree)
        self.move_to(row)


class Layers(Panel[_Read]):
    BINDINGS = bindings("Layers")
    READS = ("passes", "calls", "layers")
    SHOWS_ONE_CALL = True
    ENTER = {"layers": "dispatch", "layer": "dispatch"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._result: LayersResult | None = None
        self._tree, self._errors = LayerTree(), ErrorPlot(())
        self._difference: Difference | str = ""
        """The chosen layer's heat maps, or why there are none."""
        self._mapped: Hashable = None
        self._plot = Drawing(self._draw_plot, self._plot_clicked, id="errors")
        self._list = _TreePane("Layers", self._tree, id="layers", empty=self._why_none)
        self._notes = Pane("Layer", id="layer", wrap=True, marks_cursor=False)
        self._maps = Drawing(self._draw_maps, id="maps")
        self._tensors = Loader(self)

    def compose(self) -> ComposeResult:
        yield self._plot
        yield Horizontal(self._list, Vertical(self._notes, self._maps, id="chosen"), id="below")

    def read(self) -> _Read:
        if result := self.workspace.console.layers:
            return result, LayerTree(result.layers)
        return None, LayerTree(launches=self.workspace.analysis_of_call(launches))

    def fill(self, data: _Read) -> None:
        result, tree = data
        if result and result is self._result:
            return
        before, self._result = self._chosen, result
        layers = result.layers if result else ()
        opened = [node.name for node in self._tree.nodes if node.is_open and not result]
        self._tree, self._errors = tree, ErrorPlot(layers)
        self._tree.set_open(filter(None, map(self._tree.named, opened)), is_open=True)
        self.set_class(result is not None, "-compared")
        self._notes.wrap = result is not None
        self._list.retitle("Layers", layer_notes.tally(layers))
        self._list.show(self._tree, 0)
        first = result.first_difference if result else None
        if first and (node := self._tree.named(first.layer)):
            self._go_to(node)
        elif before and (node := self._tree.named(before.name)):
            self._list.show(self._tree, self._tree.reveal(node))
        self._show_chosen()

    def follow(self, selection: Selection) -> None:
        """Go to the selected op's layer. A stop leaves a comparison's first fault shown."""
        if (self._result and selection is self.workspace.arrival) or not selection.origins:
            return
        if node := self._tree.named(selection.layer) or self._node_with_op(selection):
            self._list.show(self._tree, self._tree.reveal(node))
            self._show_chosen()

    def _node_with_op(self, selection: Selection) -> Node | None:
        """Return the chosen node if it has a selected op, or else that of the most telling one."""
        if (chosen := self._chosen) and selection.touches(chosen.origins):
            return chosen
        leaves = (node for node in self._tree.nodes if not node.children)
        touching = (node for node in leaves if selection.touches(node.origins))
        return self._tree.named(layer_of(selection.origins)) or next(touching, None)

    def obstacle(self, action: str) -> str | None:
        if action == "activations":
            is_live = self.workspace.session.is_live
            return None if is_live else "This needs the program itself, to run it again."
        if action in ("next-fault", "previous-fault", "worst") and not self._layers:
            return (
                f"Nothing has been compared yet. Press {self.workspace.key('activations')} first."
            )
        if action.endswith("-fault") and all(it.status != "differs" for it in self._layers):
            return "No layer differs on the framework's inputs."
        return self.obstacle_if_empty()

    @property
    def _layers(self) -> Sequence[Layer]:
        return self._result.layers if self._result else ()

    @property
    def _chosen(self) -> Node | None:
        return self._tree.at(self._list.cursor)

    def _why_none(self) -> str:
        if self.is_current and self.workspace.analysis(launches):
            return "The ops of this file have no names. `irscope.export` gives each its layer's."
        return self.why_empty("layers")

    def _go_to(self, node: Node) -> None:
        row = self._tree.reveal(node)
        self._list.show(self._tree)
        self._list.move_to(row)

    def _draw_plot(self, width: int, height: int) -> list[Line]:
        if self._result is None:
            advice = layer_notes.how_to_compare(self.workspace.key("activations"))
            return [[("", " "), *line] for line in wrapped(advice, width - 2, 0)]
        chosen = {layer.name for layer in self._chosen.layers} if self._chosen else set()
        verdict = clipped(layer_notes.verdict(self._result), width)
        return [verdict, *self._errors.draw(width, height - 1, chosen)]

    def _draw_maps(self, width: int, height: int) -> list[Line]:
        if isinstance(self._difference, Difference):
            lines = self._difference.draw(width - 2, height)
        else:
            lines = list(wrapped([("muted", self._difference)], width - 2, 0))
        return [[("", " "), *line] for line in lines]

    def _show_chosen(self) -> None:
        node, result = self._chosen, self._result
        layer = node.output if node else None
        self._plot.redraw()
        self._notes.retitle((layer or node).name if node else "Layer")
        self._notes.show(layer_notes.about(node) if node else Rows(), 0)
        if self._mapped != (wanted := (id(result), layer and layer.name)):
            self._mapped = wanted
            self._tensors.request(lambda: _difference(result, layer), self._show_difference)

    def _show_difference(self, difference: Difference | str) -> None:
        self._difference = difference
        self._maps.redraw()

    def _plot_clicked(self, x: int, width: int) -> None:
        if (layer := self._errors.layer_at(x, width)) and (node := self._tree.named(layer.name)):
            self._go_to(node)

    @on(Pane.Moved, "#layers")
    def _layer_picked(self) -> None:
        self._show_chosen()
        if node := self._chosen:
            within = (each.origins for each in node.walk() if each.origins)
            self.select(Selection(next(within, ()), dispatch=node.dispatch, layer=node.name))

    @on(Pane.Chosen)
    def _row_chosen(self, event: Pane.Chosen) -> None:
        if (node := self._chosen) is None:
            return
        if node.output is None:
            launch = node.all_launches[self._notes.cursor if event.pane is self._notes else 0]
            self._open_dispatch(launch.index, launch.origins, has_run=launch.step is not None)
        elif node.dispatch is not None:
            self._open_dispatch(node.dispatch, node.origins, has_run=True)
        else:
            self.notify("No dispatch of this session is known to compute it.")

    def _open_dispatch(self, index: int, origins: Origins, *, has_run: bool) -> None:
        if has_run:
            self.workspace.submit(f"goto dispatch {index}")
        self.post_message(Select(Selection(origins, dispatch=index), "Dispatches"))

    def toggle_breakpoint(self, pane: Pane) -> None:
        if (node := self._chosen) and node.dispatch is not None and self._result:
            self.workspace.toggle_breakpoint(f"dispatch:{node.dispatch}")
        elif node and not self._result:
            self.workspace.toggle_breakpoint(f"layer:{node.name}")

    def action_fold(self) -> None:
        if node := self._chosen:
            visible = (each for each in (node, *node.ancestors()) if each in self._tree.items)
            module = next((each for each in visible if each.children), node)
            self._tree.set_open([module], is_open=not module.is_open)
            self._go_to(module)

    def action_fold_all(self) -> None:
        if node := self._chosen:
            is_all_open = all(each.is_open for each in self._tree.nodes if each.children)
            self._tree.set_open(self._tree.nodes, is_open=not is_all_open)
            if len(self._tree) == 1:
                self._tree.set_open(self._tree.items, is_open=True)
            self._go_to(next(it for it in (node, *node.ancestors()) if it in self._tree.items))

    def action_fault(self, direction: int) -> None:
        layers, here = self._layers, self._chosen.output if self._chosen else None
        start = layers.index(here) if here else 0
        onward = [*layers[start + 1 :], *layers[: start + 1]]
        if direction < 0:
            onward = [*reversed(layers[:start]), *reversed(layers[start:])]
        self._go_to_layer(next((layer for layer in onward if layer.status == "differs"), None))

    def action_worst(self) -> None:
        self._go_to_layer(
            max(self._layers, key=lambda it: it.own_relative_error or 0, default=None)
        )

    def _go_to_layer(self, layer: Layer | None) -> None:
        if layer and (node := self._tree.named(layer.name)):
            self._go_to(node)

    def action_activations(self) -> None:
        def answer(path: str) -> None:
            flag = "--against" if path == "onnxruntime" else "--activations"
            self.workspace.submit(f"compare {flag} {shlex.quote(path)}")

        self.workspace.session.require_live("compare")
        advice = "The .npz or .safetensors file of the framework's values, or `onnxruntime`."
        self.app.push_screen(Question("Compare with", advice, answer, complete=paths))


def _difference(result: LayersResult | None, layer: Layer | None) -> Difference | str:
    if result is None or layer is None or not layer.matched:
        return ""
    try:
        actual, expected = result.tensors(layer.name)
    except IrscopeError as error:
        return error.message
    return Difference(actual, expected, result.against, is_wrong=layer.status != "agrees")
