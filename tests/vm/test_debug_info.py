import pytest

from irscope.support.origin import Origin
from irscope.vm import debug_info as d
from irscope.vm.debug_info import encode
from irscope.vm.module import Module

ORIGINS = (Origin("m.mlir", 3, 5, '"table"'), Origin("m.mlir", 4, 1))
TABLE = d.TensorInfo("tensor<?xf32>", ORIGINS, 2**40, "arg0.dim0 * 4", ("arg0.dim0",))
STACK = d.LocalBuffer("memref<?xf32>", None, "stack")
INFO = d.DebugInfo(
    "sm_70",
    {d.Site("main", 1): ORIGINS, d.Site("__init", 9): ORIGINS[1:]},
    {d.Site("main", 1): d.AllocationInfo("transient", None, (TABLE, TABLE))},
    {d.Site("__init", 9): d.DispatchInfo("add", ORIGINS, (TABLE,), (0,))},
    {"add": d.KernelInfo("add", ORIGINS, "tile", (64, 1, 1), (STACK,), None, 32768)},
    {d.Site("main", 40): d.AssertionInfo("%i0:1", "<", "%i2:3")},
)


def test_it_survives_a_round_trip():
    assert d.DebugInfo.of(Module(attrs={d.ATTRIBUTE: encode(INFO)})) == INFO


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        encode(INFO).replace('"version":1', '"version":2'),
        encode(INFO).replace('"strings":[', '"strings":[],"unknown":['),
    ],
)
def test_what_cannot_be_read_is_unknown(text):
    assert d.DebugInfo.of(Module(attrs={d.ATTRIBUTE: text})) is None
    assert d.DebugInfo.of(Module()) is None
