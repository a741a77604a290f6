"""Records what our compiler does: each pass's IR, its rewrites, its remarks and the kernels."""

from collections.abc import Callable
from itertools import count

from irscope.capture import records
from irscope.capture.writer import CaptureWriter
from irscope.compiler.observer import Remark, Snapshot
from irscope.support.origin import Origins
from irscope.vm.debug_info import KernelInfo


class CompileRecorder:
    """A `CompileObserver`."""

    def __init__(self, writer: CaptureWriter) -> None:
        self.pass_name = ""
        self.running = records.RunningPass("", None)
        self._writer = writer
        self._finished = 0
        self._last_text = 0
        self._rewrites, self._remarks = count(1), count(1)
        self._phase = ""
        self._is_in_pass = False

    def pass_started(self, name: str, render: Callable[[], str]) -> None:
        self.pass_name, self._is_in_pass = name, True
        self.kernel_started("")

    def kernel_started(self, name: str) -> None:
        self.running = records.RunningPass(name, self.pass_name)
        self._writer.put_running_passes(self.running)

    def rewrote(self, pattern: str, origins: Origins) -> None:
        self._writer.put(
            records.Rewrite(next(self._rewrites), self._finished + 1, pattern, origins)
        )

    def pass_finished(self, snapshot: Snapshot) -> None:
        index = self._finished = self._finished + 1
        self._phase, self._is_in_pass = snapshot.phase, False
        row = records.Snapshot(
            index,
            snapshot.name,
            snapshot.phase,
            snapshot.seconds,
            snapshot.changed,
            snapshot.op_count,
            snapshot.failed,
            previous=index - 1 or None,
            text_of=self._last_text if snapshot.text is None else None,
        )
        self._last_text = row.text_of or index
        self._writer.put_snapshot(row, snapshot.text, snapshot.line_origins)
        self._writer.put_running_passes(records.RunningPass("", snapshot.name, has_finished=True))

    def pass_crashed(self) -> str | None:
        """Record the running pass as failed, and return its name. The pass manager does not."""
        if not self._is_in_pass:
            return None
        self.pass_finished(Snapshot(self.pass_name, self._phase, 0, False, 0, None, (), True))
        return self.pass_name

    def remarked(self, remark: Remark) -> None:
        fields = (
            remark.rule,
            remark.message,
            remark.origins,
            remark.pass_name,
            remark.has_signed_use,
        )
        self._writer.put(records.Remark(next(self._remarks), *fields))

    def kernel_measured(self, kernel: KernelInfo) -> None:
        self._writer.put(records.Kernel(kernel.name, kernel))
