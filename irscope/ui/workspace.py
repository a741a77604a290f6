"""What all panels share: the session, its console, the selection and the slower analyses."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar, cast

from irscope.analysis.calls import start_up_of
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, FunctionCall, Instruction
from irscope.console import Console
from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.kernels.state import KernelState
from irscope.debugger.program_state import ProgramState
from irscope.debugger.stops import Position, Stop
from irscope.support.errors import IrscopeError
from irscope.support.origin import Origins
from irscope.ui.keys import ACTIONS, Keymap, key_labels
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, Span, joined
from irscope.ui.trail import Trail

Result = TypeVar("Result")

_LOG_LINES = 5000
_ANSWER_LINES = 3
_PLACE_LINES = 8
_MOVES = (
    *("continue", "step", "next", "reverse", "finish", "run", "goto", "until", "enter", "thread"),
    *("frame", "reload", "tile", "skip", "unskip"),
)
"""Commands that answer with a place, which the panels show better."""
_ENDS = """SELECT (SELECT max("index") FROM snapshots), (SELECT max(id) FROM instructions),
    (SELECT max(step) FROM calls), (SELECT max("index") FROM dispatches)"""


class Extent(NamedTuple):
    """How much the capture has to tell. A panel reads again when a part that it shows changes."""

    passes: Hashable
    code: Hashable
    calls: Hashable
    profile: object
    steps: Hashable
    layers: object
    """The comparison with a framework's values, which lies beside the capture."""
    builds: object


class Workspace:
    def __init__(
        self, console: Console, keymap: Keymap, wake: Callable[[], None], trail: Trail
    ) -> None:
        """Share a console. `wake` is called when there will soon be something to `poll` for."""
        self.trail = trail
        self.console, self.session = console, console.session
        self.session.take_every_pass()  # The first panel shows them as they come.
        self.keymap, self._wake = keymap, wake
        self.log: deque[Line] = deque(maxlen=_LOG_LINES)
        self._said: list[Span] = []
        """By the console, since the user's latest command."""
        self.selection = self.arrival = Selection()
        """`arrival` is what the latest stop selected."""
        self.state: ProgramState | None = None
        """Where the cursor is; None until the program has begun."""
        self.kernel: KernelState | None = None
        """Where the cursor is within a kernel, if one has been entered."""
        self.call: FunctionCall | None = None
        """Once the user has picked a call, the panels show only it. It follows the cursor."""
        self.extent: Extent | None = None
        self.news = 0
        """How many polls have found something new. Rows look the same until the next that does."""
        self.program = self.capture.program
        self.is_opening = True
        """Until a poll finds that the command which opens the file is over."""
        self.source_changed = False
        self.rerun_to: Position | None = None
        """The one position to which the user has asked to run again, to read tensors there."""
        self.break_sites: dict[int, Breakpoint] = {}
        """By the id of an instruction."""
        self.shows_console = False
        """From when the user types a command, or one has much to say, until they move on."""
        self._command = ""
        self._has_passes = False
        self._typed_ahead: deque[str] = deque()
        self._break_key: Hashable = None
        self._kept: Selection | None = None
        self._stop: tuple[int, Stop | None, int] | None = None
        self._analyses: dict[Callable[[Capture], Any], tuple[Hashable, Any]] = {}
        self._locks: dict[Callable[[Capture], Any], threading.Lock] = {}

    @property
    def capture(self) -> Capture:
        return self.session.capture

    @property
    def answer(self) -> Line:
        """Return the start of the console's reply: an error, else its text, else a note."""
        for wanted in ("error", "text", "note"):
            texts = (text for style, text in self._said if style == wanted)
            if lines := [[(wanted, text.strip())] for text in islice(texts, _ANSWER_LINES)]:
                return joined(lines, ("faint", " · "))
        return ()

    def key(self, action: str) -> str:
        return key_labels(ACTIONS[action], self.keymap)[0]

    def submit(self, command: str) -> None:
        """Queue a command. They run one at a time, so that each is shown with its own answer."""
        self._typed_ahead.append(command)
        self._wake()

    def interrupt(self) -> None:
        self._typed_ahead.clear()
        self.session.interrupt()

    @property
    def busy(self) -> bool:
        return self.console.busy or bool(self._typed_ahead)

    @property
    def doing(self) -> str:
        """Return the user's command, until it is over."""
        return self._command if self.console.busy else ""

    def _begin(self, command: str) -> None:
        if command:
            self.log.append([("accent", "› "), ("strong", command)])
        self._said.clear()
        self._command = command.strip().partition(" ")[0]
        self.console.submit(command)

    def say(self, text: str, style: Literal["note", "error"]) -> None:
        self._said.clear()
        self.console.say(text, style)
        self._wake()

    def watch_source(self) -> bool:
        """Reload an edited file unless that would lose a place in a run; say if anything is new."""
        session, stop, was_changed = self.session, self.session.stop, self.source_changed
        self.source_changed = session.source_changed()
        is_unstarted = stop is not None and not stop.pass_stop and not session.last_step
        if self.source_changed and is_unstarted and not self.busy:
            self.submit("reload")
        return self.source_changed != was_changed

    def travel(self, to: Position, selection: Selection) -> None:
        """Go to a position for the sake of `selection`, which arriving is not to replace."""
        if to == self.session.position and not (self.busy or self.kernel):
            return
        self._kept = selection
        if to.dispatch is None:
            self.submit(f"goto {to.step}")
        else:
            self.submit(f"goto {'after ' if to.done else ''}dispatch {to.dispatch}")

    def poll(self) -> bool:
        """Catch up with the session, and say whether there is anything new to draw."""
        was_idle = not self.console.busy
        is_news = self._hear()
        if is_news:
            self.news += 1
        self.is_opening &= not was_idle
        if was_idle and self._typed_ahead:
            self._begin(self._typed_ahead.popleft())
        return is_news

    def _hear(self) -> bool:
        update = self.console.poll()
        for text, style in update.lines:
            self.log.append([(style, text)])
            if style != "text" or self.console.history:
                self._said.append((style, text))
        self.shows_console |= self._has_more_to_say(update.lines)
        if not (update.changed or update.lines):
            return False
        try:
            self._catch_up()
        except IrscopeError as error:
            # Compiling again closes the capture, and a later poll will find the new one.
            if not self.console.busy:
                self.log.append([("error", error.message)])
                self._said.append(("error", error.message))
        return True

    def _has_more_to_say(self, news: Sequence[object]) -> bool:
        """Return whether the command line, which repeats the start of an answer, is too little."""
        if not (news and self._command):
            return False
        if self._command.startswith(_MOVES):
            return bool(self.console.displays) or len(self._said) > _PLACE_LINES
        return len(self._said) > 1

    def _catch_up(self) -> None:
        session, capture = self.session, self.capture
        snapshots, instructions, call, dispatches = capture.query(_ENDS)[0]
        edge, steps = session.recording.stop, capture.step_count
        has_ended = edge is not None and edge.is_final
        pause = edge.pass_stop if edge and not self.console.busy else None
        within = edge.position.order[1:] if edge and edge.position else None
        earlier, self._has_passes = self.extent, snapshots is not None
        self.extent = Extent(
            passes=(capture, snapshots, edge is None, pause),
            code=(capture, instructions),
            calls=(session.generation, call, call == steps - 1, dispatches, within, has_ended),
            profile=self.console.profile,
            steps=(session.generation, steps, edge),
            layers=self.console.layers,
            builds=self.console.builds,
        )
        if self.extent != earlier or edge is None:
            self.program = capture.program
        self.source_changed &= session.source_changed()
        self._locate_breakpoints(self.extent.code)
        stop = (session.generation, session.stop, session.frame)
        kernel = self.kernel
        if not self.console.busy:
            self.kernel = session.kernel.state() if session.kernel else None
        is_elsewhere = stop != self._stop or kernel is not self.kernel
        if is_elsewhere and session.stop and not self.console.busy:
            is_new_run = self._stop is None or self._stop[0] != session.generation
            self._stop = stop
            self._arrive(is_new_run)
        elif self._stop and self._stop[0] != session.generation:
            self.state = None

    def analysis(self, analyse: Callable[[Capture], Result]) -> Result:
        """Return an analysis, made once for each state of the capture. Call it off-thread."""
        with self._locks.setdefault(analyse, threading.Lock()):
            extent = self.extent
            if analyse not in self._analyses or self._analyses[analyse][0] != extent:
                self._analyses[analyse] = extent, analyse(self.capture)
            result: Result = self._analyses[analyse][1]
            return result

    def analysis_of_call(self, analyse: Callable[[Capture, FunctionCall | None], Result]) -> Result:
        """Return an analysis of the call that is picked, or else of the whole run."""
        call = self.call
        return analyse(self.capture, call) if call else self.analysis(cast(Any, analyse))

    @property
    def is_unparsed(self) -> bool:
        """Return whether the file failed before it was IR, so that only its text can be shown."""
        return self.session.failure is not None and not self._has_passes

    def dispatch_of(self, selection: Selection) -> Dispatch | None:
        index = selection.dispatch
        return None if index is None else self.capture.get(Dispatch, index)

    def step_of(self, selection: Selection) -> int | None:
        """Return when it happened. A dispatch may be recorded at start-up, and run in any call."""
        dispatch = self.dispatch_of(selection)
        return dispatch.ran_at if dispatch else selection.step

    def show_call_of(self, selection: Selection) -> None:
        """If the panels show only one call, make it the one in which the selection happened."""
        step = self.step_of(selection)
        if self.call and step is not None and not self.call.holds(step):
            self.call = self._call_at(step)

    def _call_at(self, step: int) -> FunctionCall | None:
        call = self.capture.function_call(self.capture.call_at(step))
        return start_up_of(call) if call and step < call.first_step else call

    @property
    def scope(self) -> str:
        """Return the call that is picked, in words for a title."""
        if self.call is None:
            return ""
        return f"call {self.call.index}" if self.call.index else "start-up"

    @property
    def instruction(self) -> Instruction | None:
        """Return the instruction that is about to run in the chosen frame."""
        return self.state.instruction if self.state else None

    @property
    def running_origins(self) -> Origins:
        dispatch = self.state.dispatch if self.state else None
        if self.kernel and (dispatch is None or self.kernel.is_made_up):
            return self.kernel.origins
        if dispatch:
            own = self.kernel.origins if self.kernel else ()
            return own if own and not set(own).isdisjoint(dispatch.origins) else dispatch.origins
        return self.instruction.origins[:1] if self.instruction else ()

    def _arrive(self, is_new_run: bool) -> None:
        """Select whatever the program has stopped at. At its start and its end, nothing is."""
        own = self.selection if self.selection is not self.arrival else None
        if is_new_run:
            self.trail.forget()
            own = Selection(own.origins) if own and own.origins else None
        session, stop = self.session, self.session.stop
        self.state = session.state() if stop and stop.position else None
        if self.call:
            self.call = self._call_at(session.cursor)
        origins = self.running_origins
        if stop and stop.failure and not self.kernel:
            origins = stop.failure.origins or origins
        elif stop and stop.pass_stop:
            origins = stop.pass_stop.origins
        elif not (session.cursor or self.kernel):
            origins = ()
        step = session.cursor if self.state else None
        self.arrival = Selection(origins, step, dispatch=session.position.dispatch)
        is_nowhere = not origins and stop and (stop.reason == "finished" or is_new_run)
        kept = self._kept or (own if own and own.origins and is_nowhere else None)
        self.selection, self._kept = kept or self.arrival, None

    def _locate_breakpoints(self, code: Hashable) -> None:
        points, capture = list(self.session.breakpoints), self.capture
        key = (code, *(point.number for point in points))
        if key != self._break_key:
            self._break_key = key
            self.break_sites = {id: p for p in points for id in p.instruction_ids(capture)}

    def toggle_breakpoint(self, spec: str, existing: Breakpoint | None = None) -> None:
        existing = existing or next((p for p in self.session.breakpoints if p.place == spec), None)
        self.submit(f"delete {existing.number}" if existing else f"break {spec}")
