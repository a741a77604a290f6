"""A tensor shows its own elements at every position, or says that it has none yet."""

import numpy as np
import pytest

import irscope

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.integers(-2, 3, (8, 8)).astype(np.float32) for _ in range(2))
T = "tensor<8x8xf32>"


def program(*lines, before=""):
    body = "\n".join(lines).replace("TYPE", T)
    return f"""{before.replace("TYPE", T)}
func.func @main(%x: {T}, %w: {T}, %n: index) -> {T} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : {T}
{body}
}}"""


def matmul(result, left, right="%w", start="%zero"):
    return (
        f"{result} = linalg.matmul ins({left}, {right} : TYPE, TYPE) outs({start} : TYPE) -> TYPE"
    )


def power(n):
    return X @ np.linalg.matrix_power(W, n)


def patched(array, patch):
    array = array.copy()
    array[2:4] = patch[:2]
    return array


LAYERS = program(
    matmul("%h1", "%x"), *(matmul(f"%h{n + 1}", f"%h{n}") for n in range(1, 5)), "return %h5 : TYPE"
)
CASES = {
    "layers": (LAYERS, {f"%h{n}": [power(n)] for n in range(1, 6)}),
    "fused": (
        program(
            matmul("%a", "%x"),
            "%relu = arith.maximumf %a, %zero : TYPE",
            matmul("%b", "%relu"),
            "%sum = arith.addf %b, %x : TYPE",
            matmul("%c", "%sum"),
            "return %c : TYPE",
        ),
        {
            "%relu": [relu := np.maximum(power(1), 0)],
            "%sum": [relu @ W + X],
            "%c": [(relu @ W + X) @ W],
        },
    ),
    "accumulated": (
        program(
            matmul("%a", "%x"),
            matmul("%b", "%a"),
            matmul("%c", "%b", start="%a"),
            matmul("%d", "%c"),
            "return %d : TYPE",
        ),
        {
            "%a": [power(1)],
            "%b": [power(2)],
            "%c": [power(3) + power(1)],
            "%d": [power(4) + power(2)],
        },
    ),
    "patched": (
        program(
            matmul("%a", "%x"),
            matmul("%b", "%a"),
            "%rows = tensor.extract_slice %b[0, 0] [2, 8] [1, 1] : TYPE to tensor<2x8xf32>",
            "%p = tensor.insert_slice %rows into %a[2, 0] [2, 8] [1, 1]",
            "    : tensor<2x8xf32> into TYPE",
            matmul("%c", "%p"),
            matmul("%d", "%c"),
            "return %d : TYPE",
        ),
        {
            "%b": [power(2)],
            "%p": [p := patched(power(1), power(2))],
            "%c": [p @ W],
            "%d": [p @ W @ W],
        },
    ),
    "joined": (
        program(
            matmul("%a", "%x"),
            matmul("%b", "%a"),
            "%both = tensor.concat dim(0) %a, %b : (TYPE, TYPE) -> tensor<16x8xf32>",
            "%middle = tensor.extract_slice %both[4, 0] [8, 8] [1, 1] : tensor<16x8xf32> to TYPE",
            matmul("%c", "%middle"),
            matmul("%d", "%c"),
            "return %d : TYPE",
        ),
        {
            "%a": [power(1)],
            "%b": [power(2)],
            "%both": [both := np.concatenate([power(1), power(2)])],
            "%c": [both[4:12] @ W],
            "%d": [both[4:12] @ W @ W],
        },
    ),
    "looped": (
        program(
            "%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> TYPE {",
            matmul("%a", "%t"),
            matmul("%b", "%a"),
            matmul("%c", "%b"),
            matmul("%d", "%c"),
            "scf.yield %d : TYPE }",
            "return %r : TYPE",
        ),
        {f"%{name}": [power(n), power(n + 4)] for n, name in enumerate("abcd", 1)},
    ),
    "called twice": (
        program(
            "%once = call @layer(%x, %w) : (TYPE, TYPE) -> TYPE",
            "%twice = call @layer(%once, %w) : (TYPE, TYPE) -> TYPE",
            matmul("%c", "%twice"),
            "return %c : TYPE",
            before="\n".join(
                [
                    "func.func private @layer(%x: TYPE, %w: TYPE) -> TYPE {",
                    "%zero = arith.constant dense<0.0> : TYPE",
                    matmul("%a", "%x"),
                    matmul("%b", "%a"),
                    "return %b : TYPE }",
                ]
            ),
        ),
        {"%a": [power(1), power(3)], "%b": [power(2), power(4)], "%c": [power(5)]},
    ),
    "cached": (
        program(
            "%old = util.global.load @cache : TYPE",
            matmul("%a", "%x"),
            matmul("%new", "%a", start="%old"),
            "util.global.store %new, @cache : TYPE",
            matmul("%c", "%new"),
            "return %c : TYPE",
            before="util.global private mutable @cache = dense<1.0> : TYPE",
        ),
        {
            "@cache": [np.ones_like(X)],
            "%a": [power(1)],
            "%new": [power(2) + 1],
            "%c": [(power(2) + 1) @ W],
        },
    ),
}


def read(debugger, name):
    """Return a tensor's elements, or None if it is said not to exist yet."""
    try:
        return debugger[name]
    except irscope.UsageError as error:
        assert "does not exist yet" in str(error)
        return None


def named_tensors(debugger):
    found = {}
    for allocation in debugger.report("memory")["allocations"]:
        for number, tensor in enumerate(allocation["tensors"]):
            if tensor["name"]:
                elements = read(debugger, f"buffer#{allocation['id']}.tensor{number}")
                found.setdefault(tensor["name"], []).append(elements)
    return found


@pytest.mark.parametrize("case", CASES)
def test_each_tensor_has_its_own_elements_or_none_yet(case):
    source, expected = CASES[case]
    with irscope.open(source, [X, W, 2]) as debugger:
        debugger.execute("goto dispatch 1")
        early = named_tensors(debugger)
        assert any(found is None for each in early.values() for found in each)
        debugger.resume()
        late = named_tensors(debugger)
    assert late.keys() == expected.keys()
    for name, arrays in expected.items():
        np.testing.assert_array_equal(late[name], arrays, name)
        for found, array in zip(early.get(name, ()), arrays):
            assert found is None or np.array_equal(found, array), name


def test_the_console_replays_to_the_dispatch_that_wrote_a_reused_tensor():
    with irscope.open(LAYERS, [X, W, 2]) as debugger:
        debugger.execute("goto dispatch 3")
        shown = debugger.execute("print %h1[0, 0]")
        assert f"= {power(1)[0, 0]}" in shown and "again, to" in shown and "dispatch 0" in shown
        assert read(debugger, "%h4") is None and read(debugger, "binding2") is None
        assert "Now they hold %h3" in debugger.execute("print buffer#4[0:256] as f32")
        with pytest.raises(irscope.UsageError, match="another tensor's now"):
            debugger["%h1[0, 0]"] = 1
        debugger.execute("finish")
        np.testing.assert_array_equal(debugger["binding2"], power(4))


def test_a_name_means_the_latest_iteration_and_the_latest_store():
    with irscope.open(CASES["looped"][0], [X, W, 2]) as debugger:
        debugger.execute("goto dispatch 5")
        np.testing.assert_array_equal(debugger["%a"], power(5))
        np.testing.assert_array_equal(debugger["%b"], power(2))
    with irscope.open(CASES["cached"][0], [X, W, 2]) as debugger:
        debugger.break_at("hal.buffer_view.assert")
        debugger.run()
        np.testing.assert_array_equal(debugger["@cache"], np.ones_like(X))
        debugger.execute("delete")
        debugger.resume()
        np.testing.assert_array_equal(debugger["@cache"], power(2) + 1)


def test_a_temporary_does_not_pass_for_the_result_of_its_op():
    source = program(
        "%soft = linalg.softmax dimension(0) ins(%x : TYPE) outs(%zero : TYPE) -> TYPE",
        "%sum = arith.addf %soft, %w : TYPE",
        "return %sum : TYPE",
    )
    with irscope.open(source, [X, W, 2]) as debugger:
        debugger.run()
        soft = np.exp(X) / np.exp(X).sum(0)
        np.testing.assert_allclose(debugger["%sum"], soft + W, atol=1e-6)
        with pytest.raises(irscope.UsageError, match="%soft is not in memory"):
            debugger["%soft[0, 0]"] = 1


def test_each_dispatch_of_a_shared_kernel_has_its_own_line():
    lines = [n for n, line in enumerate(LAYERS.split("\n"), 1) if "matmul" in line]
    with irscope.open(LAYERS, [X, W, 2]) as debugger:
        debugger.run()
        dispatches = debugger.report("dispatches")["dispatches"]
        assert len({each["name"] for each in dispatches}) == 1
        assert [int(each["location"].split(":")[1]) for each in dispatches] == lines
        assert f":{lines[3]} " in debugger.execute("goto dispatch 3")


def test_the_latest_tile_wins():
    def workgroups(debugger):
        debugger.run()
        return np.prod(debugger.report("dispatches")["dispatches"][0]["workgroup_count"])

    with irscope.open(LAYERS, [X, W, 2], tiles={"*": (2, 2, 2), "main*": (4, 4, 4)}) as debugger:
        assert workgroups(debugger) == X.size // (4 * 4)
        debugger.execute("tile *matmul*=8,4,2")
        assert workgroups(debugger) == X.size // (8 * 4)
        debugger.execute("tile *=2,2,2")
        assert workgroups(debugger) == X.size // (2 * 2)
        np.testing.assert_array_equal(debugger.results[0], power(5))
