"""Reading lines, running them against a session, and passing on what they say."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from irscope.capture.reader import Capture
from irscope.console import describe
from irscope.console.commands import COMMANDS, IN_KERNEL, command, find_command, last_word
from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.session import Session
from irscope.debugger.stops import Hit
from irscope.driver.pasting import tool_of
from irscope.support.bugs import as_user_error
from irscope.support.errors import IrscopeError, UsageError
from irscope.support.text import printable
from irscope.triage.builds.report import BuildsResult
from irscope.triage.builds.results import Builds
from irscope.triage.layers.results import LayersResult
from irscope.triage.profiling.report import ProfileResult

Style = Literal["text", "note", "error"]

MAX_USAGE_LENGTH = 30
"""In the list of commands, a longer usage has a line of its own."""
_MAX_SCRIPT_DEPTH = 20
_MAX_UNPOLLED_LINES = 10_000

EXPRESSION_HELP = """\
size, shape[1]       an argument of the import about to be called (see `info args`)
%i3, %i12:13, %r2    registers; `%i3 as f32` reads the bits as another type
global.i8, global.r0 globals
step, call, depth, function, pc, op, callee
buffer#3, fence#7    objects; a buffer's indices are bytes; `fence#7.state == pending`
buffer#3 as 2x4xf32  typed contents; `as f32` or `as ?x4xf32` takes as many as fit
input0, result0      tensors, as are buffer views and, at a dispatch, binding0, binding1, ...
call2.result0        those of another call than the cursor's
%188, %7#1, @cache   a value as the source spells it, also one that was fused; %"r2" is no register
layer:model.norm     what a layer returns; buffer#3.tensor2 is a tensor by its place
%12, shared0         in a kernel, its values and buffers; also thread, active, workgroup, place
@x.npy               a file; @acts.npz["name"] and @model.safetensors["name"] are one of several
T[0, 2:6], T[T > 9]  NumPy's indexing; T.shape .size .min .max .mean .nans .infs
abs(T - U) > 1e-3    operators work on each element, and broadcast as in NumPy; so do
                     abs sqrt exp log tanh sin cos sign round floor ceil isnan isinf isfinite
                     maximum minimum where isclose, and the conversions f16 bf16 f32 f64 i32 i64
max(T, axis=1)       max min argmax argmin sum mean std norm any all count_nonzero
allclose(T, U)       also cosine(T, U), matmul(T, U), argwhere(T), sort(T),
                     reshape(T, 2, -1), reshape(T, U.shape) and transpose(T, 0, 2, 1)
4GiB, 0x40, 1e-3     numbers, with the units B KiB MiB GiB TiB KB MB GB TB; "text"; null
Operators are C's, except that comparisons bind loosest but for && and ||; also ** and or not."""


class Line(NamedTuple):
    text: str
    """One line, safe to show."""
    style: Style = "text"


class Update(NamedTuple):
    changed: bool
    """The capture has grown, or the session may have moved."""
    lines: list[Line]


class Console:
    """`execute` blocks. A screen uses `submit` and `poll` instead, which never do."""

    def __init__(self, session: Session, write: Callable[[Line], None] | None = None) -> None:
        self.session = session
        self.history: list[str] = []
        self.displays: list[str] = []
        self.quit_requested = False
        self.last_ir: str | None = None
        """The IR at the previous stop in the compiler, to show what a rewrite changed."""
        self.reduced: dict[str, Path] = {}
        """For each file, by its name, the program that `reduce` last made of it."""
        self._profile: tuple[Capture, ProfileResult] | None = None
        self._layers: tuple[Capture, LayersResult] | None = None
        self._unpolled: deque[Line] = deque(maxlen=_MAX_UNPOLLED_LINES)
        self._write = write or self._unpolled.append
        self._repeated = ""
        self._script_depth = 0
        self._queue: deque[str] = deque()
        self._queue_lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._done_count = 0
        self._polled: object = None
        session.on_note = lambda text: self.say(text, "note")
        session.on_hit = self._log_hit

    @property
    def layers(self) -> LayersResult | None:
        """The latest comparison with a framework's values, until the program is compiled again."""
        capture, result = self._layers or (None, None)
        return result if capture is self.session.capture else None

    @property
    def profile(self) -> ProfileResult | None:
        """The latest profile, until the program is compiled again."""
        capture, result = self._profile or (None, None)
        return result if capture is self.session.capture else None

    @property
    def builds(self) -> Builds | None:
        """The latest profile's comparison with another side, if it had one."""
        return self.profile.builds if isinstance(self.profile, BuildsResult) else None

    def keep_profile(self, result: ProfileResult) -> None:
        self._profile = self.session.capture, result

    def keep_layers(self, result: LayersResult) -> None:
        self._layers = self.session.capture, result

    def say(self, text: str, style: Style = "text") -> None:
        for line in text.split("\n"):
            self._write(Line(printable(line), style))

    def execute(self, line: str) -> None:
        """Do a command, or raise an `IrscopeError` if it cannot be done."""
        if tool_of(line):
            line = f"open {line}"
        if not (match := re.match(r"([^\s/#]+)\s*(.*)", line.strip() or self._repeated, re.DOTALL)):
            return
        found, argument = find_command(match[1]), match[2]
        if found.needs_argument and not argument:
            raise UsageError(f"usage: {found.usage}", hint=found.help.split("\n")[0])
        if argument and " " not in found.usage:
            raise UsageError(f"{found.usage} takes no argument")
        self._repeated = match[0] if found.repeats else ""
        action = IN_KERNEL.get(found.name, found.action) if self.session.kernel else found.action
        for text in action(self, argument):
            self.say(text)

    def attempt(self, line: str) -> IrscopeError | None:
        """Do a command. If it fails, show the error and return it."""
        try:
            self.execute(line)
        except Exception as raised:
            error = as_user_error(raised)
            self.say(f"error: {error}", "error")
            return error
        return None

    def run_script(self, path: Path) -> None:
        self.session.saver.protect(path)
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise UsageError(f"cannot read the script {path}: {error.strerror}") from error
        if self._script_depth >= _MAX_SCRIPT_DEPTH:
            raise UsageError(f"scripts nest more than {_MAX_SCRIPT_DEPTH} deep")
        self._script_depth += 1
        try:
            for number, line in enumerate(lines, start=1):
                if line.strip() and not self.quit_requested:
                    self._execute_from(path, number, line)
        finally:
            self._script_depth -= 1

    def complete(self, line: str) -> list[str]:
        """Return the whole lines that `line` could become."""
        word, space, _ = line.lstrip().partition(" ")
        if not space:
            return sorted(name for name in COMMANDS if name.startswith(word))
        with suppress(IrscopeError):
            words = find_command(word).choices(self, line)
            return [line.removesuffix(last_word(line)) + printable(each) for each in words]
        return []

    @property
    def busy(self) -> bool:
        return self._worker is not None

    def begin(self) -> None:
        """Open the file; if breakpoints were given, also run to the first."""
        self._enqueue("run" if self.session.breakpoints.enabled() else "start")

    def submit(self, line: str) -> None:
        """Queue a line. Another thread does the lines in order."""
        if line.strip() and self.history[-1:] != [line]:
            self.history.append(line)
        self._enqueue(line)

    def poll(self) -> Update:
        lines = [self._unpolled.popleft() for _ in range(len(self._unpolled))]
        written = None
        with suppress(IrscopeError):
            written = self.session.capture.query("PRAGMA data_version")
        now = (written, self._done_count, self.busy, self.session.generation, self.session.stop)
        changed, self._polled = now != self._polled, now
        return Update(changed, lines)

    def _execute_from(self, path: Path, number: int, line: str) -> None:
        try:
            self.execute(line)
        except UsageError as error:
            if self._script_depth == 1:
                error.message = f"{path}:{number}: {error.message}"
            raise

    def _enqueue(self, line: str) -> None:
        with self._queue_lock:
            self._queue.append(line)
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, name="console", daemon=True)
                self._worker.start()

    def _work(self) -> None:
        while True:
            with self._queue_lock:
                if not self._queue:
                    self._worker = None
                    return
                line = self._queue.popleft()
            self.attempt(line)
            self._done_count += 1

    def _log_hit(self, point: Breakpoint, hit: Hit) -> bool:
        if point.log_only:
            stop = self.session.stop
            inside = stop.pass_stop if stop else None
            where = [f"pass {inside.name}"] if inside else describe.place(self.session.state())
            if kernel := self.session.kernel:
                where = describe.kernel_place(self.session.capture, kernel.state())
            parts = (next(iter(where), ""), hit.detail)
            self.say(f"[{point.number}] {': '.join(filter(None, parts))}")
        return True


@command("help [COMMAND]", "h", "?", complete=lambda _: [*COMMANDS, "expressions"])
def show_help(console: Console, word: str) -> Iterator[str]:
    """List the commands, or explain one. `help expressions` explains those."""
    if word.startswith("expr"):
        yield EXPRESSION_HELP
    elif word:
        found = find_command(word)
        yield found.usage + (f"   (also {', '.join(found.aliases)})" if found.aliases else "")
        yield found.help
    else:
        for each in COMMANDS.values():
            usage = each.usage
            if len(usage) > MAX_USAGE_LENGTH:
                yield usage
                usage = ""
            yield f"{usage:{MAX_USAGE_LENGTH}}  {each.help.splitlines()[0]}"


@command("source FILE")
def source(console: Console, path: str) -> list[str]:
    """Run the commands in a file, one a line, until one fails. `#` begins a comment."""
    console.run_script(Path(path).expanduser())
    return []


@command("quit", "q", "exit")
def leave(console: Console, _: str) -> list[str]:
    """Leave the debugger."""
    console.quit_requested = True
    return []
