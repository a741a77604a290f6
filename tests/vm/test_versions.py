"""Which releases load a module. Releases 3.5, 3.9, 3.11, 3.12 and 3.14 gave these answers."""

import pytest
from msgspec.structs import replace

from irscope.vm import vmfb
from irscope.vm.releases import Versions, release_named
from tests.vm.building import fixture


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("square.cpu.20231113.707", "it loads in no IREE from 3.0 to 3.14"),
        ("tour.cpu.3.1.0", "bytecode 15, HAL 5; it loads in IREE 3.0 to 3.3"),
        ("tour.cpu.3.4.0", "bytecode 15, HAL 6; it loads in IREE 3.4 to 3.7"),
        ("tour.vulkan.3.4.0", "bytecode 15, HAL 6; it loads in IREE 3.4 to 3.8"),
        ("tour.cpu.3.9.0", "bytecode 15, HAL 6; it loads in IREE 3.8 to 3.9"),
        ("tour.vulkan.3.9.0", "bytecode 15, HAL 6; it loads in IREE 3.9"),
        ("tour.cpu.3.10.0", "bytecode 16, HAL 6; it loads in IREE 3.10"),
        ("tour.cpu.3.11.0", "bytecode 17, HAL 6; it loads in IREE 3.11"),
        ("tour.cuda.3.14.0", "bytecode 17, HAL 7; it loads in IREE 3.12 to 3.14"),
    ],
)
def test_the_releases_that_load_a_module(name, text):
    assert str(Versions.of(vmfb.read(fixture(name)))).endswith(text)


def test_a_module_that_dispatches_nothing_outlives_its_hal():
    names = [release.name for release in Versions(17, 6, ("hal.fence.await",)).loaded_by()]
    assert names == ["3.11", "3.12", "3.13", "3.14"]


def test_only_a_known_release_has_a_row():
    assert release_named("3.11.0").hal == 6
    assert [release_named(each) for each in ("3.12.0rc20260822", "9.0", "main")] == [None] * 3


@pytest.mark.parametrize(
    ("name", "hal"), [("tour.cpu.3.1.0", 5), ("tour.cpu.3.4.0", 6), ("tour.cuda.3.14.0", 6)]
)
def test_signatures_date_a_module_that_records_no_commands(name, hal):
    module = vmfb.read(fixture(name))
    imports = [each for each in module.imports if "command_buffer" not in each.name]
    dependencies = [(name, 0, flags) for name, _, flags in module.dependencies]
    assert Versions.of(replace(module, imports=imports, dependencies=dependencies)).hal == hal
    assert Versions.of(replace(module, imports=[], dependencies=dependencies)).hal is None
