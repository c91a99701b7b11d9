"""Real compilers' kernels against NumPy, warp by warp as the mock driver runs them, and as a rewind does."""

import numpy as np
import pytest

from cudaview.analysis.values.elements import widened
from cudaview.binary.sass.semantics.reals import encode
from cudaview.emulator.recording import Recording
from cudaview.model.rewinds import Ending
from tests.rig import libraries, toolchain
from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.machine import tensor_map
from tests.rig.rewinding import NETWORKS, Launched, address_of, read, triton_launch
from tests.rig.waits import programs

GPUS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_120")
KINDS = {"bf16": ("BF16", "bfloat16"), "fp8e4nv": ("E4M3", "fp8_e4m3"), "fp8e5": ("E5M2", "fp8_e5m2")}


def numbers(kind, *shape, seed=0):
    """Gives an array as the GPU has it, and the same as doubles."""
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    if kind == "i8":
        return (whole := (20 * values).astype(np.int8)), whole.astype(float)
    if kind in KINDS:
        bits = encode(values, KINDS[kind][0]).astype(np.uint16 if kind == "bf16" else np.uint8)
        return bits, widened(bits, KINDS[kind][1]).astype(float)
    return (narrow := values.astype(f"f{int(kind[2:]) // 8}")), narrow.astype(float)


def both_ways(launch, position):
    """Gives an array after a launch. The last block must store the same when its warps run together."""
    captured = launch.captured()
    launch.run()
    recording = Recording(captured, captured.shape.grid.volume - 1).run()
    assert recording.ending is Ending.FINISHED and recording.written, recording.fault
    for start, data in recording.moment(len(recording)).stored.items():
        stored = recording.written[start] > 0
        assert (np.frombuffer(data, np.uint8) == np.frombuffer(launch.read(start, len(data)), np.uint8))[stored].all()
    return launch.array(position)


def opcodes(launch):
    return " ".join(at.text for at in launch.cubin.code.values())


@pytest.mark.parametrize(
    ("arch", "kind", "opcode"),
    [
        *((arch, "fp16", "HGMMA" if arch == "sm_90" else "HMMA") for arch in GPUS),
        *(("sm_80", kind, opcode) for kind, opcode in [("bf16", "BF16"), ("fp32", "TF32"), ("i8", "IMMA")]),
        *(("sm_90", kind, opcode) for kind, opcode in [("bf16", "BF16"), ("fp32", "TF32"), ("fp8e4nv", "QGMMA")]),
        ("sm_80", "fp64", "DMMA"),
        ("sm_89", "fp8e4nv", "QMMA"),
        ("sm_120", "fp8e5", "QMMA"),
    ],
)
def test_matmul(arch, kind, opcode):
    (a, left), (b, right) = numbers(kind, 80, 96), numbers(kind, 96, 48)
    total = {"i8": "i32", "fp64": "fp64"}.get(kind, "fp32")
    c = np.zeros((80, 48), {"i32": "i4", "fp64": "f8"}.get(total, "f4"))
    signature, tile = f"*{kind} *{kind} *{total} i32 i32 i32", {"BM": 64, "BN": 64, "BK": 32}
    launch = triton_launch(NETWORKS, "matmul", signature, tile, arch, 2, [a, b, c, 80, 48, 96])
    assert opcode in opcodes(launch)
    assert np.allclose(both_ways(launch, 2), left @ right, atol=0.05 if kind == "fp32" else 1e-4)


@pytest.mark.parametrize(("arch", "depth"), [("sm_90", 64), ("sm_90", 32), ("sm_90", 16), ("sm_120", 64)])
def test_tma_with_each_swizzle_and_a_ragged_edge(arch, depth):
    (a, left), (b, right), c = numbers("fp16", 100, 88), numbers("fp16", 88, 64), np.zeros((100, 64), np.float16)
    arguments = []
    for position, (matrix, box) in enumerate([(a, (depth, 64)), (b, (64, depth)), (c, (64, 64))]):
        encoded = tensor_map(address_of(5 * position + 3), "f16", matrix.shape[::-1], box, 2 * box[0])
        arguments += [encoded, 0, 0, matrix, 0]  # in the place of a stride, which the kernel does not use
    signature = f"tensordesc<fp16[64,{depth}]> tensordesc<fp16[{depth},64]> tensordesc<fp16[64,64]> i32"
    tile = {"BM": 64, "BN": 64, "BK": depth}
    launch = triton_launch(NETWORKS, "tma_matmul", signature, tile, arch, 2, [*arguments, 88])
    assert "UTMALDG" in opcodes(launch) and "UTMASTG" in opcodes(launch)
    assert np.allclose(both_ways(launch, 13), left @ right, atol=0.03)


@pytest.mark.parametrize("arch", GPUS)
@pytest.mark.parametrize("kind", ["fp16", "bf16"])
def test_softmax_and_layer_norm(arch, kind):
    (x, rows), (gain, gains), y = numbers(kind, 3, 700), numbers(kind, 700), np.zeros((3, 700), np.float32)
    options = {"constants": {"SPAN": 1024}, "arch": arch, "grid": 3, "unaligned": ("width",)}
    launch = triton_launch(NETWORKS, "softmax", f"*{kind} *fp32 i32", arguments=[x, y, 700], **options)
    assert np.allclose(both_ways(launch, 1), np.exp(rows) / np.exp(rows).sum(1, keepdims=True), 1e-5, 0)
    signature = f"*{kind} *fp32 *{kind} i32 fp32"
    launch = triton_launch(NETWORKS, "layer_norm", signature, arguments=[x, y, gain, 700, 1e-5], **options)
    centred = rows - rows.mean(1, keepdims=True)
    assert np.allclose(both_ways(launch, 1), gains * centred / np.sqrt(rows.var(1, keepdims=True) + 1e-5), 1e-5, 1e-6)


@pytest.mark.parametrize("arch", GPUS)
def test_attention(arch):
    (q, queries), (k, keys), (v, values) = (numbers("fp16", 128, 64, seed=seed) for seed in range(3))
    signature, tile = "*fp16 *fp16 *fp16 *fp16 i32 fp32", {"BM": 64, "BN": 64, "D": 64}
    launch = triton_launch(NETWORKS, "attention", signature, tile, arch, 2, [q, k, v, np.zeros_like(q), 128, 0.125])
    weights = np.tril(np.exp(queries @ keys.T / 8))
    assert np.allclose(both_ways(launch, 3), weights / weights.sum(1, keepdims=True) @ values, atol=2e-3)


def test_the_cutlass_gemm_with_its_cluster_and_multicast():
    gpu = programs.CutlassGemm(arch="sm_90", n=3).launched(Habits(), None)
    (a, left), (b, right) = numbers("fp16", 256, 192), numbers("fp16", 128, 192)
    gpu.view(programs.IN, a.nbytes)[:], gpu.view(programs.FLAGS, b.nbytes)[:] = a.tobytes(), b.tobytes()
    assert not gpu.run(200_000) and not gpu.faults and not gpu.warps
    product = np.frombuffer(gpu.view(programs.OUT, 2 * 256 * 128), np.float16).reshape(256, 128)
    assert np.allclose(product, left @ right.T, atol=0.03)


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_a_tiled_matmul_in_cuda(arch):
    (a, left), (b, right) = numbers("fp32", 20, 40), numbers("fp32", 40, 24)
    cubin = read(libraries.nvcc_file(toolchain.KERNELS / "live/tiled.cu", arch))
    launch = Launched(cubin, "tiled", (2, 2, 1), (16, 16, 1), [a, b, np.zeros((20, 24), np.float32), 20, 24, 40])
    assert np.allclose(both_ways(launch, 2), left @ right, atol=1e-5)
