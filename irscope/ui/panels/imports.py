"""The picker of imports to break on."""

from irscope.support.errors import UsageError
from irscope.ui.models import cells
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column
from irscope.ui.widgets.dialogs import Picker
from irscope.ui.workspace import Workspace


def import_picker(workspace: Workspace) -> Picker[str]:
    if not (counts := workspace.capture.import_counts()):
        raise UsageError("There are no imports to break on: no module is loaded, or it has none.")

    def mark(name: str) -> Line:
        stops = any(point.place == name for point in workspace.session.breakpoints)
        return [("error", "●" if stops else "")]

    columns: list[Column[str]] = [
        Column("", 1, mark),
        Column("import", 30, lambda name: name, lambda name: name, grow=1),
        Column(
            "calls so far",
            13,
            lambda n: cells.integer(counts[n], "" if counts[n] else "faint"),
            counts.get,
            True,
        ),
    ]
    return Picker(
        "Break on an import", columns, list(counts), workspace.toggle_breakpoint, stays_open=True
    )
