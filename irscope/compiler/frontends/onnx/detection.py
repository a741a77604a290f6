"""Regions of interest, and choosing among boxes."""

import math

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx.operands import wide
from irscope.compiler.frontends.onnx.rules import Node, chosen, one_of, rule
from irscope.ir.types import F32, I1, I32, I64, INDEX


@rule("RoiAlign")
def align(
    node: Node,
    x: Array,
    boxes: Array,
    images: Array,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str | None = None,
) -> Array:
    tb, inner, bins = node.tb, tn.widened(x.dtype), (output_height, output_width)
    default = "output_half_pixel" if node.opset < 16 else "half_pixel"
    transform = coordinate_transformation_mode or default
    shift = chosen(transform, {"half_pixel": 0.5, "output_half_pixel": 0})
    averages = one_of(mode, "avg max") == "avg"
    combine = tn.add if averages else tn.maximum

    def pooled(box: Array, channel: Array, *cell: Array) -> Array:
        image = tn.in_range(images.at(box), x.shape[0], "check")
        corners = [wide(boxes.at(box, n)) * spatial_scale - shift for n in (1, 0, 3, 2)]
        spans = [tn.maximum(b - a, -math.inf if shift else 1) for a, b in zip(corners, corners[2:])]
        steps = [span / count for span, count in zip(spans, bins)]
        counts = [tb.scalar(sampling_ratio or tn.maximum(tn.ceil(step), 0), I32) for step in steps]

        def sample(number: Array, total: Array) -> list[Array]:
            within = number.astype(I32) / counts[1], tn.remainder(number.astype(I32), counts[1])
            is_inside, taps = tb.scalar(1, I1), []
            for n, size in enumerate(x.shape[2:]):
                offset = (within[n].astype(inner) + 0.5) * steps[n] / counts[n].astype(inner)
                at = corners[n] + cell[n].astype(inner) * steps[n] + offset
                is_inside &= (at >= -1) & (at <= size)
                taps.append(tn.linear_taps(tn.clamp(at, 0, size - 1)))
            item = tn.interpolated(x, [image, channel], taps, combine)
            return [combine(total, tn.where(is_inside, item, 0))]

        count = counts[0] * counts[1]
        (total,) = tn.for_loop(tb, count, [tb.scalar(0 if averages else -math.inf, inner)], sample)
        total = total / count.astype(inner) if averages else total
        return tn.where(count > 0, total, 0).astype(x.dtype)

    return tn.generate(
        tb, [tb.same_size(boxes.shape[0], images.shape[0]), x.shape[1], *bins], pooled
    )


@rule("MaxRoiPool")
def max_pool(x: Array, boxes: Array, *, pooled_shape: list[int], spatial_scale: float = 1) -> Array:
    tb = x.builder

    def pooled(box: Array, channel: Array, *cell: Array) -> Array:
        image = tn.in_range(boxes.at(box, 0).astype(I32), x.shape[0], "check")
        corners = [tn.round_away(wide(boxes.at(box, n)) * spatial_scale) for n in (2, 1, 4, 3)]
        starts, counts = [], []
        for n, size in enumerate(x.shape[2:]):
            step = tn.maximum(corners[n + 2] - corners[n] + 1, 1) / pooled_shape[n]
            at = cell[n].astype(step.dtype)
            edges = tn.floor(at * step), tn.ceil((at + 1) * step)
            start, stop = (
                tn.clamp(e + corners[n], 0, size).astype(I32).astype(INDEX) for e in edges
            )
            starts.append(start)
            counts.append(stop - start)

        def sample(number: Array, best: Array) -> list[Array]:
            at = starts[0] + number / counts[1], starts[1] + tn.remainder(number, counts[1])
            return [tn.maximum(best, x.at(image, channel, *at))]

        count = counts[0] * counts[1]
        return tn.where(
            count > 0, tn.for_loop(tb, count, [tb.scalar(-math.inf, x.dtype)], sample)[0], 0
        )

    return tn.generate(tb, [boxes.shape[0], x.shape[1], *pooled_shape], pooled)


def _edges(box: list[Array], centred: int) -> list[tuple[Array, Array]]:
    pairs = zip(box, box[2:])
    if centred:
        return [(middle - size / 2, middle + size / 2) for middle, size in pairs]
    return [(tn.minimum(a, b), tn.maximum(a, b)) for a, b in pairs]


def _overlap(first: list[tuple[Array, Array]], second: list[tuple[Array, Array]]) -> Array:
    """Return the intersection of two boxes over their union."""
    shared = [(tn.maximum(a, c), tn.minimum(b, d)) for (a, b), (c, d) in zip(first, second)]
    one, other, both = (
        tn.maximum(b - a, 0) * tn.maximum(d - c, 0) for (a, b), (c, d) in (first, second, shared)
    )
    return tn.where(both > 0, both / (one + other - both), 0)


@rule("NonMaxSuppression")
def suppress(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    most_overlap: Array | None = None,
    least_score: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    """For each image and class, try the boxes from the best, against those kept so far."""
    tb, count = boxes.builder, boxes.builder.same_size(boxes.shape[1], scores.shape[2])
    ranked, order = tn.sort(scores, descending=True, dtype=I32)

    def setting(given: Array | None, default: float) -> Array:
        return tb.scalar(default, F32) if given is None else tn.read_back(given).astype(F32)

    def body(kept: tn.Buffer) -> None:
        with tn.grid(tb, scores.shape[:2]) as (image, kind):

            def edges(box: Array) -> list[tuple[Array, Array]]:
                return _edges([boxes.at(image, box, n) for n in range(4)], center_point_box)

            def consider(rank: Array, filled: Array) -> list[Array]:
                box = order.at(image, kind, rank)
                own, limit = edges(box), setting(most_overlap, 0)
                is_wanted = filled.astype(F32) < setting(most, 0)
                is_wanted &= ranked.at(image, kind, rank) > setting(least_score, -math.inf)

                def compare(other: Array, is_clear: Array) -> list[Array]:
                    return [is_clear & ~(_overlap(own, edges(kept[image, kind, other])) > limit)]

                (is_kept,) = tn.for_loop(tb, tn.where(is_wanted, filled, 0), [is_wanted], compare)
                with tn.when(is_kept):
                    kept[image, kind, filled] = box
                return [tn.where(is_kept, filled + 1, filled)]

            tn.for_loop(tb, count, [tb.scalar(0, INDEX)], consider)

    (kept,) = tn.looped("suppress", [tb.full(scores.shape, -1, I32)], body)
    places = tn.true_places(kept >= 0)
    return tn.stack([*places[:2], tn.index(kept, places, "clamp").astype(I64)], 1)
