"""Two small architectures, and faults that can be planted at any of their layers."""

import copy

import numpy as np
import torch
from torch import nn

WIDTH, HEADS, LENGTH = 32, 4, 12


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.mix = MaskedMix()

    def forward(self, x):
        q, k, v = (
            f(x).view(1, LENGTH, HEADS, -1).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        return self.o(self.mix(q, k, v).transpose(1, 2).reshape(1, LENGTH, WIDTH))


class MaskedMix(nn.Module):
    offset = 0

    def forward(self, q, k, v):
        seen = torch.arange(LENGTH)[None] <= torch.arange(LENGTH)[:, None] + self.offset
        scores = (q @ k.transpose(2, 3)) * q.shape[-1] ** -0.5
        return scores.masked_fill(~seen, float("-inf")).softmax(-1) @ v


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.blocks = nn.Embedding(50, WIDTH), nn.Sequential(Block(), Block(), Block())
        self.head = nn.Linear(WIDTH, WIDTH)

    def forward(self, ids):
        return self.head(self.blocks(self.embed(ids)))

    def example(self, dtype):
        return torch.randint(50, (1, LENGTH))


class BorderMask(nn.Module):
    offset = 0

    def forward(self, x):
        return x.masked_fill(torch.arange(x.shape[-1]) < 1 + self.offset, 0)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.act, self.mask, self.mix = nn.ReLU(), BorderMask(), nn.Conv2d(8, 8, 1)

    def forward(self, x):
        return x + self.mix(self.mask(self.act(self.norm(self.conv(x)))))


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.blocks = nn.Sequential(Residual(), Residual(), Residual())
        self.dense, self.act, self.head = nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 10)

    def forward(self, image):
        return self.head(self.act(self.dense(self.blocks(self.stem(image)).mean((2, 3)))))

    def example(self, dtype):
        return torch.randn(2, 3, 10, 6, dtype=dtype)


def made(architecture, dtype):
    """Return a seeded model whose norms have weights as if it were trained, and its input."""
    torch.manual_seed(0)
    model = architecture().eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.LayerNorm | nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.5), module.bias.normal_(0, 0.1)
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1), module.running_var.uniform_(0.2, 0.6)
    return model.to(dtype), model.example(dtype)


def _is_square(module):
    weight = getattr(module, "weight", torch.empty(0))
    return weight.ndim > 1 and weight.shape[0] == weight.shape[1]


def _change_epsilon(module):
    # The change must be more than rounding, or nothing could tell it.
    module.eps = {torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 0.2}[
        module.weight.dtype
    ]


FAULTS = {
    "epsilon": (lambda module: hasattr(module, "eps"), _change_epsilon),
    "activation": (
        lambda module: isinstance(module, nn.GELU | nn.ReLU | nn.Tanh),
        lambda module: setattr(module, "forward", nn.functional.silu),
    ),
    "transpose": (_is_square, lambda each: each.weight.copy_(each.weight.transpose(0, 1).clone())),
    "mask": (lambda module: hasattr(module, "offset"), lambda each: setattr(each, "offset", 1)),
}
"""For each fault, which modules can have it, and how it is planted."""


def sites(model, fault):
    return [path for path, module in model.named_modules() if FAULTS[fault][0](module)]


def with_fault(model, fault, path):
    faulty = copy.deepcopy(model)
    FAULTS[fault][1](faulty.get_submodule(path))
    return faulty


def save_hooked(model, argument, path):
    """Save each module's output as f32, as a user's own hooks would."""
    activations = {}

    def keep(name):
        return lambda _, __, output: activations.update({name: output.float().numpy().copy()})

    hooks = [each.register_forward_hook(keep(name)) for name, each in model.named_modules() if name]
    model(argument)
    for hook in hooks:
        hook.remove()
    np.savez(path, **activations)
    return path
