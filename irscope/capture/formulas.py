"""What the names in size formulas stand for, in one call."""

from irscope.capture.reader import Capture


def input_dimensions(capture: Capture, call: int = 1) -> dict[str, int]:
    """Return `{"arg0.dim1": 80, ...}`, and `arg2` for an integer scalar."""
    known: dict[str, int] = {}
    specs = [f"{t.type}={t.text.rpartition('=')[2]}" for t in capture.inputs(call)]
    # Where nothing ran, the shapes that were asked for size the plan.
    given = capture.program.given("--input") if call == 1 else []
    for index, spec in enumerate(specs or given):
        sizes = [part for part in spec.partition("=")[0].split("x")[:-1] if part.isdecimal()]
        known |= {f"arg{index}.dim{axis}": int(size) for axis, size in enumerate(sizes)}
        scalar = spec.rpartition("=")[2]
        if not sizes and scalar.removeprefix("-").isdecimal():
            known[f"arg{index}"] = int(scalar)
    return known
