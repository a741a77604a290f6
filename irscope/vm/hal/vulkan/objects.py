"""Create Vulkan objects that are destroyed together, newest first."""

from contextlib import ExitStack
from typing import Any

import vulkan as vk


class Objects(ExitStack):
    def __init__(self, device: Any) -> None:
        super().__init__()
        self.device = device

    def create(self, kind: str, **fields: object) -> Any:
        """Create a Vulkan object.

        `kind` is a type without its `Vk`, and `fields` are those of its `CreateInfo`.
        """
        request = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return self.adopt(kind, getattr(vk, f"vkCreate{kind}")(self.device, request, None))

    def adopt(self, kind: str, handle: Any) -> Any:
        self.callback(getattr(vk, f"vkDestroy{kind}"), self.device, handle, None)
        return handle
