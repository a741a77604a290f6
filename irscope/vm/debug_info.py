"""The `irscope.debug` module attribute: what our compiler knows that a `.vmfb` cannot hold."""

from dataclasses import field
from typing import TYPE_CHECKING, Literal, NamedTuple

from irscope.frozen import frozen
from irscope.origin import Origins

if TYPE_CHECKING:
    from irscope.vm.module import Module

ATTRIBUTE = "irscope.debug"

Category = Literal["constant", "variable", "transient", "external", "staging"]

Formula = int | str
"""A number, or integer arithmetic on the entry point's dimensions: `arg0.dim1 * 320`."""

VARIANT_MARK = "_for_"
"""In the name of a kernel's copy for certain sizes, between its own name and theirs."""


class Site(NamedTuple):
    """One instruction."""

    function: str
    offset: int


@frozen()
class TensorInfo:
    """A tensor within an allocation or a binding."""

    type: str
    origins: Origins
    offset: Formula | None
    size: Formula | None
    shape: tuple[Formula | None, ...] = ()


@frozen()
class AllocationInfo:
    category: Category
    size: Formula | None
    tensors: tuple[TensorInfo, ...]


@frozen()
class DispatchInfo:
    """One call site of a kernel. Equal kernels share a name; their sites do not."""

    kernel: str
    origins: Origins
    bindings: tuple[TensorInfo, ...]
    written: tuple[int, ...]
    """The indices of the bindings that it writes."""


@frozen()
class LocalBuffer:
    """One item of a kernel's shared memory or stack."""

    type: str
    bytes: int | None
    """With padding and copies; None if only known at run time."""
    space: Literal["shared", "stack"]
    padding_bytes: int = 0
    copies: int = 1
    origins: Origins = ()


@frozen()
class KernelInfo:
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
    """The comparison that did not hold, if a `vm.fail` is reached: two registers and a sign."""

    left: str
    sign: str
    right: str


@frozen()
class DebugInfo:
    target: str
    instructions: dict[Site, Origins] = field(default_factory=dict)
    allocations: dict[Site, AllocationInfo] = field(default_factory=dict)
    """By the call that allocates or imports the buffer."""
    dispatches: dict[Site, DispatchInfo] = field(default_factory=dict)
    """By the call that records the dispatch."""
    kernels: dict[str, KernelInfo] = field(default_factory=dict)
    assertions: dict[Site, AssertionInfo] = field(default_factory=dict)

    @staticmethod
    def of(module: "Module") -> "DebugInfo | None":
        """None for IREE's modules, and for an attribute that this version cannot read."""
        from irscope.vm.debug_encoding import decode

        return decode(module.attrs[ATTRIBUTE]) if ATTRIBUTE in module.attrs else None
