"""Short ways to pose a warp by hand on real code, and to have cudaview explain it."""

from __future__ import annotations

import struct
from pathlib import Path

import cudaview
from tests.rig.cubin import Cubin
from tests.rig.dumpfile import Block, Dump, Lane, Warp

GPUS = {
    "sm_70": ("Tesla V100", "GV100", "sm_70", 80),
    "sm_80": ("NVIDIA A100", "GA100", "sm_80", 108),
    "sm_90": ("NVIDIA H100", "GH100", "sm_90", 132),
    "sm_100": ("NVIDIA B200", "GB100", "sm_100", 148),
}
NO_MEMORY = ("skip_nonrelocated_elf_images", "skip_global_memory")  # the flags that `cudaview catch` sets
A, B, C = 0x7F39_0000_0000, 0x7F38_0000_0000, 0x7F37_0000_0000
NEXT, LANES = 16, range(32)
ILLEGAL_INSTRUCTION, OUT_OF_RANGE, MISALIGNED, ASSERT, ILLEGAL_ADDRESS = 4, 5, 6, 12, 14


def arguments(*pointers: int, n: int | None = None) -> bytes:
    """Some pointers, and perhaps an int with its padding."""
    return struct.pack(f"<{len(pointers)}Q", *pointers) + (b"" if n is None else struct.pack("<i4x", n))


def all_at(pc: int, exception: int = 0, **options) -> Warp:
    return Warp({n: Lane(pc, exception=exception) for n in LANES}, **options)


def one_block(cubin: Cubin, kernel: str, *warps: Warp, threads=0, shared=b"", arch="sm_90", **options) -> Dump:
    """One block of these warps. The dump has no global memory unless it is given some."""
    options.setdefault("flags", () if "memory" in options else NO_MEMORY)
    blocks = [Block(0, 0, dict(enumerate(warps)), shared)]
    return Dump(cubin, kernel, 1, threads or 32 * len(warps), blocks, gpu=GPUS[arch], **options)


def explained(dump: Dump, folder: Path, **options) -> list[dict]:
    """The findings' JSON. Each also has all its words under `text`."""
    dump.write(folder / "gpu.core")
    findings = cudaview.explain(folder / "gpu.core", **options).to_dict()["findings"]
    for finding in findings:
        lines = [finding["summary"], *(claim["text"] for claim in finding.get("claims", ())), finding.get("fix", "")]
        for exhibit in finding.get("exhibits", ()):
            lines += [exhibit["title"], *exhibit["lines"]]
        finding["text"] = "\n".join(lines)
    return findings


def line_of(source: Path, text: str) -> int:
    """The number of the first line that holds some text."""
    return next(number for number, line in enumerate(source.read_text().split("\n"), 1) if text in line)
