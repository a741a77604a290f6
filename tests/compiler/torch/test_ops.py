"""Each op against the results that PyTorch gave for its own seeded samples."""

import pytest

from tests.compiler.torch.recorded import recorded
from tests.support import load

CALLS = recorded()
TOGETHER = 50

SIZE_SENSITIVE = {
    *("avg_pool2d", "adaptive_max_pool2d", "upsample_nearest2d", "constant_pad_nd", "roll", "cat"),
    *("slice", "slice_scatter", "diagonal", "unfold", "repeat", "gather", "index_put", "topk"),
    *("scaled_dot_product_attention", "pixel_shuffle", "var", "group_norm", "pad_sequence"),
}
OWN_LOOPS = {"_grouped_mm", "searchsorted", "scatter_reduce", "nonzero", "grid_sampler_2d"}
"""The back ends' own tests cover what the other ops are made of."""


def batches(calls):
    groups = [calls[start : start + TOGETHER] for start in range(0, len(calls), TOGETHER)]
    return pytest.mark.parametrize("calls", groups, ids=lambda calls: calls[0].op)


def check(calls, device="cpu", dynamic=False):
    text = "".join(call.function(f"call{n}", dynamic) for n, call in enumerate(calls))
    with load(text, device, verify_each=False) as machine:
        for n, call in enumerate(calls):
            call.check(machine, f"call{n}")


@pytest.mark.slow
@batches(CALLS)
def test_static_shapes(calls):
    check(calls)


@batches([call for call in CALLS if call.op.split(".")[2] in SIZE_SENSITIVE])
def test_dynamic_shapes(calls):
    check(calls, dynamic=True)


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
@batches([call for call in CALLS if call.op.split(".")[2] in OWN_LOOPS])
def test_on_a_gpu(calls, device):
    check(calls, device)
