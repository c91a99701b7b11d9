"""Healthy kernels must compute on the interpreter what NumPy computes. That checks the product's semantics too."""

import json
import struct
from functools import cache

import numpy as np
import pytest

from tests.conftest import need
from tests.rig import libraries, toolchain
from tests.rig.cubin import Cubin
from tests.rig.formulas import THREADS, Formulas
from tests.rig.interpreter.machine import Machine

IN, OUT = 0x7F39_0000_0000, 0x7F36_FFFF_FF00  # addresses in OUT carry into their upper word
OPTIMISED, DEBUG = ("-O3", "-lineinfo"), ("-G",)
ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]
BUILDS = [pytest.param(arch, flags, id=arch + flags[0]) for arch in ARCHITECTURES for flags in (OPTIMISED, DEBUG)]
DATA = np.random.default_rng(0).integers(-1000, 1000, 2048, np.int32)
LANE = np.arange(64)


@cache
def compiled(source, arch, flags):
    need("nvcc")
    return Cubin.compile(source, arch, flags)


def output(cubin, kernel, grid, block, arguments, data=DATA, shared=0):
    gpu = Machine(seed=1, sms=1)
    gpu.memory |= {IN: bytearray(data.tobytes()), OUT: bytearray(1 << 16)}
    gpu.launch(cubin, cubin.functions[kernel], grid, block, struct.pack("<2Q", IN, OUT) + arguments, shared)
    gpu.run()
    assert (gpu.faults, gpu.warps) == ([], {})
    return np.frombuffer(gpu.memory[OUT], np.int32)


def assert_starts_with(found, expected):
    expected = np.ravel(expected)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found.view(np.float32)[: len(expected)], expected, rtol=1e-5, atol=1e-12)
    else:
        np.testing.assert_array_equal(found[: len(expected)], expected.astype(np.int32))
    assert not found[len(expected) :].any()


def quotient(dividend, divisor):
    return np.trunc(dividend / divisor).astype(int)


def collectives():
    values = DATA[:32]
    lane, words = LANE[:32], values.view(np.uint32).tolist()
    columns = [
        ((values & 1) << lane).sum(),
        values[lane ^ 5],
        values[np.where(lane % 8 < 5, lane + 3, lane)],
        values[lane // 16 * 16 + 2],
        values.max(),
        ((values[:, None] & 3 == values & 3) << lane).sum(axis=1),
        (values > -990).all() + 2 * (values > 990).any(),
        [word.bit_count() + 64 * (32 - word.bit_length()) + 4096 * (word & -word).bit_length() for word in words],
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def histogram(values):
    return [*np.bincount(values & 15), values.min(), len(values), np.bitwise_xor.reduce(values)]


def tables():
    primes = np.array([2, 3, 5, 7, 11, 13, 17, 19])
    choices = [primes[LANE % 8], 10 ** (LANE % 4), DATA.view("i1")[:64], DATA.view("u2")[:64], DATA[2:256:4], 1 << 16]
    return np.choose(DATA[:64] & 7, [*choices, 0, 0])


def reals():
    x = (DATA[:64] / 100).astype(np.float32)
    columns = [
        np.exp(x) / (1 + abs(x)) + np.sqrt(np.maximum(x, 0.5)),
        x.astype(np.float16) + np.float16(2),
        x.astype(float) * 3 - 0.25,
        np.floor(x) + np.trunc(x) + (x < 1.5),
    ]
    return np.stack(columns, axis=1)


CUDA_KERNELS = {  # the grid, the block, n, and what `out` must start with
    "positions": ((3, 4, 3), (5, 3, 3), 0, DATA[:1620] + np.arange(1620)),
    "grid_stride": (2, 32, 300, quotient(DATA[:300][::-1], 300) + np.fmod(DATA[:300], 7)),
    "transpose": (1, (16, 16, 1), 0, DATA[:256].reshape(16, 16).T),
    "scan": (1, 96, 0, DATA[:96].cumsum()),
    "collectives": (1, 32, 0, collectives()),
    "histogram": (2, 32, 0, histogram(DATA[:64])),
    "medians": (1, 40, 5, np.sort(DATA[:200].reshape(40, 5))[:, 2]),
    "tables": (1, 64, 0, tables()),
    "staged": (1, 64, 150, np.where(np.arange(256) < 150, DATA[:256], 0).reshape(64, 4)[::-1]),
    "reals": (1, 64, 3, reals()),
}


@pytest.mark.parametrize("kernel", CUDA_KERNELS)
@pytest.mark.parametrize(("arch", "flags"), BUILDS)
def test_a_cuda_kernel_computes_what_numpy_does(arch, flags, kernel):
    grid, block, n, expected = CUDA_KERNELS[kernel]
    cubin = compiled(toolchain.KERNELS / "workloads.cu", arch, flags)
    assert_starts_with(output(cubin, kernel, grid, block, struct.pack("<i", n), shared=64), expected)


def softmax(rows):
    weights = np.exp(rows / 100)
    return weights / weights.sum(axis=1, keepdims=True)


TRITON_KERNELS = {  # the grid, n, and what `out` must start with
    "look_up": (2, 592, quotient(DATA[abs(DATA[:592])], 592) + np.arange(592) % 24),
    "column_sums": (1, 2000, np.where(np.arange(2048) < 2000, DATA, 0).reshape(4, 512).sum(axis=0)),
    "half_sums": (1, 2048, DATA.reshape(4, 512).sum(axis=0) + DATA[:1024].max()),
    "softmax": (2, 400, softmax(DATA[:800].reshape(2, 400))),
}


@pytest.mark.parametrize("kernel", TRITON_KERNELS)
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_triton_kernel_computes_what_numpy_does(arch, kernel):
    grid, n, expected = TRITON_KERNELS[kernel]
    data, pointer = (DATA.astype(np.float16), "*fp16") if kernel == "half_sums" else (DATA, "*i32")
    path = libraries.triton_file(toolchain.KERNELS / "workloads.py", kernel, f"{pointer} *i32 i32", {"SPAN": 512}, arch)
    shared = json.loads(path.with_suffix(".json").read_text())["shared"]
    found = output(Cubin(path.read_bytes()), kernel, grid, 128, struct.pack("<i", n), data, shared)
    assert_starts_with(found, expected)


@pytest.mark.parametrize(("arch", "flags"), BUILDS)
def test_random_integer_formulas_have_the_values_that_numpy_gives(arch, flags, seed=10):
    formulas = Formulas(seed)
    text, chosen = formulas.kernel(150 if flags == OPTIMISED else 40)
    cubin = compiled(toolchain.cached("formulas.cu", [text], lambda out: out.write_text(text)), arch, flags)
    found = output(cubin, "formulas", 1, THREADS, struct.pack("<3Q", *formulas.arguments), formulas.inputs)
    wrong = [
        formula.text
        for formula, row in zip(chosen, found.view(np.uint64).reshape(-1, THREADS), strict=False)
        if (row != formula.values).any()
    ]
    assert wrong == []
