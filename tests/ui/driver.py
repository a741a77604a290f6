"""Drives the app as a person would, and reads what is on the screen."""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

from textual import events
from textual.binding import Binding
from textual.color import Color
from textual.renderables.background_screen import BackgroundScreen
from textual.strip import Strip

from irscope.console import Console
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.ui.app import IrscopeApp
from irscope.ui.keys import textual_keys
from irscope.ui.panels import op_history
from irscope.ui.widgets.frame_hold import FrameHold
from irscope.ui.widgets.loader import Loader

AT_ONCE = 0.001


class User:
    """Each action returns once the screen has settled, unless it is told not to wait."""

    def __init__(self, pilot, run):
        self.pilot, self.app, self._run = pilot, pilot.app, run
        self.session = self.app.workspace.session

    def wait_until(self, condition):
        async def wait():
            async with asyncio.timeout(60):
                while not condition():
                    await self.pilot.pause(0.01)
                    assert not self.app.return_code, "the app crashed"

        self._run(wait())

    def settle(self):
        async def round():
            was_busy = self._is_busy()
            self.app.poll()
            self.app.frame.analyse()
            await self.pilot.pause(0)
            return was_busy or self._is_busy()

        calm_rounds = 0
        while calm_rounds < 2:
            self.wait_until(lambda: not self._is_busy())
            calm_rounds = 0 if self._run(round()) else calm_rounds + 1
        assert not self.app.return_code, "the app crashed"
        said = (text for line in self.app.workspace.log for _, text in line)
        assert "internal error" not in (shown := "\n".join([*said, self.screen])), shown

    def _is_busy(self):
        groups = [worker.group for worker in self.app.workers]
        is_drawing = bool(Loader.at_work) or FrameHold.current is not None
        return self.app.workspace.busy or is_drawing or groups != ["watch"] or self._has_more_due()

    def _has_more_due(self):
        """A message is still on its way, or a timer that was set for `AT_ONCE` has not fired."""
        nodes = [self.app, *self.app.screen.walk_children(with_self=True)]
        tasks = (t._task for node in nodes for t in node._timers if t._interval == AT_ONCE)
        is_due = any(task and not task.done() for task in tasks)
        return is_due or any(node.message_queue_size for node in nodes)

    def send(self, event):
        async def send():
            self.app.post_message(event)
            await self.pilot.pause(0)

        self._run(send())

    def press(self, *keys, wait=True):
        for key in keys:
            self.send(_key_event(key))
            if wait:
                self.settle()

    def type(self, text):
        self.send(events.Paste(text))
        self.settle()

    def enter(self, text):
        """Type into the input that has the focus, and press Enter."""
        self.type(text)
        self.press("enter")

    def command(self, line):
        self.press(":")
        self.enter(line)
        self.press("escape")

    def click(self, text, times=1):
        """On the first place where the screen shows `text`."""
        y, line = next((y, line) for y, line in enumerate(self.screen.split("\n")) if text in line)
        self._run(self.pilot.click(offset=(line.index(text), y), times=times))
        self.settle()

    def resize(self, width, height):
        self._run(self.pilot.resize_terminal(width, height))
        self.settle()

    @property
    def strips(self):
        async def render():
            console, (width, height) = self.app.console, self.app.size
            untinted = BackgroundScreen(self.app.screen, Color(0, 0, 0, 0))
            lines = console.render_lines(untinted, console.options.update_dimensions(width, height))
            return [Strip(line) for line in lines]

        return self._run(render())

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def panel(self):
        return self.app.frame.panel

    def pane(self, id):
        return self.app.screen.query_one(f"#{id}")

    def row(self, id):
        """The text under a pane's cursor."""
        pane = self.pane(id)
        return pane.rows.text(pane.cursor)

    def text(self, id):
        """All of a pane's rows, in view or not."""
        rows = self.pane(id).rows
        return "\n".join(map(rows.text, range(len(rows))))

    def find(self, query):
        self.press("/")
        self.enter(query)


def _key_event(key):
    if len(key) > 1:
        return events.Key(key, None)
    (named,) = Binding.make_bindings([Binding(textual_keys(key) or "space", "")])
    return events.Key(named.key, key)


@contextmanager
def using(file, size=(80, 24), settings=None, *, wait=True, rest_seconds=3600, **options):
    with (
        Session(file, Options(**options)) as session,
        driving(session, size, settings, wait=wait, rest_seconds=rest_seconds) as user,
    ):
        yield user


@contextmanager
def driving(session, size, settings=None, *, commands=(), wait=True, rest_seconds=3600):
    """What comes only once the cursor has rested would make a screen depend on the clock."""
    resting = patch.object(op_history, "REST_SECONDS", rest_seconds)
    with resting, asyncio.Runner() as runner:
        app = IrscopeApp(Console(session), settings)
        for command in commands:
            app.workspace.submit(command)
        running = app.run_test(size=size, notifications=True)
        user = User(runner.run(running.__aenter__()), runner.run)
        try:
            if wait:
                user.settle()
            yield user
        finally:
            session.interrupt()
            runner.run(running.__aexit__(None, None, None))
