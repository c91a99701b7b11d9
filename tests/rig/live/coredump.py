"""Dumps of the invented GPU, taken as NVIDIA's manual says. The variables are read as the real libcuda reads them."""

from __future__ import annotations

import gzip
import os
import re
import socket
import sys
import time
from pathlib import Path

from tests.rig import dumpfile
from tests.rig.interpreter.capture import error_pc
from tests.rig.interpreter.machine import Machine

EXCEPTIONS = {
    4: "WARP_ILLEGAL_INSTRUCTION",
    5: "WARP_OUT_OF_RANGE_ADDRESS",
    6: "WARP_MISALIGNED_ADDRESS",
    12: "WARP_ASSERT",
    14: "WARP_ILLEGAL_ADDRESS",
}


class Dumper:
    """Follows the CUDA_COREDUMP variables of the program whose process is `pid`."""

    def __init__(self, pid: int) -> None:
        env, self._marks = os.environ, {"h": socket.gethostname(), "p": str(pid), "t": str(int(time.time()))}
        self._folder = Path(f"/proc/{pid}/cwd").resolve()
        triggered = env.get("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "0")
        self.on_exception = env.get("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", triggered) == "1"
        self.is_on = True  # until a debugger attaches
        self._path = self._expanded(env.get("CUDA_COREDUMP_FILE", "core_%t_%h_%p.nvcudmp"))
        asked = [flag for flag in env.get("CUDA_COREDUMP_GENERATION_FLAGS", "").split(",") if flag]
        self.flags = tuple(flag for flag in asked if flag in dumpfile.FLAGS)
        for flag in set(asked) - set(self.flags):
            print(f"WARNING: Ignoring unknown coredump flag '{flag}'", file=sys.stderr)
        self.pipe = None
        if triggered == "1":
            self.pipe = self._expanded(env.get("CUDA_COREDUMP_PIPE", "corepipe_%h_%p"))
            os.mkfifo(self.pipe, 0o600)

    def _expanded(self, template: str) -> Path:
        return self._folder / re.sub("%([hpt])", lambda mark: self._marks[mark[1]], template)

    def _say(self, text: str) -> None:
        if os.environ.get("CUDA_COREDUMP_SHOW_PROGRESS") == "1":
            print(f"[{time.strftime('%H:%M:%S')}.000000] coredump: {text}", file=sys.stderr, flush=True)

    def dump(self, state: dumpfile.Dump, gpu: Machine) -> None:
        self._say("Starting GPU coredump generation")
        for (sm, slot), warp in [(seat, warp) for seat, warp in gpu.warps.items() if warp.exception][:1]:
            name = EXCEPTIONS[warp.exception]
            self._say(f"Detected an exception of type CUDBG_EXCEPTION_{name} ({warp.exception})")
            for detail in ("Device: 0", f"SM: {sm}", f"Warp: {slot}", f"PC {error_pc(warp) or warp.pc:#x}"):
                self._say(f"  - {detail}")
        self._say(f"Writing ELF file to {self._path}")
        self._path.touch()
        time.sleep(0.1)  # a real driver has every SM to read before the file is whole
        state.write(self._path)
        if "gzip_compress" in self.flags:
            self._path.write_bytes(gzip.compress(self._path.read_bytes()))
        self._say("All done (took 00s)")
