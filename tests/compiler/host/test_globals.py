"""Updates of mutable globals: in place where nothing can tell, and right everywhere."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from irscope.vm.status import Trap
from tests.compiler.host.watching import in_iree, watched
from tests.support import compile_module

ROW = np.arange(19, dtype="f4")
STATE = "tensor<64x19xf32>"
ONES_IN_FULL = '"0x' + "0000803F" * 64 * 19 + '"'
UPDATE = f"""
  %old = util.global.load @{{name}} : {STATE}
  %was = tensor.extract_slice %old[%at, 0] [1, 19] [1, 1] : {STATE} to tensor<19xf32>
  %now = arith.addf %was, %row : tensor<19xf32>
  %new = tensor.insert_slice %now into %old[%at, 0] [1, 19] [1, 1] : tensor<19xf32> into {STATE}
  {{between}}
  util.global.store %new, @{{name}} : {STATE}
"""


def program(start="1.0", between="", more=""):
    def accessors(name):
        return f"""
        util.global private mutable @{name} = dense<{start}> : {STATE}
        func.func @add_{name}(%row: tensor<19xf32>, %at: index) {{
          {UPDATE.format(name=name, between=between)}
          return
        }}
        func.func @read_{name}() -> {STATE} {{
          %all = util.global.load @{name} : {STATE}
          return %all : {STATE}
        }}"""

    return f"""{accessors("keys")}{accessors("values")}{more}
    func.func @reset() {{
      %ones = arith.constant dense<{start}> : {STATE}
      util.global.store %ones, @keys : {STATE}
      util.global.store %ones, @values : {STATE}
      return
    }}"""


def ones_but(rows):
    return 1 + np.outer([rows.get(at, 0) for at in range(64)], ROW)


@pytest.mark.parametrize("start", ["1.0", ONES_IN_FULL], ids=["splat", "data"])
def test_an_update_allocates_no_second_copy(start):
    with watched(program(start)) as (machine, watch):
        for _ in range(2):
            (before,) = machine.call("read_keys")
            watch.allocations.clear()
            for at in (3, 5, 3):
                machine.call("add_keys", [ROW, at])
            assert max(each.size for each in watch.allocations) < 64 * 19 * 4
            np.testing.assert_array_equal(machine.call("read_keys")[0], ones_but({3: 2, 5: 1}))
            np.testing.assert_array_equal(machine.call("read_values")[0], ones_but({}))
            np.testing.assert_array_equal(before, ones_but({}))
            machine.call("reset")


def test_a_start_of_equal_elements_is_not_kept_beside_the_global():
    with watched(program().replace("dense<1.0>", f"dense<{ONES_IN_FULL}>", 1)) as (machine, watch):
        machine.initialize()
        assert sum(watch.live.values()) == 2 * 64 * 19 * 4
        np.testing.assert_array_equal(machine.call("read_keys")[0], ones_but({}))


FROM_A_PARAMETER = f"""
util.global private mutable @keys = #flow.parameter.named<"model"::"keys"> : {STATE}
func.func @add(%row: tensor<19xf32>, %at: index) -> tensor<19xf32> {{
  {UPDATE.format(name="keys", between="")}
  %sum = tensor.extract_slice %new[%at, 0] [1, 19] [1, 1] : {STATE} to tensor<19xf32>
  return %sum : tensor<19xf32>
}}"""


@pytest.fixture
def weights(tmp_path):
    save_file({"keys": ones_but({}).astype("f4")}, path := tmp_path / "keys.safetensors")
    yield path
    np.testing.assert_array_equal(load_file(path)["keys"], ones_but({}))


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_parameter_is_updated_in_place_and_its_file_is_not(weights, device):
    with watched(FROM_A_PARAMETER, device, parameters=[("model", weights)]) as (machine, watch):
        machine.initialize()
        watch.allocations.clear()
        sums = [machine.call("add", [ROW, 3])[0] for _ in range(2)]
        assert max(each.size for each in watch.allocations) < 64 * 19 * 4
    np.testing.assert_array_equal(sums, [1 + ROW, 1 + 2 * ROW])


@pytest.mark.parametrize("mode", ["file", "preload"])
def test_iree_can_update_a_parameter_however_it_holds_the_file(weights, tmp_path, mode):
    flags = f"--parameters=model={weights}", f"--parameter_mode={mode}"
    (sums,) = in_iree(compile_module(FROM_A_PARAMETER), tmp_path, "add", [ROW, 3], 1, *flags)
    np.testing.assert_array_equal(sums, 1 + ROW)


def test_a_global_that_shares_its_tensor_is_copied():
    share = f"""
    func.func @share() {{
      %all = util.global.load @keys : {STATE}
      util.global.store %all, @values : {STATE}
      return
    }}"""
    with watched(program(more=share)) as (machine, _):
        machine.call("share")
        machine.call("add_keys", [ROW, 3])
        machine.call("add_values", [ROW, 4])
        np.testing.assert_array_equal(machine.call("read_keys")[0], ones_but({3: 1}))
        np.testing.assert_array_equal(machine.call("read_values")[0], ones_but({4: 1}))


def test_a_failure_before_the_store_leaves_the_global_as_it_was():
    check = f"""
      %one = arith.constant 1 : index
      %limit = arith.constant 2.5 : f32
      %found = tensor.extract %new[%at, %one] : {STATE}
      %small = arith.cmpf olt, %found, %limit : f32
      cf.assert %small, "too large"
    """
    with watched(program(between=check)) as (machine, _):
        machine.call("add_keys", [ROW, 3])
        with pytest.raises(Trap, match="too large"):
            machine.call("add_keys", [ROW, 3])
        np.testing.assert_array_equal(machine.call("read_keys")[0], ones_but({3: 1}))
