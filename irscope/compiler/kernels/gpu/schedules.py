"""The schedules in which a workgroup's threads work together."""

from dataclasses import dataclass

from irscope.compiler.kernels.schedule import Schedule


@dataclass(frozen=True)
class Blocked(Schedule, kind="blocked"):
    """A workgroup makes one tile of a contraction, from operands staged in shared memory."""

    tile: tuple[int, ...] = ()
    """M, N and K."""
    part: tuple[int, ...] = ()
    """The M and N that one thread keeps in registers; with `mma`, one subgroup."""
    mma: bool = False
    """Multiply on the matrix units."""
    warpgroups: bool = False
    """With `mma`: four subgroups share a part, and its operands are swizzled instead of padded."""
    slices: int = 1
    """K is cut into this many, each with its own threads, whose sums meet at the end."""
    rounds: int = 1
    """Without `mma`, the sums leave through shared memory in this many parts."""
    unroll: int = 16
    """Without `mma`, the most steps of K that are written out in a row."""
    prefetch: bool = False
    """The next tile is loaded while this one is multiplied."""
    early: bool = False
    """Those loads start in the step before, which takes more registers and hides more latency."""
    copies: int = 1
    """Of each staged operand. With more, the next can be stored while this one is read."""
    asynchronous: bool = False
    """Operands go to shared memory without passing through registers."""
    band: int = 1
    """Workgroups go down this many tiles before they go across, to share operands in the cache."""
    registers: int = 0
    """If set, the most for a thread, which leaves room for another workgroup."""
    forced: bool = False
    would_fit: tuple[int, ...] = ()
    """If a forced tile takes too much shared memory, one that does not."""

    def advice(self) -> str | None:
        sizes = ",".join(map(str, self.would_fit))
        return f"a tile of {sizes} fits; or leave out --tile to have one chosen" if sizes else None


@dataclass(frozen=True)
class Teams(Schedule, kind="teams"):
    """A team of threads takes each row (a point of the shared loops) through all the stages."""

    threads: int = 1
    team: int = 1
    interleaved: bool = False
    """Neighbouring threads take neighbouring rows, and not neighbouring places in one row."""
    spilled: bool = False
    """What one stage leaves for another lies in a transient, and not in shared memory."""
    tile: tuple[int, ...] = ()
    """The rows of a workgroup. By default it has one for each team, in order."""
