"""What its maker publishes for one product of each GPU target, for when none is here to measure."""

from typing import NamedTuple


class DataSheet(NamedTuple):
    """Rates are at the boost clock, and without sparsity."""

    product: str
    multiprocessors: int
    gigabytes_per_second: float
    teraflops: float
    """In `f32`, without matrix units."""
    matrix_teraflops: dict[str, float]


def _matrices(f16: float, **others: float) -> dict[str, float]:
    return {"f16": f16, "bf16": f16, **others}


_RTX_3090 = DataSheet("GeForce RTX 3090", 82, 936, 35.6, _matrices(142, bf16=71, i8=284))
_RX_7900_XTX = DataSheet("Radeon RX 7900 XTX", 48, 960, 61.4, _matrices(123, i8=123))

DATA_SHEETS = {
    "sm_70": DataSheet("V100 SXM2", 80, 900, 15.7, {"f16": 125, "i8": 62.8, "f64": 7.8}),
    "sm_72": DataSheet("Jetson AGX Xavier", 8, 136.5, 1.4, {"f16": 11, "i8": 22}),
    "sm_75": DataSheet("T4", 40, 320, 8.1, {"f16": 65, "i8": 130}),
    "sm_80": DataSheet("A100 SXM 80GB", 108, 2039, 19.5, _matrices(312, i8=624, f64=19.5)),
    "sm_86": _RTX_3090,
    "sm_87": DataSheet("Jetson AGX Orin 64GB", 16, 204.8, 5.3, _matrices(43, i8=85)),
    "sm_89": DataSheet("GeForce RTX 4090", 128, 1008, 82.6, _matrices(330, bf16=165, i8=661)),
    "sm_90": DataSheet("H100 SXM", 132, 3350, 67, _matrices(989, i8=1979, f64=67)),
    "sm_100": DataSheet("B200", 148, 8000, 75, _matrices(2250, i8=4500, f64=37)),
    "sm_120": DataSheet("GeForce RTX 5090", 170, 1792, 104.8, _matrices(419, bf16=210, i8=838)),
    "gfx90a": DataSheet(
        "Instinct MI210", 104, 1638, 22.6, _matrices(181, i8=181, f32=45.3, f64=45.3)
    ),
    "gfx942": DataSheet("Instinct MI300X", 304, 5300, 163.4, _matrices(1307, i8=2615, f64=163.4)),
    "gfx950": DataSheet("Instinct MI355X", 256, 8000, 157.3, _matrices(2517, i8=5033, f64=78.6)),
    "gfx1100": _RX_7900_XTX,
    "gfx1201": DataSheet("Radeon RX 9070 XT", 32, 640, 48.7, _matrices(195, i8=389)),
    "rdna2": DataSheet("Radeon RX 6900 XT", 40, 512, 23, {"f16": 46, "i8": 92}),
    "rdna3": _RX_7900_XTX,
    "ampere": _RTX_3090,
}
