"""Telling a program from what IREE made of one. It is asked of every file, so it is light."""

import re

_IREE_KERNELS = re.compile(
    rb'executable\.(?:variant|export)(?:"| public @)|hal\.interface\.binding\.subspan'
)
"""In IREE's spelling, which our parser does not read."""
_COMMENT = re.compile(rb"(?m)^[ \t]*//.*")
_OURS = b"irscope.phase = "
"""Our compiler can go on from what it wrote."""
_LOWERED = re.compile(
    rb"#hal\.(?:executable|device)\.target<|\bvm\.module\b"
    rb"|= stream\.(?:cmd\.execute|tensor\.import) "
)
_AFTER_INPUT = re.compile(
    rb"\b(?:flow\.(?:dispatch|executable)|stream\.(?:async|cmd|tensor|resource)\."
    rb"|hal\.(?:command_buffer|device\.queue|buffer_view\.assert))"
)
"""What makes an entry point of IREE's ABI more than a program, as its input phase leaves one."""


def is_ir_dump(head: bytes) -> bool:
    """Return whether text is what `--compile-to` wrote."""
    if _OURS in head:
        return False
    return (
        _shows(_LOWERED, head, b".target<", b"vm.module", b"= stream.")
        or (b"iree.abi.stub" in head and _shows(_AFTER_INPUT, head, b"flow.", b"stream.", b"hal."))
        or holds_iree_kernels(head)
    )


def holds_iree_kernels(head: bytes) -> bool:
    return _shows(_IREE_KERNELS, head, b"executable.", b".subspan")


def _shows(pattern: re.Pattern[bytes], head: bytes, *clues: bytes) -> bool:
    """Return whether `pattern` matches outside comments. Any match holds one of the `clues`."""
    if not any(clue in head for clue in clues):
        return False
    return bool(pattern.search(head) and pattern.search(_COMMENT.sub(b"", head)))
