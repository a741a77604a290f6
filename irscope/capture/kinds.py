"""What a capture can be made from. It stands alone, since every command needs it."""

from typing import Literal

FileKind = Literal[
    "mlir", "module", "pass-log", "trace-log", "replay-file", "profile-file", "terminal", "capture"
]
