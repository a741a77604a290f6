"""Makes the pictures in docs/images by using the TUI: `python -m tools.screenshots [NAME...]`."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from irscope.driver.options import parse_call
from tests.ui.driver import User, using
from tests.ui.test_layers import faulty_export
from tools.terminal_svg import svg

ROOT = Path(__file__).parent.parent
SCENES: dict[str, Callable[[], None]] = {}

Script = Callable[[User], Iterator[str]]


def scene(sample: str, size: tuple[int, int] = (100, 28), **options) -> Callable[[Script], None]:
    """The script yields a name whenever the screen is worth a picture."""

    def play(script: Script) -> None:
        flags = [line.partition("=") for line in Path(f"{sample}.flags").read_text().splitlines()]
        inputs = tuple(value for flag, _, value in flags if flag == "--input")
        calls = tuple(parse_call(value) for flag, _, value in flags if flag == "--call")
        with using(f"{sample}.mlir", size, inputs=inputs, calls=calls, **options) as user:
            for name in script(user):
                (ROOT / f"docs/images/{name}.svg").write_text(svg(user.strips))

    return lambda script: SCENES.update({script.__name__: partial(play, script)})


@scene("bert", (150, 40))
def overview(user):
    user.press("c", "5")
    user.find("softmax")
    user.press("escape", "enter", "1")
    user.find("fuse-elementwise")
    user.press("escape", "d")
    yield "overview"


@scene("carried_state", (100, 40), skip_passes=("fold-block-arguments",))
def wide_join(user):
    user.press("c", "7", "enter")
    yield "wide-join"


@scene("attention_scores", target="rdna2", devices=("sim",), tiles=(("*", (256, 256, 80)),))
def shared_memory(user):
    user.press("7", "enter")
    yield "shared-memory"


@scene("layer_norm", tiles=(("*", (8,)),), skip_passes=("bound-stack-allocations",))
def stack(user):
    user.press("7")
    yield "stack-finding"
    user.command("unskip")
    user.press("1")
    user.find("bound-stack-allocations")
    user.press("escape", "d", "enter")
    user.find("memref.alloca")
    yield "stack-bounded"


@scene("slice_to_end", i64="truncate")
def demotion(user):
    user.press("c", "7")
    yield "demotion-finding"
    user.press("enter")
    yield "demotion-diff"


@scene("huge_allocation", breaks=("hal.device.queue.alloca if size > 4GiB",))
def allocation(user):
    user.press("x")
    yield "allocation-registers"


@scene("huge_allocation", target="vulkan-baseline", devices=("sim",))
def refusal(user):
    user.press("c", "7", "enter")
    yield "allocation-refused"


@scene("bert", (150, 40))
def pool(user):
    user.press("c", "3", "m")
    yield "pool"


@scene("kv_cache", (130, 36))
def calls(user):
    user.press("c", "9", "home", "down", "down")
    yield "calls"


@scene("bert", (140, 40), target="sm_80", devices=("emulate",), breaks=("dispatch:*matmul*",))
def kernel(user):
    user.press("5", "K", "}", "]", "]")
    user.command("thread 5")
    yield "kernel"


@scene("bert", (150, 40))
def profile(user):
    user.press("c", "%", "m", "p")
    yield "profile"


def layers() -> None:
    """This needs a framework's values, so it makes a model of its own."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        options = faulty_export(Path(folder), 6, "blocks.2.up")
        with using("model.mlir", (120, 34), **options) as user:
            user.command("compare --activations activations.npz")
            (ROOT / "docs/images/layers.svg").write_text(svg(user.strips))


SCENES["layers"] = layers

if __name__ == "__main__":
    (ROOT / "docs/images").mkdir(exist_ok=True)
    with contextlib.chdir(ROOT / "samples"):
        for name in sys.argv[1:] or SCENES:
            SCENES[name]()
