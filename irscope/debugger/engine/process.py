"""The work of an engine process."""

from irscope.capture import recovery
from irscope.driver.isolation import Parent
from irscope.vm.hal.cpu.progress import progress


def serve(parent: Parent) -> None:
    """Do the job that the session sends. If the session is killed, leave a whole capture."""
    from irscope.debugger.engine.job import Job  # The session's own process does without it.

    job = Job(parent.connection, parent.connection.recv())
    parent.on_interrupt = job.control.interrupt
    parent.on_exit = lambda: recovery.take_over(job.control.writer, progress().marks)
    parent.watch()
    job.run()
