"""Load pycuda, or say what is missing; and read a GPU's limits."""

from typing import Any

from msgspec.structs import replace

from irscope.support.extras import how_to_install
from irscope.targets import GPU_TARGETS, Target
from irscope.vm.hal.gpu.checks import unavailable

_WITHOUT_GPU = "--device sim --target sm_90 needs no GPU"


def load_driver() -> Any:
    try:
        import pycuda.driver as driver
    except ModuleNotFoundError:
        raise unavailable(
            "CUDA needs pycuda, which is not installed",
            f"with a CUDA toolkit present, {how_to_install('cuda', 'pycuda')}; {_WITHOUT_GPU}",
        ) from None
    except ImportError as error:
        raise unavailable(
            f"pycuda cannot load the NVIDIA driver: {error}",
            f"install the driver, and check it with nvidia-smi; {_WITHOUT_GPU}",
        ) from None
    try:
        driver.init()
        problem = None if driver.Device.count() else "it finds no GPU"
    except driver.Error as error:
        problem = str(error)
    if problem:
        raise unavailable(
            f"the NVIDIA driver cannot be used: {problem}",
            f"check nvidia-smi and CUDA_VISIBLE_DEVICES; {_WITHOUT_GPU}",
        )
    return driver


def describe(gpu: Any) -> Target:
    """Return the newest architecture whose PTX this GPU runs, with its own name and limits."""
    major, minor = gpu.compute_capability()
    names = (f"sm_{number}" for number in range(10 * major + minor, 0, -1))
    known = next((GPU_TARGETS[name] for name in names if name in GPU_TARGETS), None)
    if known is None:
        raise unavailable(
            f"{gpu.name()} has compute capability {major}.{minor}, and irscope needs 7.0",
            "try --device vulkan",
        )
    is_in_table = known.name == f"sm_{major}{minor}"
    return replace(
        known,
        name=gpu.name(),
        default_shared_memory_bytes=gpu.max_shared_memory_per_block,
        max_shared_memory_bytes=gpu.max_shared_memory_per_block_optin,
        max_workgroup_threads=gpu.max_threads_per_block,
        max_workgroup_size=(gpu.max_block_dim_x, gpu.max_block_dim_y, gpu.max_block_dim_z),
        max_workgroup_count=(gpu.max_grid_dim_x, gpu.max_grid_dim_y, gpu.max_grid_dim_z),
        multiprocessor_count=gpu.multiprocessor_count,
        memory_bytes=gpu.total_memory(),
        max_allocation_bytes=gpu.total_memory(),
        multiprocessor=known.multiprocessor if is_in_table else None,
        has_warpgroup_matrices=known.has_warpgroup_matrices and is_in_table,
    )
