"""Packs what the checks kept into one small file, which the tests can replay."""

from __future__ import annotations

import contextlib
import io
import json
import lzma
import tarfile
from pathlib import Path

from cudaview.binary.source import Span
from cudaview.dump.gpu import GpuDump
from cudaview.dump.layout import Kind
from cudaview.guard.dumps import examine
from cudaview.machine.local import LocalMachine

LIMIT = 16 << 20
_ROOM_FOR_THE_REPORT = 1 << 20
_LARGEST_MEMORY = 4 << 20  # of one section; the driver's own buffers are larger, and the checks' are smaller
_LARGEST_DUMP = 4 << 30
_CHUNK, _TAR_BLOCK = 1 << 22, 512


def open_dump(path: Path) -> GpuDump:
    with contextlib.closing(LocalMachine()) as machine:
        examined = examine(machine, str(path))
    if not examined.sections:
        raise AssertionError(f"the dump cannot be read: {[finding.id for finding in examined.findings]}")
    return GpuDump(examined.sections)


def _idle_spans(path: Path) -> list[Span]:
    """The modules that hold no PC, and large buffers. A dump that cudaview cannot read is worth keeping whole."""
    try:
        dump = open_dump(path)
        pcs = {*dump.lanes["pc"].tolist(), *dump.grids["entry"].tolist(), *(trap.pc or 0 for trap in dump.traps)}
        pcs |= {pc for stack in dump.returns.values() for pc in stack}
        used = {home.cubin.elf.source.in_whole(Span(0, 0)).offset for pc in pcs if (home := dump.code.home(pc))}
    except Exception:
        return []
    spans = {kind: [*map(dump.sections.elf.span, dump.sections.of(kind).tolist())] for kind in Kind}
    modules = [span for span in spans[Kind.CUBIN] + spans[Kind.RELOCATED_CUBIN] if span.offset not in used]
    memory = [span for span in spans[Kind.GLOBAL] + spans[Kind.MANAGED] if span.size > _LARGEST_MEMORY]
    return sorted([*modules, *memory])


def keep_dump(path: Path, folder: Path) -> None:
    """Moves a dump into the folder, compressed. Its layout stays as it was, with zeros for what no diagnosis reads."""
    if not path.exists() or path.stat().st_size > _LARGEST_DUMP:
        return
    partial = path.with_suffix(".xz")
    with path.open("rb") as dump, lzma.open(partial, "wb", preset=1) as packed:
        for span in [*_idle_spans(path), Span(path.stat().st_size, 0)]:
            while data := dump.read(min(max(span.offset - dump.tell(), 0), _CHUNK)):
                packed.write(data)
            for start in range(dump.tell(), span.offset + span.size, _CHUNK):
                packed.write(bytes(min(_CHUNK, span.offset + span.size - start)))
            dump.seek(max(dump.tell(), span.offset + span.size))
    partial.rename(folder / f"{path.name}.xz")
    path.unlink()


def pack(folder: Path, report: dict, out: Path) -> list[str]:
    """Writes a tar of the folder's files, each compressed. It gives those that did not fit, which are the largest."""
    members = {}
    for path in filter(Path.is_file, folder.iterdir()):
        if path.suffix == ".xz":
            members[path.name] = path.read_bytes()
        elif path.suffix != ".outcome" and path.stat().st_size:
            members[f"{path.name}.xz"] = lzma.compress(path.read_bytes(), preset=1)
    room, left_out = LIMIT - _ROOM_FOR_THE_REPORT, []
    for name in sorted(members, key=lambda name: len(members[name])):
        room -= len(members[name]) + 4 * _TAR_BLOCK
        if room < 0:
            left_out.append(name)
            del members[name]
    members["report.json"] = json.dumps(report | {"left_out": left_out}, indent=2).encode()
    with tarfile.open(out, "w") as tar:
        for name, data in sorted(members.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return left_out


def unpack(path: Path, folder: Path) -> None:
    """Puts an archive's files into a folder, under their plain names."""
    with tarfile.open(path) as tar:
        for entry in filter(tarfile.TarInfo.isfile, tar):
            name, data = Path(entry.name).name, tar.extractfile(entry).read()
            (folder / name.removesuffix(".xz")).write_bytes(lzma.decompress(data) if name.endswith(".xz") else data)
