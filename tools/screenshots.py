"""Makes the pictures in docs/images by using the TUI: `python -m tools.screenshots [NAME...]`.

A name is that of a scene here, or of a sample in the tour, whose own tables have the keys.
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tests.ui import tour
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
        with using(f"{sample}.mlir", size, inputs=inputs, **options) as user:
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


@scene("bert", (150, 40))
def pool(user):
    user.press("c", "3", "m")
    yield "pool"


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


def tour_of(sample: str) -> None:
    def save(path: str, user: User) -> None:
        (ROOT / "docs" / path).write_text(svg(user.strips))

    for part in tour.parts():
        if part.arguments[0] == sample:
            tour.play(part, save)


SCENES["layers"] = layers
SCENES.update({part.arguments[0]: partial(tour_of, part.arguments[0]) for part in tour.parts()})

if __name__ == "__main__":
    (ROOT / "docs/images").mkdir(exist_ok=True)
    with contextlib.chdir(ROOT / "samples"):
        for name in sys.argv[1:] or SCENES:
            SCENES[name]()
