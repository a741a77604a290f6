"""The list of a run's calls, from which to go to one."""

from irscope.analysis.calls import Usage, calls_of
from irscope.capture.records import FunctionCall
from irscope.support.errors import UsageError
from irscope.ui.models import cells
from irscope.ui.models.table import Column
from irscope.ui.widgets.dialogs import Picker
from irscope.ui.workspace import Workspace

_Row = tuple[FunctionCall, Usage]

_COLUMNS: list[Column[_Row]] = [
    Column("call", 5, lambda row: cells.integer(row[0].index), right=True),
    Column("function", 14, lambda row: [("symbol", f"@{row[0].function}")], grow=1),
    Column(
        "status",
        9,
        lambda row: [
            ("error" if row[0].status == "failed" else "muted", row[0].status or "running")
        ],
    ),
    Column("kernel time", 11, lambda row: cells.duration(row[1].seconds), right=True, optional=2),
    Column("peak", 11, lambda row: cells.size(row[1].peak_bytes), right=True),
    Column(
        "live after", 11, lambda row: cells.size(row[1].live_bytes_after), right=True, optional=1
    ),
]


def call_picker(workspace: Workspace) -> Picker[_Row]:
    capture = workspace.capture
    if not (rows := calls_of(capture).calls):
        raise UsageError(f"No call has been made yet. Press {workspace.key('continue')} to run.")

    def go_to(row: _Row) -> None:
        workspace.submit(f"goto call {row[0].index}")

    here = capture.call_at(workspace.session.cursor)
    return Picker("Go to a call", _COLUMNS, rows, go_to, cursor=here - 1)
