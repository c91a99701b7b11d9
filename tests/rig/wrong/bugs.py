"""The sound kernels, and the edits that spoil them. An edit quotes only the few words that it changes."""

import numpy as np

from tests.rig.wrong.planting import Kernel, Planted

LIGER, INFER = "liger_kernel/ops/", "flashinfer/triton/kernels/"


def normal(random, *shape, type="f4"):
    values = random.normal(size=shape).astype("f4")
    return (values.view("u4") >> 16).astype("u2") if type == "bf16" else values.astype(type)


def empty(*shape, type="f4"):
    return np.zeros(shape, "u2" if type == "bf16" else type)


def put(name, where, value):
    return lambda given: given[name].__setitem__(where, value)


def rows_of(random, rows, width, type):
    return dict(
        Y_ptr=empty(rows, width, type=type),
        Y_row_stride=width,
        X_ptr=normal(random, rows, width, type=type),
        X_row_stride=width,
    )


# ruff: noqa: C408
# fmt: off
def own(name, grid, block, arguments, output="y"):
    return Kernel("sound.cu", name, grid, output, arguments, block)


spread = own("spread", 6, 32, lambda r: dict(x=normal(r, 6, 96), y=empty(6), columns=96))
entropy = own("entropy", 3, 128, lambda r: dict(p=r.random(300, "f4"), y=empty(300), n=300))
average = own("average", 2, 64, lambda r: dict(sums=normal(r, 100), counts=r.integers(1, 9, 100, "i4"), y=empty(100),
                                               n=100))
angle = own("angle", 1, 64, lambda r: dict(cosines=r.random(64), y=empty(64, type="f8")))
energy = own("energy", 1, 64, lambda r: dict(x=normal(r, 128, type="f2"), y=empty(128, type="f2")))
logistic = own("logistic", 1, 64, lambda r: dict(x=normal(r, 64, type="bf16"), y=empty(64, type="bf16")))
scaled = own("scaled", 2, 64, lambda r: dict(x=normal(r, 500), y=empty(500), n=500))
smoothed = own("smoothed", 4, 64, lambda r: dict(x=normal(r, 256), y=empty(256), n=256))
pooled = own("pooled", 2, 32, lambda r: dict(x=normal(r, 448), y=empty(64), n=448, window=7))
huber = own("huber", 1, 128, lambda r: dict(x=2 * normal(r, 128), y=empty(128)))
block_sum = own("block_sum", 2, 256, lambda r: dict(x=normal(r, 512), y=empty(2)))
transposed = own("transposed", 1, (16, 16, 1), lambda r: dict(x=normal(r, 256), y=empty(16, 16)))
warp_sums = own("warp_sums", 1, 128, lambda r: dict(x=normal(r, 128), y=empty(1)))
compacted = own("compacted", 1, 128, lambda r: dict(x=r.integers(-5, 99, 128, "i4"), y=empty(128, type="i4")))
tiled = Kernel("tiled.cu", "tiled", (2, 2, 1), "c", lambda r: dict(a=normal(r, 20, 40), b=normal(r, 40, 24),
               c=empty(20, 24), m=20, n=24, k=40), (16, 16, 1))

matmul = Kernel("networks.py", "matmul", 4, "c", lambda r: dict(a=normal(r, 80, 96, type="f2"),
                b=normal(r, 96, 112, type="f2"), c=empty(80, 112), M=80, N=112, K=96),
                constants={"BM": 64, "BN": 64, "BK": 32})
softmax = Kernel("networks.py", "softmax", 5, "y", lambda r: dict(x=normal(r, 5, 200), y=empty(5, 200), width=200),
                 constants={"SPAN": 256})
attention = Kernel("networks.py", "attention", 2, "out", lambda r: dict(
    **{name: normal(r, 128, 64, type="f2") for name in "qkv"}, out=empty(128, 64, type="f2"), length=128, scale=0.125),
    constants={"BM": 64, "BN": 64, "D": 64})

rms_norm = Kernel(f"{LIGER}rms_norm.py", "_rms_norm_forward_kernel", 4, "Y_ptr", lambda r: dict(
    **rows_of(r, 4, 400, "f2"), W_ptr=normal(r, 400, type="f2"), W_row_stride=1, RSTD_ptr=empty(4), RSTD_row_stride=1,
    n_cols=400, eps=1e-6, offset=0.0), constants={"casting_mode": 0, "elementwise_affine": True, "BLOCK_SIZE": 512})
layer_norm = Kernel(f"{LIGER}layer_norm.py", "_layer_norm_forward_kernel", 4, "Y_ptr", lambda r: dict(
    **rows_of(r, 4, 300, "bf16"), W_ptr=normal(r, 300, type="bf16"), W_row_stride=1, B_ptr=normal(r, 300, type="bf16"),
    B_row_stride=1, Mean_ptr=empty(4), Mean_row_stride=1, RSTD_ptr=empty(4), RSTD_row_stride=1, n_cols=300, eps=1e-5),
    constants={"BLOCK_SIZE": 512})
long_softmax = Kernel(f"{LIGER}softmax.py", "_softmax_multi_block_forward_kernel", 3, "Y_ptr",
                      lambda r: dict(**rows_of(r, 3, 600, "f4"), n_cols=600), constants={"BLOCK_SIZE": 256})
swiglu = Kernel(f"{LIGER}swiglu.py", "_swiglu_forward_kernel_tiled", (3, 2, 1), "c_ptr", lambda r: dict(
    a_ptr=normal(r, 3, 400, type="f2"), b_ptr=normal(r, 3, 400, type="f2"), c_ptr=empty(3, 400, type="f2"), stride=400,
    gate_multiplier=1.5, n_cols=400), constants={"BLOCK_SIZE": 256})
geglu = Kernel(f"{LIGER}geglu.py", "_geglu_tanh_forward_kernel", 3, "c", lambda r: dict(
    a=normal(r, 3, 240, type="f2"), b=normal(r, 3, 240, type="f2"), c=empty(3, 240, type="f2"), stride=240),
    constants={"n_cols": 240, "BLOCK_SIZE": 256})
kl_div = Kernel(f"{LIGER}kl_div.py", "_kldiv_kernel_forward", 3, "loss_ptr", lambda r: dict(
    y_ptr=normal(r, 3, 512), y_stride=512, gt_ptr=r.random((3, 512), "f4"), gt_stride=512, loss_ptr=empty(3),
    loss_stride=1, n_cols=512, eps=1e-10), constants={"BLOCK_SIZE": 256, "reduction": 1, "log_target": False})
l2norm = Kernel("fla/modules/norm/l2norm.py", "l2norm_fwd_kernel", 3, "y", lambda r: dict(
    x=normal(r, 40, 64, type="f2"), y=empty(40, 64, type="f2"), rstd=empty(40), eps=1e-6, T=40),
    constants={"D": 64, "BD": 64, "BT": 16})
logsumexp = Kernel("fla/ops/utils/logsumexp.py", "logsumexp_fwd_kernel", (4, 2, 1), "z", lambda r: dict(
    x=normal(r, 4, 500), z=empty(4, 2), scale=None), constants={"D": 500, "B": 256, "HAS_SCALE": False})
hgrn = Kernel("fla/ops/hgrn/fused_recurrent.py", "fused_recurrent_hgrn_fwd_kernel", 2, "o", lambda r: dict(
    x=normal(r, 12, 128), g=-r.random((12, 128), "f4"), o=empty(12, 128), h0=None, ht=None, cu_seqlens=None, T=6),
    constants={"D": 128, "BD": 128, "USE_INITIAL_STATE": False, "STORE_FINAL_STATE": False, "IS_VARLEN": False})
norm = Kernel(f"{INFER}norm.py", "rms_norm_kernel", 3, "o_ptr", lambda r: dict(
    n=600, b=3, x_ptr=normal(r, 3, 600, type="f2"), x_stride=600, x_scale_ptr=None, r_ptr=None, r_stride=0,
    w_ptr=normal(r, 600, type="f2"), o_ptr=empty(3, 600, type="f2"), o_stride=600, o_scale_ptr=None),
    constants={"EPS": 1e-6, "BLOCK_SIZE": 256, "HAS_IN_SCALE": False, "HAS_OUT_SCALE": False, "HAS_OUTPUT": True,
               "HAS_RESIDUAL": False})
silu = Kernel(f"{INFER}activation.py", "silu_and_mul_kernel", (3, 2, 1), "o_ptr", lambda r: dict(
    o_ptr=empty(3, 400, type="f2"), o_stride=400, o_scale_ptr=None, x_ptr=normal(r, 3, 800, type="f2"), x_stride=800,
    x_scale_ptr=None, d=400), constants={"BLOCK_SIZE": 256, "HAS_X_SCALE": False, "HAS_O_SCALE": False})

SOUND = [each for each in globals().values() if isinstance(each, Kernel)]

BUGS = [
    Planted("negative_variance", spread, "sm_80", ("fmaxf(warp_sum(squares) / columns - mean * mean, 0.f)",
            "warp_sum(squares) / columns - mean * mean"), "sqrtf", spoil=put("x", 4, 1000.3)),
    Planted("log_of_zero", entropy, "sm_86", ("logf(fmaxf(p[i], 1e-30f))", "logf(p[i])"), "* surprise",
            spoil=put("p", 217, 0)),
    Planted("empty_group", average, "sm_89", ("max(counts[i], 1)", "(counts[i])"), "float mean",
            spoil=lambda given: (put("counts", 70, 0)(given), put("sums", 70, 0)(given))),
    Planted("cosine_past_one", angle, "sm_90", ("acos(fmin(cosines[threadIdx.x], 1.0))", "acos(cosines[threadIdx.x])"),
            "acos", spoil=put("cosines", 41, 1 + 2**-50)),
    Planted("half_overflows", energy, "sm_120", ("__hmul2(v, v)", "__hmul2(v, x[threadIdx.x])"), "__hadd2",
            spoil=put("x", 77, 3000)),
    Planted("exp_overflows", logistic, "sm_80", ("expf(fminf(__bfloat162float(x[threadIdx.x]), 80.f))",
            "expf(__bfloat162float(x[threadIdx.x]))"), "share =", spoil=put("x", 9, 0x42C8)),
    Planted("last_is_left_out", entropy, "sm_90", ("i >= n)", "i >= n - 1)")),
    Planted("stride_loop_ends_early", scaled, "sm_86", ("i < n;", "i < n / 128 * 128;")),
    Planted("edge_of_each_block", smoothed, "sm_89", ("i > 0 ?", "threadIdx.x > 0 ?")),
    Planted("window_cut_short", pooled, "sm_120", ("at < n;", "at < n - 3;")),
    Planted("sign_is_forgotten", huber, "sm_80", ("fabsf(error) < 1", "error < 1")),
    Planted("columns_by_the_wrong_bound", tiled, "sm_80", ("start + y < k && column < n",
            "start + y < k && column < m")),
    Planted("no_barrier_in_rounds", block_sum, "sm_86", ("__syncthreads();  // each round", ""),
            races=("partial[threadIdx.x] +=",)),
    Planted("no_barrier_before_reading", transposed, "sm_90", ("__syncthreads();", ""),
            races=("= tile[", "tile[threadIdx.y][threadIdx.x] =")),
    Planted("no_barrier_before_refilling", tiled, "sm_120", ("right[i][x];\n        __syncthreads();",
            "right[i][x];\n"),
            races=("sum +=", "right[y][x] =")),
    Planted("more_sums_than_warps", warp_sums, "sm_89", ("threadIdx.x < blockDim.x / 32 ?", "threadIdx.x < 32 ?"),
            races=("float total",)),

    Planted("no_maximum_taken_off", softmax, "sm_80", ("row - tl.max(row, axis=0)", "row + 0"), "tl.store",
            spoil=put("x", (3, 17), 95)),
    Planted("row_masked_whole", attention, "sm_90", ("rows[:, None] >= columns", "rows[:, None] > columns"),
            "kept = tl.exp"),
    Planted("scores_past_a_half", attention, "sm_86", ("tl.exp(scores - new_top[:, None])", "tl.exp(scores)"),
            "total = tl.dot", spoil=lambda given: (put("q", 70, 3)(given), put("k", 9, 3)(given))),
    Planted("mask_by_the_wrong_side", matmul, "sm_89", ("(columns[None, :] < N), other",
            "(columns[None, :] < M), other")),
    Planted("store_mask_too_tight", matmul, "sm_90", ("total, mask=(rows[:, None] < M)",
            "total, mask=(rows[:, None] < M - 1)")),
    Planted("padding_of_zeros", softmax, "sm_120", ('other=-float("inf")', "other=0.0")),

    Planted("liger_rms_no_eps", rms_norm, "sm_80", ("mean_square + eps", "mean_square + 0"), "X_row * rstd",
            spoil=put("X_ptr", 2, 0)),
    Planted("liger_rms_squares_in_half", rms_norm, "sm_90", ("X_row * (offset + W_row)",
            "X_row * (offset + W_row) * 4096"),
            "tl.store(y_base", spoil=lambda given: (put("X_ptr", (1, 33), 50)(given), put("W_ptr", 33, 2)(given))),
    Planted("liger_layer_norm_no_eps", layer_norm, "sm_89", ("var + tl.cast(eps, tl.float32)", "var + 0"), "Y_f32 =",
            spoil=put("X_ptr", 3, 0)),
    Planted("liger_softmax_pads_with_inf", long_softmax, "sm_86", ('other=-float("inf")', 'other=float("inf")'),
            "d = d * tl.exp"),
    Planted("liger_swiglu_mask_short", swiglu, "sm_120", ("col_offsets < n_cols", "col_offsets < n_cols - 16")),
    Planted("liger_geglu_gate_masked", geglu, "sm_80", ("b + col_offsets, mask=mask",
            "b + col_offsets, mask=col_offsets < 224")),
    Planted("liger_kl_log_of_zero", kl_div, "sm_90", ("tl.log(tl.maximum(y_true, eps))",
            "tl.log(y_true)"), "tl.sum(loss",
            spoil=put("gt_ptr", (1, 300), 0)),
    Planted("fla_l2norm_no_eps", l2norm, "sm_86", ("tl.sum(b_x * b_x, 1) + eps", "tl.sum(b_x * b_x, 1)"), "b_y =",
            spoil=put("x", 21, 0)),
    Planted("fla_l2norm_last_row", l2norm, "sm_89", ("o_t < T", "o_t < T - 1")),
    Planted("fla_logsumexp_no_shift", logsumexp, "sm_120", ("exp(b_x - b_m)", "exp(b_x + 0)"), "exp(b_x + 0)",
            spoil=put("x", (2, 400), 120)),
    Planted("fla_hgrn_one_step_short", hgrn, "sm_80", ("range(0, T)", "range(1, T)")),
    Planted("flashinfer_norm_no_eps", norm, "sm_90", ("/ n + EPS", "/ n"), "result = w", spoil=put("x_ptr", 1, 0)),
    Planted("flashinfer_silu_as_a_quotient", silu, "sm_86", ("tl.sigmoid(a) * a", "tl.exp(a) / (1 + tl.exp(a)) * a"),
            "result =", spoil=put("x_ptr", (2, 300), 100)),
    Planted("flashinfer_silu_second_half", silu, "sm_89", ("offsets + d, mask=mask)",
            "offsets + d, mask=offsets < 384, other=0)")),
]

# Planted after the others had been read, to score the analysis on bugs that it was not tuned to.
SET_ASIDE = [
    Planted("tail_of_the_row", spread, "sm_90", ("i < columns;", "i < columns - blockIdx.x / 5 * 32;")),
    Planted("negative_probability", entropy, "sm_120", ("fmaxf(p[i], 1e-30f)", "p[i] + 1e-30f"), "logf(",
            spoil=put("p", 30, -0.01)),
    Planted("last_group_skipped", average, "sm_80", ("if (i < n) {", "if (i + 4 < n) {")),
    Planted("right_neighbour_lost", smoothed, "sm_86", ("i + 1 < n ?", "threadIdx.x + 1 < blockDim.x ?")),
    Planted("no_barrier_after_loading", block_sum, "sm_89", ("threadIdx.x];\n    __syncthreads();", "threadIdx.x];\n"),
            races=("partial[threadIdx.x] +=", "partial[threadIdx.x] =")),
    Planted("rows_by_the_wrong_bound", tiled, "sm_90", ("row < m && start", "row < 16 && start")),
    Planted("store_by_the_wrong_bound", tiled, "sm_86", ("if (row < m && column < n)", "if (row < m && column < m)")),
    Planted("sums_of_nothing", attention, "sm_120", ("sums * kept + tl.sum(weights, axis=1)", "sums * kept"),
            "tl.store(out"),
    Planted("rows_of_a_cut_short", matmul, "sm_80", ("mask=(rows[:, None] < M) & (ks",
            "mask=(rows[:, None] < 64) & (ks")),
    Planted("liger_layer_norm_negative_eps", layer_norm, "sm_80", ("var + tl.cast(eps, tl.float32)", "var - eps"),
            "var - eps", spoil=put("X_ptr", 1, 0)),
    Planted("liger_softmax_store_short", long_softmax, "sm_90", ("yblk, mask=mask", "yblk, mask=idx < n_cols - 8")),
    Planted("fla_hgrn_gate_grows", hgrn, "sm_89", ("exp(b_g)", "exp(-b_g)"), "exp(-b_g)", spoil=put("g", (2, 40),
            -100)),
]
BUGS += SET_ASIDE
# fmt: on
