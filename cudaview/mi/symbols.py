"""The functions and kernels that cuda-gdb knows of."""

from __future__ import annotations

import asyncio
import re

from cudaview.binary.names import demangled
from cudaview.mi import replies
from cudaview.mi.controller import Controller
from cudaview.mi.syntax import Payload
from cudaview.model.frames import is_library
from cudaview.model.program import Function

MOST_FUNCTIONS = 50_000
# nvcc gives each kernel a host function that launches it, whose name holds the kernel's own symbol.
_STUB = re.compile(r"__device_stub_(?P<symbol>_Z\w+)")
_GENERATED = re.compile(r"__device_stub_|__nv_|__cuda|__sti__|__static_initialization|_GLOBAL__")


async def functions(mi: Controller) -> list[Function]:
    """Lists the kernels, and then the functions of the user's own source. Only those need debug information."""
    listing = f"-symbol-info-functions --max-results {MOST_FUNCTIONS}"
    with_source, stubs = await asyncio.gather(
        mi.call(listing), mi.call(f"{listing} --include-nondebug --name __device_stub__Z")
    )
    own = {
        function.name: function
        for function in _listed(with_source)
        if not is_library(function.file) and not _GENERATED.search(function.name)
    }
    kernels: dict[str, Function] = {}
    for stub in filter(None, (_STUB.search(function.name) for function in _listed(stubs))):
        name = _as_location(demangled(stub["symbol"]))
        defined = own.pop(name, None) or kernels.get(name) or Function(name)
        kernels[name] = Function(name, defined.file, defined.line, is_kernel=True)
    return [*sorted(kernels.values()), *sorted(own.values())]


def _as_location(signature: str) -> str:
    # A template's symbol has its return type, which a breakpoint's location must not have.
    return signature.removeprefix("void ")


def _listed(reply: Payload) -> list[Function]:
    symbols = reply.get("symbols") or {}
    found = [
        Function(symbol["name"], file.get("fullname") or file["filename"], replies.number(symbol.get("line")) or 0)
        for file in symbols.get("debug", [])
        for symbol in file["symbols"]
    ]
    return found + [Function(symbol["name"]) for symbol in symbols.get("nondebug", [])]
