"""Recording a compile, and pausing within it."""

from collections.abc import Callable
from itertools import count

from irscope.capture import records
from irscope.compiler.observer import Remark, Snapshot
from irscope.debugger.engine.control import Control
from irscope.debugger.stops import Hit, PassStop, Reason, Stop
from irscope.driver.options import Options
from irscope.driver.programs import compile_file, note_unused_tiles, place_in_cache
from irscope.inputs.files import InputFile
from irscope.support.origin import Origins
from irscope.targets import Target
from irscope.vm import vmfb
from irscope.vm.debug_info import KernelInfo
from irscope.vm.module import Module


class CompileRecorder:
    """A `CompileObserver`."""

    def __init__(self, control: Control) -> None:
        self._control, self._writer = control, control.writer
        self._finished = 0
        self._last_text = 0
        self._rewrites, self._remarks = count(1), count(1)
        self._pass_name = self._phase = ""
        self._is_in_pass = False
        self._render: Callable[[], str] = str

    def compile(self, file: InputFile, options: Options, target: Target) -> Module:
        """Run every pass, whatever the cache holds, and leave the module there for others."""
        stored = place_in_cache(file, options, target)
        made = compile_file(file, options, target, self, defer_weights=True).module
        assert made
        kept = stored and stored.put(made)
        module = vmfb.read(kept) if kept else made.settled()
        note_unused_tiles(module, options, self._control.note)
        return module

    def pass_started(self, name: str, render: Callable[[], str]) -> None:
        self._pass_name, self._render, self._is_in_pass = name, render, True
        until = self._control.until
        hits = tuple(Hit(point.number) for point in until.breakpoints if point.covers_pass(name))
        self._consider(hits, until.compiler_unit in ("pass", "rewrite"))

    def rewrote(self, pattern: str, origins: Origins) -> None:
        self._writer.put(
            records.Rewrite(next(self._rewrites), self._finished + 1, pattern, origins)
        )
        self._consider((), self._control.until.compiler_unit == "rewrite", pattern, origins)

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
        self._writer.flush()

    def pass_crashed(self) -> str | None:
        """The pass manager reports only a `CompileError`. Gives the pass, if one was running."""
        if not self._is_in_pass:
            return None
        self.pass_finished(Snapshot(self._pass_name, self._phase, 0, False, 0, None, (), True))
        return self._pass_name

    def remarked(self, remark: Remark) -> None:
        fields = (remark.rule, remark.message, remark.origins, remark.pass_name)
        self._writer.put(records.Remark(next(self._remarks), *fields))

    def kernel_measured(self, kernel: KernelInfo) -> None:
        self._writer.put(records.Kernel(kernel.name, kernel))

    def _consider(
        self,
        hits: tuple[Hit, ...],
        arrived: bool,
        pattern: str | None = None,
        origins: Origins = (),
    ) -> None:
        if hits or arrived or self._control.interrupted:
            inside = PassStop(self._pass_name, self._render(), pattern, origins)
            reason: Reason = "breakpoint" if hits else "arrived" if arrived else "interrupted"
            self._control.pause(Stop(reason, None, hits, inside))
