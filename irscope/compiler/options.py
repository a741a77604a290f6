"""What users can ask of one compilation."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from irscope.targets import Target

PHASES = ("input", "optimize", "flow", "stream", "kernels", "hal", "vm")

I64Mode = Literal["native", "emulate", "demote", "truncate"]


class CompileOptions(Struct, frozen=True):
    target: Target
    compile_to: str | None = None
    """Stop after this phase, and give IR instead of a module."""
    skip_passes: frozenset[str] = frozenset()
    tiles: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Forced workgroup tiles, as a glob of dispatch names and the sizes."""
    i64: I64Mode | None = None
    """None means native where the target has it, else emulated."""
    demote_f64: bool = False
    sanitize: bool = False
    dump_kernels: Path | None = None
    cache: bool = True
    defer_weights: bool = False
    """Decode and pack each as the module is written, which must be before its source changes."""
    verify_each: bool = False
    """Verify the IR after each pass, and not only as it is read."""
