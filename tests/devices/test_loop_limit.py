"""A loop gives the right value, or on lavapipe the error that names its limit."""

import numpy as np
import pytest

from irscope.support.errors import IrscopeError
from irscope.vm.executables import vulkan as executable
from irscope.vm.executables.spirv.loop_probe import with_probe
from tests.devices.compiling import machine
from tests.devices.spirv_kernels import validate
from tests.devices.test_executables import built_by_iree
from tests.devices.test_iree_modules import machine_for

ADD_THREE = "%b = arith.addi %a, %c3 : i32\nscf.yield %b : i32"


def counted(result, bound, initial, body=ADD_THREE, counter="%i", carried="%a"):
    return f"""{result} = scf.for {counter} = %c0 to {bound} step %c1
        iter_args({carried} = {initial}) -> i32 : i32 {{ {body} }}"""


# Each computes %s from %k. Then come its value, a %k that lavapipe can run and one that it cannot.
LOOPS = {
    "for": (counted("%s", "%k", "%c0"), lambda k: 3 * k, 65000, 100000),
    "while": (
        f"""%s = scf.while (%so_far = %c0) : (i32) -> i32 {{
          %more = arith.cmpi slt, %so_far, %k : i32
          scf.condition(%more) %so_far : i32
        }} do {{
        ^bb0(%a: i32):
          {ADD_THREE}
        }}""",
        lambda k: k + -k % 3,
        190000,
        200000,
    ),
    "nested": (
        counted("%s", "%k", "%c0", counted("%t", "%k", "%u") + "scf.yield %t : i32", "%j", "%u"),
        lambda k: 3 * k * k,
        250,
        260,
    ),
    "two in a row": (
        counted("%t", "%k", "%c0") + counted("%s", "%k", "%t"),
        lambda k: 6 * k,
        32000,
        33000,
    ),
}


def program(loop):
    return f"""
    func.func @main(%n: tensor<2xi32>) -> tensor<2xi32> {{
      %empty = tensor.empty() : tensor<2xi32>
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c3 = arith.constant 3 : i32
      %r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]}} ins(%n : tensor<2xi32>) outs(%empty : tensor<2xi32>) {{
      ^bb0(%k: i32, %o: i32):
        {loop}
        linalg.yield %s : i32
      }} -> tensor<2xi32>
      return %r : tensor<2xi32>
    }}"""


def right_or_refused(device, loaded, argument, expected):
    """Newer releases of lavapipe may run what older ones cut short."""
    try:
        (result,) = loaded.call(None, [argument])
    except IrscopeError as error:
        assert device.target.is_software
        assert "lavapipe" in error.message
        assert "65535" in error.message
    else:
        np.testing.assert_array_equal(result, expected)


def check(device, loaded, value, short, long):
    right_or_refused(device, loaded, np.array([10, long], "i4"), [value(10), value(long)])
    (result,) = loaded.call(None, [np.array([10, short], "i4")])
    assert result.tolist() == [value(10), value(short)]


@pytest.mark.parametrize("kind", LOOPS)
def test_loops_whose_length_is_data(device, tmp_path, kind):
    loop, *facts = LOOPS[kind]
    check(device, machine(program(loop), device, tmp_path), *facts)


def test_every_length_around_the_limit(vulkan, tmp_path):
    loaded = machine(program(LOOPS["for"][0]), vulkan, tmp_path)
    for length in range(65528, 65540):
        right_or_refused(vulkan, loaded, np.array([length, 0], "i4"), [3 * length, 0])


def test_a_long_sort(device, tmp_path):
    text = """
    func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
      %y = "stablehlo.sort"(%x) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %less = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }) {dimension = 0 : i64, is_stable = true} : (tensor<?xi32>) -> tensor<?xi32>
      return %y : tensor<?xi32>
    }"""
    x = np.random.default_rng(0).integers(0, 1 << 30, 70000, "i4")
    right_or_refused(device, machine(text, device, tmp_path), x, np.sort(x))


@pytest.mark.parametrize("abi", ["descriptors", "bda"])
def test_irees_loops(vulkan, tmp_path, abi):
    loop, *facts = LOOPS["nested"]
    (source := tmp_path / "loop.mlir").write_text(program(loop))
    with machine_for(vulkan, source, tmp_path, f"--iree-vulkan-dispatch-abi={abi}") as loaded:
        check(vulkan, loaded, *facts)


def test_a_probed_shader_is_valid(tmp_path):
    for kernel in executable.read(
        built_by_iree(tmp_path, executable, "--iree-hal-target-device=vulkan")
    ):
        validate(with_probe(kernel.code, kernel.name, len(kernel.sets)))
