"""Why memory ran out, from the figures in each allocator's message."""

import pytest

from tests.logs.forms import explained, said

OWN = "Including non-PyTorch memory, this process has {} GiB memory in use. ".format
OTHER = "Process {} has {} GiB memory in use. ".format


def pytorch(asked, free, users, live, unused):
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {asked} GiB. GPU 1 has a total capacity of "
        f"40.00 GiB of which {free} GiB is free. {users}Of the allocated memory {live} GiB is allocated by PyTorch, "
        f"and {unused} GiB is reserved by PyTorch but unallocated."
    )


def before_2_1(asked, free, live, reserved):
    return (
        f"RuntimeError: CUDA out of memory. Tried to allocate {asked} GiB (GPU 1; 40.00 GiB total capacity; "
        f"{live} GiB already allocated; {free} GiB free; {reserved} GiB reserved in total by PyTorch)"
    )


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (pytorch(96, 30, OWN(10), 9, 0.1), "larger than the whole GPU"),
        (pytorch(2, 1, OTHER(71, 30) + OWN(9), 8, 0.1), "Another process, 71, holds 30 GiB"),
        (pytorch(2, 1, OWN(39), 26, 12), "fragmented"),
        (pytorch(2, 1, OWN(39), 38, 0.2), "simply full"),
        (pytorch(0.1, 0.01, OWN(39.9), 39, 0.3), "simply full"),  # every allocator has some slack
        (pytorch(9, 1, OWN(39), 33, 5), "simply full"),  # the pieces would not be enough together
        (pytorch(2, 20, OWN(20) + "20.00 GiB allowed; ", 19, 0.1), "allowed only 20 GiB"),
        (pytorch(2, 20, OWN(20), 19, 0.1), "should have been enough"),
        # In a container, PyTorch lists its own process as if it were another.
        (pytorch(2, 1, OTHER(71, 39), 38, 0.2), "simply full"),
        (pytorch(2, 1, OTHER(71, 9) + OTHER(72, 30), 8, 0.2), "Another process, 72"),
        (pytorch(2, 1, OTHER(71, 9) + OTHER(72, 30), 29, 0.2), "Another process, 71"),
        (pytorch(2, 1, OWN(39), 38, 0.2).replace("capacity", "capacty"), "simply full"),
        (before_2_1(2, 1, 5, 6), "33 GiB is held by other processes"),
        (before_2_1(2, 1, 25, 38), "fragmented"),
        (before_2_1(2, 1, 37, 37.5), "simply full"),
    ],
)
def test_pytorchs_figures(message, why):
    (finding,) = explained(message)
    assert (finding["id"], finding["device"], finding["error"]) == ("out-of-memory", 1, "cudaErrorMemoryAllocation")
    assert why in said(finding)
    assert ("expandable_segments" in finding["fix"]) == (why == "fragmented")


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (
            "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2147483648 bytes.",
            "XLA could not get 2 GiB",
        ),
        (
            "OutOfMemoryError: Out of memory allocating 1,073,741,824 bytes (allocated so far: 0 bytes).",
            "CuPy could not get 1 GiB",
        ),
        ("alloc_buffer: allocating 512.00 MiB on device 0: cudaMalloc failed: out of memory", "--n-gpu-layers"),
        ("OOM when allocating tensor with shape[8,8] and type float on /device:GPU:0 by allocator GPU_0_bfc", "GPU 0"),
        (
            "ValueError: Free memory on device (3.5/80.0 GiB) on startup "
            "is less than desired GPU memory utilization (0.9, 72.0 GiB).",
            "76.5 GiB is held",
        ),
        ("n1:4:5 [2] alloc.h:1 NCCL WARN Cuda failure 2 'out of memory'", "NCCL needs memory"),
        ("RuntimeError: CUDA error: out of memory", "nvidia-smi"),
    ],
)
def test_other_allocators(message, words):
    (finding,) = explained(message)
    assert finding["id"] == "out-of-memory" and words in said(finding) and "cudaview catch" not in said(finding)


def test_the_hosts_memory_is_not_taken_for_the_gpus():
    for line in ("Out of memory: Killed process 7 (python)", "failed (exitcode: -9) local_rank: 2 (pid: 7) of binary"):
        (finding,) = explained(line)
        assert finding["id"] == "process-ended" and "host memory" in finding["fix"]
