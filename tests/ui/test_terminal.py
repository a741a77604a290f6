"""The real program in a pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager

import pyte

from tests.support import ROOT
from tests.ui.driver import AT_ONCE, using

CAPTURE = ROOT / "tests/ui/mlp.irscope.xz"
WIDTH, HEIGHT = 140, 40


class Terminal:
    def __init__(self, end):
        self._end = end
        self._cells = pyte.Screen(WIDTH, HEIGHT)
        self._stream = pyte.ByteStream(self._cells)

    def type(self, keys):
        os.write(self._end, keys.encode())

    def wait_for(self, wanted):
        deadline = time.monotonic() + 30
        while self.screen != wanted and time.monotonic() < deadline:
            if select.select([self._end], [], [], 1)[0]:
                self._stream.feed(os.read(self._end, 1 << 20))
        assert self.screen == wanted

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self._cells.display)


def headless():
    """It shows at once what the terminal shows when the cursor has rested."""
    return using(CAPTURE, (WIDTH, HEIGHT), rest_seconds=AT_ONCE)


@contextmanager
def in_a_terminal(config_home):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", HEIGHT, WIDTH, 0, 0))
    environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
    process = subprocess.Popen(
        [sys.executable, "-m", "irscope", CAPTURE],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment | {"TERM": "xterm-256color", "XDG_CONFIG_HOME": str(config_home)},
    )
    os.close(theirs)
    try:
        yield Terminal(ours)
    finally:
        process.terminate()
        os.close(ours)
        process.wait()


def test_the_terminal_shows_what_the_headless_app_does(tmp_path):
    with headless() as user, in_a_terminal(tmp_path) as terminal:
        terminal.wait_for(user.screen)
        for keys in ("jjd", "2ss", "c", *"3j45", "jz", "z>", "?", "q1", "?q?q", "T6", ":goto 5\r"):
            user.press(*("enter" if key == "\r" else key for key in keys))
            terminal.type(keys)
            terminal.wait_for(user.screen)


def test_keys_typed_before_the_first_screen_are_all_done(tmp_path):
    keys = "jjd2jj3j4j5j6j"
    with headless() as user, in_a_terminal(tmp_path) as terminal:
        terminal.type(keys)
        user.press(*keys)
        terminal.wait_for(user.screen)
