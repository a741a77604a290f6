"""Memory, control flow and arguments in the SPIR-V back end."""

import struct

import numpy as np
import pytest

from irscope.compiler.backends.spirv.emit import emit
from irscope.support.errors import CompileError
from irscope.targets import find_target
from irscope.vm.executables import spirv
from tests.devices.spirv_kernels import THREADS, parse_kernel, run, validate, without_narrow_types

SHARED = "#gpu.address_space<workgroup>"
SIZES = {"i8": 1, "f16": 2, "f32": 4, "i64": 8, "f64": 8}
BASELINE = find_target("vulkan-baseline")


def through_every_memory(type, lanes, alignment):
    """Vectors go from a binding to shared memory, and come back mirrored by way of the stack."""
    vector, tile = f"vector<{lanes}x{type}>", f"memref<{THREADS}x{lanes}x{type}, {SHARED}>"
    stack, aligned = f"memref<{lanes}x{type}>", f"{{alignment = {alignment}}}"
    body = f"""
      %tile = memref.alloc() : {tile}
      %stack = memref.alloca() : {stack}
      %lanes = arith.constant {lanes} : index
      %last = arith.constant {THREADS - 1} : index
      %start = arith.muli %i, %lanes : index
      %read = vector.load %b0[%start] {aligned} : memref<?x{type}>, {vector}
      vector.store %read, %tile[%t, %c0] {aligned} : {tile}, {vector}
      gpu.barrier
      %mirror = arith.subi %last, %t : index
      scf.for %lane = %c0 to %lanes step %c1 {{
        %element = memref.load %tile[%mirror, %lane] : {tile}
        memref.store %element, %stack[%lane] : {stack}
      }}
      %whole = vector.load %stack[%c0] : {stack}, {vector}
      vector.store %whole, %b1[%start] {aligned} : memref<?x{type}>, {vector}
    """
    return parse_kernel(body, [type, type])


@pytest.mark.parametrize(("lanes", "is_aligned"), [(1, True), (3, False), (4, True), (8, True)])
@pytest.mark.parametrize(
    ("type", "has_narrow"), [(type, True) for type in SIZES] + [("i8", False), ("f16", False)]
)
def test_elements_survive_every_memory(vulkan, type, has_narrow, lanes, is_aligned):
    size = SIZES[type]
    kernel = through_every_memory(type, lanes, size * (lanes if is_aligned else 1))
    target = vulkan.target if has_narrow else without_narrow_types(vulkan.target)
    data = np.random.default_rng(0).integers(0, 124, (2, THREADS, lanes * size), np.uint8)
    arrays = [data, np.full_like(data, 255)]
    _, result = run(vulkan, kernel, arrays, threads=2 * THREADS, target=target)
    assert np.array_equal(result, data[:, ::-1].ravel())
    assert spirv.reflect(emit(kernel, target), "k").shared_memory_bytes == THREADS * lanes * size


@pytest.mark.parametrize("type", ["i8", "f16", "f32"])
def test_the_baseline_needs_no_optional_type(type):
    code = validate(emit(through_every_memory(type, 3, 1), BASELINE))
    assert spirv.reflect(code, "k").capabilities == {"Shader", "SignedZeroInfNanPreserve"}


def test_an_aligned_vector_is_one_access():
    text = spirv.listing(emit(through_every_memory("f32", 4, 16), BASELINE))
    assert "ArrayStride 16" in text
    assert "ArrayStride 4" not in text


def test_a_narrow_store_leaves_its_neighbours_alone(vulkan):
    body = """
      %three = arith.constant 3 : index
      %at = arith.muli %i, %three : index
      %value = arith.index_cast %i : index to i8
      memref.store %value, %b0[%at] : memref<?xi8>
    """
    expected = np.full(3 * THREADS - 2, -1, np.int8)
    target = without_narrow_types(vulkan.target)
    (result,) = run(vulkan, parse_kernel(body, ["i8"]), [expected], target=target)
    expected[::3] = np.arange(THREADS)
    assert np.array_equal(result, expected)


@pytest.mark.parametrize("index_bits", [32, 64])
def test_nested_control_flow(vulkan, index_bits):
    body = """
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %start = arith.addi %i, %c1 : index
      %end:2 = scf.while (%n = %start, %steps = %c0) : (index, index) -> (index, index) {
        %more = arith.cmpi ne, %n, %c1 : index
        scf.condition(%more) %n, %steps : index, index
      } do {
      ^bb0(%m: index, %so_far: index):
        %parity = arith.remui %m, %c2 : index
        %odd = arith.cmpi eq, %parity, %c1 : index
        %next = scf.if %odd -> index {
          %sum = scf.for %k = %c0 to %c3 step %c1 iter_args(%total = %c1) -> index {
            %added = arith.addi %total, %m : index
            scf.yield %added : index
          }
          scf.yield %sum : index
        } else {
          %half = arith.divui %m, %c2 : index
          scf.yield %half : index
        }
        %counted = arith.addi %so_far, %c1 : index
        scf.yield %next, %counted : index, index
      }
      %swapped:2 = scf.for %k = %c0 to %i step %c1 iter_args(%a = %end#1, %b = %c0)
          -> (index, index) {
        scf.yield %b, %a : index, index
      }
      %out = arith.index_cast %swapped#0 : index to i32
      memref.store %out, %b0[%i] : memref<?xi32>
    """

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    kernel = parse_kernel(body, ["i32"], index_bits=index_bits)
    (result,) = run(vulkan, kernel, [np.zeros(THREADS, np.int32)])
    assert result.tolist() == [0 if i % 2 else collatz(i + 1) for i in range(THREADS)]


def test_arguments_and_vector_ops(vulkan):
    body = """
      %narrow = arith.truncf %double : f64 to f32
      %large = arith.sitofp %long : i64 to f32
      %small = arith.index_cast %size : index to i32
      %sized = arith.sitofp %small : i32 to f32
      %given = vector.from_elements %single, %narrow, %large, %sized : vector<4xf32>
      %steps = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : vector<4xf32>
      %scaled = arith.mulf %given, %steps : vector<4xf32>
      %second = vector.extract %scaled[1] : f32 from vector<4xf32>
      %spread = vector.broadcast %second : f32 to vector<4xf32>
      %sum = arith.addf %scaled, %spread : vector<4xf32>
      %chosen = arith.select %flag, %sum, %steps : vector<4xf32>
      %is_first = arith.cmpi eq, %i, %c0 : index
      scf.if %is_first {
        vector.store %chosen, %b0[%c0] : memref<?xf32>, vector<4xf32>
      }
    """
    arguments = "%flag: i1, %size: index, %unused: i32, %single: f32, %double: f64, %long: i64"
    words = struct.unpack("<9I", struct.pack("<iqifdq", 1, 7, 0, 0.5, 2.25, -(2**33)))
    kernel = parse_kernel(body, ["f32"], arguments)
    (result,) = run(vulkan, kernel, [np.zeros(4, np.float32)], constants=words)
    assert result.tolist() == [5, 9, -3 * 2**33, 32.5]


def test_threads_exchange_values_by_shuffle_and_through_a_binding(vulkan):
    width = vulkan.target.subgroup_size
    body = f"""
      %mine = memref.load %b0[%i] : memref<?xf32>
      %offset = arith.constant {width - 1} : i32
      %width = arith.constant {width} : i32
      %theirs, %valid = gpu.shuffle xor %mine, %offset, %width : f32
      memref.store %theirs, %b1[%i] : memref<?xf32>
      gpu.barrier
      %far = arith.constant {THREADS // 2} : index
      %other = arith.xori %i, %far : index
      %passed = memref.load %b1[%other] : memref<?xf32>
      memref.store %passed, %b0[%i] : memref<?xf32>
    """
    data = np.arange(THREADS, dtype=np.float32)
    result, _ = run(vulkan, parse_kernel(body, ["f32", "f32"]), [data, data])
    assert result.tolist() == [i ^ (width - 1) ^ THREADS // 2 for i in range(THREADS)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%wide = arith.index_cast %i : index to i64", "uses i64, which vulkan-baseline"),
        ("%stack = memref.alloca(%i) : memref<?xf32>", "size is set at run time"),
        ("%x = memref.load %b0[%i] : memref<?xf32>\n%y = math.erf %x : f32", "no form in SPIR-V"),
    ],
)
def test_what_cannot_be_emitted_is_named(body, message):
    with pytest.raises(CompileError, match=message):
        emit(parse_kernel(body, ["f32"]), BASELINE)
