"""Records calls of ATen ops with PyTorch's results, for tests/compiler/torch.

    python -m tools.make_torch_samples tests/data/torch/samples.jsonl.xz

The calls are those that PyTorch's own seeded operator samples make, forward and backward, and a
few more. It needs tools/export/requirements.txt. A larger --each gives a more thorough set.
All of them take minutes; `--add 'qr|loss'` records only the new ops that those samples call.
"""

import argparse
import base64
import itertools
import json
import lzma
import random
import re
import warnings
from collections import defaultdict
from contextlib import suppress

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from irscope.compiler.frontends.torch.rules import find_rule
from tools.torch_calls import more_calls

ELEMENTS = {
    torch.bool: "i1",
    torch.uint8: "ui8",
    torch.int8: "si8",
    torch.int16: "si16",
    torch.int32: "si32",
    torch.int64: "si64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.float8_e4m3fn: "f8E4M3FN",
}
CODES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16]
CODES += [torch.float32, torch.float64, None, torch.complex64, None, torch.bool, None, None, None]
CODES += [torch.bfloat16]
DRAWN = [torch.float32, torch.int64, torch.float16, torch.bool, torch.bfloat16, torch.complex64]
MAX_ELEMENTS = 700

DEFINED_RESULTS = {"_linalg_slogdet": 2} | dict.fromkeys(
    ("embedding_bag", "log_sigmoid_forward", "_linalg_det", "_linalg_solve_ex"), 1
)
"""Their later results are for one backend's backward pass."""
NOT_COMPLEX = ("logcumsumexp",)
SEEING_MEMORY = ("as_strided", "resize", "stride", "contiguous", "storage_offset")
UP_TO_SIGNS = ("linalg_svd", "linalg_eigh")
BREAKING_TIES = ("sort", "topk", "kthvalue", "median")


def encoded(value):
    if isinstance(value, torch.Tensor):
        plain = value.detach().resolve_conj().resolve_neg()
        flat = torch.empty(plain.shape, dtype=plain.dtype).copy_(plain).reshape(-1)
        data = base64.b64encode(flat.view(torch.uint8).numpy().tobytes()).decode()
        return {"element": ELEMENTS[value.dtype], "shape": list(value.shape), "data": data}
    if isinstance(value, list | tuple):
        return [encoded(item) for item in value]
    if isinstance(value, torch.dtype):
        return CODES.index(value)
    if isinstance(value, torch.device | torch.layout | torch.memory_format):
        return None
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise ValueError(value)


def is_repeatable(name, operands):
    """Whether the results follow from the operands' values alone."""
    if name.endswith(UP_TO_SIGNS):
        return False
    tensors = [x for x in tree_leaves(operands) if isinstance(x, torch.Tensor)]
    if any(x.layout != torch.strided or x.is_meta or x.numel() > MAX_ELEMENTS for x in tensors):
        return False
    is_complex = any(x.is_complex() for x in tensors)
    if "empty" in name or (is_complex and any(word in name for word in NOT_COMPLEX)):
        return False
    if any(word in name for word in SEEING_MEMORY):
        return all(x.is_contiguous() and x._base is None for x in tensors)
    if any(word in name for word in BREAKING_TIES) and "stable" not in name:
        return tensors[0].unique().numel() == tensors[0].numel()
    return True


def is_random(op, state, made):
    """A random op that drew nothing is dropout outside training, or had nothing to fill."""
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return False
    return not torch.equal(state, torch.get_rng_state()) or not tree_leaves(made)[0].numel()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = defaultdict(dict)
        self.lacking = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = "torch." + str(op).removesuffix(".default")
        operands = [*args] + [
            kwargs.get(each.name, each.default_value) for each in op._schema.arguments[len(args) :]
        ]
        before = None
        with suppress(ValueError, KeyError, RuntimeError):
            if find_rule(name) is None:
                self.lacking.add(name)
            elif is_repeatable(name, operands):
                before = encoded(operands)
        state = torch.get_rng_state()
        made = op(*args, **kwargs)
        if before is not None and not is_random(op, state, made):
            self.record(name, before, made)
        return made

    def record(self, name, operands, made):
        results = list(made) if isinstance(made, tuple) else [made] * (made is not None)
        count = min(
            (n for word, n in DEFINED_RESULTS.items() if word in name), default=len(results)
        )
        results[count:] = [None] * len(results[count:])
        if "batch_norm" in name:
            results = [x if x is not None and x.numel() else None for x in results]
        if "unique" in name:
            asked = [True, *(operands[1:3] if "consecutive" in name else operands[2:])]
            results = [x if is_asked else None for x, is_asked in zip(results, asked)]
        with suppress(ValueError, KeyError, RuntimeError):
            if results and is_repeatable("", results):
                call = {"op": name, "operands": operands, "results": encoded(results)}
                self.calls[name].setdefault(skeleton(operands), call)


def skeleton(operands):
    """A call without its data, so that those alike are recorded once."""
    return json.dumps(json.loads(json.dumps(operands), object_hook=lambda x: [*x.values()][:2]))


def record_all(recorder, most, pattern):
    for info in (info for info in op_db if re.search(pattern, info.name)):
        for dtype in (dtype for dtype in DRAWN if info.supports_dtype(dtype, "cpu")):
            trains = dtype == torch.float32 and info.supports_autograd
            samples = info.sample_inputs("cpu", dtype, requires_grad=trains)
            with suppress(Exception):
                for sample in itertools.islice(samples, most if trains else most // 4):
                    record_sample(recorder, info, sample, trains)


def record_more(recorder):
    torch.manual_seed(0)
    for function, *operands in more_calls():
        with torch.inference_mode(), recorder:
            function(*operands)
    return [call for calls in recorder.calls.values() for call in calls.values()]


def record_sample(recorder, info, sample, trains):
    if isinstance(sample.input, torch.Tensor) and sample.input.numel() > MAX_ELEMENTS:
        return
    # Composite ops are seen whole in inference mode, and as their parts otherwise.
    with suppress(Exception), torch.inference_mode():
        copy = sample.transform(lambda x: x.clone() if isinstance(x, torch.Tensor) else x)
        with recorder:
            info.op(copy.input, *copy.args, **copy.kwargs)
    with suppress(Exception), recorder:
        made = tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs))[0]
        if trains:
            made.backward(torch.randn_like(made))


def chosen(calls, count):
    """First the usual kind: several elements in the most common type. Then any others."""
    draw = random.Random(0)
    calls = draw.sample(calls, len(calls))

    def unusual(call):
        found = tree_leaves([call["operands"], call["results"]], lambda x: isinstance(x, dict))
        tensors = [x for x in found if isinstance(x, dict)]
        sizes = [torch.Size(x["shape"]).numel() for x in tensors] or [2]
        odd = any(x["element"] not in ("f32", "si64") for x in tensors)
        return 0 in sizes, max(sizes) < 4, odd, sum(sizes) > 300

    first = min(calls, key=unusual)
    return [first, *(call for call in calls if call is not first)][:count]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--each", type=int, default=2, help="calls to keep of each op")
    parser.add_argument(
        "--add", default="", help="keep the file, and add ops from the samples that this matches"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    recorder, kept = Recorder(), record_more(Recorder())
    record_all(recorder, 48, options.add)
    for _, calls in sorted(recorder.calls.items()):
        kept += chosen(list(calls.values()), options.each)
    if options.add:
        with lzma.open(options.output, "rt") as lines:
            old = [json.loads(line) for line in lines]
        known = {call["op"] for call in old}
        kept = old + [call for call in kept if call["op"] not in known]
    with lzma.open(options.output, "wt") as output:
        output.writelines(json.dumps(call) + "\n" for call in kept)
    print("Seen, but not supported:", *sorted(name[6:] for name in recorder.lacking))


if __name__ == "__main__":
    main()
