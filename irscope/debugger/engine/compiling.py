"""Compiling a program, and pausing within the compile while it is recorded."""

from collections.abc import Callable

from msgspec.structs import replace

from irscope.capture.compile_recorder import CompileRecorder
from irscope.debugger.engine.control import Control
from irscope.debugger.stops import Hit, PassStop, Reason, Stop
from irscope.support.origin import Origins


class PausingCompileRecorder(CompileRecorder):
    def __init__(self, control: Control) -> None:
        super().__init__(control.writer)
        self._control = control
        self._render: Callable[[], str] = str

    def pass_started(self, name: str, render: Callable[[], str]) -> None:
        super().pass_started(name, render)
        self._render = render
        until = self._control.until
        hits = tuple(Hit(point.number) for point in until.breakpoints if point.covers_pass(name))
        self._consider(hits, until.compiler_unit in ("pass", "rewrite"))

    def rewrote(self, pattern: str, origins: Origins) -> None:
        super().rewrote(pattern, origins)
        self._consider((), self._control.until.compiler_unit == "rewrite", pattern, origins)

    def _consider(
        self,
        hits: tuple[Hit, ...],
        arrived: bool,
        pattern: str | None = None,
        origins: Origins = (),
    ) -> None:
        reason: Reason
        if hits:
            reason = "breakpoint"
        elif arrived:
            reason = "arrived"
        elif self._control.interrupted:
            reason = "interrupted"
        else:
            return
        inside = PassStop(self.pass_name, self._render(), pattern, origins)
        writer = self._control.writer
        writer.put_running_passes(replace(self.running, is_paused=reason != "interrupted"))
        self._control.pause(Stop(reason, None, hits, inside))
        writer.put_running_passes(self.running)
