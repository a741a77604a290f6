"""Starting the screen."""

import io
from collections.abc import Iterable

from rich.console import Console as RichConsole

from irscope.console import Console
from irscope.debugger.session import Session
from irscope.ui.app import IrscopeApp
from irscope.ui.settings import load_settings


def run(session: Session, commands: Iterable[str] = ()) -> None:
    """Show the session until the user quits. The commands are done once the file is open."""
    app = IrscopeApp(Console(session), load_settings())
    for command in commands:
        app.workspace.submit(command)
    # Textual would print a traceback; the command line has a better way to report a bug.
    app.error_console = RichConsole(file=(traceback := io.StringIO()))
    try:
        app.run()
    finally:
        session.interrupt()
    if app.return_code:
        crash = RuntimeError("the screen stopped")
        crash.add_note(traceback.getvalue())
        raise crash
