"""The variables of each function in demos/*.cu, as formulas of the thread and of how far it has come."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from cudaview.mock.values import Pointer

THREADS = 256
WILD_THREAD = 357  # as in gather.cu
_BUFFERS = (0x7F39_0000_0000, 0x7F39_0100_0000, 0x7F39_0200_0000)
_ZEROS = [0.0] * THREADS


class Var(NamedTuple):
    name: str
    type: str
    value: Any  # or a function that gives it, where that is costly
    argument: bool = False


class Thread(NamedTuple):
    blocks: int
    number: int  # in the grid
    line: int
    passed: Callable[[int, int], bool]  # whether a thread of the grid is past a line


def _index(i: int) -> int:
    return 1 << 29 if i == WILD_THREAD else 7 * i % 1024


def _arguments(kernel: str, blocks: int) -> list[Var]:
    n, first, second, third = blocks * THREADS, *_BUFFERS
    floats, constant = "@generic float * @parameter", "const @generic float * @parameter"
    return {
        "gather": [
            Var("table", constant, Pointer(first, 1024, lambda i: i / 2), True),
            Var("indices", "const @generic int * @parameter", Pointer(second, n, _index), True),
            Var("out", floats, Pointer(third, n), True),
            Var("n", "@parameter int", n, True),
        ],
        "reduce": [
            Var("in", constant, Pointer(first, n), True),
            Var("out", floats, Pointer(second, n), True),
            Var("flag", "volatile @generic int * @parameter", Pointer(third, 1), True),
        ],
        "ballot": [Var("out", "@generic unsigned int * @parameter", Pointer(first, n), True)],
    }[kernel]


def on_device(function: str, thread: Thread) -> list[Var]:
    i, line, register = thread.number, thread.line, "@register int"
    if function == "fetch":
        table = _arguments("gather", thread.blocks)[0]._replace(type="const @generic float * @register")
        return [table, Var("index", register, _index(i), True)]
    if function == "gather":
        block = range(i - i % THREADS, i - i % THREADS + THREADS)
        own = [
            Var("i", register, i * (line > 9)),
            Var("index", register, _index(i) * (line > 10)),
            Var("value", "@register float", _index(i) / 2 * (line > 13)),
            Var("tile", "@shared float [256]", lambda: [_index(j) / 2 * thread.passed(j, 14) for j in block]),
        ]
    elif function == "reduce":
        own = [Var("t", register, i % THREADS * (line > 4)), Var("partial", "@shared float [256]", _ZEROS)]
    elif function == "ballot":
        own = [
            Var("i", register, i * (line > 3)),
            Var("lane", register, i % 32 * (line > 4)),
            Var("votes", "@register unsigned int", 0),
        ]
    elif function == "__ballot_sync":
        return [Var("mask", "@register unsigned int", 0xFFFFFFFF, True), Var("pred", register, i & 1, True)]
    else:
        return []
    return own + _arguments(function, thread.blocks)


def in_main(kernel: str, blocks: int, has_run: Callable[[str], bool]) -> list[Var]:
    """`has_run` says whether the statement that holds some text is behind us."""
    buffers = [
        Var(
            one.name, "int *" if "int" in one.type else "float *", Pointer(one.value.address * has_run(f"&{one.name},"))
        )
        for one in _arguments(kernel, blocks)
        if isinstance(one.value, Pointer)
    ]
    grid = {"x": blocks, "y": 1, "z": 1} if has_run("dim3 grid") else dict.fromkeys("xyz", 0)
    return [Var("grid", "dim3", grid), Var("n", "int", blocks * THREADS * has_run("int n =")), *buffers]


def loaded_from(thread: int) -> int:
    """By `fetch`."""
    return _BUFFERS[0] + 4 * _index(thread)


def returned(thread: int) -> float:
    """By `fetch`, the one function that returns."""
    return _index(thread) / 2
