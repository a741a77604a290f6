"""Values: any input, result, binding or live buffer as a typed tensor."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.widgets import Static

from irscope.analysis.memory import Memory, memory
from irscope.analysis.wording import SourceText
from irscope.debugger.expressions.evaluate import evaluate, region_of
from irscope.debugger.expressions.placed import owners_note
from irscope.debugger.expressions.regions import Region
from irscope.debugger.expressions.syntax import parse
from irscope.debugger.program_state import ProgramState, Timeline
from irscope.debugger.session import Session
from irscope.debugger.source_runs import Wanted
from irscope.debugger.stops import Position
from irscope.support.errors import IrscopeError, UsageError
from irscope.support.text import format_bytes, printable
from irscope.triage.layers.results import SourceValue
from irscope.ui.keys import bindings
from irscope.ui.models.rows import Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line
from irscope.ui.models.tensor import Digest, HeatMap, TensorGrid
from irscope.ui.models.values import Candidate, candidate_table, candidates
from irscope.ui.panels.panel import Changed, Panel
from irscope.ui.widgets.boxes import Vertical
from irscope.ui.widgets.dialogs import Question
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

MAX_BYTES = 256 << 20


class _Shown(NamedTuple):
    type: str
    outcome: Digest | str
    """The elements, or why there are none to show."""
    notes: tuple[str, ...] = ()
    """What the user must know to trust them."""


class _NeedsRerun(Exception):
    """The bytes are not at hand, and the user has not asked to run the program again for them."""

    def __init__(self, position: Position) -> None:
        self.position = position


_Allow = Callable[[Position], None]
"""This is called before the program is run again to a position, and may raise `_NeedsRerun`."""


def _refuse(position: Position) -> None:
    raise _NeedsRerun(position)


def _asking_first(state: ProgramState, session: Session, allow: _Allow) -> ProgramState:
    """Return the same state, with no notes yet, in which nothing is run again unless allowed."""
    timeline, notes = state.timeline, list[str]()

    def read(source: str, offset: int, length: int, position: Position) -> bytes:
        is_memory = source.startswith("buffer#")
        if session.can_run_again and is_memory and not session.recording.is_paused_at(position):
            allow(position)
            notes.append(f"Read at {position}, from running again.")
        return timeline.read(source, offset, length, position)

    def find_value(wanted: Wanted) -> SourceValue:
        assert timeline.find_value
        allow(state.position)
        return timeline.find_value(wanted)

    asking = Timeline(timeline.capture, read, find_value if timeline.find_value else None)
    return replace(state, timeline=asking, notes=notes)


class Values(Panel[Memory]):
    BINDINGS = bindings("Values")
    ENTER = {"tensors": "read", "elements": "read"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._memory: Memory | None = None
        self._table = candidate_table()
        self._list = Pane(
            "Tensors", self._table, id="tensors", empty=lambda: self.why_empty("tensors")
        )
        self._summary = Drawing(self._draw_summary, id="summary")
        self._note = Static(id="note", markup=False)
        self._elements = Pane("Elements", id="elements", marks_cursor=False)
        self._lists, self._reads = Loader(self), Loader(self)
        self._digest: Digest | None = None
        self._expression = ""
        self._heat = False

    def compose(self) -> ComposeResult:
        yield self._list
        yield Vertical(self._elements, self._note, self._summary, id="tensor")

    def read(self) -> Memory:
        return self.workspace.analysis(memory)

    def fill(self, data: Memory) -> None:
        self._memory = data

    def show_state(self) -> None:
        state, known = self.workspace.state, self._memory

        def show(found: list[Candidate]) -> None:
            before = self._table.at(self._list.cursor)
            order, self._table = self._table.sorted_title, candidate_table(found)
            self._table.sort_by_title(order)
            self._list.retitle("Tensors", str(state.position) if state else "")
            kept = self._table.find(
                lambda it: before is not None and it.expression == before.expression
            )
            at_dispatch = state is not None and state.dispatch is not None
            has_run = state is not None and state.position.done
            has_returned = state is not None and not state.vm.frames
            was_input = before is not None and before.expression.startswith("input")
            is_stale = (at_dispatch and before and before.is_kept) or (has_returned and was_input)
            if kept is None or has_run or is_stale:
                self._expression = ""
            written = self._table.find(lambda it: has_run and it.remark == "written")
            self._list.show(self._table, kept if self._expression else written or 0)
            self._follow_buffer(self.workspace.selection)
            self._look(self._expression)

        def find() -> list[Candidate]:
            if state is None or known is None:
                return []
            return list(candidates(state, known, self.workspace.analysis(SourceText)))

        self._lists.request(find, show)

    def follow(self, selection: Selection) -> None:
        if self._follow_buffer(selection):
            self._look("")

    def obstacle(self, action: str) -> str | None:
        if action == "expression":
            return None if self.workspace.state else self.why_empty("tensors")
        if action == "heat" and self._digest is None and len(self._table):
            return self._elements.why_empty or None
        return self.obstacle_if_empty()

    def enter_hint(self, pane: Pane) -> str:
        if self._digest:
            return "elements" if pane is self._list else ""
        return super().enter_hint(pane)

    def _follow_buffer(self, selection: Selection) -> bool:
        if selection is self.workspace.arrival:
            return False
        state, row = self.workspace.state, None
        if state and state.position.dispatch == selection.dispatch:
            row = self._table.find(lambda it: it.expression == f"binding{selection.binding}")
        if row is None:
            row = selection.best_row(self._table, self._list.cursor)
        if row is None and selection.buffer is not None:
            row = self._table.find(lambda it: it.buffer == selection.buffer)
        if row is None or row == self._list.cursor:
            return False
        self._list.go_to(row)
        self._expression = ""
        return True

    def _region(self, expression: str, allow: _Allow) -> tuple[Region, ProgramState]:
        """Return an expression's tensor, and a state in which to read its elements."""
        if (state := self.workspace.state) is None:
            raise UsageError("the program has not begun to run")
        state = _asking_first(state, self.workspace.session, allow)
        value = evaluate(parse(expression), state)
        if isinstance(value, int | float):
            value = Region.of_array(expression, np.asarray(value))
        return region_of(value, state), state

    def _read(self, expression: str, *, may_rerun: bool, is_raw: bool) -> _Shown:
        session, key = self.workspace.session, self.workspace.key
        type = ""

        def allow(position: Position) -> None:
            if not (may_rerun or position == self.workspace.rerun_to):
                raise _NeedsRerun(position)

        try:
            region, state = self._region(expression, allow)
            type = region.type
            if region.absence:
                return _Shown(type, f"{region.absence}.")
            if region.span > MAX_BYTES:
                advice = f"is too much to show. Press {key('slice')} to slice it."
                return _Shown(type, f"{format_bytes(region.span)} {advice}")
            digest = Digest.of(region.load(state.read))
            if owners := owners_note(region, state):
                state.notes.append(owners)
        except _NeedsRerun as needed:
            is_here = needed.position == session.position
            why = "" if is_here else "Its bytes may hold another tensor now. "
            advice = f"run the program again to {'here' if is_here else needed.position}"
            return _Shown(type, f"{why}Press {key('choose')} to {advice} and read it.")
        except IrscopeError as error:
            return _Shown("", str(error))
        if is_raw and region.data is None:
            state.notes.append(f"These are bytes; {key('retype')} gives them a type.")
        return _Shown(type, digest, tuple(dict.fromkeys(state.notes)))

    def _look(self, expression: str, *, may_rerun: bool = False) -> None:
        """Show an expression, or without one the tensor at the cursor."""
        candidate = self._table.at(self._list.cursor)
        expression = self._expression = expression or (candidate.expression if candidate else "")
        if may_rerun:
            self.workspace.rerun_to = self.workspace.session.position
        is_untyped = candidate is not None and not candidate.type
        is_raw = is_untyped and expression.startswith("b") and " as " not in expression
        read = partial(self._read, expression, may_rerun=may_rerun, is_raw=is_raw)
        title = candidate.title if candidate and expression == candidate.expression else expression
        if may_rerun and expression:
            self._show(title, _Shown("", "Running the program again…"))
        self._reads.request(
            read if expression else lambda: _Shown("", ""), lambda it: self._show(title, it)
        )

    def _show(self, title: str, shown: _Shown) -> None:
        outcome = shown.outcome
        self._digest = None if isinstance(outcome, str) else outcome
        self._elements.empty = outcome if isinstance(outcome, str) else "It has no elements."
        self._elements.retitle(title or "Elements", shown.type)
        self._note.update(printable(" ".join(shown.notes)))
        self._note.display = bool(shown.notes)
        self._show_elements()

    def _show_elements(self) -> None:
        view = HeatMap if self._heat else TensorGrid
        self._elements.show(view(self._digest) if self._digest else Rows(), 0)
        self._summary.display = self._digest is not None
        self._summary.redraw()
        self.app.post_message(Changed())

    def _draw_summary(self, width: int, height: int) -> list[Line]:
        return self._digest.summary(width, height) if self._digest else []

    @on(Pane.Moved, "#tensors")
    def _tensor_picked(self) -> None:
        self._look("")
        if candidate := self._table.at(self._list.cursor):
            self.select(Selection(candidate.origins, buffer=candidate.buffer))

    @on(Pane.Chosen)
    def _tensor_chosen(self) -> None:
        if self._digest:
            self._elements.focus()
        else:
            self._look(self._expression, may_rerun=True)

    def _edit(self, advice: str, text: str) -> None:
        def answer(expression: str) -> None:
            with suppress(_NeedsRerun):
                self._region(expression, _refuse)
            self._look(expression, may_rerun=True)

        def complete(text: str) -> list[str]:
            lines = self.workspace.console.complete(f"print {text}")
            return [line.removeprefix("print ") for line in lines]

        self.app.push_screen(Question("Show", advice, answer, text, complete))

    def action_expression(self) -> None:
        self._edit('Such as %188, layer:NAME or abs(%188 - @acts.npz["fc"]). Tab completes.', "")

    def action_slice(self) -> None:
        whole = f"({self._expression})" if " " in self._expression else self._expression
        self._edit(
            "Indices and ranges, as in [0, :, 8:16]; any tensor expression will do.", f"{whole}["
        )

    def action_retype(self) -> None:
        untyped = re.sub(r" as \S+$", "", self._expression)
        self._edit("A type such as 2x4xf32, ?x8xbf16 or f8E4M3FN.", f"{untyped} as ")

    def action_heat(self) -> None:
        self._heat = not self._heat
        self._show_elements()

    def action_save(self) -> None:
        def answer(path: str) -> None:
            self.workspace.submit(f'save {self._expression} "{path}"')

        if candidate := self._table.at(self._list.cursor):
            name = re.sub(r"\W", "", candidate.name)
            self.app.push_screen(Question("Save as", "A NumPy file.", answer, f"{name}.npy"))
