"""The ops that IREE adds to MLIR, against NumPy."""

import ml_dtypes
import numpy as np

from tests.compiler.linalg.op_cases import Case, checks_for, floats, integers
from tests.support import load

EXT = "iree_linalg_ext"


def body(op, type, result=None, more=""):
    return f"""{{
      ^bb0(%x: {type}, %y: {type}{more}):
        %z = {op} %x, %y : {type}
        {EXT}.yield %z : {result or type}
      }}"""


def sort():
    keys, values = integers(3, 301), floats(3, 301)
    order = keys.argsort(1, kind="stable")
    for name, more in ("slt", "is_stable(true) ins(%a, %b : $a, $b)"), ("sle", ""):
        compare = body(f"arith.cmpi {name},", "i32", "i1", ", %u: f32, %v: f32")
        text = f"%r:2 = {EXT}.sort dimension(1) {more} outs(%a, %b : $a, $b) {compare} -> $r, $s"
        expected = [np.take_along_axis(each, order, 1) for each in (keys, values)]
        yield Case(f"sort_{name}", text, [keys, values], expected)


def scan():
    values, start = integers(5, 3), integers(3)
    before = np.cumsum([start, *values[:-1]], 0, "i4")
    for inclusive, sums in ("true", values.cumsum(0, "i4")), ("false", before):
        text = f"""%r:2 = {EXT}.scan dimension(0) inclusive({inclusive}) ins(%a : $a)
            outs(%a, %b : $r, $s) {body("arith.addi", "i32")} -> $r, $s"""
        yield Case(f"scan_{inclusive}", text, [values, start], [sums, sums[-1]])


def greatest():
    values, compare = floats(2, 11), body("arith.cmpf ogt,", "f32", "i1")
    order = (-values).argsort(1).astype("i4")
    ranked = np.take_along_axis(values, order, 1)
    for name, kept in ("topk", slice(3)), ("topk_v2", slice(3)), ("arg_compare", 0):
        expected = [ranked[:, kept], order[:, kept]]
        starts = [np.full_like(expected[0], -np.inf), np.zeros_like(expected[1])]
        text = f"%r:2 = {EXT}.{name} dimension(1) ins(%a : $a) outs(%b, %c : $r, $s) {compare}"
        yield Case(name, f"{text} -> $r, $s", [values, *starts], expected)


def indexed():
    table, rows, updates = floats(5, 3), np.array([4, 1, 4, 0], "i4"), floats(4, 3)
    added = table.copy()
    np.add.at(added, rows, updates)
    scatter = f"""%r = {EXT}.scatter dimension_map = MAP unique_indices(false)
        ins(%a, %b : $a, $b) outs(%c : $r) {body("arith.addf", "f32")} -> $r"""
    yield Case("scatter_rows", scatter.replace("MAP", "[0]"), [updates, rows, table], [added])
    points, added = np.array([[2, 4], [0, 1], [2, 4]], "i4"), table.copy()
    np.add.at(added, (points[:, 1], points[:, 0]), table[0])
    yield Case(
        "scatter_points", scatter.replace("MAP", "[1, 0]"), [table[0], points, table], [added]
    )
    added = table.copy()
    np.add.at(added, order := np.array([1, 2, 3, 4, 0], "i4"), table)
    text = scatter.replace("MAP", "[0]").replace("%c", "%a")
    yield Case("scatter_into_itself", text, [table, order], [added])
    gather = (
        f"%r = {EXT}.gather dimension_map = [0] ins(%a, %b, %c : $a, $b, $c) outs(%d : $r) -> $r"
    )
    expected = np.where((rows < 4)[:, None], table[rows], updates)
    yield Case("masked_gather", gather, [table, rows, rows < 4, updates], [expected])


def attention():
    query, key, value = floats(2, 3, 4), floats(2, 5, 4), floats(2, 5, 6)
    mask = np.tri(3, 5, dtype=bool)
    powers = np.exp(query @ key.swapaxes(1, 2) / 2) * mask
    results = ("b, m, k", "b, s, k", "b, s, n", "", "m, s", "b, m, n")
    maps = ", ".join(f"affine_map<(b, m, k, s, n) -> ({each})>" for each in results)
    text = f"""%e = tensor.empty() : $r
      %half = arith.constant 0.5 : f32
      %r = {EXT}.attention <indexing_maps = [{maps}]>
          ins(%a, %b, %c, %half, %d : $a, $b, $c, f32, $d) outs(%e : $r) {{
      ^bb0(%score: f32):
        {EXT}.yield %score : f32
      }} -> $r"""
    expected = powers / powers.sum(2, keepdims=True) @ value
    return Case("attention", text, [query, key, value, mask], [expected])


def attention_in_units_of_log_2():
    """The body hides later keys, and takes 1 from the first key's score, which halves its share."""
    query, key, value = floats(3, 4), floats(5, 4), floats(5, 6)
    powers = np.exp(query @ key.T / 2) * np.tri(3, 5) * [0.5, 1, 1, 1, 1]

    def text(op, outs, *more):
        results = ("m, k", "s, k", "s, n", "", "m, n", *more)
        maps = ", ".join(f"affine_map<(m, k, s, n) -> ({each})>" for each in results)
        return f"""%half = arith.constant 0.5 : f32
          {op} <indexing_maps = [{maps}]> ins(%a, %b, %c, %half : $a, $b, $c, f32) outs({outs}) {{
          ^bb0(%score: f32):
            %m = {EXT}.index 0 : index  %s = {EXT}.index 2 : index  %c0 = arith.constant 0 : index
            %one = arith.constant 1.0 : f32  %hidden = arith.constant -1.0e30 : f32
            %is_first = arith.cmpi eq, %s, %c0 : index  %is_later = arith.cmpi ugt, %s, %m : index
            %less = arith.subf %score, %one : f32
            %seen = arith.select %is_first, %less, %score : f32
            %made = arith.select %is_later, %hidden, %seen : f32
            {EXT}.yield %made : f32
          }} -> {outs.partition(" : ")[2]}"""

    shares, start = powers / powers.sum(1, keepdims=True), floats(3, 6)
    plain = text(f"%r = {EXT}.attention", "%d : $r")
    yield Case("attention_body", plain, [query, key, value, start], [(shares @ value).astype("f4")])
    before, total = np.float32([-9, 0, 9]), np.float32([1, 2, 3])
    greatest = np.maximum(before, np.log2(powers.max(1)))
    kept, weights = np.exp2(before - greatest), powers / np.exp2(greatest)[:, None]
    expected = start * kept[:, None] + weights @ value, greatest, total * kept + weights.sum(1)
    online = text(f"%r:3 = {EXT}.online_attention", "%d, %e, %f : $r, $s, $t", "m", "m")
    arguments = [query, key, value, start, before, total]
    yield Case("online_attention", online, arguments, [each.astype("f4") for each in expected])


def fft():
    real, imaginary = floats(2, 8), floats(2, 8)
    spectrum, reversed_bits = np.fft.fft(real + 1j * imaginary), [0, 4, 2, 6, 1, 5, 3, 7]
    text = "".join(
        f"""%c{stage} = arith.constant {stage} : index
        {made}:2 = {EXT}.fft ins(%c{stage} : index) outs({given} : $r, $r) : $r, $r\n"""
        for stage, given, made in [
            (1, "%a, %b", "%p"),
            (2, "%p#0, %p#1", "%q"),
            (3, "%q#0, %q#1", "%r"),
        ]
    )
    arguments = [part[:, reversed_bits].copy() for part in (real, imaginary)]
    return Case("fft", text, arguments, [spectrum.real.astype("f4"), spectrum.imag.astype("f4")])


def small_types():
    packed = integers(4, below=256).astype("u1")
    nibbles = np.stack([packed & 15, packed >> 4], 1).reshape(8)
    numbers = nibbles.view(ml_dtypes.float4_e2m1fn).astype("f4")
    text = """%n = flow.tensor.bitcast %a : $a -> tensor<8xf4E2M1FN>
      %scale = arith.constant dense<4.0> : tensor<8xf8E8M0FNU>
      %r = arith.scaling_extf %n, %scale : tensor<8xf4E2M1FN>, tensor<8xf8E8M0FNU> to $r"""
    yield Case("unpack_fp4", text, [packed.view("i1")], [numbers * 4])
    text = """%n = arith.truncf %a : $a to tensor<8xf4E2M1FN>
      %r = flow.tensor.bitcast %n : tensor<8xf4E2M1FN> -> $r"""
    yield Case("pack_fp4", text, [numbers], [packed.view("i1")])


def flow_tensors():
    given = floats(4, 3)
    expected = given.copy()
    expected[2:, 1:] = given[:2, :2]
    expected[0, 2] = given[2, 1]
    text = """%c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = util.unfoldable_constant 2 : index
      %part = flow.tensor.slice %a[%c0, %c0 for %c2, %c2] : $a -> tensor<?x?xf32>{%c2, %c2}
      %new = flow.tensor.update %part, %a[%c2, %c1] : tensor<?x?xf32>{%c2, %c2} -> %a as $a
      %old = flow.tensor.load %a[%c2, %c1] : $a
      %r = flow.tensor.store %old, %new[%c0, %c2] : $a"""
    return Case("flow_tensors", text, [given], [expected])


def mapped():
    given, shift = floats(6), "%c2 = arith.constant 2 : index\n%j = arith.addi %i, %c2 : index"
    text = f"""%r = {EXT}.NAME %a into %a {{
      ^bb0(%i: index):
        {shift}
        MORE
      }} : $a into $r -> $r"""
    more = f"%nine = arith.constant 9.0 : f32\n{EXT}.yield %j, %nine : index, f32"
    expected = np.array([*given[2:], 9, 9], "f4")
    yield Case(
        "map_load", text.replace("NAME", "map_load").replace("MORE", more), [given], [expected]
    )
    more = f"%ok = arith.cmpi ule, %i, %c2 : index\n{EXT}.yield %j, %ok : index, i1"
    expected = given[[0, 1, 0, 1, 2, 5]]
    yield Case(
        "map_store", text.replace("NAME", "map_store").replace("MORE", more), [given], [expected]
    )


CASES = [
    *(*sort(), *scan(), *greatest(), *indexed(), *small_types(), *mapped()),
    *(attention(), *attention_in_units_of_log_2(), fft(), flow_tensors()),
]

machine, test_op = checks_for(CASES)


def test_a_sort_and_a_scan_of_any_length():
    text = f"""func.func @main(%a: tensor<?xi32>, %start: tensor<i32>)
        -> (tensor<?xi32>, tensor<?xi32>, tensor<i32>) {{
      %sorted = {EXT}.sort dimension(0) outs(%a : tensor<?xi32>)
          {body("arith.cmpi slt,", "i32", "i1")} -> tensor<?xi32>
      %r:2 = {EXT}.scan dimension(0) inclusive(true) ins(%a : tensor<?xi32>)
          outs(%a, %start : tensor<?xi32>, tensor<i32>) {body("arith.subi", "i32")}
          -> tensor<?xi32>, tensor<i32>
      return %sorted, %r#0, %r#1 : tensor<?xi32>, tensor<?xi32>, tensor<i32>
    }}"""
    with load(text) as loaded:
        for length in (*range(70), 129, 1000, 4097):
            x = integers(length, below=1000)
            ordered, running, last = loaded.call("main", [x, np.array(7, "i4")])
            np.testing.assert_array_equal(ordered, np.sort(x))
            np.testing.assert_array_equal(running, np.subtract.accumulate(x))
            assert last == (running[-1] if length else 7)
