"""Dumps of the invented GPU, taken as NVIDIA's manual says that the driver takes them."""

from __future__ import annotations

import gzip
import os
import re
import socket
import sys
import time
from pathlib import Path

from tests.rig import dumpfile
from tests.rig.live.machine import PARAMS, SMS, Lane, Machine, Warp


def _numbered(values: dict[str, int], prefix: str) -> dict[int, int]:
    return {int(name[len(prefix) :]): value for name, value in values.items() if re.fullmatch(rf"{prefix}\d+", name)}


def _warp(warp: Warp, slot: int) -> dumpfile.Warp:
    def lane(one: Lane) -> dumpfile.Lane:
        regs, predicates = _numbered(one.regs, "R"), _numbered(one.regs, "P")
        return dumpfile.Lane(one.pc, regs, tuple(one.returns), warp.exception, 7 if one.wait else 1, predicates)

    lanes, active = {n: lane(one) for n, one in warp.lanes.items()}, sum(1 << n for n in warp.active())
    return dumpfile.Warp(lanes, active, warp.error_pc or None, slot=slot, uniform=_numbered(warp.uniform, "UR"))


def captured(gpu: Machine, flags: tuple[str, ...] = ()) -> dumpfile.Dump:
    blocks: dict[int, dumpfile.Block] = {}
    for (sm, slot), warp in sorted(gpu.warps.items()):
        block = blocks.setdefault(warp.block, dumpfile.Block(sm, warp.block, {}, bytes(warp.shared)))
        block.warps[warp.position] = _warp(warp, slot)
    kernel = next(name for name, address in gpu.module.functions.items() if address == gpu.entry)
    memory, params = {address: bytes(data) for address, data in gpu.memory.items()}, bytes(gpu.constants[PARAMS:])
    model = ("Mock A100", "GA100GL-A", "sm_80", SMS)
    options = {"flags": flags, "time": int(time.time()), "registers": 64}
    return dumpfile.Dump(gpu.module, kernel, *gpu.shape, list(blocks.values()), params, memory, model, **options)


class Dumper:
    """Follows the CUDA_COREDUMP variables of the program whose process is `pid`."""

    def __init__(self, pid: int) -> None:
        env, self._marks = os.environ, {"h": socket.gethostname(), "p": str(pid), "t": str(int(time.time()))}
        self._folder = Path(f"/proc/{pid}/cwd").resolve()
        self.on_exception = env.get("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") == "1"
        self._path = self._expanded(env.get("CUDA_COREDUMP_FILE", "core_%t_%h_%p.nvcudmp"))
        asked = [flag for flag in env.get("CUDA_COREDUMP_GENERATION_FLAGS", "").split(",") if flag]
        self.flags = tuple(flag for flag in asked if flag in dumpfile.FLAGS)
        for flag in set(asked) - set(self.flags):
            print(f"WARNING: Ignoring unknown coredump flag '{flag}'", file=sys.stderr)
        self.pipe = None
        if env.get("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") == "1":
            self.pipe = self._expanded(env.get("CUDA_COREDUMP_PIPE", "corepipe.cuda.%h.%p"))
            os.mkfifo(self.pipe, 0o600)

    def _expanded(self, template: str) -> Path:
        return self._folder / re.sub("%([hpt])", lambda mark: self._marks[mark[1]], template)

    def _say(self, text: str) -> None:
        if os.environ.get("CUDA_COREDUMP_SHOW_PROGRESS") == "1":
            print(f"[{time.strftime('%H:%M:%S')}.000000] coredump: {text}", file=sys.stderr, flush=True)

    def dump(self, gpu: Machine) -> None:
        self._say("Starting GPU coredump generation")
        for (sm, slot), warp in [(seat, warp) for seat, warp in gpu.warps.items() if warp.exception][:1]:
            name = {4: "WARP_ILLEGAL_INSTRUCTION", 14: "WARP_ILLEGAL_ADDRESS"}[warp.exception]
            self._say(f"Detected an exception of type CUDBG_EXCEPTION_{name} ({warp.exception})")
            for detail in ("Device: 0", f"SM: {sm}", f"Warp: {slot}", f"PC {warp.error_pc:#x}"):
                self._say(f"  - {detail}")
        self._say(f"Writing ELF file to {self._path}")
        captured(gpu, self.flags).write(self._path)
        if "gzip_compress" in self.flags:
            self._path.write_bytes(gzip.compress(self._path.read_bytes()))
        self._say("All done (took 00s)")
