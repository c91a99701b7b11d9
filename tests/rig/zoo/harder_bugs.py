"""Bugs inside whole algorithms and layers. They were written apart from the analysis, as a test of it on new code."""

from functools import partial

import numpy as np

from tests.rig.zoo.planting import SCATTERED, Buffer, Bug, Element, Fields, Scalar, floats, indices, integer

in_algorithms, in_layers = partial(Bug, source="algorithms.cu"), partial(Bug, source="layers.py", block=128)


def unsigned(name: str, value: int) -> Scalar:
    return Scalar(name, "u4", value)


# fmt: off
BUGS = [
    in_algorithms(
        "last_tile", kernel="tiled_gemm", arch="sm_90", grid=(2, 1, 1), block=(8, 8, 1), pointer="B",
        cause="index-computed",
        arguments=(
            integer("M", 8), integer("N", 12), integer("K", 21), floats("A", 168), floats("B", 252), floats("C", 96),
        ),
    ),
    in_algorithms(
        "signed_remainder", kernel="find_keys", arch="sm_80", grid=2, block=64, pointer="buckets",
        cause="index-loaded", index_from=Element("keys", 90),
        arguments=(
            indices("keys", 128, 90, -1_234_567_890), Buffer("buckets", "i4", 10_000_020),
            integer("capacity", 10_000_019), Buffer("found", "i4", 128),
        ),
    ),
    in_algorithms(
        "midpoint_overflow", kernel="lower_bounds", arch="sm_90", grid=1, block=32, pointer="sorted",
        cause="index-overflow",
        arguments=(
            Buffer("sorted", "u1", 1_200_000_000), integer("first", 0), integer("length", 1_200_000_000),
            Buffer("wanted", "u1", 32, [0, 0, 0, 255]), Buffer("positions", "i4", 32),
        ),
    ),
    in_algorithms(
        "stale_counter", kernel="keep_positive", arch="sm_100", grid=1, block=64, pointer="queue",
        cause="index-loaded", index_from=Element("tails", 2),
        arguments=(
            floats("values", 64), Buffer("tails", "u4", 4, [0], {2: 3_000_017}), integer("lane_of_queue", 2),
            floats("queue", 64),
        ),
    ),
    in_algorithms(
        "warp_per_row", kernel="row_means", arch="sm_90", grid=3, block=128, pointer="rows", cause="index-computed",
        arguments=(floats("means", 12), Buffer("rows", "f2", 10 * 200), integer("count", 10), integer("width", 200)),
    ),
    in_algorithms(
        "unrolled_items", kernel="clamp_items", arch="sm_100", grid=2, block=64, pointer="output",
        cause="index-computed",
        arguments=(
            Buffer("output", "i8", 424), Buffer("input", "i8", 424, SCATTERED), unsigned("n", 424),
            Scalar("limit", "i8", 50),
        ),
    ),
    in_algorithms(
        "reversed_index", kernel="flip", arch="sm_80", grid=2, block=64, pointer="flipped", cause="index-overflow",
        arguments=(Buffer("flipped", "f8", 90), Buffer("signal", "f8", 128), unsigned("samples", 90)),
    ),
    in_algorithms(  # the strides are those of a larger tensor
        "stale_strides", kernel="make_contiguous", arch="sm_90", grid=2, block=128, pointer="base",
        cause="index-computed",
        arguments=(
            floats("dense", 240), unsigned("total", 240),
            Fields("tensor", (
                floats("base", 240), unsigned("middle", 6), unsigned("inner", 10), unsigned("outer_stride", 70),
                unsigned("middle_stride", 1), unsigned("inner_stride", 7),
            )),
        ),
    ),
    in_algorithms(
        "signed_char", kernel="embed_text", arch="sm_100", grid=8, block=32, pointer="glyphs", cause="index-loaded",
        index_from=Element("text", 5),
        arguments=(
            indices("text", 16, 5, -61, "i1"), floats("glyphs", 256 * 16_384), floats("out", 256),
            integer("glyph_size", 16_384),
        ),
    ),
    in_algorithms(
        "escaped_particle", kernel="deposit", arch="sm_90", grid=1, block=64, pointer="cells", cause="index-loaded",
        index_from=Element("positions", 217),
        arguments=(
            Buffer("positions", "f4", 300, planted={217: 81_234.5}), Scalar("inverse_spacing", "f4", 100),
            Buffer("cells", "i4", 100), integer("particles", 300),
        ),
    ),
    in_algorithms(
        "pitched_image", kernel="shade", arch="sm_80", grid=(2, 2, 1), block=(16, 8, 1), pointer="image",
        cause="index-computed",
        arguments=(
            Buffer("image", "u4", 13 * 128), Scalar("pitch", "u8", 512), integer("width", 27), integer("height", 13),
            unsigned("colour", 0xFF8040),
        ),
    ),
    in_layers(
        "grouped_overflow", kernel="gate_tiles", arch="sm_90", grid=2500 * 1792, blocks=range(4_200_450, 4_200_454),
        constants={"BM": 32, "BN": 16, "GROUP": 8}, pointer="Y", cause="index-overflow",
        arguments=(
            Buffer("G", "f2", 28_672), Buffer("U", "f2", 64), Buffer("Y", "f2", 80_000 * 28_672), integer("M", 80_000),
            integer("N", 28_672), integer("stride_m", 28_672),
        ),
    ),
    in_layers(
        "packed_start", kernel="mean_pool", arch="sm_100", grid=3, constants={"D": 256}, pointer="Hidden",
        cause="index-loaded", index_from=Element("CuSeqlens", 2),
        arguments=(
            Buffer("Hidden", "f2", 20 * 256), Buffer("CuSeqlens", "i4", 4, [0, 7, 12, 20], {2: -32_768}),
            floats("Pooled", 768),
        ),
    ),
    in_layers(
        "long_context", kernel="rotate", arch="sm_90", grid=(4, 2, 1), block=64, constants={"HALF": 64},
        pointer="Angles", cause="index-loaded", index_from=Element("Positions", 3),
        arguments=(
            floats("Q", 4 * 2 * 128), indices("Positions", 4, 3, 131_072, "i8"), floats("Angles", 100 * 64),
            integer("heads", 2),
        ),
    ),
    in_layers(
        "extra_tile", kernel="persistent_copy", arch="sm_80", grid=3, constants={"TILE": 256}, pointer="Dst",
        cause="index-computed",
        arguments=(Buffer("Src", "i4", 2560, np.arange(9)), Buffer("Dst", "i4", 2560), integer("tiles", 10)),
    ),
    in_layers(
        "dropped_expert", kernel="mix_experts", arch="sm_90", grid=3, constants={"TOP": 4, "WIDTH": 128},
        pointer="Scales", cause="index-loaded", index_from=Element("Chosen", 6),
        arguments=(
            floats("Out", 384), floats("Scales", 100 * 786_432), indices("Chosen", 12, 6, -1),
            integer("expert_stride", 786_432),
        ),
    ),
]
# fmt: on
