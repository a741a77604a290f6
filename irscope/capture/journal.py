"""What the rows of a recorded application are made of: its files, contexts and values."""

from msgspec import Struct


class KeptFile(Struct, frozen=True):
    """A module, a parameter file or a source, which a capture names and does not hold."""

    path: str
    size: int
    modified: int
    """In nanoseconds. While this and the size are unchanged, the digest need not be checked."""
    digest: str


class Context(Struct, frozen=True):
    """A set of modules with globals of their own, as one `VmContext` of IREE's."""

    modules: tuple[KeptFile, ...]
    """Each may call the ones before it."""
    parameters: tuple[tuple[str, KeptFile], ...]
    """Each file with its scope."""
    devices: tuple[str, ...]
    """As IREE names them, such as `local-task`."""
    is_inherited: bool = False
    """A forked process called it, with globals that its parent's calls had changed."""


class Null(Struct, frozen=True, tag="null"):
    pass


class Number(Struct, frozen=True, tag="number"):
    text: str
    """As Python writes it, since JSON has no NaN."""


class Elements(Struct, frozen=True, tag="tensor"):
    """A buffer view, or without an element type, a buffer."""

    digest: str
    """The SHA-256 of its bytes, by which they are stored."""
    element: int | None
    """The HAL's number for the type."""
    shape: tuple[int, ...]


class Bytes(Struct, frozen=True, tag="bytes"):
    digest: str


class List(Struct, frozen=True, tag="list"):
    items: "tuple[Value, ...]"


class Earlier(Struct, frozen=True, tag="earlier"):
    """A result of an earlier call, or an input of one as that call left it."""

    call: int
    role: str
    """`input` or `result`."""
    number: int


class Unread(Struct, frozen=True, tag="unread"):
    """A result that was too large to keep or was passed on unfinished, or an unknown object."""


Value = Null | Number | Elements | Bytes | List | Earlier | Unread


def blob_name(digest: str) -> str:
    return f"value/{digest}"


def digests_in(values: tuple[Value, ...]) -> list[str]:
    digests = [each.digest for each in values if isinstance(each, Elements | Bytes)]
    nested = (each.items for each in values if isinstance(each, List))
    return digests + [digest for items in nested for digest in digests_in(items)]
