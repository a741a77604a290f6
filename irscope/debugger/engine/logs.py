"""Filling a capture from another tool's log."""

from collections.abc import Callable

from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.protocol import Launch
from irscope.importers.pass_log import import_ir_dump, import_pass_log
from irscope.importers.profile_file import import_profile_file
from irscope.importers.read_only import import_read_only
from irscope.importers.replay_file import import_replay_file
from irscope.importers.trace_log import import_trace_log
from irscope.targets import find_target


def import_log(launch: Launch, writer: CaptureWriter, note: Callable[[str], None]) -> None:
    file = launch.file
    if file.kind == "trace-log":
        import_trace_log(file.path, writer, launch.options.with_module)
        return
    if launch.options.target:
        writer.update_program(target=find_target(launch.options.target))
    if file.kind == "replay-file":
        import_replay_file(file.path, writer)
    elif file.kind == "profile-file":
        import_profile_file(file.path, writer)
    elif file.kind == "terminal":
        from irscope.importers.terminal_text import import_terminal_text

        import_terminal_text(file.path, writer, launch.options.with_module)
    elif file.read_only:
        writer.update_program(read_only=file.read_only)
        import_read_only(file.path, writer, launch.options.function, note)
    elif file.is_single_dump:
        import_ir_dump(file.path, writer)
    else:
        import_pass_log(file.path, writer)
    if file.is_single_dump and writer.capture.failure is None:
        note(f"{file.name} is lowered IR, so it is only read; to go on, add --compiler iree")
    if launch.capture.parent != launch.folder:
        writer.embed_snapshots()
