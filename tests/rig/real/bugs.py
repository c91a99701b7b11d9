"""The planted bugs. An edit quotes only the few words that it changes."""

from functools import partial

from tests.rig.real.planting import Kernel, array, struct, typed
from tests.rig.zoo.planting import SCATTERED, Element

half, single = partial(array, "f2"), partial(array, "f4")
u32, u64, i64 = partial(typed, "u4"), partial(typed, "u8"), partial(typed, "i8")
NARROW = (".to(tl.int64)", "")
LIGER, INFER, HEADERS = "liger_kernel/ops/", "flashinfer/triton/", "flashinfer/data/include/flashinfer/"

# ruff: noqa: C408
# fmt: off
swiglu = Kernel(f"{LIGER}swiglu.py", "_swiglu_forward_kernel_tiled", 128, {"BLOCK_SIZE": 1024})
geglu = Kernel(f"{LIGER}geglu.py", "_geglu_tanh_forward_kernel", 128, {"n_cols": 1408, "BLOCK_SIZE": 2048})
rms_norm = Kernel(f"{LIGER}rms_norm.py", "_rms_norm_forward_kernel", 128,
                  {"casting_mode": 0, "elementwise_affine": True, "BLOCK_SIZE": 1024})
layer_norm = Kernel(f"{LIGER}layer_norm.py", "_layer_norm_forward_kernel", 128, {"BLOCK_SIZE": 1024})
softmax = Kernel(f"{LIGER}softmax.py", "_softmax_multi_block_forward_kernel", 128, {"BLOCK_SIZE": 512})
kl_div = Kernel(f"{LIGER}kl_div.py", "_kldiv_kernel_backward", 128, {"BLOCK_SIZE": 1024, "log_target": False})
log_softmax = Kernel(f"{LIGER}grpo_loss.py", "_selective_log_softmax_kernel", 128,
                     {"TEMPERATURE": 0.9, "L": 4, "N": 1000, "BLOCK_N": 512})
gather = Kernel(f"{LIGER}fused_moe_kernels.py", "_token_gather_weighted_sum_kernel", 128,
                {"H_dim": 512, "K_dim": 2, "stride_Y_H": 1, "stride_out_H": 1, "BLOCK_H": 512, "BLOCK_K": 2,
                 "w_is_None": False})
TILES = {"embedding_dim": 4096, "BLOCK_SIZE_M": 8, "BLOCK_SIZE_N": 128}
embedding = Kernel(f"{LIGER}experimental/embedding.py", "embedding_forward_kernel", 128, TILES)
embedding_back = Kernel(f"{LIGER}experimental/embedding.py", "embedding_backward_kernel", 128, TILES)

cumsum = Kernel("fla/ops/utils/cumsum.py", "chunk_local_cumsum_vector_kernel", 128,
                {"B": 2, "H": 4, "S": 64, "BT": 16, "BS": 32, "REVERSE": False, "HAS_SCALE": False, "IS_VARLEN": False,
                 "USE_GRAPH": False})
unpack = Kernel("fla/ops/utils/pack.py", "packunpack_sequence_kernel", 128,
                {"BD": 512, "PADDING_SIDE": "right", "PACK": False})
logsumexp = Kernel("fla/ops/utils/logsumexp.py", "logsumexp_fwd_kernel", 128,
                   {"D": 50_304, "B": 2048, "HAS_SCALE": False})
l2norm = Kernel("fla/modules/norm/l2norm.py", "l2norm_fwd_kernel", 128, {"D": 128, "BD": 128, "BT": 16})
LOSS = {"label_smoothing": 0.0, "logit_scale": 1.0, "lse_square_scale": 0.0, "logit_softcapping": None,
        "ignore_index": -100, "V": 1000, "V_TOTAL": 1000, "V_START": 0, "BV": 1024}
loss = Kernel("fla/modules/fused_cross_entropy/ops.py", "cross_entropy_fwd_kernel", 128, LOSS | {"SPLIT": False})
loss_back = Kernel("fla/modules/fused_cross_entropy/ops.py", "cross_entropy_bwd_kernel", 128, LOSS)
RECURRENT = {"D": 384, "BD": 128, "USE_INITIAL_STATE": False, "STORE_FINAL_STATE": False}
hgrn = Kernel("fla/ops/hgrn/fused_recurrent.py", "fused_recurrent_hgrn_fwd_kernel", 128,
              RECURRENT | {"IS_VARLEN": True})
hgrn_padded = Kernel(hgrn.source, hgrn.name, 128, RECURRENT | {"IS_VARLEN": False})

silu = Kernel(f"{INFER}kernels/activation.py", "silu_and_mul_kernel", 128,
              {"BLOCK_SIZE": 1024, "HAS_X_SCALE": False, "HAS_O_SCALE": False})
norm = Kernel(f"{INFER}kernels/norm.py", "rms_norm_kernel", 128,
              {"EPS": 1e-6, "BLOCK_SIZE": 1024, "HAS_IN_SCALE": False, "HAS_OUT_SCALE": False, "HAS_OUTPUT": True,
               "HAS_RESIDUAL": False})
positions = Kernel(f"{INFER}page.py", "get_batch_indices_positions_kernel", 128, {"num_stages": 2})
append = Kernel(f"{HEADERS}page.cuh", "AppendPagedKVCacheKernel", (16, 4, 1),
                instance="AppendPagedKVCacheKernel<128, 8, half, int>")
decode = Kernel(f"{HEADERS}page.cuh", "AppendPagedKVCacheDecodeKernel", (16, 4, 1),
                instance="AppendPagedKVCacheDecodeKernel<128, 8, half, int>")
gated = Kernel(f"{HEADERS}activation.cuh", "act_and_mul_kernel", 128,
               instance="activation::act_and_mul_kernel<half, gate>")
rotary = Kernel(f"{HEADERS}pos_enc.cuh", "BatchQKApplyRotaryPosIdsCosSinCacheKernel", (16, 8, 1),
                instance="BatchQKApplyRotaryPosIdsCosSinCacheKernel<false, 128, 8, 16, half, int>")

indexed = Kernel("inductor/embedding.py", "generated", 128, {"XBLOCK": 512})
permuted = Kernel("inductor/permute.py", "generated", 128, {"XBLOCK": 512})
summed = Kernel("inductor/squares.py", "generated", 128, {"XBLOCK": 2, "R0_BLOCK": 512})


def norm_of(rows, width, stride=0, **more):
    stride = stride or width
    return dict(Y_ptr=half(rows * stride), Y_row_stride=stride, X_ptr=half(rows * stride), X_row_stride=stride,
                W_ptr=half(width), W_row_stride=1, **more)


def rms_of(rows, width, stride=0):
    return norm_of(rows, width, stride, RSTD_ptr=single(rows), RSTD_row_stride=1, n_cols=width, eps=1e-6, offset=0.0)


def layer_of(rows, width, stride=0):
    return norm_of(rows, width, stride, B_ptr=half(width), B_row_stride=1, Mean_ptr=single(rows), Mean_row_stride=1,
                   RSTD_ptr=single(rows), RSTD_row_stride=1, n_cols=width, eps=1e-6)


def cache_of(indices=None, indptr=None, lengths=None):
    return struct(
        page_size=struct(d=u32(16), m=u32(1 << 31), s=u32(3), a=u32(0)), num_heads=u32(4), head_dim=u32(128),
        batch_size=u32(4), stride_page=u32(8192), stride_n=u32(512), stride_h=u32(128), k_data=half(100 * 8192),
        v_data=half(100 * 8192), indices=array("i4", 12, SCATTERED, indices),
        indptr=array("i4", 8, [0, 3, 5, 9, 12], indptr), last_page_len=array("i4", 4, [5, 16, 1, 9], lengths),
        rope_pos_offset=u64(0),
    )


def appended(tokens, batches=None, places=None):
    return dict(append_key=half(tokens * 512), append_value=half(tokens * 512),
                batch_indices=array("i4", 8, [0, 1, 2, 3], batches), positions=array("i4", 8, [7, 20, 3], places),
                nnz=u32(tokens), append_k_stride_n=u64(512), append_k_stride_h=u64(128), append_v_stride_n=u64(512),
                append_v_stride_h=u64(128))


def rotated(tokens, planted=None):
    strides = {f"{of}_stride_{along}": u64(size) for of in ("q", "k", "q_rope", "k_rope")
               for along, size in (("n", 256), ("h", 128))}
    return dict(**dict.fromkeys(("q", "k", "q_rope", "k_rope"), half(tokens * 256)), cos_sin_cache=single(100 * 128),
                pos_ids=array("i4", tokens, SCATTERED, planted), nnz=u32(tokens), num_qo_heads=u32(2),
                num_kv_heads=u32(2), rotary_dim=u32(128), **strides)


def losses(rows, stride, planted=None):
    return dict(logits=half(rows * stride), target=array("i8", min(rows, 65_536), SCATTERED, planted),
                loss=single(rows), z_loss=single(rows), lse=single(rows), s_logits=stride, N=rows)


def gradients(rows, stride):
    return dict(logits=half(rows * stride), target=array("i8", rows, SCATTERED), lse=single(rows), dloss=single(rows),
                dlogits=half(rows * stride), s_logits=stride, s_dloss=1, s_dlogits=stride)


def gates(rows, d):
    return dict(o_ptr=half(rows * d), o_stride=d, o_scale_ptr=None, x_ptr=half(rows * 2 * d), x_stride=2 * d,
                x_scale_ptr=None, d=d)


def normed(rows, n, stride):
    return dict(n=n, b=rows, x_ptr=half(rows * stride), x_stride=stride, x_scale_ptr=None, r_ptr=None, r_stride=0,
                w_ptr=half(n), o_ptr=half(rows * n), o_stride=n, o_scale_ptr=None)


def reshaped(batch, heads, tokens, width):
    count = batch * heads * tokens * width
    return dict(in_ptr0=single(count), in_ptr1=single(width), out_ptr0=single(count), ks0=i64(width), ks1=i64(heads),
                ks2=i64(width * heads), ks3=i64(tokens), ks4=i64(width * heads * tokens), xnumel=count)


def sequences(count):
    return dict(x=half(count), g=half(count), o=half(count), h0=None, ht=None)


BUGS = [
    # A widening is dropped.
    swiglu.narrowed("swiglu_rows", "sm_90", (160_000, 14, 1), 149_797, "a_ptr", "tl.load(a_ptr", NARROW,
                    **dict.fromkeys(("a_ptr", "b_ptr", "c_ptr"), half(160_000 * 14_336)), stride=14_336,
                    gate_multiplier=1.5, n_cols=14_336),
    rms_norm.narrowed("rms_norm_rows", "sm_80", 300_000, 262_144, "X_ptr", "tl.load(x_base", NARROW,
                      **rms_of(300_000, 896, 8192)),
    layer_norm.narrowed("layer_norm_rows", "sm_89", 400_000, 349_526, "X_ptr", "tl.load(row_X_ptr", NARROW,
                        **layer_of(400_000, 768, 6144)),
    softmax.narrowed("softmax_rows", "sm_86", 20_000, 16_744, "X_ptr", "tl.load(X_ptr", NARROW,
                     Y_ptr=half(20_000 * 1200), Y_row_stride=1200, X_ptr=half(20_000 * 128_256), X_row_stride=128_256,
                     n_cols=1200),
    logsumexp.narrowed("logsumexp_rows", "sm_120", (48_000, 25, 1), 42_691, "x", "tl.load(x", NARROW,
                       x=half(48_000 * 50_304), z=single(48_000 * 25), scale=None),
    kl_div.narrowed("kl_div_rows", "sm_90", 16_384, 14_135, "target_ptr", "tl.load(target_ptr", NARROW,
                    target_ptr=single(16_384 * 151_936), target_stride=151_936, new_grads_ptr=single(16_384 * 2000),
                    new_grads_stride=2000, n_cols=2000),
    loss.narrowed("loss_rows", "sm_100", 16_384, 8193, "logits", "tl.load(p_logits + o_v", NARROW,
                  **losses(16_384, 262_208)),
    l2norm.narrowed("l2norm_tiles", "sm_90", 1_100_000, 1 << 20, "x", "tl.load(p_x", NARROW, x=half(1_100_000 * 2048),
                    y=half(1_100_000 * 2048), rstd=single(1_100_000 * 16), eps=1e-6, T=1_100_000 * 16),
    silu.narrowed("silu_rows", "sm_80", (80_000, 14, 1), 74_899, "x_ptr", "tl.load(x_row_ptr", NARROW,
                  **gates(80_000, 14_336)),
    gather.narrowed("gather_rows", "sm_90", 8, 5, "Y_ptr", "tl.load(y_ptrs", ("other=0).to(tl.int64)", "other=0)"),
                    Element("s_rev_ptr", 11), Y_ptr=half(320_000 * 7168), w_ptr=single(16),
                    s_rev_ptr=array("i4", 16, SCATTERED, {11: 310_007}), out_ptr=half(8 * 512), stride_Y_TK=7168,
                    stride_out_T=512),
    gated.narrowed("gated_rows", "sm_90", 80_000, 74_899, "input", "x_vec.cast_load",
                   ("int64_t token_idx", "int token_idx"), out=half(80_000 * 14_336), input=half(160_000 * 14_336),
                   d=14_336),
    norm.narrowed("norm_rows", "sm_120", 320_000, 299_594, "x_ptr", "tl.load(x_row", NARROW,
                  **normed(320_000, 1536, 7168)),
    geglu.narrowed("geglu_rows", "sm_75", 200_000, 195_084, "a", "tl.load(a +", NARROW,
                   **dict.fromkeys("abc", half(200_000 * 11_008)), stride=11_008),
    loss_back.narrowed("loss_back_rows", "sm_90", 20_000, 16_744, "logits", "tl.load(p_logits", NARROW,
                       **gradients(20_000, 128_256)),
    hgrn_padded.narrowed("hgrn_batches", "sm_80", 3 * 3000, 3 * 2731 + 1, "x", "tl.load(p_x",
                         ("(pid // ND).to(tl.int64)", "(pid // ND).to(tl.int32)"), **sequences(3000 * 2048 * 384),
                         cu_seqlens=None, T=2048),
    # A mask or a guard is dropped.
    swiglu.unguarded("swiglu_load", "sm_80", (4, 2, 1), None, "b_ptr", "tl.load(b_ptr",
                     ("b_ptr + col_offsets, mask=mask, other=0", "b_ptr + col_offsets"), "n_cols",
                     **dict.fromkeys(("a_ptr", "b_ptr", "c_ptr"), half(4 * 1408)), stride=1408, gate_multiplier=1.5,
                     n_cols=1408),
    rms_norm.unguarded("rms_norm_weights", "sm_90", 4, None, "W_ptr", "tl.load(W_ptr",
                       ("W_ptr + col_offsets, mask=mask, other=0", "W_ptr + col_offsets"), "n_cols", **rms_of(4, 896)),
    layer_norm.unguarded("layer_norm_store", "sm_100", 4, None, "Y_ptr", "tl.store(row_Y_ptr",
                         ("dtype), mask=mask", "dtype)"), "n_cols", **layer_of(4, 600)),
    softmax.unguarded("softmax_store", "sm_90", 4, None, "Y_ptr", "tl.store(Y_ptr", ("yblk, mask=mask", "yblk"),
                      "n_cols", Y_ptr=single(4 * 1300), Y_row_stride=1300, X_ptr=single(4 * 1300), X_row_stride=1300,
                      n_cols=1300),
    embedding.unguarded("embedding_store", "sm_86", (3, 32, 1), [1, 2], "output_ptr", "tl.store(",
                        ("embeddings, mask=mask_m[:, None] & ", "embeddings, mask="), "n_elements",
                        embeddings_ptr=half(100 * 4096), indices_ptr=array("i8", 20, SCATTERED),
                        output_ptr=half(20 * 4096), n_elements=20),
    kl_div.unguarded("kl_div_load", "sm_89", 4, None, "target_ptr", "tl.load(target_ptr",
                     (", mask=mask, other=0.0", ""), "n_cols", target_ptr=single(4 * 2500), target_stride=2500,
                     new_grads_ptr=single(4 * 2500), new_grads_stride=2500, n_cols=2500),
    geglu.unguarded("geglu_store", "sm_120", 4, None, "c", "tl.store(", ("c_row, mask=mask", "c_row"), 1408,
                    **dict.fromkeys("abc", half(4 * 1408)), stride=1408),
    cumsum.unguarded("cumsum_chunks", "sm_90", (6, 8, 1), range(42, 48), "s", "tl.load(p_s",
                     ("p_s, mask=m_s", "p_s, mask=o_s[None, :] < S"), "T", s=single(2 * 40 * 256),
                     o=single(2 * 40 * 256), scale=None, cu_seqlens=None, chunk_indices=None, T=40),
    l2norm.unguarded("l2norm_scales", "sm_80", 3, None, "rstd", "tl.store(p_rstd", (", mask=m_t)", ")"), "T",
                     x=half(36 * 128), y=half(36 * 128), rstd=single(36), eps=1e-6, T=36),
    unpack.unguarded("unpack_columns", "sm_100", 2 * 4 * 3, range(20, 24), "y", "tl.store(y + (i_b",
                     ("i_s) * D + o_d, b_x, mask=mask", "i_s) * D + o_d, b_x"), "D", x=half(12 * 640), y=half(12 * 640),
                     cu_seqlens=array("i4", 4, [0, 3, 5, 9]), S=4, D=640),
    silu.unguarded("silu_second_half", "sm_90", (4, 2, 1), None, "x_ptr", "offsets + d", ("+ d, mask=mask", "+ d"), "d",
                   **gates(4, 1376)),
    norm.unguarded("norm_weights", "sm_75", 4, None, "w_ptr", "tl.load(w_ptr",
                   ("w_ptr + offsets, mask=mask", "w_ptr + offsets"), "n", **normed(4, 1536, 1536)),
    permuted.unguarded("permuted_store", "sm_80", 5, None, "out_ptr0", "tl.store(", ("tmp2, xmask", "tmp2, None"),
                       "xnumel", **reshaped(3, 5, 7, 24)),
    summed.unguarded("summed_columns", "sm_90", 2, None, "in_ptr0", "tl.load(", ("r0_mask & xmask, evi", "xmask, evi"),
                     "r0_numel", in_ptr0=single(4 * 1300), out_ptr0=single(4), ks0=i64(1300), xnumel=4, r0_numel=1300),
    rotary.unguarded("rotary_tokens", "sm_80", 3, None, "pos_ids", "pos_ids[idx]", ("bx * bdy + ty < nnz", "true"),
                     "nnz", **rotated(20)),
    permuted.unguarded("permuted_load", "sm_120", 5, None, "in_ptr0", "tl.load(", ("x3), xmask", "x3), None"), "xnumel",
                       **reshaped(2, 4, 7, 40)),
    append.unguarded("append_tokens", "sm_90", 4, None, "batch_indices", "batch_indices[i]", ("i < nnz", "i <= nnz"),
                     "nnz", paged_kv=cache_of(), **appended(8)),
    indexed.unguarded("indexed_store", "sm_86", 8, None, "out_ptr0", "tl.store(", ("tmp8, xmask", "tmp8, None"),
                      "xnumel", in_ptr0=array("i8", 40, SCATTERED), in_ptr1=single(9600), out_ptr0=single(3840),
                      ks0=i64(96), ks1=i64(100), xnumel=3840),
    # A table is poisoned, or a value that the kernel skipped is let through.
    embedding.poisoned("embedding_token", "sm_90", (3, 32, 1), [0, 1, 2], "embeddings_ptr", "embeddings = tl.load(",
                       embeddings_ptr=half(100 * 4096), indices_ptr=array("i8", 24, SCATTERED, {13: 151_665}),
                       output_ptr=half(24 * 4096), n_elements=24),
    log_softmax.poisoned("log_softmax_label", "sm_80", (2, 4, 1), None, "LOGITS", "tl.load(LOGITS + ids",
                         LOGITS=half(10 * 1000), INPUT_IDS=array("i8", 8, SCATTERED, {6: 4_294_967_196}),
                         LOG_P=single(8), MASK=None, stride_input_ids_b=4, stride_input_ids_l=1, stride_mask_b=0,
                         stride_mask_l=0),
    embedding_back.poisoned("embedding_padding", "sm_89", (3, 32, 1), [0, 1, 2], "grad_weight_ptr", "tl.atomic_add(",
                            grad_output_ptr=single(24 * 4096), grad_weight_ptr=single(100 * 4096),
                            indices_ptr=array("i8", 24, SCATTERED, {18: -100}), n_elements=24),
    gather.poisoned("gather_slot", "sm_100", 8, None, "Y_ptr", "tl.load(y_ptrs", Y_ptr=half(100 * 512),
                    w_ptr=single(16), s_rev_ptr=array("i4", 16, SCATTERED, {9: 1_065_353_216}), out_ptr=half(8 * 512),
                    stride_Y_TK=512, stride_out_T=512),
    unpack.poisoned("unpack_offsets", "sm_90", 2 * 4 * 3, range(16, 24), "x", "tl.load(x + i_t", x=half(12 * 640),
                    y=half(12 * 640), cu_seqlens=array("i4", 4, [0, 3, 5, 9], {2: -70_000}), S=4, D=640),
    hgrn.poisoned("hgrn_offsets", "sm_86", 9, range(6, 9), "g", "tl.load(p_g", **sequences(24 * 384),
                  cu_seqlens=array("i4", 4, [0, 8, 15, 24], {2: -32_768}), T=24),
    loss.poisoned("loss_label", "sm_120", 8, None, "logits", "tl.load(p_logits + b_target",
                  (", mask=m_target, other=0", ""), **losses(8, 1000, {5: 2_000_000})),
    positions.poisoned("positions_start", "sm_80", 3, [2], "batch_indices_ptr", "tl.store(batch_indices_ptr",
                       append_indptr=array("i4", 4, [0, 100, 260, 400], {2: -9_000_000}),
                       seq_lens_ptr=array("i4", 4, [300]), batch_indices_ptr=array("i4", 400),
                       positions_ptr=array("i4", 400)),
    indexed.poisoned("indexed_token", "sm_90", 8, None, "in_ptr1", "tl.load(in_ptr1",
                     in_ptr0=array("i8", 40, SCATTERED, {23: 50_256}), in_ptr1=single(9600), out_ptr0=single(3840),
                     ks0=i64(96), ks1=i64(100), xnumel=3840),
    append.poisoned("append_page", "sm_80", 8, None, "k_data", "vec_t<DType, vec_size>::memcpy(",
                    paged_kv=cache_of(indices={4: 70_001}), **appended(8)),
    append.poisoned("append_batch", "sm_90", 8, None, "indptr", "batch_indices[i]", paged_kv=cache_of(),
                    **appended(8, batches={6: 1_036_831_949})),
    decode.poisoned("decode_page", "sm_100", 4, None, "k_data", "vec_t<DType, vec_size>::memcpy(",
                    paged_kv=cache_of(indices={8: -1}), key=half(4 * 512), value=half(4 * 512)),
    rotary.poisoned("rotary_position", "sm_90", 3, None, "cos_sin_cache", "cos.load(", **rotated(24, {10: 131_072})),
    append.poisoned("append_position", "sm_120", 8, None, "indices", "k_data + get_elem_offset(", paged_kv=cache_of(),
                    **appended(8, places={5: 900_000_000})),
    decode.poisoned("decode_length", "sm_80", 4, None, "indices", "k_data + get_elem_offset(",
                    paged_kv=cache_of(lengths={1: 1 << 30}), key=half(4 * 512), value=half(4 * 512)),
]
# fmt: on
SET_ASIDE = BUGS[2::3]  # no report of these was read until their first score had been taken
