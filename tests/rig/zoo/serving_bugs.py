"""Bugs in kernels of the kind that serve a language model."""

from functools import partial

from tests.rig.zoo.planting import Buffer, Bug, Element, Scalar, floats, indices, integer

in_cuda, in_triton = partial(Bug, source="serving.cu"), partial(Bug, source="serving.py", block=128)

# fmt: off
BUGS = [
    in_cuda(
        "stale_slot", kernel="store_keys", arch="sm_90", grid=3, block=64, pointer="cache", cause="index-loaded",
        index_from=Element("slots", 1),
        arguments=(
            Buffer("keys", "f2", 384), Buffer("cache", "f2", 112 * 128), indices("slots", 4, 1, 900_017, "i8"),
            integer("heads", 4), integer("head_size", 32), integer("page_size", 16),
        ),
    ),
    in_cuda(
        "sharded_weight", kernel="normalise", arch="sm_100", grid=2, block=64, pointer="weight", cause="index-computed",
        arguments=(Buffer("out", "u2", 1024), Buffer("in", "u2", 1024), floats("weight", 256), integer("width", 512)),
    ),
    in_cuda(
        "starts_past_the_end", kernel="sum_segments", arch="sm_90", grid=1, block=64, pointer="values",
        cause="index-loaded", index_from=Element("starts", 41),
        arguments=(
            floats("sums", 64), floats("values", 256), indices("starts", 64, 41, 259),
            Buffer("lengths", "i4", 64, [9, 14]),
        ),
    ),
    in_cuda(
        "unknown_expert", kernel="count_tokens", arch="sm_80", grid=1, block=32, pointer="counts", cause="index-loaded",
        index_from=Element("chosen", 58),
        arguments=(
            indices("chosen", 152, 58, 0x3F80_0000), Buffer("counts", "i4", 3200), integer("tokens", 150),
            integer("experts", 100),
        ),
    ),
    in_cuda(
        "added_token", kernel="penalise", arch="sm_100", grid=2, block=64, pointer="logits", cause="index-loaded",
        index_from=Element("history", 77),
        arguments=(
            floats("logits", 256), indices("history", 100, 77, 151_700, "i8"), integer("length", 50),
            integer("vocabulary", 128), Scalar("penalty", "f4", 1.1),
        ),
    ),
    in_cuda(
        "wrong_group", kernel="dequantise", arch="sm_90", grid=(1, 16, 1), block=64, pointer="scales",
        cause="index-computed",
        arguments=(
            floats("out", 16 * 48), Buffer("packed", "u4", 96), floats("scales", 96), integer("columns", 48),
            integer("group", 4),
        ),
    ),
    in_cuda(
        "page_overflow", kernel="copy_pages", arch="sm_90", grid=2, block=64, pointer="target", cause="index-overflow",
        index_from=Element("pairs", 3),
        arguments=(
            Buffer("target", "V16", 9_000_000 * 256), Buffer("source", "V16", 256),
            indices("pairs", 4, 3, 8_500_000), integer("words", 256),
        ),
    ),
    in_cuda(
        "untransposed_bounds", kernel="transpose", arch="sm_80", grid=(2, 3, 1), block=(8, 8, 1), pointer="out",
        cause="index-computed",
        arguments=(floats("out", 240), floats("in", 240), integer("rows", 24), integer("columns", 10)),
    ),
    in_cuda(
        "no_stop_token", kernel="find_stop", arch="sm_90", grid=1, block=32, pointer="tokens", cause="index-computed",
        arguments=(
            Buffer("lengths", "i4", 32), Buffer("tokens", "i4", 32 * 12, [5] * 7 + [2] + [0] * 4, {31 * 12 + 7: 9}),
            integer("stride", 12), integer("stop", 2),
        ),
    ),
    in_cuda(
        "counted_down", kernel="shift_back", arch="sm_100", grid=1, block=64, pointer="state", cause="index-computed",
        arguments=(floats("out", 64), floats("state", 6 << 20), integer("window", 6), Scalar("width", "u8", 1 << 20)),
    ),
    in_cuda(
        "input_stride", kernel="gate", arch="sm_90", grid=4, block=64, pointer="out", cause="index-computed",
        arguments=(Buffer("out", "f2", 4 * 160), Buffer("in", "f2", 8 * 160), integer("width", 160)),
    ),
    in_triton(
        "freed_page", kernel="decode_scores", arch="sm_90", grid=2, constants={"PAGE": 4, "D": 128}, pointer="Keys",
        cause="index-loaded", index_from=Element("Pages", 6),
        arguments=(
            floats("Out", 256), floats("Keys", 100 * 512), indices("Pages", 8, 6, 70_001),
            Buffer("Lengths", "i4", 4, [9, 14]), integer("pages_each", 4),
        ),
    ),
    in_triton(
        "scalar_label", kernel="label_loss", arch="sm_100", grid=4, pointer="Logits", cause="index-loaded",
        index_from=Element("Labels", 2),
        arguments=(
            floats("Loss", 4), floats("Logits", 400), indices("Labels", 4, 2, 128_255, "i8"), integer("stride", 100),
        ),
    ),
    in_triton(
        "mask_without_start", kernel="row_maximum", arch="sm_90", grid=2, constants={"BLOCK": 256}, pointer="X",
        cause="index-computed",
        arguments=(floats("Out", 512), floats("X", 2 * 1200), integer("columns", 1200)),
    ),
    in_triton(
        "adapter_overflow", kernel="add_adapter", arch="sm_80", grid=3, constants={"RANK": 128}, pointer="Weights",
        cause="index-overflow", index_from=Element("Adapters", 2),
        arguments=(
            floats("Out", 384), floats("Weights", 40 << 26), Buffer("Adapters", "i4", 4, [1, -1, 0], {2: 37}),
            integer("adapter_stride", 1 << 26),
        ),
    ),
    in_triton(
        "padded_order", kernel="scatter_rows", arch="sm_100", grid=2, constants={"ROWS": 8, "D": 64}, pointer="Out",
        cause="index-loaded", index_from=Element("Order", 11),
        arguments=(floats("Out", 6400), floats("Rows", 1024), indices("Order", 16, 11, 65_535), integer("count", 14)),
    ),
    in_triton(
        "byte_cache", kernel="read_small_floats", arch="sm_90", grid=4, constants={"D": 512}, pointer="Cache",
        cause="index-loaded", index_from=Element("Slots", 1),
        arguments=(Buffer("Out", "i1", 2048), Buffer("Cache", "i1", 51_200), indices("Slots", 4, 1, 70_001, "i8")),
    ),
    in_triton(
        "constant_width_overflow", kernel="embed", arch="sm_90", grid=4, constants={"D": 128}, pointer="Table",
        cause="index-overflow", index_from=Element("Ids", 2),
        arguments=(floats("Out", 512), floats("Table", 20_000_000 * 128), indices("Ids", 4, 2, 19_000_000)),
    ),
]
# fmt: on
