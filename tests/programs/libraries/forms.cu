// One kernel for each form of memory instruction in PTX. Its name ends with the bytes that one thread moves, or with
// 0 where the instruction does not say. A `masked_` kernel copies only if `n` is positive.
#define KERNEL(name) extern "C" __global__ void name(char **far, volatile unsigned *near, int n)
#define SETUP                                                                                                         \
    char *global = far[threadIdx.x];                                                                                  \
    unsigned shared = near[threadIdx.x], barrier = near[0], x = near[1];
#define FORM(name, text)                                                                                              \
    KERNEL(name)                                                                                                      \
    {                                                                                                                 \
        SETUP                                                                                                         \
        asm volatile("{ .reg .b32 a<8>; .reg .b64 d<4>; .reg .b16 h<8>; .reg .pred p; mov.b32 a0, %0;"                \
                     "mov.b32 a1, %0; mov.b32 a2, %0; mov.b32 a3, %0; mov.b32 a4, %0; mov.b32 a5, %0;"                \
                     "mov.b32 a6, %0; mov.b32 a7, %0; mov.b64 d0, {a0, a1}; mov.b64 d1, d0; mov.b32 {h0, h1}, a0;"    \
                     "setp.gt.s32 p, %4, 0;\n" text ";\n"                                                             \
                     "mov.b64 {a4, a5}, d0; xor.b32 a0, a0, a1; xor.b32 a2, a2, a3; xor.b32 a4, a4, a5;"              \
                     "xor.b32 a6, a6, a7; xor.b32 a0, a0, a2; xor.b32 a4, a4, a6; xor.b32 a0, a0, a4;"                \
                     "selp.b32 %0, a0, 0, p; }"                                                                       \
                     : "+r"(x)                                                                                        \
                     : "l"(global), "r"(shared), "r"(barrier), "r"(n)                                                 \
                     : "memory");                                                                                     \
        near[2] = x;                                                                                                  \
    }

// In each, %1 is a global address, %2 a shared one and %3 an mbarrier's.
FORM(load_global_1, "ld.global.s8 a0, [%1]")
FORM(load_global_2, "ld.global.nc.L2::128B.u16 a0, [%1]")
FORM(load_global_16, "ld.volatile.global.v4.u32 {a0, a1, a2, a3}, [%1+-32]")
FORM(load_generic_8, "ld.v2.u32 {a0, a1}, [%1+8]")
FORM(store_generic_2, "st.u16 [%1], 7")
FORM(store_shared_8, "st.shared.v2.u32 [%2+8], {a0, a1}")
FORM(load_matrix_16, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, [%2]")
FORM(load_one_matrix_16, "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {a0}, [%2]")
FORM(swap_global_8, "atom.global.cas.b64 d0, [%1], d0, d1")
FORM(swap_shared_4, "atom.shared.cas.b32 a0, [%2], a1, a2")
FORM(least_global_8, "atom.global.min.s64 d0, [%1], d1")
FORM(add_double_8, "red.global.add.f64 [%1], d0")
FORM(add_halves_4, "red.global.add.noftz.f16x2 [%1], a0")
FORM(add_float_4, "atom.global.add.f32 a0, [%1], a1")
FORM(copy_4, "cp.async.ca.shared.global [%2], [%1], 4")
FORM(copy_8, "cp.async.ca.shared.global [%2], [%1], 8")
FORM(masked_copy_16, "selp.b32 a1, 16, 0, p; cp.async.cg.shared.global [%2], [%1], 16, a1")
FORM(masked_ignoring_16, "not.pred p, p; cp.async.cg.shared.global [%2], [%1], 16, p")
FORM(partial_copy_16, "cp.async.cg.shared.global [%2], [%1], 16, a1")
FORM(arrive_after_copies_8, "cp.async.mbarrier.arrive.noinc.shared.b64 [%3]")

#if __CUDA_ARCH__ >= 900
FORM(store_matrix_16, "stmatrix.sync.aligned.m8n8.x2.shared.b16 [%2], {a0, a1}")
FORM(add_floats_8, "red.global.add.v2.f32 [%1], {a0, a1}")
FORM(add_floats_16, "atom.global.add.v4.f32 {a0, a1, a2, a3}, [%1], {a4, a5, a6, a7}")
FORM(add_halves_8, "red.global.add.noftz.v2.f16x2 [%1], {a0, a1}")
FORM(add_halves_16, "red.global.add.noftz.v4.f16x2 [%1], {a0, a1, a2, a3}")
FORM(most_bfloats_16, "atom.global.max.noftz.v4.bf16x2 {a0, a1, a2, a3}, [%1], {a4, a5, a6, a7}")
FORM(add_bfloats_4, "red.global.add.noftz.bf16x2 [%1], a0")
FORM(swap_global_16, ".reg .b128 q; mov.b128 q, {d0, d1}; atom.global.exch.b128 q, [%1], q; mov.b128 {d0, d1}, q")
FORM(multicast_least_8, "multimem.ld_reduce.relaxed.sys.global.min.u64 d0, [%1]")
FORM(multicast_floats_16, "multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {a0, a1, a2, a3}, [%1]")
FORM(multicast_bfloats_16, "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2 {a0, a1, a2, a3}, [%1]")
FORM(multicast_halves_4, "multimem.ld_reduce.relaxed.sys.global.add.f16x2 a0, [%1]")
FORM(multicast_store_8, "multimem.st.relaxed.sys.global.u64 [%1], d0")
FORM(barrier_init_8, "mbarrier.init.shared.b64 [%3], a0")
FORM(barrier_arrive_8, "mbarrier.arrive.shared.b64 d0, [%2]")
FORM(barrier_expect_8, "mbarrier.arrive.expect_tx.shared.b64 _, [%3], a0")
FORM(barrier_wait_8, "mbarrier.try_wait.parity.shared.b64 p, [%2], a0")
FORM(barrier_end_8, "mbarrier.inval.shared.b64 [%2]")
FORM(cluster_arrive_8, "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%2]")
FORM(cluster_load_4, "ld.shared::cluster.u32 a0, [%2]")
FORM(cluster_store_16,
     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%2], {a0, a1, a2, a3}, [%3]")
FORM(cluster_add_8, "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u64 [%2], d0, [%3]")
FORM(bulk_load_0, "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%1], a0, [%3]")
FORM(bulk_multicast_0,
     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%2], [%1], a0, [%3], h0")
FORM(bulk_store_0, "cp.async.bulk.global.shared::cta.bulk_group [%1], [%2], a0")
FORM(bulk_add_0, "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%1], [%2], a0")
FORM(bulk_to_peer_0, "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%2], [a1], a0, [%3]")
FORM(tile_load_0,
     "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%1, {a0, %4}], [%3]")
FORM(tile_multicast_0, "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                       " [%2], [%1, {a0, %4, 7}], [%3], h0")
FORM(tile_store_0, "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {a0, %4}], [%2]")
FORM(tile_add_0, "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%1, {%4}], [%2]")
FORM(tile_prefetch_0, "cp.async.bulk.prefetch.tensor.2d.L2.global [%1, {a0, %4}]")
#endif

#if __CUDA_ARCH__ >= 1000
FORM(load_global_32, "ld.global.v8.b32 {a0, a1, a2, a3, a4, a5, a6, a7}, [%1]")
FORM(store_global_32, "st.global.v8.b32 [%1], {a0, a1, a2, a3, a4, a5, a6, a7}")
FORM(tensor_load_16, "tcgen05.ld.sync.aligned.32x32b.x4.b32 {a0, a1, a2, a3}, [%3]; tcgen05.wait::ld.sync.aligned")
FORM(tensor_load_8, "tcgen05.ld.sync.aligned.16x128b.x1.b32 {a0, a1}, [%3]; tcgen05.wait::ld.sync.aligned")
FORM(tensor_store_32, "tcgen05.st.sync.aligned.16x256b.x2.b32 [%3], {a0, a1, a2, a3, a4, a5, a6, a7}")
FORM(tensor_copy_0, "tcgen05.cp.cta_group::1.128x256b [%3], d0")
FORM(tensor_commit_8, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%3]")
#endif

// These have literal operands, so that the test can tell which register holds which.
#if __CUDA_ARCH__ >= 900
#define LITERAL(name, text)                                                                                           \
    KERNEL(name)                                                                                                      \
    {                                                                                                                 \
        asm volatile("{ .reg .b64 g; .reg .b32 s, b, peer; .reg .b16 m; mov.b64 g, 0x7f0000001100; mov.b32 s, 0x480;" \
                     "mov.b32 b, 0x408; mov.b32 peer, 0x1000500; mov.b16 m, 5;" text "; }");                          \
    }
#define COMPLETES ".mbarrier::complete_tx::bytes"
LITERAL(literal_tile_load, "cp.async.bulk.tensor.3d.shared::cluster.global" COMPLETES
                           ".multicast::cluster [s], [g, {11, -22, 33}], [b], m")
LITERAL(literal_tile_store, "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [g, {11, -22, 33}], [s]")
LITERAL(literal_tile_add, "cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [g, {11, -22, 33}], [s]")
LITERAL(literal_tile_prefetch, "cp.async.bulk.prefetch.tensor.3d.L2.global [g, {11, -22, 33}]")
LITERAL(literal_bulk_load,
        "cp.async.bulk.shared::cluster.global" COMPLETES ".multicast::cluster [s], [g], 768, [b], m")
LITERAL(literal_bulk_store, "cp.async.bulk.global.shared::cta.bulk_group [g], [s], 768")
LITERAL(literal_bulk_to_peer, "cp.async.bulk.shared::cluster.shared::cta" COMPLETES " [peer], [s], 768, [b]")
// A tensor map is opaque, but the code for these shows where each of its fields lies.
#define REPLACE(name, field, type, value) LITERAL(map_##name, "tensormap.replace.tile." field ".shared::cta.b1024." type " [s], " value)
REPLACE(address, "global_address", "b64", "g")
REPLACE(rank, "rank", "b32", "2")
REPLACE(size, "global_dim", "b32", "1, 1000")
REPLACE(stride, "global_stride", "b64", "1, 0x3450")
REPLACE(box, "box_dim", "b32", "1, 64")
REPLACE(last_box, "box_dim", "b32", "4, 7")
REPLACE(type, "elemtype", "b32", "10")
REPLACE(swizzle, "swizzle_mode", "b32", "3")
REPLACE(interleave, "interleave_layout", "b32", "1")
REPLACE(step, "element_stride", "b32", "1, 2")
LITERAL(literal_bulk_prefetch, "cp.async.bulk.prefetch.L2.global [g], 768")
#endif

// Arithmetic whose operands are wider than one register.
#define DOUBLES ".reg .f64 e; .reg .f32 f; mov.b64 e, d0; mov.b32 f, a0;"
FORM(other_doubles, DOUBLES "fma.rn.f64 e, e, e, e; setp.gt.f64 p, e, 2.5; add.f64 e, e, 1.5; mul.f64 e, e, e;"
                            "max.f64 e, e, 3.5; rcp.rn.f64 e, e; mov.b64 d0, e")
FORM(other_conversions, DOUBLES "cvt.rn.f32.f64 f, e; cvt.rzi.s64.f32 d0, f; cvt.rn.f64.s64 e, d0; cvt.rzi.s32.f64 a1, e;"
                                "cvt.rn.f64.s32 e, a1; cvt.rni.f64.f64 e, e; cvt.rzi.u64.f64 d0, e; cvt.rn.f32.u64 f, d0;"
                                "cvt.f64.f32 e, f; mov.b64 d0, e")
FORM(other_integers, "mul.hi.u64 d0, d0, %1; mul.hi.s32 a1, a1, %2; mad.hi.u32 a2, a1, %3, a2; div.s64 d0, d0, %1;"
                     "min.s64 d0, d0, %1; dp4a.s32.s32 a3, a1, a2, a3; mov.u64 d1, %%clock64; add.u64 d0, d0, d1;"
                     "match.any.sync.b64 a6, d0, -1; setp.lt.u64 p, d0, %1")
FORM(other_products,
     "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {a0, a1}, {a0, a1, a2, a3}, {a4, a5}, {a6, a7};"
     "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {a0, a1, a2, a3}, {a0, a1, a2, a3}, {a4, a5}, {a4, a5, a6, a7};"
     "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {a0, a1, a2, a3}, {a0, a1}, {a4}, {a4, a5, a6, a7};"
     "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {a0, a1, a2, a3}, {a0, a1, a2, a3}, {a4, a5}, {a4, a5, a6, a7};"
     "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {a0, a1}, {a0}, {a2}, {a4, a5}; mov.b64 d1, {a0, a1};"
     "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d0, d1}, {d1}, {d0}, {d0, d1};"
     "movmatrix.sync.aligned.m8n8.trans.b16 a0, a0")
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define GROUP(text) "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." text "; wgmma.commit_group.sync.aligned;"
FORM(other_group_products,
     GROUP("m64n8k16.f32.bf16.bf16 {a0, a1, a2, a3}, {a4, a5, a6, a7}, d0, p, 1, 1, 0")
     GROUP("m64n16k16.f16.f16.f16 {a0, a1, a2, a3}, d0, %1, p, 1, 1, 0, 0")
     GROUP("m64n8k32.f32.e4m3.e4m3 {a0, a1, a2, a3}, d0, %1, p, 1, 1")
     GROUP("m64n8k32.s32.s8.s8 {a0, a1, a2, a3}, d0, %1, p") "wgmma.wait_group.sync.aligned 0")
#endif
