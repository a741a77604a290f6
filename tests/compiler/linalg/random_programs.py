"""Random tensor programs, written as MLIR and computed with NumPy side by side."""

import itertools
import math

import numpy as np
from msgspec import Struct

SIZES = (1, 2, 3, 4, 4, 6, 8, 12)
LARGEST = 4000


class Tensor(Struct):
    name: str
    array: np.ndarray
    dynamic: tuple[bool, ...]

    @property
    def shape(self):
        return self.array.shape

    @property
    def type(self):
        return type_of(self.shape, self.dynamic)


def type_of(shape, dynamic):
    sizes = "".join("?x" if hidden else f"{size}x" for size, hidden in zip(shape, dynamic))
    return f"tensor<{sizes}f32>"


def listed(items):
    return ", ".join(map(str, items))


class Program:
    """One function. With `dynamic`, sizes are hidden from the compiler here and there."""

    def __init__(self, seed, name="main", dynamic=False, steps=14):
        self.random = np.random.default_rng(seed)
        self.name, self.is_dynamic = name, dynamic
        self.lines, self.arguments, self.tensors, self.sizes = [], [], [], {}
        self.numbers, self.also_returned = itertools.count(), []
        self.leaf([self.pick(SIZES) for _ in range(self.random.integers(1, 4))], argument=True)
        while len(self.tensors) < steps:
            source = self.tensors[-1] if self.chance(0.7) else self.pick(self.tensors)
            made = self.pick(self.STEPS)(self, source)
            if made is not None and made.array.size <= LARGEST and np.abs(made.array).max() < 1e3:
                self.tensors.append(made)
        self.results = [self.tensors[-1], *(t for t in self.tensors[1:-1] if self.chance(0.15))]
        self.results += self.also_returned
        # A function may return one tensor twice, or one of its arguments.
        for known in self.results, self.arguments:
            if self.chance(0.3):
                self.results.append(self.pick(known))

    @property
    def text(self):
        arguments = listed(f"{each.name}: {each.type}" for each in self.arguments)
        types = listed(each.type for each in self.results)
        end = f"return {listed(each.name for each in self.results)} : {types}"
        body = "\n  ".join([*self.lines, end])
        return f"func.func @{self.name}({arguments}) -> ({types}) {{\n  {body}\n}}\n"

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def chance(self, odds):
        return self.random.random() < odds

    def hide(self, shape):
        return tuple(self.is_dynamic and size % 3 == 0 and self.chance(0.9) for size in shape)

    def emit(self, text):
        name = f"%{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def size(self, number):
        """An `index` value that the compiler cannot fold."""
        if number not in self.sizes:
            if number % 2 == 0 and number > 6:
                text = f"arith.muli {self.size(number // 2)}, {self.constant(2)} : index"
            else:
                text = f"util.optimization_barrier {self.constant(number)} : index"
            self.sizes[number] = self.emit(text)
        return self.sizes[number]

    def constant(self, number, type="index"):
        return self.emit(f"arith.constant {number} : {type}")

    def mixed(self, numbers, dynamic):
        return listed(self.size(n) if hidden else n for n, hidden in zip(numbers, dynamic))

    def tensor(self, text, array, dynamic):
        array = np.asarray(array, np.float32)
        return Tensor(
            self.emit(text.replace("RESULT", type_of(array.shape, dynamic))), array, dynamic
        )

    def empty(self, shape, dynamic):
        sizes = listed(self.size(size) for size, hidden in zip(shape, dynamic) if hidden)
        return self.tensor(f"tensor.empty({sizes}) : RESULT", np.zeros(shape), dynamic)

    def filled(self, shape, number):
        scalar, empty = self.constant(number, "f32"), self.empty(shape, self.hide(shape))
        text = f"linalg.fill ins({scalar} : f32) outs({empty.name} : RESULT) -> RESULT"
        return self.tensor(text, np.full(shape, number), empty.dynamic)

    def leaf(self, shape, argument=False):
        array = self.random.integers(-8, 9, shape).astype(np.float32) / 4
        if argument or self.chance(0.6):
            made = Tensor(f"%x{len(self.arguments)}", array, self.hide(shape))
            self.arguments.append(made)
            self.tensors += [made] * argument
            return made
        if self.chance(0.2):
            return self.filled(shape, 0.5)
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
        return self.tensor(text, array, (False,) * len(shape))

    def operand(self, shape):
        known = [each for each in self.tensors if each.shape == tuple(shape)]
        return self.pick(known) if known and self.chance(0.8) else self.leaf(shape)

    def generic(self, inputs, output, loops, body, array):
        """`inputs` and `output` pair a tensor with the expression of each axis."""
        names = listed(f"d{loop}" for loop in range(loops))
        operands = [*inputs, output]
        maps = listed(f"affine_map<({names}) -> ({listed(axes)})>" for _, axes in operands)
        kinds = listed(
            '"parallel"' if f"d{n}" in output[1] else '"reduction"' for n in range(loops)
        )
        given = f"{listed(t.name for t, _ in inputs)} : {listed(t.type for t, _ in inputs)}"
        arguments = listed(f"%{name}: f32" for name in [*"abc"[: len(inputs)], "out"])
        text = (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} ins({given}) "
            f"outs({output[0].name} : RESULT) {{\n  ^bb0({arguments}):\n    {body}\n"
            "    linalg.yield %r : f32\n  } -> RESULT"
        )
        return self.tensor(text, array, output[0].dynamic)

    def elementwise(self, inputs, body, array):
        output = self.empty(array.shape, self.hide(array.shape)), loops(range(array.ndim))
        return self.generic(inputs, output, array.ndim, body, array)

    def subset(self, rank):
        return [axis for axis in range(rank) if self.chance(0.6)]

    def unary(self, x):
        name, function = self.pick([("math.tanh", np.tanh), ("arith.negf", np.negative)])
        return self.tensor(f"{name} {x.name} : RESULT", function(x.array), x.dynamic)

    def binary(self, x):
        rank = x.array.ndim
        axes = self.subset(rank) if self.chance(0.5) else range(rank)
        y = self.operand([x.shape[axis] for axis in axes])
        name, function = self.pick([("addf", np.add), ("mulf", np.multiply), ("subf", np.subtract)])
        spread = y.array.reshape([size if n in axes else 1 for n, size in enumerate(x.shape)])
        inputs = [(x, loops(range(rank))), (y, loops(axes))]
        return self.elementwise(
            inputs, f"%r = arith.{name} %a, %b : f32", function(x.array, spread)
        )

    def recur(self, x):
        """Two results from a body that reads both of its outputs, which may be one tensor."""
        y = self.operand(x.shape)
        values = {"%p": x.array, "%q": y.array, "%sum": x.array + y.array}
        yielded = [self.pick(list(values)) for _ in range(2)]
        names = listed(loops(range(x.array.ndim)))
        indexing = f"affine_map<({names}) -> ({names})>"
        kinds, types = listed(['"parallel"'] * x.array.ndim), listed([x.type, y.type])
        name = f"%{next(self.numbers)}"
        self.lines.append(
            f"{name}:2 = linalg.generic {{indexing_maps = [{indexing}, {indexing}], "
            f"iterator_types = [{kinds}]}} outs({x.name}, {y.name} : {types}) {{\n"
            "  ^bb0(%p: f32, %q: f32):\n    %sum = arith.addf %p, %q : f32\n"
            f"    linalg.yield {listed(yielded)} : f32, f32\n  }} -> ({types})"
        )
        first = Tensor(f"{name}#0", np.asarray(values[yielded[0]]), x.dynamic)
        second = Tensor(f"{name}#1", np.asarray(values[yielded[1]]), y.dynamic)
        self.also_returned.append(second)
        return first

    def add_position(self, x):
        if x.shape:
            axis = self.pick(range(x.array.ndim))
            body = (
                f"%i = linalg.index {axis} : index\n    %j = arith.index_cast %i : index to i32\n"
                "    %k = arith.sitofp %j : i32 to f32\n    %r = arith.addf %a, %k : f32"
            )
            inputs = [(x, loops(range(x.array.ndim)))]
            return self.elementwise(inputs, body, x.array + np.indices(x.shape)[axis])

    def transpose(self, x):
        order = [int(axis) for axis in self.random.permutation(x.array.ndim)]
        array = x.array.transpose(order)
        empty = self.empty(array.shape, self.hide(array.shape))
        text = f"linalg.transpose ins({x.name} : {x.type}) outs({empty.name} : RESULT)"
        return self.tensor(f"{text} permutation = {order}", array, empty.dynamic)

    def broadcast(self, x):
        axis = int(self.random.integers(x.array.ndim + 1))
        array = np.repeat(np.expand_dims(x.array, axis), self.pick(SIZES[:5]), axis)
        empty = self.empty(array.shape, self.hide(array.shape))
        text = f"linalg.broadcast ins({x.name} : {x.type}) outs({empty.name} : RESULT)"
        return self.tensor(f"{text} dimensions = [{axis}]", array, empty.dynamic)

    def collapse(self, x):
        if x.array.ndim > 1:
            axis = self.pick(range(x.array.ndim - 1))
            groups = grouped(x.array.ndim, axis)
            shape = [math.prod(x.shape[n] for n in group) for group in groups]
            dynamic = tuple(any(x.dynamic[n] for n in group) for group in groups)
            text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into RESULT"
            return self.tensor(text, x.array.reshape(shape), dynamic)

    def expand(self, x):
        if 0 < x.array.ndim < 5:
            axis = self.pick(range(x.array.ndim))
            size = x.shape[axis]
            first = self.pick([n for n in range(1, size + 1) if size % n == 0])
            hidden = self.pick([(True, False), (False, True), (True, True)])
            shape = (*x.shape[:axis], first, size // first, *x.shape[axis + 1 :])
            parts = hidden if x.dynamic[axis] else (False, False)
            dynamic = (*x.dynamic[:axis], *parts, *x.dynamic[axis + 1 :])
            text = (
                f"tensor.expand_shape {x.name} {grouped(len(shape), axis)} "
                f"output_shape [{self.mixed(shape, dynamic)}] : {x.type} into RESULT"
            )
            return self.tensor(text, x.array.reshape(shape), dynamic)

    def reshape(self, x):
        if x.shape:
            shape = [int(size) for size in self.random.permutation(x.shape)]
            dynamic = self.hide(shape)
            sizes = [self.size(n) if d else self.constant(n) for n, d in zip(shape, dynamic)]
            type = f"tensor<{len(shape)}xindex>"
            given = self.emit(f"tensor.from_elements {listed(sizes)} : {type}")
            text = f"tensor.reshape {x.name}({given}) : ({x.type}, {type}) -> RESULT"
            return self.tensor(text, x.array.reshape(shape), dynamic)

    def window(self, shape):
        """Its text, NumPy's slices, and which sizes are dynamic."""
        slices = []
        for size in shape:
            start = self.pick(range(size))
            part = slice(start, self.pick(range(start, size)) + 1, self.pick([1, 1, 2]))
            slices.append(part if self.chance(0.5) else slice(0, size, 1))
        sizes = [len(range(part.start, part.stop, part.step)) for part in slices]
        starts, dynamic = [part.start for part in slices], self.hide(sizes)
        hidden = [self.is_dynamic and self.chance(0.2) for _ in shape]
        text = f"[{self.mixed(starts, hidden)}] [{self.mixed(sizes, dynamic)}]"
        return f"{text} [{listed(part.step for part in slices)}]", tuple(slices), dynamic

    def slice(self, x):
        if x.shape:
            window, slices, dynamic = self.window(x.shape)
            text = f"tensor.extract_slice {x.name}{window} : {x.type} to RESULT"
            return self.tensor(text, x.array[slices], dynamic)

    def insert(self, x):
        if x.shape:
            window, slices, dynamic = self.window(x.shape)
            array = x.array.copy()
            part = self.cast(self.unary(self.operand(array[slices].shape)), dynamic)
            array[slices] = part.array
            text = (
                f"tensor.insert_slice {part.name} into {x.name}{window} : {part.type} into RESULT"
            )
            return self.tensor(text, array, x.dynamic)

    def shift(self, x):
        """Reads and writes the same tensor, which a kernel must not do in place."""
        if x.shape and x.shape[0] > 1:
            sizes, rest = [x.shape[0] - 1, *x.shape[1:]], [0] * (x.array.ndim - 1)
            window = f"{sizes} {[1, *(1 for _ in rest)]}"
            text = f"tensor.extract_slice {x.name}{[0, *rest]} {window} : {x.type} to RESULT"
            part = self.tensor(text, x.array[:-1], (False,) * len(sizes))
            text = f"tensor.insert_slice {part.name} into {x.name}{[1, *rest]} {window}"
            array = np.concatenate([x.array[:1], part.array])
            return self.tensor(f"{text} : {part.type} into RESULT", array, x.dynamic)

    def cast(self, x, dynamic=None):
        dynamic = self.hide(x.shape) if dynamic is None else dynamic
        return self.tensor(f"tensor.cast {x.name} : {x.type} to RESULT", x.array, dynamic)

    def pad(self, x):
        if x.shape:
            low, high = ([self.pick([0, 0, 1, 2]) for _ in x.shape] for _ in range(2))
            indices = listed(f"%i{axis}: index" for axis in range(len(low)))
            body = f"^bb0({indices}):\n    tensor.yield {self.constant(1.5, 'f32')} : f32"
            text = (
                f"tensor.pad {x.name} low{low} high{high} {{\n  {body}\n  }} : {x.type} to RESULT"
            )
            return self.tensor(
                text, np.pad(x.array, [*zip(low, high)], constant_values=1.5), x.dynamic
            )

    def concat(self, x):
        if x.shape:
            axis = self.pick(range(x.array.ndim))
            parts = [x, *(self.operand(x.shape) for _ in range(self.pick([1, 1, 2, 9])))]
            array = np.concatenate([part.array for part in parts], axis)
            names, types = listed(p.name for p in parts), listed(p.type for p in parts)
            dynamic = tuple(all(p.dynamic[n] for p in parts) for n in range(array.ndim))
            return self.tensor(
                f"tensor.concat dim({axis}) {names} : ({types}) -> RESULT", array, dynamic
            )

    def reduce(self, x):
        rank, kept = x.array.ndim, self.subset(x.array.ndim)
        name, function = self.pick([("addf", np.add), ("maximumf", np.maximum)])
        shape = [x.shape[axis] for axis in kept]
        start = self.operand(shape) if self.chance(0.3) else self.filled(shape, -1.0)
        array = function(function.reduce(x.array, tuple(set(range(rank)) - set(kept))), start.array)
        body = f"%r = arith.{name} %a, %out : f32"
        made = self.generic([(x, loops(range(rank)))], (start, loops(kept)), rank, body, array)
        if self.chance(0.5):
            return made
        spread = array.reshape([size if n in kept else 1 for n, size in enumerate(x.shape)])
        inputs = [(x, loops(range(rank))), (made, loops(kept))]
        return self.elementwise(inputs, "%r = arith.subf %a, %b : f32", x.array - spread)

    def softmax(self, x):
        if x.shape:
            axis = self.pick(range(x.array.ndim))
            powers = np.exp(x.array - x.array.max(axis, keepdims=True))
            operands = f"ins({x.name} : RESULT) outs({x.name} : RESULT)"
            text = f"linalg.softmax dimension({axis}) {operands} -> RESULT"
            return self.tensor(text, powers / powers.sum(axis, keepdims=True), x.dynamic)

    def contract(self, x):
        rank = x.array.ndim
        if 0 < rank < 5:
            shared = self.subset(rank) or [rank - 1]
            summed = [axis for axis in shared if self.chance(0.6)] or shared[-1:]
            sizes = [*x.shape, self.pick(SIZES)]
            right = [int(axis) for axis in self.random.permutation([*shared, rank])]
            kept = [axis for axis in range(rank + 1) if axis not in summed]
            y, shape = self.operand([sizes[n] for n in right]), [sizes[n] for n in kept]
            start = self.operand(shape) if self.chance(0.3) else self.filled(shape, 0.0)
            array = np.einsum(x.array, [*range(rank)], y.array, right, kept) + start.array
            inputs = [(x, loops(range(rank))), (y, loops(right))]
            body = "%p = arith.mulf %a, %b : f32\n    %r = arith.addf %out, %p : f32"
            return self.generic(inputs, (start, loops(kept)), rank + 1, body, array)

    def convolve(self, x):
        rank = x.array.ndim
        if x.shape and x.shape[-1] > 2:
            stride, taps = self.pick([1, 2]), self.leaf([self.pick([1, 2, 3])])
            windows = np.lib.stride_tricks.sliding_window_view(x.array, taps.shape[0], -1)
            array = windows[..., ::stride, :] @ taps.array
            axes = [*loops(range(rank - 1)), f"d{rank - 1} * {stride} + d{rank}"]
            output = self.filled(array.shape, 0.0), loops(range(rank))
            body = "%p = arith.mulf %a, %b : f32\n    %r = arith.addf %out, %p : f32"
            return self.generic([(x, axes), (taps, loops([rank]))], output, rank + 1, body, array)

    STEPS = (
        *(unary, binary, transpose, collapse, expand, reduce, contract) * 2,
        *(binary, add_position, broadcast, reshape, slice, slice, insert, shift),
        *(cast, pad, concat, softmax, convolve, recur, recur),
    )


def loops(numbers):
    return [f"d{number}" for number in numbers]


def grouped(rank, axis):
    """Each axis alone, but for this one and the next."""
    return [[n, n + 1] if n == axis else [n] for n in range(rank) if n != axis + 1]
