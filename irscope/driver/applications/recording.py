"""From a command line to a capture that holds its journal, and as yet no run."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from irscope.capture.journal import blob_name, digests_in
from irscope.capture.records import Application, Program
from irscope.capture.writer import CaptureWriter
from irscope.driver.applications.files import Keeper, kept
from irscope.driver.applications.programs import joined_name
from irscope.driver.options import Note, Options
from irscope.driver.saving import Saver
from irscope.importers.journals import Journal, read_journals
from irscope.support.errors import UsageError


def import_journals(
    folder: Path, status: int, options: Options, output: Path, saver: Saver, note: Note
) -> Path:
    """Return a new capture in `folder`, of the journals there. `output` is the one to come."""
    journal = read_journals(folder, Keeper(folder, output, saver, note).keep)
    if not journal.calls:
        raise _no_calls(journal)
    path = Path(tempfile.mkdtemp(dir=folder)) / "journal.irscope"
    writer = CaptureWriter.create(path, Program(output.name, "capture"))
    source = kept(options.source) if options.source else None
    contexts, arguments = tuple(journal.contexts), options.compiler_arguments
    writer.put(Application(status, contexts, journal.release, source, arguments, journal.gap))
    digests = set[str]()
    for call in journal.calls:
        writer.put(replace(call, function=joined_name(call, contexts)))
        digests.update(digests_in((*call.inputs, *call.results)))
    for digest in digests:
        writer.put_blob(blob_name(digest), (folder / digest).read_bytes())
    writer.flush()
    writer.close()
    return path


def _no_calls(journal: Journal) -> UsageError:
    nothing = "so there is nothing to record"
    if journal.gap:
        return UsageError(f"{journal.gap}, {nothing}")
    if journal.has_runtime:
        return UsageError(f"the program imported iree.runtime but called no module, {nothing}")
    return UsageError(
        f"the program never imported iree.runtime, {nothing}",
        hint="Python's -I, -E and -S keep the recorder out, and so does setting PYTHONPATH anew. "
        "For iree-run-module, give its command line to `irscope record` without `--`",
    )
