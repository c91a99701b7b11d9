"""The bugs in Triton. The source is tests/programs/zoo/kernels.py."""

from functools import partial

from tests.rig.zoo.planting import (
    ASSERT,
    MISALIGNED,
    Buffer,
    Bug,
    Element,
    Pointer,
    Scalar,
    floats,
    indices,
    integer,
)

in_triton = partial(Bug, source="kernels.py", block=128)

# fmt: off
BUGS = [
    in_triton(
        "triton_load_mask", kernel="add", arch="sm_90", grid=3, constants={"BLOCK": 1024}, pointer="y_ptr",
        cause="index-computed",
        arguments=(floats("x_ptr", 2400), floats("y_ptr", 2400), floats("out_ptr", 2400), integer("n", 2400)),
    ),
    in_triton(
        "triton_store_mask", kernel="normalise", arch="sm_80", grid=4, constants={"BLOCK": 512}, pointer="out_ptr",
        cause="index-computed",
        arguments=(floats("in_ptr", 1200), floats("out_ptr", 1200), integer("stride", 300), integer("width", 300)),
    ),
    in_triton(
        "triton_id_overflow", kernel="negate", arch="sm_90", grid=2_200_000, constants={"BLOCK": 1024},
        blocks=range((1 << 21) - 2, (1 << 21) + 2), pointer="data_ptr", cause="index-overflow",
        arguments=(Buffer("data_ptr", "f2", 2_200_000 * 1024), Scalar("n", "i8", 2_200_000 * 1024)),
    ),
    in_triton(
        "triton_row_overflow", kernel="row_maxima", arch="sm_100", grid=17_000, constants={"BLOCK": 1024},
        blocks=range(16_742, 16_747), pointer="logits_ptr", cause="index-overflow",
        arguments=(
            Buffer("logits_ptr", "f2", 17_000 * 128_256), floats("out_ptr", 17_000), integer("row_stride", 128_256),
        ),
    ),
    in_triton(
        "triton_bad_token", kernel="embedding", arch="sm_90", grid=6, constants={"BLOCK": 512}, pointer="weight_ptr",
        cause="index-loaded", index_from=Element("ids_ptr", 3),
        arguments=(
            indices("ids_ptr", 6, 3, 151_643, "i8"), floats("weight_ptr", 100 * 384), floats("out_ptr", 6 * 384),
            integer("width", 384),
        ),
    ),
    in_triton(
        "triton_slot_overflow", kernel="write_cache", arch="sm_90", grid=8, constants={"BLOCK": 128}, pointer="cache",
        cause="index-overflow", index_from=Element("slots", 5),
        arguments=(
            Buffer("keys", "f2", 1024), Buffer("cache", "f2", 720_000 * 4096), indices("slots", 8, 5, 712_260),
            integer("row_stride", 4096),
        ),
    ),
    in_triton(
        "triton_tile_mask", kernel="copy_tile", arch="sm_100", grid=(2, 2, 1), constants={"ROWS": 32, "COLUMNS": 32},
        pointer="src", cause="index-computed",
        arguments=(floats("src", 50 * 48), floats("dst", 50 * 48), integer("rows", 50), integer("columns", 48)),
    ),
    in_triton(  # the stride is in bytes
        "triton_bumped_pointer", kernel="sum_rows", arch="sm_80", grid=1, constants={"BLOCK": 128}, pointer="x_ptr",
        cause="index-computed",
        arguments=(floats("x_ptr", 90 * 128), floats("out_ptr", 128), integer("rows", 90), integer("stride", 512)),
    ),
    in_triton(
        "triton_async_mask", kernel="pipelined_sum", arch="sm_90", grid=1, constants={"BLOCK": 512}, pointer="x_ptr",
        cause="index-computed", arguments=(floats("x_ptr", 2736), floats("out_ptr", 512), integer("n", 2736)),
    ),
    in_triton(
        "triton_atomic_index", kernel="scatter_add", arch="sm_100", grid=2, constants={"BLOCK": 256},
        pointer="out_ptr", cause="index-loaded", index_from=Element("index_ptr", 411),
        arguments=(
            indices("index_ptr", 500, 411, 33_000_001, "i8"), floats("source_ptr", 500), floats("out_ptr", 100),
            integer("n", 500),
        ),
    ),
    in_triton(
        "triton_bad_page", kernel="paged_sum", arch="sm_90", grid=2, constants={"PAGE": 128}, pointer="values",
        cause="index-loaded", index_from=Element("table", 10),
        arguments=(
            floats("values", 100 << 20), indices("table", 16, 10, -1), Buffer("lengths", "i4", 4, [700, 300]),
            floats("out", 256), integer("pages", 8), integer("page_stride", 1 << 20),
        ),
    ),
    in_triton(
        "triton_null", kernel="scale_shift", arch="sm_80", grid=2, constants={"BLOCK": 512}, pointer="bias_ptr",
        cause="null-pointer",
        arguments=(
            floats("x_ptr", 768), floats("weight_ptr", 384), Pointer("bias_ptr", "f4", 0), integer("width", 384),
        ),
    ),
    in_triton(
        "triton_false_hint", kernel="pack_rows", arch="sm_90", grid=2, constants={"BLOCK": 1024}, pointer="src",
        cause="misaligned", finding=MISALIGNED,
        arguments=(Buffer("src", "f2", 2064), Buffer("dst", "f2", 2048), integer("stride", 1027)),
    ),
    in_triton(
        "inductor_index", kernel="triton_poi_fused_index_select_0", arch="sm_90", grid=3, constants={"XBLOCK": 256},
        pointer="in_ptr1", cause="index-loaded", index_from=Element("in_ptr0", 9),
        arguments=(
            indices("in_ptr0", 14, 9, 250_000, "i8"), floats("in_ptr1", 4800), floats("out_ptr0", 672),
            integer("xnumel", 672),
        ),
    ),
    in_triton(
        "inductor_assert", kernel="triton_poi_fused_embedding_1", arch="sm_90", grid=2, constants={"XBLOCK": 128},
        options={"debug": True, "sanitize_overflow": False}, finding=ASSERT, index_from=Element("in_ptr0", 170),
        message="index out of bounds: 0 <= tmp0 < 100",
        arguments=(
            indices("in_ptr0", 200, 170, 100, "i8"), floats("in_ptr1", 100), floats("out_ptr0", 200),
            integer("xnumel", 200),
        ),
    ),
]
# fmt: on
