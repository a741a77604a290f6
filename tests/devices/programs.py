"""Small programs over tensors whose axes are named by letters."""

import numpy as np

from irscope.support.dtypes import BY_NAME


class Shapes:
    def __init__(self, sizes, dynamic=""):
        self.sizes, self.dynamic = sizes, dynamic
        self._random = np.random.default_rng(0)

    def type(self, axes, element="f32"):
        shape = "".join(f"{'?' if x in self.dynamic else self.sizes[x]}x" for x in axes)
        return f"tensor<{shape}{element}>"

    def array(self, axes, element="f32"):
        values = self._random.standard_normal([self.sizes[axis] for axis in axes])
        return (values * (40 if element[0] == "i" else 1)).astype(BY_NAME[element].dtype)

    def function(self, arguments, body, result):
        """`arguments` are axes and element types, named %x0, %x1... It returns %result."""
        listed = ", ".join(f"%x{n}: {self.type(*each)}" for n, each in enumerate(arguments))
        lines = []
        for letter in self.dynamic:
            number, each = next((n, a) for n, a in enumerate(arguments) if letter in a[0])
            lines.append(f"%axis_{letter} = arith.constant {each[0].index(letter)} : index")
            lines.append(
                f"%size_{letter} = tensor.dim %x{number}, %axis_{letter} : {self.type(*each)}"
            )
        type = self.type(*result)
        text = "\n".join([*lines, *body])
        return f"func.func @main({listed}) -> {type} {{\n{text}\nreturn %result : {type}\n}}"

    def generic(self, name, inputs, output, body, start=None):
        """`inputs` are names, axes and element types; `body` makes %r of %a, %b, %c and %out."""
        (axes, element), type = output, self.type(*output)
        loops = list(dict.fromkeys(axes + "".join(each[1] for each in inputs)))
        sizes = ", ".join(f"%size_{axis}" for axis in axes if axis in self.dynamic)
        lines, initial = [f"{name}_empty = tensor.empty({sizes}) : {type}"], f"{name}_empty"
        if start is not None:
            lines.append(f"{name}_start = arith.constant {start} : {element}")
            filling = f"ins({name}_start : {element}) outs({initial} : {type}) -> {type}"
            lines.append(f"{(initial := name + '_full')} = linalg.fill {filling}")
        places = [*(each[1] for each in inputs), axes]
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(at)})>" for at in places)
        kinds = ", ".join('"parallel"' if loop in axes else '"reduction"' for loop in loops)
        types = ", ".join(self.type(*each[1:]) for each in inputs)
        elements = ", ".join(f"%{letter}: {each[2]}" for letter, each in zip("abc", inputs))
        return (
            "\n".join(lines)
            + f"""
            {name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
                ins({", ".join(each[0] for each in inputs)} : {types}) outs({initial} : {type}) {{
            ^bb0({elements}, %out: {element}):
              {body}
              linalg.yield %r : {element}
            }} -> {type}"""
        )


def contraction(shapes, formula, element="f32", *, with_bias=False):
    """The text, the arguments, and what NumPy makes of them."""
    left, right, out = formula.replace("->", ",").split(",")
    kind = "i" if element[0] == "i" else "f"
    wide = element if element in ("f64", "i64") else f"{kind}32"
    extend = "bitcast" if wide == element else "extsi" if kind == "i" else "extf"
    body = f"""%u = arith.{extend} %a : {element} to {wide}
        %v = arith.{extend} %b : {element} to {wide}
        %p = arith.mul{kind} %u, %v : {wide}
        %r = arith.add{kind} %out, %p : {wide}"""
    arguments = [(left, element), (right, element), (out[-1], wide)][: 2 + with_bias]
    inputs = [(f"%x{n}", *each) for n, each in enumerate(arguments)]
    name, zero = "%sums" if with_bias else "%result", "0" if kind == "i" else "0.0"
    lines = [shapes.generic(name, inputs[:2], (out, wide), body, zero)]
    arrays = [shapes.array(*each) for each in arguments]
    expected = np.einsum(formula, *(x.astype(f"{kind}8") for x in arrays[:2]), optimize=True)
    if with_bias:
        added = [(name, out, wide), inputs[2]]
        lines.append(
            shapes.generic("%result", added, (out, wide), f"%r = arith.add{kind} %a, %b : {wide}")
        )
        expected = expected + arrays[2]
    return shapes.function(arguments, lines, (out, wide)), arrays, expected


def total(shapes, axes, kept, element="f32"):
    add = f"%r = arith.add{element[0]} %a, %out : {element}"
    start = "3" if element[0] == "i" else "3.0"
    line = shapes.generic("%result", [("%x0", axes, element)], (kept, element), add, start)
    x = shapes.array(axes, element)
    expected = np.einsum(f"{axes}->{kept}", x.astype(f"{element[0]}8")) + 3
    return shapes.function([(axes, element)], [line], (kept, element)), [x], expected


def softmax(shapes, axes, along):
    kept, whole = axes.replace(along, ""), (axes, "f32")
    scores, powers = ("%x0", *whole), ("%powers", *whole)
    exponential = "%d = arith.subf %a, %b : f32\n%r = math.exp %d : f32"
    lines = [
        shapes.generic(
            "%top", [scores], (kept, "f32"), "%r = arith.maximumf %a, %out : f32", "-1.0e30"
        ),
        shapes.generic("%powers", [scores, ("%top", kept, "f32")], whole, exponential),
        shapes.generic("%sum", [powers], (kept, "f32"), "%r = arith.addf %a, %out : f32", "0.0"),
        shapes.generic(
            "%result", [powers, ("%sum", kept, "f32")], whole, "%r = arith.divf %a, %b : f32"
        ),
    ]
    x = shapes.array(axes)
    expected = np.exp(x.astype("f8"))
    expected /= expected.sum(axes.index(along), keepdims=True)
    return shapes.function([whole], lines, whole), [x], expected


def transposed_sum(shapes, axes, out):
    arguments = [(axes, "f32"), (out, "f32")]
    inputs = [(f"%x{n}", *each) for n, each in enumerate(arguments)]
    line = shapes.generic("%result", inputs, (out, "f32"), "%r = arith.addf %a, %b : f32")
    x, y = shapes.array(axes), shapes.array(out)
    return (
        shapes.function(arguments, [line], (out, "f32")),
        [x, y],
        np.einsum(f"{axes}->{out}", x) + y,
    )


def convolution(shapes, step, element="f32"):
    """Over n, c, H, W with filters f, c, y, x."""
    sizes = shapes.sizes
    sizes |= {
        "h": (sizes["H"] - sizes["y"]) // step + 1,
        "w": (sizes["W"] - sizes["x"]) // step + 1,
    }
    arguments, type = [("ncHW", element), ("fcyx", element)], shapes.type("nfhw")
    lines = [
        f"%empty = tensor.empty({'%size_n' * ('n' in shapes.dynamic)}) : {type}",
        "%zero = arith.constant 0.0 : f32",
        f"%zeros = linalg.fill ins(%zero : f32) outs(%empty : {type}) -> {type}",
        f"%result = linalg.conv_2d_nchw_fchw {{strides = dense<{step}> : tensor<2xi64>}}"
        f" ins(%x0, %x1 : {', '.join(shapes.type(*each) for each in arguments)})"
        f" outs(%zeros : {type}) -> {type}",
    ]
    image, filters = arrays = [shapes.array(*each) for each in arguments]
    windows = np.lib.stride_tricks.sliding_window_view(
        image.astype("f8"), filters.shape[2:], (2, 3)
    )
    expected = np.einsum(
        "nchwyx,fcyx->nfhw", windows[:, :, ::step, ::step], filters.astype("f8"), optimize=True
    )
    return shapes.function(arguments, lines, ("nfhw", "f32")), arrays, expected


def argmax(shapes, predicate):
    """Of each row of few distinct values, so that there are ties."""
    best, where = shapes.type("i"), shapes.type("i", "i32")
    size = "%size_i" * ("i" in shapes.dynamic)
    body = f"""
        %least = arith.constant 0xFF800000 : f32
        %none = arith.constant 0 : i32
        %values = tensor.splat %least{f"[{size}]" * bool(size)} : {best}
        %places = tensor.splat %none{f"[{size}]" * bool(size)} : {where}
        %best, %result = linalg.generic {{
            iterator_types = ["parallel", "reduction"], indexing_maps = [
            affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}}
            ins(%x0 : {shapes.type("ij")}) outs(%values, %places : {best}, {where}) {{
        ^bb0(%x: f32, %value: f32, %place: i32):
          %j = linalg.index 1 : index
          %here = arith.index_cast %j : index to i32
          %wins = arith.cmpf {predicate}, %x, %value : f32
          %next_value = arith.select %wins, %x, %value : f32
          %next_place = arith.select %wins, %here, %place : i32
          linalg.yield %next_value, %next_place : f32, i32
        }} -> ({best}, {where})"""
    x = np.rint(shapes.array("ij")).clip(max=2)
    expected = x.argmax(1)
    return shapes.function([("ij", "f32")], [body], ("i", "i32")), [x], expected
