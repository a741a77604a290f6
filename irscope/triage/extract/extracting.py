"""`extract`: one dispatch with its real inputs, as a program of its own."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from irscope.analysis.wording import place_of
from irscope.driver.iree_compiler.command import flags_to_show
from irscope.driver.options import Note, Options
from irscope.evaluator import Reference
from irscope.inputs.files import InputFile
from irscope.ir.elements import Array
from irscope.ir.text.reading import parse_module
from irscope.support.errors import IrscopeError, UsageError
from irscope.support.text import count
from irscope.targets import Target
from irscope.triage.dispatches.operands import Layouts, Operand
from irscope.triage.dispatches.outlining import Standalone
from irscope.triage.extract.folder import PROGRAM, README, ExtractFolder
from irscope.triage.inspection.watcher import Watcher, Writer
from irscope.triage.numerics.tolerance import Limits
from irscope.triage.numerics.traces import Call
from irscope.triage.runs import Build, examine, wrong_output
from irscope.vm.observer import Dispatched
from irscope.vm.parameters import Parameters
from irscope.vm.status import Trap
from irscope.vm.values import type_text

_IREE_DEVICES = {"cpu": "local-task", "cuda": "cuda", "hip": "hip", "vulkan": "vulkan"}


class _Extracted(Exception):
    """This ends the run, once the dispatch is over."""


class _Catcher(Watcher):
    def __init__(self, layouts: Layouts, index: int, before: Callable[[Dispatched], None]) -> None:
        super().__init__(layouts)
        self.event: Dispatched | None = None
        self.inputs: list[Array] = []
        self.outputs: list[Array] = []
        self.launches = 0
        """Of the calls that are judged."""
        self._index, self._before = index, before

    def read(self, operand: Operand, array: Array, writers: frozenset[Writer]) -> None:
        self.inputs.append(array.copy())

    def written(self, operand: Operand, array: Array) -> None:
        self.outputs.append(array.copy())

    def dispatch_started(self, event: Dispatched) -> None:
        if not self.is_judging:
            return
        self.event, self.launches = event, self.launches + 1
        if self.launches > self._index:
            super().dispatch_started(event)
            self._before(event)

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None:
        if self.launches > self._index:
            super().dispatch_finished(event, seconds)
            raise _Extracted


def extract(
    file: InputFile, options: Options, index: int, output: ExtractFolder, folder: Path, note: Note
) -> list[str]:
    """Save a dispatch, and return the commands that run it from within `output`."""
    # Packed weights are in an order that only the kernel they were packed for can use.
    unpacked = () if options.compiler == "iree" else ("pack-weights",)
    build = Build(file, replace(options, skip_passes=options.skip_passes + unpacked), folder, note)
    forms: list[Standalone] = []

    def save_first(event: Dispatched) -> None:
        """Save the dispatch before it runs, since it may crash."""
        try:
            forms.extend(build.kernels.standalones(event, catcher.inputs))
        except IrscopeError as error:
            raise IrscopeError(f"dispatch {index} cannot be extracted: {error.message}") from error
        _save(build, options, event, forms[0], output)
        note(f"saved dispatch {index} to {output.path}, where the commands are to be run")

    catcher = _Catcher(build.kernels, index, save_first)
    try:
        with suppress(_Extracted):
            build.run(catcher, build.call)
    except Trap as trap:
        if not forms:
            raise
        note(f"it fails: {trap.message}")
    if (event := catcher.event) is None or not forms:
        made = count(catcher.launches, "dispatch")
        hint = "`irscope report dispatches` lists them, from 0"
        raise UsageError(f"there is no dispatch {index}; the program makes {made}", hint=hint)
    form, actual, expected = forms[0], catcher.outputs, []
    with suppress(IrscopeError):
        expected = Reference(parse_module(form.text)).call("main", form.arguments)
        actual = [array.reshape(like.shape) for array, like in zip(actual, expected)]
        if wrong := wrong_output(build.kernels, event, catcher.inputs, catcher.outputs, Limits()):
            note(f"its output is wrong: {wrong[1].text}")
            failing = next((each for each in forms if _is_wrong_alone(each, options, folder)), None)
            note(
                "it is wrong alone too" if failing else "alone it is right, so its context matters"
            )
            form = failing or form
    save_tensors(output, "expected", expected)
    save_tensors(output, "output", actual)
    return _save(build, options, event, form, output)


def _is_wrong_alone(form: Standalone, options: Options, folder: Path) -> bool:
    (path := folder / PROGRAM).write_text(form.text, "utf-8", "replace")
    try:
        build = Build(InputFile(PROGRAM, path, "mlir"), options, folder, lambda _: None)
        return bool(examine(build, Call("main", form.arguments, Parameters()), Limits()).wrong)
    except IrscopeError:
        return False


def _save(
    build: Build, options: Options, event: Dispatched, form: Standalone, output: ExtractFolder
) -> list[str]:
    place = place_of(build.kernels.origins(event)) or build.file.name
    title = " ".join(f"dispatch {event.index} ({event.export.name}) of {place}".split())
    inputs = tuple(save_tensors(output, "input", form.arguments))
    alone = replace(
        replace(options, calls=(), calls_from=None, at_call=None),
        inputs=inputs,
        function=None,
        part=None,
        parameters=(),
    )
    commands = list(_commands(alone, build.hardware.target, form))
    output.write_text(PROGRAM, f"// {title}\n{form.text}")
    output.write_text(README, _readme(title, commands))
    return commands


def save_tensors(folder: ExtractFolder, stem: str, arrays: Sequence[Array]) -> list[str]:
    """Save arrays, as raw bytes if NumPy lacks the type, and return each as `--input` takes it."""
    specs = []
    for number, array in enumerate(arrays):
        is_numpys = array.dtype.type.__module__ == "numpy"
        name = f"{stem}{number}.{'npy' if is_numpys else 'bin'}"
        with folder.writing(name) as file:
            if is_numpys:
                np.save(file, np.array(array, order="C"))
            else:
                file.write(array.tobytes())
        specs.append(f"@{name}" if is_numpys else f"{type_text(array)}=@{name}")
    return specs


def _commands(options: Options, target: Target, form: Standalone) -> Iterator[str]:
    arguments = options.arguments()
    yield shlex.join(["irscope", "run", PROGRAM, *arguments])
    yield shlex.join(["irscope", "compare", PROGRAM, *arguments])
    if form.is_portable:
        flags = flags_to_show(options, target)
        yield shlex.join(["iree-compile", PROGRAM, *flags, "-o", "dispatch.vmfb"])
        device = f"--device={_IREE_DEVICES[target.backend]}"
        given = (f"--input={spec}" for spec in options.inputs)
        yield shlex.join(["iree-run-module", "--module=dispatch.vmfb", device, *given])


def _readme(title: str, commands: list[str]) -> str:
    return "\n".join(
        [
            f"`{PROGRAM}` is {title}.",
            "",
            "- `input*` are what it read.",
            "- `output*` are what it wrote.",
            "- `expected*` are what irscope's reference evaluator computes from those inputs.",
            "",
            "From this folder:",
            "",
            *(f"    {command}" for command in commands),
            "",
        ]
    )
