"""Each dump that cuda-gdb cannot take: bare cuda-gdb failing on it, and cudaview saying why."""

import gzip
import json
import os
import random
import struct
import tracemalloc
from pathlib import Path

import pytest

from cudaview.cli.main import main
from cudaview.guard import dumps, preflight
from cudaview.guard.targets import identify
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import errors
from cudaview.model.target import Dump
from tests.conftest import bare, dump, host_program, release, version_of
from tests.rig.damage import corrupted, damaged

FAILURES = {
    "empty": ("dump-empty", "Failed to read core file"),
    "header-only": ("dump-truncated", "m_num_devices > 0"),
    "cut-in-data": ("dump-truncated", "m_num_devices > 0"),
    "cut-in-section-table": ("dump-truncated", "CUDBG_ERROR_INTERNAL"),
    "zero-tail": ("dump-truncated", "Failed to read core file"),
    "no-device-table": ("dump-corrupt", "Failed to read core file"),
    "zeroed-device-table": ("dump-corrupt", "internal-error|Fatal signal"),
    "zero-entry-size": ("dump-corrupt", "Fatal signal"),
    "memory-past-end": ("dump-memory-missing", "Warp Illegal Address"),
    "gzipped": ("dump-compressed", "Failed to read core file"),
}


@pytest.fixture
def good():
    return Path(dump("fault")[0]).read_bytes()


@pytest.fixture
def machine():
    yield (machine := LocalMachine())
    machine.close()


def ids(machine, path):
    return [finding.id for finding in dumps.examine(machine, identify(machine, str(path)).path).findings]


@pytest.mark.parametrize("damage", FAILURES)
def test_each_kind_of_damage(gdb, good, tmp_path, capsys, damage):
    (path := tmp_path / "gpu.core").write_bytes(damaged(good)[damage])
    wanted, message = FAILURES[damage]
    bare(gdb, f"target cudacore {path}", shows=message)
    status = main(["doctor", str(path), "--json", "--gdb", gdb])
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert wanted in [one["id"] for one in findings]
    assert status == (damage not in ("memory-past-end", "gzipped"))


def test_a_cut_dump_stops_the_start_and_says_how_much_is_missing(newest_gdb, good, tmp_path, capsys):
    (path := tmp_path / "gpu.core").write_bytes(good[: len(good) // 4])
    assert main(["--gdb", newest_gdb, str(path)]) == 1
    said = capsys.readouterr().err
    assert f"of {len(good):,}: {len(good) - len(good) // 4:,} bytes (75%) are missing" in said
    assert "cudaview catch" in said and "--force" in said
    assert main(["--gdb", newest_gdb, "--force", str(path)]) == 2
    assert "needs a terminal" in capsys.readouterr().err


async def test_forcing_a_cut_dump_is_explained(gdb, open_session, good, tmp_path):
    (path := tmp_path / "gpu.core").write_bytes(damaged(good)["cut-in-data"])
    assert (await open_session(gdb, Dump(str(path)))).snapshot.failure.id == "dump-truncated"


def test_no_cut_passes(machine, good, tmp_path):
    rng, path = random.Random(1), tmp_path / "gpu.core"
    path.write_bytes(good)
    assert ids(machine, path) == []
    cuts = {*range(1, 130), *range(len(good) - 130, len(good)), *rng.sample(range(1, len(good)), 300)}
    for size in sorted(cuts, reverse=True):
        os.truncate(path, size)
        assert ids(machine, path) == ["dump-truncated"], size


def test_no_corruption_crashes_the_check_or_makes_it_allocate(machine, good, tmp_path):
    rng, path, stopped = random.Random(2), tmp_path / "gpu.core", 0
    tracemalloc.start()
    for _ in range(300):
        path.write_bytes(corrupted(good, rng))
        _, findings, sections = dumps.examine(machine, str(path))
        stopped += bool(errors(findings))
        if sections:
            dumps.needs(sections)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 30 < stopped < 300
    assert peak < 100 * len(good)


def test_a_count_of_sections_that_is_only_claimed(machine, good, tmp_path):
    huge = bytearray(good)
    struct.pack_into("<H", huge, 60, 0)
    struct.pack_into("<Q", huge, struct.unpack_from("<Q", good, 40)[0] + 32, 1 << 60)
    (path := tmp_path / "gpu.core").write_bytes(huge)
    assert ids(machine, path) == ["dump-truncated"]


def test_a_dump_that_is_still_being_written(machine, good, tmp_path):
    with open(path := tmp_path / "gpu.core", "wb", buffering=0) as file:
        file.write(good[:5000])
        assert ids(machine, path) == ["dump-being-written"]
    with open(path, "rb"):
        assert ids(machine, path) == ["dump-truncated"]


async def test_gzipped(newest_gdb, open_session, machine, good, tmp_path, monkeypatch):
    (path := tmp_path / "my dump.gz").write_bytes(packed := gzip.compress(good))
    plan = preflight.check(machine, identify(machine, str(path)), newest_gdb)
    assert (await open_session(plan.debugger, plan.target)).snapshot.fault.place.line == 3
    path.write_bytes(packed[:-500])
    assert ids(machine, path) == ["dump-truncated"]
    path.write_bytes(packed)
    monkeypatch.setattr(machine, "free_space", lambda folder: len(good) - 1)
    assert ids(machine, path) == ["dump-no-space"]


def test_a_host_core(gdb, machine, tmp_path):
    bare(gdb, "starti", f"gcore {tmp_path}/core", args=[host_program("talker.c")], shows="Saved corefile")
    bare(gdb, f"target cudacore {tmp_path}/core", shows="Failed to read core file")
    assert ids(machine, tmp_path / "core") == ["dump-host-core"]


@pytest.mark.parametrize(
    ("scenario", "first", "failure", "finding", "better"),
    [
        ("fault-exited", "13.2", "internal-error|Fatal signal|Recursive", "faulting-warp-exited", "12.9"),
        ("mmu-fault", "12.9", "Device Unknown Exception", "exception-too-new", "13.2"),
        ("fault", "12.2", "unknown ABI version", "cubin-too-new", "12.9"),
    ],
)
def test_a_debugger_that_can_do_the_job_is_chosen(scenario, first, failure, finding, better):
    path, gdbs = dump(scenario)[0], [release(first), release("12.4"), release(better)]
    bare(gdbs[0], f"target cudacore {path}", "bt", shows=failure)
    machine = LocalMachine({"PATH": ":".join(map(os.path.dirname, gdbs))})
    assert finding in [one.id for one in preflight.check(machine, Dump(path), gdbs[0]).findings]
    plan = preflight.check(machine, Dump(path))
    machine.close()
    assert version_of(plan.debugger.argv[0]) == better
    assert not errors(plan.findings) and "debugger-chosen" in [one.id for one in plan.findings]
