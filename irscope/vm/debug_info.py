"""The `irscope.debug` module attribute: what our compiler knows that a `.vmfb` cannot hold."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from irscope.support.origin import Origins

if TYPE_CHECKING:
    from irscope.vm.module import Module

ATTRIBUTE = "irscope.debug"

Category = Literal["constant", "variable", "transient", "external", "staging"]

CheckKind = Literal["index", "shape", "operands", "size", "uninitialised"]
"""What an assertion that the compiler added compares.

`index`: an index and the size of its axis. `shape`: a size that a cast or a reshape has, and the
one that it needs. `operands`: the sizes of two operands. `size`: a new tensor's size and its limit.
`uninitialised`: nothing, for it is reached only by a read of what nothing wrote.
"""

Formula = int | str
"""A number, or integer arithmetic on the entry point's dimensions: `arg0.dim1 * 320`."""

VARIANT_MARK = "_for_"
"""What stands between a kernel's name and the case, in the name of a specialized copy."""


class Site(NamedTuple):
    """One instruction."""

    function: str
    offset: int


class TensorInfo(Struct, frozen=True):
    """A tensor within an allocation or a binding."""

    type: str
    origins: Origins
    offset: Formula | None
    size: Formula | None
    shape: tuple[Formula | None, ...] = ()
    is_temporary: bool = False
    """It is not the result of its first origin, but something needed on the way to that."""


class AllocationInfo(Struct, frozen=True):
    category: Category
    size: Formula | None
    tensors: tuple[TensorInfo, ...]


class DispatchInfo(Struct, frozen=True):
    """One call site of a kernel. Equal kernels share a name; their sites do not."""

    kernel: str
    origins: Origins
    bindings: tuple[TensorInfo, ...]
    written: tuple[int, ...]
    """The indices of the bindings that it writes."""


class LocalBuffer(Struct, frozen=True):
    """One item of a kernel's shared memory or stack."""

    type: str
    bytes: int | None
    """Its size with padding and pipeline stages; None if only known at run time."""
    space: Literal["shared", "stack"]
    padding_bytes: int = 0
    copies: int = 1
    origins: Origins = ()


class KernelInfo(Struct, frozen=True):
    name: str
    origins: Origins
    schedule: str
    workgroup_size: tuple[int, int, int]
    buffers: tuple[LocalBuffer, ...]
    shared_memory_limit: int | None
    stack_limit: int
    ir: str = ""
    kept: tuple[int, ...] = ()
    """The bindings that it writes in place or in part, so that what they held before matters."""


class AssertionInfo(NamedTuple):
    """What it means to reach a `vm.fail`. The site's origins are those of the assertion."""

    left: str | None = None
    """With `sign` and `right`, the comparison of two registers that did not hold, if any."""
    sign: str | None = None
    right: str | None = None
    check: CheckKind | None = None
    """None for the program's own assertions."""
    kernel: str | None = None
    """The kernel that failed, if the host only passes its report on."""


class DebugInfo(Struct, frozen=True):
    target: str
    instructions: dict[Site, Origins] = {}
    allocations: dict[Site, AllocationInfo] = {}
    """Each allocation, by the call that allocates or imports the buffer."""
    dispatches: dict[Site, DispatchInfo] = {}
    """Each dispatch, by the call that records it."""
    kernels: dict[str, KernelInfo] = {}
    assertions: dict[Site, AssertionInfo] = {}

    @staticmethod
    def of(module: "Module") -> "DebugInfo | None":
        """None for IREE's modules, and for an attribute that this version cannot read."""
        from irscope.vm.debug_encoding import decode

        return decode(module.attrs[ATTRIBUTE]) if ATTRIBUTE in module.attrs else None
