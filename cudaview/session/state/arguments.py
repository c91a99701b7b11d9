"""The arguments of the kernels on the GPU, for those of which cuda-gdb has no variables."""

from __future__ import annotations

from cudaview.errors import CommandError, DebuggerGone
from cudaview.mi import code, data
from cudaview.mi.spelling import Symbols, has_names
from cudaview.model.gpu import Focus
from cudaview.session.debugger.channel import Channel
from cudaview.session.state.gpu_source import GpuSource

_IN_PYTHON = "This kernel's compiler keeps no record of locals or constexprs."
_IN_CUDA = "Only a build with nvcc -G records where locals are."
_WITHOUT_DEBUGGER = "Locals need cuda-gdb, and a build with nvcc -G."


class KernelArguments:
    """Reads them once for each launch."""

    def __init__(self, gpu: GpuSource, channel: Channel) -> None:
        self._gpu, self._channel = gpu, channel
        self._launches: dict[int, Symbols] = {}
        self._given: dict[int, Symbols] = {}

    def forget(self) -> None:
        """Comes with a new process, which numbers its launches anew."""
        self._launches = dict(self._given)

    def take(self, focus: Focus, symbols: Symbols) -> None:
        """Keeps those that came in a bundle, for as long as the session lasts."""
        self._launches[focus.kernel] = self._given[focus.kernel] = symbols

    def knows(self, focus: Focus) -> bool:
        return focus.kernel in self._launches

    async def named_in(self, expression: str, focus: Focus | None) -> Symbols | None:
        """Gives the symbols that an expression may need in a thread of the GPU, and None on the host."""
        return None if focus is None else await self.needed(expression, focus)

    async def needed(self, expression: str, focus: Focus) -> Symbols:
        return await self.of(focus) if has_names(expression) else Symbols()

    async def of(self, focus: Focus) -> Symbols:
        """Gives those of a thread's kernel. cuda-gdb's focus, if there is one, must be on that thread."""
        launches, is_open = self._launches, self._channel.is_open
        if focus.kernel in launches:
            return launches[focus.kernel]
        if is_open and await data.has_variables(self._channel.mi):
            return launches.setdefault(focus.kernel, Symbols())
        symbols = Symbols(why_no_locals=_IN_CUDA if is_open else _WITHOUT_DEBUGGER)
        try:
            place, arguments, shared = await self._gpu.names(focus)
            why = _IN_PYTHON if place.file.endswith(".py") else _IN_CUDA if is_open else _WITHOUT_DEBUGGER
            symbols = Symbols(arguments, shared, why)
            # A debug build can have a frame with no variables, and its kernel's names must stay cuda-gdb's.
            if is_open and len(frames := await code.frames(self._channel.mi)) > 1:
                symbols = Symbols() if await data.has_variables(self._channel.mi, len(frames) - 1) else symbols
        except DebuggerGone:
            raise
        except CommandError:
            return symbols
        return launches.setdefault(focus.kernel, symbols) if is_open else symbols
