"""The bugs in CUDA C++. The sources are in tests/programs/zoo."""

from functools import partial

import numpy as np

from tests.rig.zoo.planting import (
    ASSERT,
    MISALIGNED,
    OUT_OF_RANGE,
    SCATTERED,
    TRAP,
    Buffer,
    Bug,
    Element,
    Fields,
    InShared,
    Pointer,
    Scalar,
    Table,
    floats,
    indices,
    integer,
)

HOST_HEAP = 0x55D0_4A3B_12A0
in_arrays, in_lookups = partial(Bug, source="arrays.cu"), partial(Bug, source="lookups.cu")

# fmt: off
BUGS = [
    in_arrays(
        "no_bound", kernel="saxpy", arch="sm_90", grid=4, block=256, pointer="x", cause="index-computed",
        arguments=(integer("n", 1000), Scalar("a", "f4", 2), floats("x", 1000), floats("y", 1024)),
    ),
    in_arrays(
        "off_by_one", kernel="fill", arch="sm_80", grid=2, block=128, pointer="out", cause="index-computed",
        arguments=(floats("out", 204), Scalar("value", "f4", 1), integer("n", 204)),
    ),
    in_arrays(
        "stencil_edge", kernel="smooth", arch="sm_100", grid=3, block=128, pointer="in", cause="index-computed",
        arguments=(floats("in", 300), floats("out", 300), integer("n", 300)),
    ),
    in_arrays(  # the count is in bytes
        "grid_stride", kernel="rectify", arch="sm_90", grid=2, block=64, pointer="in", cause="index-computed",
        arguments=(floats("in", 1100), floats("out", 4400), Scalar("count", "u8", 4400)),
    ),
    in_arrays(
        "bumped_pointer", kernel="column_sums", arch="sm_80", grid=1, block=96, pointer="matrix",
        cause="index-computed",
        arguments=(floats("matrix", 42 * 80), floats("sums", 80), integer("rows", 80), integer("columns", 80)),
    ),
    in_arrays(
        "swapped_stride", kernel="transpose", arch="sm_90", grid=(3, 2, 1), block=(16, 8, 1), pointer="out",
        cause="index-computed",
        arguments=(floats("in", 40 * 12), floats("out", 40 * 12), integer("width", 40), integer("height", 12)),
    ),
    in_arrays(
        "volume_depth", kernel="damp", arch="sm_100", grid=(1, 2, 2), block=(8, 4, 4), pointer="field",
        cause="index-computed",
        arguments=(
            Buffer("field", "f8", 6 * 7 * 5), integer("nx", 6), integer("ny", 7), integer("nz", 5),
            Scalar("factor", "f8", 0.5),
        ),
    ),
    in_arrays(
        "divided_index", kernel="upsample", arch="sm_90", grid=4, block=128, pointer="small", cause="index-computed",
        arguments=(
            floats("small", 4 * 5 * 6), floats("large", 480), integer("height", 10), integer("width", 12),
            integer("total", 480),
        ),
    ),
    in_arrays(
        "row_overflow", kernel="scale_rows", arch="sm_90", grid=45_000, block=128, blocks=range(42_722, 42_728),
        pointer="matrix", cause="index-overflow",
        arguments=(Buffer("matrix", "f2", 45_000 * 50_264), floats("scales", 64), integer("columns", 50_264)),
    ),
    in_arrays(
        "id_overflow", kernel="invert_bytes", arch="sm_80", grid=9_000_000, block=256,
        blocks=range((1 << 23) - 1, (1 << 23) + 2), pointer="pixels", cause="index-overflow",
        arguments=(Buffer("pixels", "u1", 9_000_000 * 256), Scalar("count", "i8", 9_000_000 * 256)),
    ),
    in_arrays(
        "widened_too_late", kernel="copy_batch", arch="sm_100", grid=2, block=64, pointer="batches",
        cause="index-overflow",
        arguments=(
            floats("batches", 24 * 100_000_000), floats("out", 128), integer("batch", 23),
            integer("batch_stride", 100_000_000),
        ),
    ),
    in_arrays(
        "unsigned_underflow", kernel="differences", arch="sm_90", grid=2, block=64, pointer="in",
        cause="index-overflow",
        arguments=(Buffer("in", "i4", 128, SCATTERED), Buffer("out", "i4", 128), Scalar("n", "u4", 128)),
    ),
    in_arrays(  # n counts floats, and the kernel takes it for vectors
        "vector_count", kernel="copy_vectors", arch="sm_80", grid=2, block=128, pointer="in", cause="index-computed",
        arguments=(floats("in", 200), floats("out", 1024), integer("n", 200)),
    ),
    in_arrays(
        "misaligned_vector", kernel="row_norms", arch="sm_90", grid=1, block=64, pointer="rows", cause="misaligned",
        finding=MISALIGNED, arguments=(floats("rows", 64 * 6), floats("norms", 64), integer("stride", 6)),
    ),
    in_arrays(
        "misaligned_header", kernel="stamp_records", arch="sm_100", grid=1, block=32, pointer="packet",
        cause="misaligned", finding=MISALIGNED,
        arguments=(Buffer("packet", "u1", 512), integer("header_bytes", 12), Scalar("time", "i8", 1_798_000_000)),
    ),
    in_arrays(
        "elected_lane", kernel="block_sums", arch="sm_90", grid=3, block=128, pointer="partial",
        cause="index-computed", arguments=(floats("in", 384), floats("partial", 64), integer("spacing", 32)),
    ),
    in_arrays(  # the columns are masked, and the rows are not
        "async_mask", kernel="stage_tile", arch="sm_80", grid=2, block=128, pointer="matrix", cause="index-computed",
        arguments=(floats("matrix", 26 * 20), floats("out", 256), integer("rows", 26), integer("columns", 20)),
    ),
    in_arrays(
        "inlined_view", kernel="trace_band", arch="sm_90", grid=1, block=64, pointer="data", cause="index-computed",
        arguments=(
            floats("out", 64), Fields("matrix", (floats("data", 64 * 24), Scalar("row_stride", "i8", 24))),
            integer("band", 3),
        ),
    ),
    in_arrays(  # the launch gives a float for each thread, and forgets the padding
        "dynamic_shared", kernel="padded_tiles", arch="sm_80", grid=1, block=64, shared=256, finding=OUT_OF_RANGE,
        cause="index-computed", arguments=(floats("in", 64), floats("out", 64)),
        pointer="tiles", shared_arrays=(InShared("tiles", "f4", 64),),
    ),
    in_lookups(
        "bad_index", kernel="gather", arch="sm_90", grid=2, block=128, pointer="table", cause="index-loaded",
        index_from=Element("indices", 165),
        arguments=(
            floats("table", 100), indices("indices", 200, 165, 1_065_353_216), floats("out", 200), integer("n", 200),
        ),
    ),
    in_lookups(
        "ignored_label", kernel="embed", arch="sm_80", grid=6, block=64, pointer="weights", cause="index-loaded",
        index_from=Element("tokens", 4),
        arguments=(
            floats("out", 6 * 128), indices("tokens", 6, 4, -100, "i8"), floats("weights", 100 * 8192),
            Scalar("width", "i8", 8192),
        ),
    ),
    in_lookups(
        "second_level", kernel="first_items", arch="sm_100", grid=1, block=96, pointer="items", cause="index-loaded",
        index_from=Element("starts", 80),
        arguments=(
            Buffer("owners", "i4", 96, SCATTERED), indices("starts", 100, 80, 77_777_777), floats("items", 100),
            floats("out", 96),
        ),
    ),
    in_lookups(
        "sparse_column", kernel="sparse_product", arch="sm_90", grid=1, block=64, pointer="x", cause="index-loaded",
        index_from=Element("columns", 301),
        arguments=(
            Buffer("row_starts", "i4", 68, np.cumsum([0, *(np.arange(67) * 5 % 13)])),
            indices("columns", 400, 301, 9_000_001), floats("values", 400), floats("x", 100), floats("y", 64),
        ),
    ),
    in_lookups(
        "atomic_scatter", kernel="add_by_label", arch="sm_80", grid=2, block=64, pointer="totals",
        cause="index-loaded", index_from=Element("labels", 333),
        arguments=(
            indices("labels", 500, 333, -7_654_321), floats("losses", 500), floats("totals", 100), integer("n", 500),
        ),
    ),
    in_lookups(
        "slot_overflow", kernel="store_keys", arch="sm_90", grid=8, block=64, pointer="cache", cause="index-overflow",
        index_from=Element("slots", 5),
        arguments=(
            Buffer("keys", "u2", 512, SCATTERED), indices("slots", 8, 5, 712_260),
            Buffer("cache", "u2", 720_000 * 4096), integer("slot_stride", 4096),
        ),
    ),
    in_lookups(
        "struct_field", kernel="neighbour_mass", arch="sm_100", grid=2, block=64, pointer="particles",
        cause="index-loaded", index_from=Element("neighbours", 70),
        arguments=(
            Buffer("particles", "V24", 100), indices("neighbours", 128, 70, 0xFFFFFFFF, "u4"), floats("out", 128),
        ),
    ),
    in_lookups(
        "struct_argument", kernel="add_expert_bias", arch="sm_90", grid=8, block=64, pointer="biases",
        cause="index-loaded", index_from=Element("experts", 6),
        arguments=(
            Fields("routing", (
                integer("tokens", 8), integer("width", 64), indices("experts", 8, 6, 255), floats("biases", 6400),
                floats("out", 512),
            )),
        ),
    ),
    in_lookups(
        "chased_index", kernel="find_roots", arch="sm_80", grid=1, block=32, pointer="parents", cause="index-loaded",
        index_from=Element("parents", 13),
        arguments=(Buffer("parents", "i4", 32, np.arange(32) // 2, {13: 123_456_789}), Buffer("roots", "i4", 32)),
    ),
    in_lookups(
        "own_register", kernel="decode_bytes", arch="sm_90", grid=2, block=64, pointer="alphabet",
        cause="index-loaded", index_from=Element("codes", 99),
        arguments=(
            Buffer("alphabet", "u1", 112, SCATTERED), indices("codes", 128, 99, 40_000_000_123, "i8"),
            Buffer("out", "u1", 128),
        ),
    ),
    in_lookups(
        "real_call", kernel="sample_curve", arch="sm_100", grid=1, block=64, pointer="curve", cause="index-loaded",
        index_from=Element("knots", 41),
        arguments=(
            floats("curve", 100), indices("knots", 64, 41, 5_000_011), floats("out", 64), Scalar("share", "f4", 0.5),
        ),
    ),
    in_lookups(
        "shared_bin", kernel="count_values", arch="sm_90", grid=2, block=64, finding=OUT_OF_RANGE,
        cause="index-loaded", index_from=Element("values", 107),
        pointer="bins", shared_arrays=(InShared("bins", "i4", 64),),
        arguments=(Buffer("values", "i4", 128, SCATTERED % 64, {107: 70_000}), Buffer("counts", "i4", 64)),
    ),
    in_lookups(
        "null_argument", kernel="add_bias", arch="sm_80", grid=2, block=64, pointer="bias", cause="null-pointer",
        arguments=(floats("out", 128), floats("in", 128), Pointer("bias", "f4", 0), integer("width", 64)),
    ),
    in_lookups(  # a GPU that can reach the host's pageable memory faults only if nothing is mapped there
        "host_pointer", kernel="square", arch="sm_90", grid=2, block=64, pointer="out", cause="bad-pointer",
        arguments=(floats("in", 100), Pointer("out", "f4", HOST_HEAP), integer("n", 100)),
    ),
    in_lookups(
        "null_in_table", kernel="clear_tensors", arch="sm_100", grid=4, block=64, cause="null-pointer",
        index_from=Element("tensors", 2),
        arguments=(
            Table("tensors", (floats("first", 200), floats("second", 200), None, floats("fourth", 200))),
            integer("n", 200),
        ),
    ),
    in_lookups(
        "index_assert", kernel="checked_gather", arch="sm_90", grid=2, block=64, finding=ASSERT,
        message='index >= 0 && index < size && "index out of bounds"', index_from=Element("indices", 83),
        arguments=(
            floats("table", 100), indices("indices", 128, 83, 100, "i8"), floats("out", 128), Scalar("size", "i8", 100),
        ),
    ),
    in_lookups(
        "inlined_assert", kernel="entropies", arch="sm_80", grid=1, block=64, finding=ASSERT,
        message="probability >= 0.0f", index_from=Element("probabilities", 446),
        arguments=(Buffer("probabilities", "f4", 640, planted={446: -0.25}), floats("out", 64), integer("classes", 10)),
    ),
    in_lookups(
        "plain_trap", kernel="reserve", arch="sm_100", grid=2, block=64, finding=TRAP, index_from=Element("wanted", 77),
        arguments=(indices("wanted", 128, 77, 4096), Buffer("granted", "i4", 128), integer("capacity", 100)),
    ),
    in_lookups(
        "poll_timeout", kernel="await_peer", arch="sm_90", grid=1, block=128, finding=TRAP, times_out=True,
        arguments=(Buffer("flags", "i4", 4, [1, 1, 0, 1]), Buffer("out", "i4", 128), Scalar("patience", "i8", 500)),
    ),
]
# fmt: on
