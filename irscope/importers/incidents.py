"""What a terminal's text says went wrong, as facts. None is what the text does not tell."""

from typing import Literal, NamedTuple

from msgspec import Struct

from irscope.support.origin import Origin, Origins

CompileCause = Literal[
    "crash",
    "unknown-dialect",
    "unknown-op",
    "newer-bytecode",
    "syntax",
    "legalization",
    "verifier",
    "no-target",
    "unknown-flag",
    "missing-file",
    "pass-failed",
    "undefined-symbol",
    "ptx-version",
    "ptxas-target",
    "ptx-feature",
    "ptxas",
]
RuntimeCause = Literal[
    "bytecode-version",
    "hal-version",
    "import-signature",
    "module-features",
    "executable-version",
    "device-missing",
    "executable-format",
    "driver-missing",
    "kernel-architecture",
    "input-count",
    "input-type",
    "function-missing",
    "not-a-module",
    "parameter-missing",
    "parameter-size",
    "wide-join",
    "shared-memory",
    "size-overflow",
    "out-of-memory",
    "buffer-range",
    "buffer-lifetime",
    "bad-address",
    "misaligned-address",
    "kernel-assertion",
    "device-lost",
]


class Command(Struct, frozen=True):
    """A command line of a compiler or a runtime that the text shows."""

    tool: str
    role: Literal["compile", "run"]
    arguments: tuple[str, ...]
    """Without its files."""
    file: str | None
    """The program that it compiles, or the module that it runs."""
    line: int
    """Of the text, from 0."""
    device: str | None = None
    call: tuple[str, ...] = ()
    """The arguments that choose the function, its inputs and its parameters."""


class Frame(Struct, frozen=True):
    """One line of the VM's backtrace."""

    function: str
    """Its name, or `@1` for the function with that ordinal."""
    offset: int
    """Of the instruction after the one that was running."""
    origins: Origins = ()


class Site(Struct, frozen=True):
    """The instruction that a frame stands for, found in the module."""

    function: str
    offset: int
    text: str
    origins: Origins


class Number(NamedTuple):
    """A number in a message that is hard to read as it is printed."""

    printed: int
    signed: int
    """It differs if a negative number was printed as unsigned."""


class CompilerError(Struct, frozen=True, tag=True):
    lines: tuple[str, ...]
    """The message, then the source line and the notes, or the frames of a crash."""
    origins: Origins = ()
    pass_name: str | None = None
    cause: CompileCause | None = None
    subject: str | None = None
    """The op, the dialect, the flag or the file that the cause is about."""


class RuntimeFailure(Struct, frozen=True, tag=True):
    """An error of a runtime, a framework or a GPU's driver."""

    reporter: Literal["IREE", "XLA", "PyTorch", "Triton", "HIP", "CUDA"]
    message: str
    code: str | None = None
    cause: RuntimeCause | None = None
    details: dict[str, str] = {}
    """The parts of the message, which the reader names for each cause."""
    numbers: tuple[Number, ...] = ()
    callee: str | None = None
    """The import that failed."""
    function: str | None = None
    """The one that the host called."""
    input_types: tuple[str, ...] | None = None
    """Those that the function takes."""
    frames: tuple[Frame, ...] = ()
    """Innermost first, without the native ones."""
    site: Site | None = None

    @property
    def origins(self) -> Origins:
        places = (each.origins for each in (self.site, *self.frames) if each)
        return next(filter(None, places), ())


class Death(Struct, frozen=True, tag=True):
    """A process that a signal ended."""

    signal: str
    role: Literal["compile", "run"] | None = None
    """What it was doing."""


Incident = CompilerError | RuntimeFailure | Death


class ModuleBeside(Struct, frozen=True):
    path: str
    versions: str
    loaded_by: tuple[str, ...]
    """The releases of IREE that load it."""
    functions: tuple[str, ...]
    formats: tuple[str, ...]
    """Of its executables."""


class Transcript(Struct, frozen=True):
    incidents: tuple[Incident, ...]
    commands: tuple[Command, ...] = ()
    caller: Origin | None = None
    """The last line of the user's own Python in a traceback."""
    is_triton: bool = False
    reproducer: int | None = None
    """The snapshot that holds the IR of a crash reproducer, and its pipeline."""
    pipeline: tuple[str, ...] = ()
    source: str | None = None
    """The path of the program, if it was found."""
    module: ModuleBeside | None = None

    def command(self, role: str | None) -> Command | None:
        """Return the last command with a role, which is the one that the failure follows."""
        return next((each for each in reversed(self.commands) if each.role == role), None)
