"""The bugs of tests/programs/zoo/subtle.cu and subtle.py."""

from functools import partial

from tests.rig.zoo.planting import (
    MISALIGNED,
    OUT_OF_RANGE,
    Buffer,
    Bug,
    Element,
    Fields,
    InShared,
    Pointer,
    Scalar,
    floats,
    indices,
    integer,
)

in_cuda, in_triton = partial(Bug, source="subtle.cu"), partial(Bug, source="subtle.py", block=32)
SHAPE = Fields("shape", (integer("sides[0]", 8), integer("sides[1]", 8), integer("area", 64)))

# fmt: off
BUGS = [
    in_cuda(
        "garbage_pick", kernel="blend_rows", arch="sm_86", grid=4, block=32, blocks=[1], pointer="palette",
        cause="index-loaded", index_from=Element("picks", 1),
        arguments=(floats("out", 3072), indices("picks", 4, 1, 1_069_547_523), floats("palette", 76_800),
                   integer("width", 768)),
    ),
    in_cuda(
        "freed_layers", kernel="clear_layers", arch="sm_89", grid=700, block=32, blocks=[640], pointer="layers",
        cause="bad-pointer",
        arguments=(Pointer("layers", "f4", 0x7F11_0000_0000), integer("depth", 700), integer("area", 4096)),
    ),
    in_cuda(
        "too_many_voters", kernel="spread_votes", arch="sm_120", grid=4, block=64, blocks=[3], finding=OUT_OF_RANGE,
        pointer="ballots", shared_arrays=(InShared("ballots", "i4", 640, 64),), cause="index-computed",
        arguments=(Buffer("votes", "i4", 64), Buffer("totals", "i4", 64)),
    ),
    in_cuda(
        "odd_header", kernel="stage_pairs", arch="sm_75", grid=1, block=32, shared=512, finding=MISALIGNED,
        pointer="scratch", shared_arrays=(InShared("scratch", "f4", 128),), cause="misaligned",
        arguments=(Buffer("pairs", "V8", 32), floats("out", 32), integer("header", 5)),
    ),
    in_cuda(
        "stale_winner", kernel="read_winner", arch="sm_90", grid=1, block=32, pointer="scores", cause="index-loaded",
        shared_arrays=(InShared("winner", "i4", 1),),
        arguments=(floats("scores", 64), Buffer("stale", "i4", 4, [1_056_964_608]), floats("out", 32)),
    ),
    in_cuda(
        "named_fields", kernel="pick_tiles", arch="sm_120", grid=4, block=32, pointer="cells", cause="index-loaded",
        index_from=Element("order", 2),
        arguments=(Fields("sheet", (floats("cells", 6400), SHAPE, indices("order", 4, 2, -50_000))), floats("out", 32)),
    ),
    in_cuda(
        "before_a_pack", kernel="add_all", arch="sm_75", grid=2, block=64, pointer="sums", cause="index-computed",
        arguments=(floats("sums", 100), integer("count", 100), Scalar("one", "f4", 1), Scalar("two", "f4", 2)),
    ),
    in_cuda(
        "divided_three_ways", kernel="flip_images", arch="sm_89", grid=6, block=32, blocks=[2], pointer="in",
        cause="index-computed",
        arguments=(floats("out", 192), floats("in", 192), integer("images", 2), integer("height", 8),
                   integer("width", 12)),
    ),
    in_cuda(
        "row_overrun", kernel="sum_neighbours", arch="sm_86", grid=(8, 2, 1), block=32, blocks=[14], pointer="values",
        cause="index-loaded", index_from=Element("links", 12),
        arguments=(floats("values", 3200), indices("links", 16, 12, 800_001), floats("out", 32),
                   integer("most_links", 6)),
    ),
    in_cuda(
        "sentinel_argument", kernel="pick_losses", arch="sm_80", grid=1, block=32, pointer="scores",
        cause="index-loaded", index_from=Element("labels", 9),
        arguments=(floats("scores", 819_200), indices("labels", 32, 9, -100), floats("out", 32),
                   integer("classes", 8192), integer("ignored", -100)),
    ),
    in_triton(
        "third_product", kernel="copy_blocks", arch="sm_89", grid=(4, 4, 1), blocks=[13], constants={"SIDE": 16},
        pointer="pool", cause="index-overflow", index_from=Element("blocks", 1),
        arguments=(floats("pool", 300_000 * 8192), indices("blocks", 4, 1, 270_000), floats("out", 256),
                   integer("head_stride", 1024), integer("row_stride", 64), integer("block_stride", 8192)),
    ),
    in_triton(
        "innocent_start", kernel="read_window", arch="sm_86", grid=4, blocks=[3], constants={"SPAN": 32},
        pointer="signal", cause="index-loaded", index_from=Element("starts", 3),
        arguments=(floats("out", 32), floats("signal", 2000), indices("starts", 4, 3, 1990), integer("window", 30),
                   integer("length", 2000)),
    ),
    in_triton(
        "dropped_arguments", kernel="scale_rows", arch="sm_120", grid=300_000, blocks=[262_150], pointer="source",
        constants={"shift": None, "out_column": 1, "column": 1, "SPAN": 128}, cause="index-overflow",
        arguments=(floats("gain", 4), floats("out", 300_000 * 128), integer("out_row", 128),
                   floats("source", 300_000 * 8192), integer("row", 8192)),
    ),
    in_triton(
        "no_mask_at_all", kernel="double_all", arch="sm_75", grid=3, blocks=[2], constants={"SPAN": 256},
        pointer="values", cause="index-computed", arguments=(floats("values", 600), floats("out", 768)),
    ),
]
