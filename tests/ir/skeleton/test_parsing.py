import pytest

from irscope.ir.skeleton.parsing import integers, named_attribute, packed_bytes, shaped_type


@pytest.mark.parametrize(
    "text, size, is_shared",
    [
        ("memref<4x8xf32>", 128, False),
        ("memref<4x8xf16, strided<[8, 1], offset: ?>, #gpu.address_space<workgroup>>", 64, True),
        ("memref<4xi8, affine_map<(d0)[s0] -> (d0 + s0)>, 3>", 4, True),
        ("memref<2xvector<4xf32>, #spirv.storage_class<Workgroup>>", 32, True),
        ("memref<4xf32, #hal.descriptor_type<storage_buffer>>", 16, False),
        ("memref<4xf32, #gpu.address_space<private>>", 16, False),
        ("memref<5xi4>", 3, False),
        ("memref<5xi1>", 5, False),
        ("memref<?x4xf32, 3 : i64>", None, True),
    ],
)
def test_the_size_and_the_space_of_a_memref(text, size, is_shared):
    type = shaped_type(text)
    assert (packed_bytes(type), type.shared) == (size, is_shared)


@pytest.mark.parametrize("text", ["", "f32", "memref<4x", "memref<4x!a.b>", "tensor<*xf32>"])
def test_what_is_no_shaped_type_is_none(text):
    assert shaped_type(text) is None


@pytest.mark.parametrize("sizes", ["[1, 2]", "[1 : index, 2 : index]", "array<i32: 1, 2>"])
def test_an_attribute_within_that_of_a_dialect(sizes):
    text = f"#a.b<max_sizes = [9], inner = <sizes = {sizes} other = 3>>"
    assert integers(named_attribute(text, "sizes")) == (1, 2)
