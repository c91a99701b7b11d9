"""The ways in which a GPU core dump reaches people broken."""

from __future__ import annotations

import gzip
import struct

from tests.rig.dumpfile import DEVTBL, GLOBAL

TYPE, OFFSET, SIZE, ENTSIZE = 4, 24, 32, 56  # field offsets in an ELF64 section header


def damaged(good: bytes) -> dict[str, bytes]:
    table = struct.unpack_from("<Q", good, 40)[0]

    def header(kind: int) -> int:
        return next(at for at in range(table, len(good), 64) if struct.unpack_from("<I", good, at + TYPE)[0] == kind)

    def patched(at: int, data: bytes) -> bytes:
        return good[:at] + data + good[at + len(data) :]

    devices = header(DEVTBL)
    start, size = struct.unpack_from("<2Q", good, devices + OFFSET)
    return {
        "empty": b"",
        "header-only": good[:64],
        "cut-in-data": good[: table // 2],
        "cut-in-section-table": good[: (table + len(good)) // 2],
        "zero-tail": good[: table // 2].ljust(len(good), b"\0"),
        "no-device-table": patched(devices + TYPE, bytes(4)),
        "zeroed-device-table": patched(start, bytes(size)),
        "zero-entry-size": patched(devices + ENTSIZE, bytes(8)),
        "memory-past-end": patched(header(GLOBAL) + SIZE, struct.pack("<Q", 1 << 36)),
        "gzipped": gzip.compress(good),
    }
