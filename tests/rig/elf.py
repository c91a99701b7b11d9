"""The ELF container of a GPU dump."""

from __future__ import annotations

import random
from pathlib import Path
from struct import pack

FIRST = 3  # after the null section and the two string tables


class Elf:
    def __init__(self) -> None:
        self.sections: list[tuple] = []
        self.strings = bytearray(b"\0")

    def string(self, text: str) -> int:
        offset = len(self.strings)
        self.strings += text.encode() + b"\0"
        return offset

    def add(self, name: str, kind: int, data: bytes | int, link=0, info=0, row_size=0, addr=0) -> int:
        self.sections.append((f".cudbg.{name}", kind, data, link, info, row_size, addr))
        return len(self.sections) + FIRST - 1

    def write(self, path: Path, shuffle: random.Random | None = None) -> None:
        order, names, headers = list(range(len(self.sections))), bytearray(b"\0.shstrtab\0.strtab\0"), []
        if shuffle:
            shuffle.shuffle(order)
        moved = {0: 0} | {old + FIRST: new + FIRST for new, old in enumerate(order)}
        with open(path, "wb") as out:
            out.write(bytes(64))

            def place(name: int, kind: int, data: bytes | int, link=0, info=0, row_size=0, addr=0) -> bytes:
                out.write(bytes(-out.tell() % 8))
                start = out.tell()
                out.seek(data, 1) if isinstance(data, int) else out.write(data)
                return pack("<2I4Q2I2Q", name, kind, 0, addr, start, out.tell() - start, moved[link], info, 0, row_size)

            for name, *rest in map(self.sections.__getitem__, order):
                headers.append(place(len(names), *rest))
                names.extend(name.encode() + b"\0")
            count = len(headers) + FIRST
            many = count >= 0xFF00
            null = pack("<2I4Q2I2Q", 0, 0, 0, 0, 0, count * many, 0, 0, 0, 0)
            headers[:0] = [null, place(1, 3, bytes(names)), place(11, 3, bytes(self.strings))]
            out.write(bytes(-out.tell() % 8))
            table_at = out.tell()
            out.write(b"".join(headers))
            out.seek(0)
            out.write(b"\x7fELF\x02\x01\x01\x33\x07" + bytes(7))
            out.write(pack("<2HI3QI6H", 4, 190, 1, 0, 0, table_at, 0, 64, 0, 0, 64, 0 if many else count, 1))
