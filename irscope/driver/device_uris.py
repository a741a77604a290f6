"""Reading `--device`, which takes irscope's names and the URIs of IREE's drivers."""

import re
from typing import NamedTuple

from irscope.support.errors import UsageError
from irscope.vm.hal.device import DEVICE_NAMES

_KINDS = {
    **{name: name for name in DEVICE_NAMES},
    **dict.fromkeys(("local-task", "local-sync", "local"), "cpu"),
    **dict.fromkeys(("dylib", "dylib-sync", "vmvx", "vmvx-sync", "vmla"), "cpu"),
    **dict.fromkeys(("hip", "rocm", "amdgpu", "hsa"), "hip"),
    **{name: name for name in ("metal", "webgpu", "null", "level_zero", "xrt", "xrt-lite")},
}
"""The kind of device that each driver has, in this or an earlier release of IREE."""
_FORMAT_PREFIXES = {
    "cpu": ("embedded", "system", "vmvx"),
    "hip": ("rocm", "amdgcn"),
    **{name: (name,) for name in ("cuda", "vulkan", "metal", "webgpu")},
}
_URI = re.compile(r"(?P<driver>[^:?]*)(?P<colon>:(?://)?)?(?P<path>[^?]*)(?:\?.*)?", re.DOTALL)


class DeviceUri(NamedTuple):
    kind: str
    """One of irscope's devices, or a kind that only IREE has, such as `hip`."""
    path: str
    """A number, a UUID, or nothing."""
    text: str
    may_be_elsewhere: bool
    """It is spelt as only IREE spells it, so it may be a device of whoever reported a bug."""

    @classmethod
    def parse(cls, text: str) -> "DeviceUri":
        match = _URI.fullmatch(text)
        if not match or match["driver"] not in _KINDS:
            hint = f"use {', '.join(DEVICE_NAMES)}, or a URI of IREE's such as hip://0"
            raise UsageError(f"unknown device '{text}'", hint=hint)
        kind = _KINDS[match["driver"]]
        may_be_elsewhere = bool(match["colon"]) or kind not in DEVICE_NAMES
        return cls(kind, match["path"], text.removesuffix("://"), may_be_elsewhere)

    def spelling(self) -> str:
        """Return what `open_device` takes, or raise an error that says why there is nothing."""
        if self.kind not in DEVICE_NAMES:
            raise UsageError(
                f"irscope has no driver for {self.text}",
                hint="`irscope check` follows such a run on the device sim; "
                "for results, use --device emulate, or compile for cpu, cuda or vulkan",
            )
        if self.kind == "cpu" or not self.path:
            return self.kind
        if not self.path.isdecimal():
            raise UsageError(
                f"irscope knows a GPU by its number, and not as {self.text}",
                hint=f"write {self.kind}://0; `irscope devices` lists them",
            )
        return f"{self.kind}://{self.path}"

    def could_load(self, format: str) -> bool:
        """Return whether some device of this kind loads such executables in IREE's runtime."""
        return format.startswith(_FORMAT_PREFIXES.get(self.kind, ""))
