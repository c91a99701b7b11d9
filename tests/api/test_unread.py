"""Status 0 means that everything was read: an input gives what a clean copy does, or is named."""

import bz2
import gzip
import importlib
import io
import json
import lzma
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import cudaview
from cudaview.binary import compression
from tests.conftest import dump, need
from tests.rig import flight, toolchain
from tests.rig.toolchain import DATA

CUDAVIEW = f"{sys.executable} -m cudaview"
CLEAN = b"========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n"
FAILED = (DATA / "logs/memcheck.log").read_bytes()
zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zst": zstd.compress}


@pytest.fixture
def folder(tmp_path):
    """It holds a clean log, so that alone it gives status 0."""
    (folder := tmp_path / "job").mkdir()
    (folder / "rank1.log").write_bytes(CLEAN)
    assert cudaview.explain(folder).status == 0
    return folder


def keys(report):
    assert not report.unread
    return [finding["key"] for finding in report.to_dict()["findings"] if finding["severity"] == "error"]


def shell(command, folder, *prefix):
    done = subprocess.run([*prefix, "sh", "-c", command], cwd=folder, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", ["rank0.log", "gpu.core", "report.json"])
def test_a_compressed_file_gives_the_same(name, suffix, folder):
    data = Path(dump("fault")[0]).read_bytes() if name == "gpu.core" else FAILED
    if name == "report.json":
        data = json.dumps(cudaview.explain(DATA / "logs/memcheck.log").to_dict()).encode()
    (folder / name).write_bytes(data)
    plain = keys(cudaview.explain(folder))
    (folder / name).unlink()
    (folder / f"{name}.{suffix}").write_bytes(PACKERS[suffix](data))
    assert keys(cudaview.explain(folder)) == plain != []


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_gives_what_its_folder_does(format, folder, tmp_path):
    shutil.copy(dump("fault")[0], folder / "gpu.core")
    (folder / "rank0.log.gz").write_bytes(gzip.compress(FAILED))
    archive = shutil.make_archive(tmp_path / "sent", format, folder)
    assert keys(cudaview.explain(archive)) == keys(cudaview.explain(folder)) != []


def test_a_members_name_is_never_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open("sent.tar", "w") as archive:
        (member := tarfile.TarInfo(f"../../../../../../..{tmp_path}/escaped.log")).size = len(FAILED)
        archive.addfile(member, io.BytesIO(FAILED))
    assert keys(cudaview.explain("sent.tar")) and not (tmp_path / "escaped.log").exists()


@pytest.mark.parametrize("text", [b"start\n\0\0\n" + FAILED, bytes(9000) + FAILED], ids=["within", "rotated"])
def test_a_log_may_hold_nuls(text, folder):
    (folder / "rank0.log").write_bytes(text)
    assert keys(cudaview.explain(folder)) == keys(cudaview.explain(DATA / "logs/memcheck.log"))


@pytest.mark.parametrize(("before", "after"), [("Loading module cuda\n", ""), ("", "\nsrun: done\n"), ("", "")])
def test_a_report_may_follow_a_banner_and_have_its_keys_in_any_order(before, after, folder):
    report = cudaview.explain(dump("fault")[0])
    (folder / "snap.0.json").write_text(before + json.dumps(report.to_dict(), sort_keys=True, indent=1) + after)
    assert keys(cudaview.explain(folder)) == keys(report)


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("snap.0.json", b"", "empty"),
        ("snap.0.json", b'{"schema": 1, "findings": [{"id": "x", ', ""),
        (
            "snap.0.json",
            b'{"schema": 1, "findings": [{"id": "x", "severity": "error", "summary": "", "line": 1e999}]}',
            "",
        ),
        ("rank0.log", "CUDA error: unknown error".encode("utf-16"), "UTF-16"),
        ("logs.7z", b"7z\xbc\xaf\x27\x1c" + bytes(99), "Unpack it"),
        ("logs.zip", b"PK\3\4" + bytes(99), "cut short"),
        *(
            (f"rank0.log.{suffix}", pack(os.urandom(1 << 18).hex("\n").encode())[:-99], "cut short")
            for suffix, pack in PACKERS.items()
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_whole_is_named(name, data, why, folder):
    (folder / name).write_bytes(data)
    report = cudaview.explain(folder)
    (unread,) = report.to_dict()["unread"]
    assert (report.status, unread["input"]) == (2, str(folder / name)) and why in unread["why"]
    assert name in str(report) and name in report.to_markdown()


def test_a_saved_report_keeps_what_was_not_read(folder, tmp_path):
    (folder / "gone.log").symlink_to("nowhere")
    (tmp_path / "saved.json").write_text(json.dumps(cudaview.explain(folder).to_dict()))
    assert [unread.input for unread in cudaview.explain(tmp_path / "saved.json").unread] == [str(folder / "gone.log")]


def test_a_folder_that_cannot_be_read_is_named(folder):
    (folder / "node7").mkdir(mode=0)
    as_anyone = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    status, said = shell(f"{CUDAVIEW} explain .", folder, *as_anyone)
    assert status == 2 and "node7" in said


def test_a_file_that_unpacks_to_too_much_is_refused(folder, monkeypatch):
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED", 1 << 20)
    (folder / "rank0.log.bz2").write_bytes(bz2.compress(b"step\n" * (1 << 20)))
    assert "the limit" in cudaview.explain(folder).unread[0].why


def test_a_full_tmpdir_changes_no_verdict(tmp_path):
    need("unshare")
    explain = f"{CUDAVIEW} explain {dump('hang')[0]}"
    full = shell(f"mkdir t; mount -t tmpfs -o size=4k none t; TMPDIR=$PWD/t {explain}", tmp_path, "unshare", "-m")
    assert full == shell(explain, tmp_path)


def test_a_tools_cut_output_is_not_taken_as_whole(tmp_path):
    (cutting := tmp_path / "nvdisasm").write_text(f'#!/bin/sh\n{toolchain.tool("nvdisasm")} "$@" | head -n 20\n')
    cutting.chmod(0o755)
    only_that = f"from cudaview.binary import disassembly as d; d._programs = lambda: ['{cutting}']"
    explain = f"import cudaview; r = cudaview.explain('{dump('hang')[0]}'); print(r); exit(r.status)"
    status, said = shell(f'{sys.executable} -c "{only_that}; {explain}"', tmp_path)
    assert status == 2 and "its output was cut short" in said


def test_a_records_memory_is_bounded_by_its_size(tmp_path):
    record = pickle.dumps({"version": "2.10", "pg_config": {}, "pg_status": {}, "entries": []}, 2)
    far_memo = pickle.LONG_BINPUT + (1 << 26).to_bytes(4, "little")
    (tmp_path / "trace_0").write_bytes(record[:3] + far_memo + record[5:])
    status, said = shell(f"ulimit -v 400000; {CUDAVIEW} explain trace_0", tmp_path)
    assert status == 2 and "trace_0" in said and "unlike byte 3" in said


def test_a_time_that_no_clock_has(tmp_path):
    calls = [flight.call(1), flight.call(2, done=False, time_created_ns=10**400)]
    flight.write(tmp_path, [calls, calls[:1]])
    assert shell(f"{CUDAVIEW} explain .", tmp_path)[0] in (1, 2)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("{} >&-", "standard output is closed"),
        ("{} >/dev/full", "No space"),
        ("mkdir gone; cd gone; rmdir ../gone; {}", "warp-illegal-address"),
        ("ulimit -n 8; {}", "warp-illegal-address|ulimit"),
    ],
)
def test_a_hostile_shell_gets_no_traceback(command, said, tmp_path):
    status, output = shell(command.format(f"{CUDAVIEW} explain {DATA}/logs/memcheck.log {dump('fault')[0]}"), tmp_path)
    assert status in (1, 2) and any(words in output for words in said.split("|"))


def test_an_unpacked_copy_goes_with_a_sigterm(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    data = gzip.compress(Path(dump("fault")[0]).read_bytes()) + gzip.compress(bytes(1 << 24)) * 50
    (tmp_path / "gpu.core.gz").write_bytes(data)
    argv, env = [*CUDAVIEW.split(), "explain", "gpu.core.gz"], os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(argv, cwd=tmp_path, env=env) as process:
        while not list(scratch.glob("*/*")):
            assert process.poll() is None
        process.terminate()
    assert (process.returncode, list(scratch.iterdir())) == (-signal.SIGTERM, [])


def test_no_gzip_program_is_needed(tmp_path):
    (tmp_path / "gpu.core.gz").write_bytes(gzip.compress(Path(dump("fault")[0]).read_bytes()))
    assert "warp-illegal-address" in shell(f"PATH=/nowhere {CUDAVIEW} explain gpu.core.gz", tmp_path)[1]


def test_a_suggested_command_is_quoted(tmp_path):
    shutil.copy("/bin/true", tmp_path / "a b;$(x)")
    assert "catch './a b;$(x)'" in shell(f"{CUDAVIEW} explain './a b;$(x)'", tmp_path)[1]


def test_unused_memory_has_its_address_and_a_halt_is_not_the_guilty_line(tmp_path):
    (tmp_path / "unused.log").write_text(
        "========= Unused memory in allocation 0x7e0000400000 of size 512 bytes\n"
        "=========     Not written 128 bytes at offset 0x180 (0x7e0000400180)\n"
    )
    assert cudaview.explain(tmp_path / "unused.log").findings[0].address == 0x7E0000400000
    (tmp_path / "halted.log").write_text(
        'Thread 1 "sim" received signal CUDA_EXCEPTION_14, Warp Illegal Address.\n'
        "[Switching focus to CUDA kernel 0, grid 3, block (1,0,0), thread (0,0,0), device 0, sm 2, warp 0, lane 0]\n"
        "0x00007e00000012a0 in advect (u=0x7e0000400000) at /srv/sim/advect.cu:61\n"
    )
    (finding,) = cudaview.explain(tmp_path / "halted.log").to_dict()["findings"]
    assert (finding["halted_at"]["line"], "line" in finding) == (61, False)
