"""Compiling a program, and pausing within the compile while it is recorded."""

from collections.abc import Callable

from irscope.capture.compile_recorder import CompileRecorder
from irscope.debugger.engine.control import Control
from irscope.debugger.stops import Hit, PassStop, Reason, Stop
from irscope.driver.options import Options
from irscope.driver.programs import compile_file, note_unused_tiles, place_in_cache
from irscope.inputs.files import InputFile
from irscope.support.origin import Origins
from irscope.targets import Target
from irscope.vm import vmfb
from irscope.vm.module import Module


class PausingCompileRecorder(CompileRecorder):
    def __init__(self, control: Control) -> None:
        super().__init__(control.writer)
        self._control = control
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
        self._control.pause(Stop(reason, None, hits, inside))
