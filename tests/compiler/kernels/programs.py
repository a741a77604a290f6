"""Writes structured kernels in a short notation, and runs them through the `kernels` phase."""

import re
from contextlib import closing

import numpy as np

from irscope.compiler.backends.linking import link
from irscope.compiler.kernels.pipeline import passes
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import PassManager
from irscope.ir.dialects.flow import Kernel
from irscope.ir.text.reading import parse_module
from irscope.vm.hal.device import Batch, Dispatch, Range, open_device

GUARD = 64
"""Bytes after each binding, which the kernel must leave alone."""


class Program:
    """A kernel over loops named by letters. Those in `dynamic` get their sizes at run time."""

    def __init__(self, sizes, shared, dynamic=""):
        self.sizes, self.shared, self.dynamic = sizes, shared, dynamic
        self.lines, self.arrays, self.types = [], [], {}

    def read(self, axes, array, element="f32"):
        name = self._name(axes, element)
        self.lines.append(f"{name} = flow.read {len(self.arrays)} : {self._sized(name, axes)}")
        self.arrays.append(np.ascontiguousarray(array))
        return name

    def stage(self, loops, inputs, axes, body, start=None, element="f32"):
        """`inputs` pair tensors with their positions; in `body` they are %a, %b... and %out."""
        empty, name = self._name(axes, element), self._name(axes, element)
        type, sizes = self.types[name], ", ".join(f"%{x}" for x in axes if x in self.dynamic)
        self.lines.append(f"{empty} = tensor.empty({sizes}) : {type}")
        if start is not None:
            self.lines += [
                f"{empty}_start = arith.constant {start} : {element}",
                f"{empty}_full = linalg.fill ins({empty}_start : {element})"
                f" outs({empty} : {type}) -> {type}",
            ]
            empty += "_full"
        positions = [at if "," in at else ", ".join(at) for at in (*(at for _, at in inputs), axes)]
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({at})>" for at in positions)
        kinds = ", ".join('"parallel"' if loop in axes else '"reduction"' for loop in loops)
        types = [self.types[tensor] for tensor, _ in inputs]
        elements = [re.search(r"[a-z]+\d+(?=>)", each)[0].lstrip("x") for each in types]
        arguments = [f"%{letter}: {each}" for letter, each in zip("abcd", elements)]
        arguments.append(f"%out: {element}")
        ins = f"ins({', '.join(t for t, _ in inputs)} : {', '.join(types)})" if inputs else ""
        self.lines.append(
            f"{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" {ins} outs({empty} : {type}) {{\n^bb0({', '.join(arguments)}):"
            f"\n{body}\nlinalg.yield %r : {element}\n}} -> {type}"
        )
        return name

    def check(self, result, expected, device="cpu", target=None, **settings):
        """Run it with `result` as its output. Gives the kernel as the phase left it."""
        arguments = ", ".join(f"%{loop}: index" for loop in self.dynamic)
        text = "\n".join(
            [
                f"flow.kernel @test({arguments}) attributes "
                f"{{bindings = {len(self.arrays) + 1}, shared_loops = {self.shared}}} {{",
                *self.lines,
                f"flow.write {result} to {len(self.arrays)} : {self.types[result]}\n}}",
            ]
        )
        sizes = [self.sizes[loop] for loop in self.dynamic]
        arrays = [*self.arrays, np.full_like(expected, 99, order="C")]
        with closing(open_device(device)) as opened:
            options = CompileOptions(target or opened.target, cache=False, **settings)
            module = parse_module(text)
            steps = [step for step in passes(options) if step.name not in options.skip_passes]
            PassManager(verify_each=True).run(module, steps, "kernels")
            (kernel,) = module.walk(Kernel)
            found = _launch(opened, kernel, options.target, sizes, arrays)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
        return kernel

    def _name(self, axes, element):
        name = f"%t{len(self.types)}"
        shape = "".join(f"{'?' if x in self.dynamic else self.sizes[x]}x" for x in axes)
        self.types[name] = f"tensor<{shape}{element}>"
        return name

    def _sized(self, name, axes):
        sizes = ", ".join(f"%{axis}" for axis in axes if axis in self.dynamic)
        return self.types[name] + (f"{{{sizes}}}" if sizes else "")


def _launch(device, kernel, target, sizes, arrays):
    def computed(formulas):
        return tuple(each.substitute((), sizes).constant for each in formulas.results)

    contents = [array.tobytes() for array in arrays]
    if kernel.scratch_bytes:
        contents.append(bytes(*computed(kernel.scratch_bytes)))
    ranges = []
    for data in contents:
        length = -(-len(data) // 4) * 4 + GUARD
        ranges.append(Range(device.allocate(length), 0, length))
        device.write(ranges[-1], memoryview(data.ljust(length, b"\xff")))
    format, executable = link([kernel], target)
    loaded = device.load(format, memoryview(executable), b"")[0]
    words = tuple(word for size in sizes for word in (size, 0))
    dispatch = Dispatch(loaded, computed(kernel.workgroup_count), words, tuple(ranges), "test")
    device.wait(device.submit(Batch([dispatch])))
    after = [bytes(device.read(place)) for place in ranges]
    assert all(data.endswith(b"\xff" * GUARD) for data in after)
    output = arrays[-1]
    return np.frombuffer(after[len(arrays) - 1], output.dtype, output.size).reshape(output.shape)
