"""The ways in which a GPU core dump reaches people broken."""

from __future__ import annotations

import gzip
import random
import struct
from collections import defaultdict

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


def corrupted(good: bytes, rng: random.Random) -> bytes:
    """With wild values in the ELF header, and in the headers and rows of the tables."""
    data, table = bytearray(good), struct.unpack_from("<Q", good, 40)[0]
    by_kind = defaultdict(list)
    for at in range(table, len(good), 64):
        by_kind[good[at + TYPE : at + TYPE + 4]].append(at)
    for _ in range(rng.randrange(1, 6)):
        header = rng.choice(rng.choice(list(by_kind.values())))
        start, size = struct.unpack_from("<2Q", good, header + OFFSET)
        in_header, in_rows = header + 4 * rng.randrange(16), start + rng.randrange(max(size, 1)) // 4 * 4
        (at,) = rng.choices([in_header, in_rows, rng.choice([40, 56, 60])], [8, 8, 1])
        wild = rng.choice([0, 1, 65, 1 << 16, 1 << 31, (1 << 32) - 1, (1 << 64) - 1, rng.getrandbits(64)])
        width = rng.choice([4, 8]) if at + 8 <= len(data) else 4
        data[at : at + width] = wild.to_bytes(8, "little")[:width]
    return bytes(data)
