"""What captures of the first release left in words, or meant otherwise, as today's fields.

The file is never changed. Each table that needs it is shadowed by a temporary copy.
"""

import re
import sqlite3

import msgspec

from irscope.capture.changes import MARK_CHANGES
from irscope.vm.assertions import FailedAssertion
from irscope.vm.debug_info import CheckKind
from irscope.vm.status import Status, Trap

_ASSERTION = re.compile(
    r"(?P<message>.*?)(?:, in the kernel (?P<kernel>\S+))?"
    r"(?: \(needs (?P<left>-?\d{1,20}) (?P<sign>\S+(?: \(unsigned\))?) (?P<right>-?\d{1,20})\))?",
    re.DOTALL,
)
_CHECKS: dict[CheckKind, re.Pattern[str]] = {
    "index": re.compile(r"a \w+ is out of bounds on axis \d+ of "),
    "uninitialised": re.compile(r"this op reads uninitialised memory: "),
}


def migrate(connection: sqlite3.Connection) -> None:
    columns = {row[1] for row in connection.execute("PRAGMA table_info(remarks)")}
    if not columns or "has_signed_use" in columns:
        return
    connection.executescript(
        """
        PRAGMA temp_store = MEMORY;
        CREATE TEMP TABLE remarks AS
            SELECT *, message GLOB '* reads it as signed' AS has_signed_use FROM main.remarks;
        """
    )
    if connection.execute("SELECT 1 FROM snapshots WHERE before").fetchone():
        connection.executescript(
            f"""
            CREATE TEMP TABLE snapshots AS SELECT * FROM main.snapshots;
            CREATE INDEX temp.snapshots_by_index ON snapshots ("index");
            {MARK_CHANGES};
            """
        )
    _migrate_assertions(connection)
    connection.commit()


def _migrate_assertions(connection: sqlite3.Connection) -> None:
    query = (
        "SELECT message FROM failures WHERE rule = 'assertion-failed' AND typeof(message) = 'text'"
    )
    for (message,) in connection.execute(query).fetchall():
        match = _ASSERTION.fullmatch(message)
        if match is None or not (match["kernel"] or match["sign"]):
            continue
        check = next((kind for kind, words in _CHECKS.items() if words.match(message)), None)
        compared = None
        if match["sign"]:
            compared = _signed(int(match["left"])), match["sign"], int(match["right"])
        trap = Trap(Status.FAILED_PRECONDITION, match["message"])
        FailedAssertion(check, match["kernel"], compared).explain(trap)
        connection.execute(
            "CREATE TEMP TABLE IF NOT EXISTS failures AS SELECT * FROM main.failures"
        )
        connection.execute(
            "UPDATE failures SET message = ?, rule = ?, evidence = ? WHERE message = ?",
            (trap.message, trap.rule, msgspec.json.encode(trap.evidence).decode(), message),
        )


def _signed(value: int) -> int:
    return value - (1 << 64) if value >= 1 << 63 else value
