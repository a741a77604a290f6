"""`irscope passes`."""

import json
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from irscope.cli.options import json_option, program_options
from irscope.cli.output import echo, echo_json, note, safe
from irscope.driver.options import Options
from irscope.ir.skeleton.languages import Language
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean, some

if TYPE_CHECKING:
    from irscope.capture.reader import Capture
    from irscope.capture.records import Snapshot

_FIELDS = ("index", "name", "changed", "ops", "phase", "scope", "seconds", "failed", "before")
_BATCH = 10_000
_MAX_NUMBERS = 12


@click.command()
@program_options
@click.option("--show", metavar="PASS", help="Print the IR after a pass, given by number or name.")
@click.option("--diff", metavar="PASS", help="Print what that pass changed.")
@click.option("--grep", metavar="REGEX", help="Find the first pass after which it matches.")
@json_option
def command(
    file: str, options: Options, show: str | None, diff: str | None, grep: str | None, as_json: bool
) -> int:
    """List the snapshots of the IR, one for each pass. The program is not run.

    \b
    Examples:
      irscope passes model.mlir --diff fuse-epilogues
      irscope passes compile.log --grep 'memref.alloca\\(%'
    """
    from irscope.cli.common import headless, tell_failure

    if sum(choice is not None for choice in (show, diff, grep)) > 1:
        raise UsageError("give only one of --show, --diff and --grep")
    try:
        pattern = None if grep is None else re.compile(grep, re.MULTILINE)
    except re.error as error:
        raise UsageError(f"cannot read the regular expression '{grep}': {error}") from error
    with headless(file, options) as session:
        session.recording.file.require("passes", "mlir", "pass-log", "terminal", "capture")
        session.take_every_pass()
        if session.compile().reason == "interrupted":
            raise KeyboardInterrupt
        tell_failure(session)
        capture = session.capture
        if pattern:
            return _grep(capture, pattern, as_json) or session.exit_status
        if show is not None:
            snapshot = _chosen(capture, show)
            _print(snapshot, "text", capture.snapshot_text(snapshot.index), as_json)
        elif diff is not None:
            _print_diff(capture, _chosen(capture, diff), as_json)
        elif as_json:
            _list_json(capture)
        else:
            _list(capture)
        return session.exit_status


def _chosen(capture: "Capture", word: str) -> "Snapshot":
    """Return the snapshot of a number, or that of the only run of a named pass that counts."""
    if re.fullmatch(r"[-+]?[0-9]+", word):
        return capture.snapshot(int(word))
    sql = 'SELECT "index", changed IS NOT 0 OR failed FROM snapshots WHERE name = ? ORDER BY 1'
    if not (runs := capture.query(sql, word)):
        names = [name for (name,) in capture.query("SELECT DISTINCT name FROM snapshots")]
        raise UsageError(f"there is no pass '{word}'", hint=did_you_mean(word, names))
    changing = [index for index, has_changed in runs if has_changed]
    if len(changing) > 1:
        numbers = some([str(index) for index in changing], _MAX_NUMBERS)
        message = f"{word} changed the IR {len(changing)} times"
        raise UsageError(message, hint=f"give one of the numbers {numbers}")
    return capture.snapshot(changing[0] if changing else runs[0][0])


def _entry(snapshot: "Snapshot") -> dict[str, object]:
    return {field: getattr(snapshot, field) for field in _FIELDS}


def _print(snapshot: "Snapshot", key: str, text: str, as_json: bool) -> None:
    if as_json:
        echo_json({"passes": [_entry(snapshot) | {key: text}]})
    elif text:
        echo(text.removesuffix("\n"))
    else:
        note(f"{snapshot.name} changed nothing")


def _list(capture: "Capture") -> None:
    name = "length(name) + coalesce(before, 0) * length('before ')"
    widths = f"max({name}), max(length(coalesce(phase, scope)))"
    ((name_width, place_width, measured),) = capture.query(
        f"SELECT {widths}, count(ops) FROM snapshots"
    )
    name_width, place_width = name_width or 0, place_width or 0
    costs = "   ops       ms" if measured else ""
    echo(f"index  {'pass':{name_width}}  {'in':{place_width}}  {costs}".rstrip())
    columns = "before, name, coalesce(phase, scope), ops, seconds, failed, changed"
    for batch in _batches(capture, columns):
        lines = []
        for index, before, name, place, ops, seconds, failed, changed in batch:
            title = f"before {name}" if before else name
            cost = "" if ops is None else f"{ops:6} {(seconds or 0) * 1000:8.1f}  "
            effect = "changed" if changed else ""
            if failed:
                effect = "FAILED"
            elif changed is None and (before or place.startswith(Language.LLVM)):
                effect = "?"
            line = f"{index:5}  {title.ljust(name_width)}  {place.ljust(place_width)}  {cost}"
            lines.append((line + effect).rstrip())
        sys.stdout.write(safe("\n".join(lines)) + "\n")


def _list_json(capture: "Capture") -> None:
    separator = ""
    sys.stdout.write('{"passes": [')
    for batch in _batches(capture, ", ".join(_FIELDS[1:])):
        entries = [dict(zip(_FIELDS, row)) for row in batch]
        for entry in entries:
            entry["failed"], entry["before"] = bool(entry["failed"]), bool(entry["before"])
            entry["changed"] = None if entry["changed"] is None else bool(entry["changed"])
        sys.stdout.write(separator + json.dumps(entries)[1:-1])
        separator = ", "
    sys.stdout.write("]}\n")


def _batches(capture: "Capture", columns: str) -> Iterator[list[Any]]:
    """Yield plain rows that start with the index, since a log may have a million snapshots."""
    sql = f'SELECT "index", {columns} FROM snapshots WHERE "index" > ? ORDER BY 1 LIMIT {_BATCH}'
    last = 0
    while batch := capture.query(sql, last):
        yield batch
        last = batch[-1][0]


def _print_diff(capture: "Capture", snapshot: "Snapshot", as_json: bool) -> None:
    from irscope.capture.changes import text_after, text_before
    from irscope.ir.skeleton.diff import diff

    if (after := text_after(capture, snapshot)) is None:
        raise UsageError(
            f"the log does not show what {snapshot.name} made of its input",
            hint="print the IR after each pass, with --mlir-print-ir-after-all",
        )
    changes = diff(text_before(capture, snapshot).splitlines(), after.splitlines())
    _print(snapshot, "diff", "\n".join(changes.unified()), as_json)


def _grep(capture: "Capture", pattern: re.Pattern[str], as_json: bool) -> int:
    """Print the first match, and return the status: as with grep, 1 if there is none."""
    for snapshot in capture.snapshots():
        text = "" if snapshot.text_of else capture.snapshot_text(snapshot.index)
        if match := pattern.search(text):
            number = text.count("\n", 0, match.start())
            line = text.split("\n")[number].strip()[:1000]
            by = _maker(capture, snapshot, pattern)
            if as_json:
                found = {"snapshot": snapshot.index, "line": number + 1, "match": line}
                echo_json({"passes": [_entry(by) | found]})
            else:
                name = f"before {by.name}" if by.before and by is snapshot else by.name
                echo(f"{by.index}  {name}  {by.scope}".rstrip())
                of = "" if by is snapshot else f" of snapshot {snapshot.index}"
                echo(f"  line {number + 1}{of}: {line}")
            return 0
    if as_json:
        echo_json({"passes": []})
    note(f"no snapshot matches '{pattern.pattern}'")
    return 1


def _maker(capture: "Capture", snapshot: "Snapshot", pattern: re.Pattern[str]) -> "Snapshot":
    """Return the pass that made the match, an earlier row if dumps come before passes."""
    from irscope.capture.changes import possible_makers, text_after

    makers = possible_makers(capture, snapshot)
    if len(makers) > 1:
        makers = [each for each in makers if pattern.search(text_after(capture, each) or "")]
    return makers[-1] if makers else snapshot
