"""The variables of each function in demos/*.cu, as formulas of the thread and of how far it has come."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from cudaview.mock.values import Pointer

THREADS = 256  # in a block
WILD_THREAD = 357  # as in gather.cu
_FIRST_BUFFER, _SECOND_BUFFER, _THIRD_BUFFER = 0x7F39_0000_0000, 0x7F39_0100_0000, 0x7F39_0200_0000
_INT = "@register int"


class Variable(NamedTuple):
    name: str
    type: str
    value: Any  # or a function that gives it, where that is costly
    is_argument: bool = False

    def read(self) -> Any:
        return self.value() if callable(self.value) else self.value


class Thread(NamedTuple):
    blocks: int
    number: int  # in the grid
    line: int
    passed: Callable[[int, int], bool]  # whether a thread of the grid is past a line

    def local(self, name: str, type: str, value: float, set_on_line: int) -> Variable:
        """Makes a variable that is zero until this thread has run the line that sets it."""
        zero = 0.0 if isinstance(value, float) else 0
        return Variable(name, type, value if self.line > set_on_line else zero)


def _argument(name: str, type: str, value: Any) -> Variable:
    return Variable(name, type, value, is_argument=True)


def _index(thread: int) -> int:
    return 1 << 29 if thread == WILD_THREAD else 7 * thread % 1024


def _table_entry(index: int) -> float:
    return index / 2


_TABLE = Pointer(_FIRST_BUFFER, 1024, _table_entry)


def returned(thread: int) -> float:
    """Gives a thread's result from `fetch`, the one function that returns."""
    return _table_entry(_index(thread))


def arguments(kernel: str, blocks: int) -> list[Variable]:
    count = blocks * THREADS
    output, constant = "@generic float * @parameter", "const @generic float * @parameter"
    if kernel == "gather":
        return [
            _argument("table", constant, _TABLE),
            _argument("indices", "const @generic int * @parameter", Pointer(_SECOND_BUFFER, count, _index)),
            _argument("out", output, Pointer(_THIRD_BUFFER, count)),
            _argument("n", "@parameter int", count),
        ]
    if kernel == "pipeline":
        return [
            _argument("in", constant, Pointer(_FIRST_BUFFER, count)),
            _argument("out", output, Pointer(_SECOND_BUFFER, count)),
        ]
    if kernel == "reduce":
        return [
            _argument("in", constant, Pointer(_FIRST_BUFFER, count)),
            _argument("out", output, Pointer(_SECOND_BUFFER, count)),
            _argument("flag", "volatile @generic int * @parameter", Pointer(_THIRD_BUFFER, 1)),
        ]
    return [_argument("out", "@generic unsigned int * @parameter", Pointer(_FIRST_BUFFER, count))]


def parameters(kernel: str, blocks: int) -> bytes:
    """Gives the arguments as they lie in the constant bank."""
    values = (each.value for each in arguments(kernel, blocks))
    return b"".join(
        struct.pack("<i", each) if isinstance(each, int) else struct.pack("<Q", each.address) for each in values
    )


def _tile(thread: Thread) -> list[float]:
    """Gives the shared array of `gather`, to which each thread of the block writes on line 14."""
    first = thread.number - thread.number % THREADS
    return [returned(writer) if thread.passed(writer, 14) else 0.0 for writer in range(first, first + THREADS)]


def on_device(function: str, thread: Thread) -> list[Variable]:
    i = thread.number
    match function:
        case "fetch":
            return [_argument("table", "const @generic float * @register", _TABLE), _argument("index", _INT, _index(i))]
        case "__ballot_sync":
            return [_argument("mask", "@register unsigned int", 0xFFFFFFFF), _argument("pred", _INT, i & 1)]
        case "gather":
            own = [
                thread.local("i", _INT, i, set_on_line=9),
                thread.local("index", _INT, _index(i), set_on_line=10),
                thread.local("value", "@register float", returned(i), set_on_line=13),
                Variable("tile", "@shared float [256]", lambda: _tile(thread)),
            ]
        case "reduce":
            own = [
                thread.local("t", _INT, i % THREADS, set_on_line=4),
                Variable("partial", "@shared float [256]", [0.0] * THREADS),
            ]
        case "ballot":
            own = [
                thread.local("i", _INT, i, set_on_line=3),
                thread.local("lane", _INT, i % 32, set_on_line=4),
                Variable("votes", "@register unsigned int", 0),
            ]
        case _:  # optimised code has no variables
            return []
    return own + arguments(function, thread.blocks)


def in_main(kernel: str, blocks: int, has_run: Callable[[str], bool]) -> list[Variable]:
    """Gives the host's variables. `has_run` says whether the statement that holds some text is behind us."""
    grid = {"x": blocks, "y": 1, "z": 1} if has_run("dim3 grid") else dict.fromkeys("xyz", 0)
    found = [Variable("grid", "dim3", grid), Variable("n", "int", blocks * THREADS if has_run("int n =") else 0)]
    for argument in arguments(kernel, blocks):
        if isinstance(argument.value, Pointer):
            is_allocated = has_run(f"&{argument.name},")
            pointer = Pointer(argument.value.address if is_allocated else 0)
            found.append(Variable(argument.name, "int *" if "int" in argument.type else "float *", pointer))
    return found
