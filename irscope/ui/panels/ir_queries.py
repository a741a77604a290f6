"""Questions about the IR whose answers are places to go to."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from irscope.analysis.provenance import Change
from irscope.capture.records import Rewrite, Snapshot
from irscope.support.errors import UsageError
from irscope.support.text import count
from irscope.ui.models import cells
from irscope.ui.models.listing import Listing, highlighted
from irscope.ui.models.rows import search_pattern
from irscope.ui.models.selection import Selection
from irscope.ui.models.table import Column
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.dialogs import Picker, Question
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane

Jump = Callable[[int | None, int], None]
"""Show a line of a snapshot; None is the snapshot that is shown now."""

_CHANGE_COLUMNS: list[Column[Change]] = [
    Column("#", 4, lambda change: cells.integer(change.snapshot, "faint"), right=True),
    Column("pass", 26, lambda change: [("op", change.pass_name)]),
    Column(
        "what happened, and by which patterns",
        30,
        lambda change: [("", change.summary), ("muted", f"  {', '.join(change.patterns)}")],
        grow=1,
    ),
]

_REWRITE_COLUMNS: list[Column[Rewrite]] = [
    Column("pattern", 30, lambda rewrite: [("op", rewrite.pattern)], grow=1),
    Column("on", 24, lambda rewrite: cells.place(rewrite.origins), grow=1),
]


def show_history(panel: Panel[Any], title: str, changes: list[Change], jump: Jump) -> None:
    def pick(change: Change) -> None:
        jump(change.snapshot, min(change.lines, default=0))

    panel.app.push_screen(Picker(title, _CHANGE_COLUMNS, changes, pick).add_class("-broad"))


def first_match(panel: Panel[Any], loader: Loader, jump: Jump) -> None:
    capture = panel.workspace.capture

    def search(pattern: re.Pattern[str]) -> tuple[int, int] | None:
        for snapshot in capture.snapshots():
            text = "" if snapshot.text_of else capture.snapshot_text(snapshot.index)
            if match := pattern.search(text):
                return snapshot.index, text.count("\n", 0, match.start())
        return None

    def show(found: tuple[int, int] | None) -> None:
        if found:
            jump(*found)
        else:
            panel.notify("No pass's IR matches.")

    def answer(query: str) -> None:
        pattern = panel.query_one("#ir", Pane).pattern = search_pattern(query)
        loader.request(lambda: search(pattern), show)

    panel.app.push_screen(Question("First pass whose IR matches", "Text, or /regex/", answer))


def rewrites(panel: Panel[Any], loader: Loader, snapshot: Snapshot) -> None:
    def pick(rewrite: Rewrite) -> None:
        panel.post_message(Select(Selection(rewrite.origins)))

    def offer(found: list[Rewrite]) -> None:
        if found:
            title = f"{count(len(found), 'rewrite')} in {snapshot.name}"
            panel.app.push_screen(Picker(title, _REWRITE_COLUMNS, found, pick))
        else:
            panel.notify("No pattern is recorded for this pass.")

    loader.request(lambda: panel.workspace.capture.rewrites(snapshot.index), offer)


def step_into(panel: Panel[Any], name: str, earlier_runs: int) -> None:
    session = panel.workspace.session
    session.recording.file.require("stepping through a pass", "mlir")
    if session.options.compiler != "irscope":
        raise UsageError("Only irscope's own compiler can stop within a pass.")
    session.breakpoints.add(f"pass:{name}", temporary=True).ignore = earlier_runs
    panel.workspace.submit("run")


def skip_pass(panel: Panel[Any], names: Iterable[str], current: str | None) -> None:
    workspace = panel.workspace
    workspace.session.require_live("skipping a pass")
    skipped = workspace.session.options.skip_passes
    choices = list(dict.fromkeys([*skipped, *names]))
    columns: list[Column[str]] = [
        Column("", 30, lambda name: name, grow=1),
        Column(
            "",
            26,
            lambda name: [("warning", "skipped; choose to restore" if name in skipped else "")],
        ),
    ]

    def pick(name: str) -> None:
        workspace.submit(f"{'unskip' if name in skipped else 'skip'} {name}")

    cursor = choices.index(current) if current in choices and not skipped else 0
    panel.app.push_screen(Picker("Compile again without", columns, choices, pick, cursor=cursor))


def definitions(panel: Panel[Any], loader: Loader, listing: Listing, line: int, jump: Jump) -> None:
    _offer(panel, loader, listing, "Definitions", lambda: listing.definitions(line), jump)


def uses(panel: Panel[Any], loader: Loader, listing: Listing, line: int, jump: Jump) -> None:
    _offer(panel, loader, listing, "Uses", lambda: listing.uses(line), jump)


def _offer(
    panel: Panel[Any],
    loader: Loader,
    listing: Listing,
    title: str,
    find: Callable[[], list[int]],
    jump: Jump,
) -> None:
    columns: list[Column[int]] = [
        Column("line", 6, lambda line: cells.integer(line + 1, "faint"), right=True),
        Column(
            "", 30, lambda line: highlighted(listing.lines[line].lstrip(), listing.language), grow=1
        ),
    ]

    def show(lines: list[int]) -> None:
        if len(lines) > 1:
            panel.app.push_screen(Picker(title, columns, lines, lambda line: jump(None, line)))
        elif lines:
            jump(None, lines[0])
        else:
            panel.notify(f"No {title.lower()} found for this line.")

    loader.request(find, show)
