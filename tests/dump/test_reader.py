"""cudaview's own reader of dumps, with real cuda-gdb and nvdisasm as its judges."""

import json
import os
import random
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from cudaview import explain
from cudaview.binary import disassembly
from cudaview.binary.tools import bundled_tools
from cudaview.cli.main import main
from cudaview.model.target import Dump
from tests.conftest import code_of, dump, need, release
from tests.rig import scenarios, toolchain
from tests.rig.cubin import Cubin
from tests.rig.damage import corrupted, damaged
from tests.terminal import Terminal


@pytest.fixture
def report(capsys):
    def run(*argv):
        status = main(["explain", "--json", *map(str, argv)])
        return json.loads(capsys.readouterr().out) | {"status": status}

    return run


def written(state, folder, name="gpu.core"):
    state.write(folder / name)
    return folder / name


def shape(snapshot):
    """What does not depend on how kernels are numbered."""
    kernels = {kernel.id: (kernel.device, kernel.name.partition("(")[0], kernel.launch) for kernel in snapshot.kernels}
    warps = [warp._replace(kernel=kernels[warp.kernel]) for warp in snapshot.warps]
    frames = [(frame.pc, frame.file_line) for frame in snapshot.frames]
    return snapshot.devices, sorted(kernels.values()), snapshot.sms, warps, frames, snapshot.focus.thread


@pytest.mark.parametrize("seed", range(12))
async def test_a_random_dump_reads_as_in_cuda_gdb(newest_gdb, open_session, tmp_path, seed):
    need("nvcc")
    rng = random.Random(seed)
    state = scenarios.anything(rng)
    ours = await open_session(None, Dump(str(written(state, tmp_path))), own_reader=True)
    # cuda-gdb 13.2 refuses a dump in which an idle SM has no row, and crashes on an old driver's innocent device.
    state.compact, state.driver = False, max(state.driver, 555 * (state.devices > 1))
    theirs = await open_session(newest_gdb, Dump(str(written(state, tmp_path, "full.core"))))
    assert str(ours.snapshot.stop).startswith("Warp") == bool(theirs.snapshot.fault)
    await theirs.diagnose()  # which says which lanes wait; ours does so as it opens
    for sm in rng.sample(theirs.snapshot.sms, min(3, len(theirs.snapshot.sms))):
        for session in (theirs, ours):
            await session.focus.to_hardware(sm.device, sm.index, sm.resident.bit_length() - 1)
            await session.focus.to_hardware(lane=(await session.settled()).warp.valid.bit_length() - 1)
        assert shape(await ours.settled()) == shape(await theirs.settled())
    counts = [
        {cohort._replace(kernel=0) for cohort in (await session.diagnose()).census.cohorts}
        for session in (theirs, ours)
    ]
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("arch", "flags"), [("sm_80", ("-G",)), ("sm_90", ("-lineinfo",)), ("sm_100", ("-lineinfo",))])
@pytest.mark.parametrize("source", ["inlined.cu", "accesses.cu"])
def test_lines_and_inline_chains_are_nvdisasms(source, arch, flags):
    need("nvcc")
    plain = toolchain.compile_cubin(toolchain.KERNELS / source, arch, flags)
    cubin, checked = Cubin(plain.read_bytes()), 0
    code, listing = (
        code_of(cubin),
        subprocess.check_output([f"{bundled_tools()[0]}/nvdisasm", "-c", "-gi", plain], text=True),
    )
    for name, body in re.findall(r"(?ms)^\.text\.(\S+):(.*?)(?=^//----|\Z)", listing):
        for marks, offset in re.findall(r"((?:\s*//## File .*\n)+)(?:\.L\w+:\n)*\s*/\*(\w{4})\*/", body):
            wanted = [
                (os.path.normpath(file), int(line)) for file, line in re.findall(r'File "(.*?)", line (\d+)', marks)
            ]
            assert [(at.file, at.line) for at in code.chain(cubin.functions[name] + int(offset, 16))] == wanted
            checked += 1
    assert checked > 5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"driver": 525},
        {"driver": 555, "devices": 8},
        {"driver": 590, "compact": True, "banked": True},
        {"flags": ("skip_nonrelocated_elf_images",)},
    ],
    ids=str,
)
def test_the_guilty_line_and_lane(report, tmp_path, options):
    need("nvcc")
    state, truth = scenarios.fault(5, **options)
    found = report(written(state, tmp_path))
    (first,) = found["findings"]
    assert {
        key: first[key]
        for key in ("id", "function", "line", "pc", "address", "device", "sm", "warp", "thread", "lanes")
    } == {
        **{key: truth[key] for key in ("line", "address", "device", "sm")},
        "id": "warp-illegal-address",
        "function": "fetch(float const*, int)",
        "pc": truth["error_pc"],
        "warp": truth["warp_in_block"],
        "thread": [truth["outlier_thread"], 0, 0],
        "lanes": [truth["outlier_lane"]],
    }
    assert (first["access"]["name"], first["access"]["element"]) == ("table", truth["index"])
    assert re.search(r"GiB past the end of the 4 KiB allocation that table points into", first["evidence"][1])
    assert "3  int n  1024" in first["exhibits"][-1]["lines"]
    assert [(one["threads"], one["state"], one["line"]) for one in found["groups"]] == [
        (32, "faulted", 3),
        (992, "waiting", 15),
    ]


def test_without_memory_the_lane_that_stands_apart_is_blamed(report, tmp_path):
    need("nvcc")
    state, truth = scenarios.fault(1, flags=("skip_global_memory",), banked=True)
    (first,) = report(written(state, tmp_path))["findings"]
    assert first["lanes"] == [truth["outlier_lane"]] and "was not captured" in " ".join(first["inferred"])


def test_inline_chains_exited_warps_and_no_lines(report):
    inlined, exited, bare, new = (
        report(dump(name)[0])["findings"][0] for name in ("optimised", "fault-exited", "no-lines", "mmu-fault")
    )
    assert (inlined["line"], inlined["function"], [one["line"] for one in inlined["inlined_at"]]) == (
        3,
        "load(float const*, int)",
        [8, 14],
    )
    assert (exited["line"], exited["sm"], exited.keys() & {"warp", "block", "thread", "lanes"}) == (3, 1, set())
    assert "line" not in bare and "-lineinfo" in bare["fix"] and "LDG" in " ".join(bare["exhibits"][0]["lines"])
    assert (new["id"], len(new["lanes"])) == ("warp-mmu-fault", 1)


def test_a_job_of_many_ranks(report, tmp_path):
    need("nvcc")
    cubin = Cubin.compile(toolchain.KERNELS / "healthy.cu")
    for rank in (0, 1):  # these come first in time, and only wait
        written(
            scenarios.standing(cubin, "ncclAllReduce", {0: [cubin.entry("ncclAllReduce")] * 32}, 32),
            tmp_path,
            f"core.rank{rank}",
        )
    for rank in (2, 3):
        written(scenarios.fault(rank)[0], tmp_path, f"core.rank{rank}")
    (tmp_path / "core.rank4").write_bytes((tmp_path / "core.rank2").read_bytes()[:999])
    (tmp_path / "notes.txt").write_text("not a log")
    found = report(tmp_path)
    assert [(one["id"], one["ranks"], one["count"]) for one in found["findings"]] == [
        ("warp-illegal-address", [2, 3], 2),
        ("dump-truncated", [4], 1),
        ("waiting-in-collective", [0, 1], 2),
    ]
    assert sum(group["threads"] for group in found["groups"]) == 2 * 1024 + 2 * 32


def test_a_broken_dump_gives_what_can_still_be_read(report, tmp_path):
    for name, data in damaged(Path(dump("fault")[0]).read_bytes()).items():
        (path := tmp_path / "gpu.core").write_bytes(data)
        ids = [one["id"] for one in report(path)["findings"]]
        assert any(id.startswith("dump-") for id in ids)
        assert ("warp-illegal-address" in ids) >= (name in ("cut-in-section-table", "memory-past-end", "gzipped")), name


def test_no_corruption_crashes_the_reader(tmp_path):
    rng, good, path, explained = random.Random(4), Path(dump("fault")[0]).read_bytes(), tmp_path / "gpu.core", 0
    for _ in range(150):
        path.write_bytes(corrupted(good, rng))
        explained += any(one.lanes for one in explain(path).findings)
    assert explained > 30


def test_without_nvdisasm_there_is_still_a_line(report, monkeypatch):
    path = dump("fault")[0]
    monkeypatch.setattr(disassembly, "DISASSEMBLER", disassembly.Disassembler())
    monkeypatch.setattr(disassembly, "bundled_tools", list)
    monkeypatch.setenv("PATH", "")
    assert [(one["id"], one.get("line")) for one in report(path)["findings"]] == [
        ("warp-illegal-address", 3),
        ("disassembly-failed", None),
    ]


def test_names_from_a_dump_stay_text(tmp_path, capsys):
    data = Path(dump("fault")[0]).read_bytes().replace(b"_Z6gatherPKfPKiPfi\0", b"\x1b[2J[a](b)<i>@me`_\0")
    (path := tmp_path / "gpu.core").write_bytes(data)
    for form in ([], ["--markdown"], ["--json"]):
        assert main(["explain", str(path), *form]) == 1
        assert "\x1b" not in (said := capsys.readouterr().out)
        assert form != ["--markdown"] or r"^\[\[2J\[a\](b)\<i\>@<!-- -->me\`\_" in said


def test_a_module_among_many(report, tmp_path):
    need("nvcc")
    state, truth = scenarios.fault(1)
    state.idle_modules = [Cubin(state.cubin.plain, 0x7E00_0000_0000 + (n << 20)) for n in range(20)]
    state.params = state.params[:24] + struct.pack("<i", -7)
    (first,) = report(written(state, tmp_path))["findings"]
    assert (first["lanes"], first["exhibits"][-1]["lines"][-1]) == ([truth["outlier_lane"]], "3  int n  -7")


def test_the_screen_without_cuda_gdb(tmp_path):
    (broken := tmp_path / "cuda-gdb").symlink_to("/bin/false")
    with Terminal("--gdb", broken, dump("fault")[0]) as terminal:
        terminal.see(
            "Warp Illegal Address at gather.cu:3", r"Lane 16 reads table\[", "WWWWWWWW", "Locals need cuda-gdb"
        )
        terminal.send("gblock 2 thread 7\r").see(r"block \(2,0,0\) thread \(7,0,0\)", "▶15").send("e").see(
            "warp 1 lane 16"
        )
        terminal.send("windex\r").see("That needs cuda-gdb")


def test_the_screen_outlives_cuda_gdb():
    with Terminal("--gdb", release("13.2"), "--force", dump("fault-exited")[0]) as terminal:
        terminal.see("Warp Illegal Address at gather.cu:3", "R restart", "◂ fault").send("3\r").see(r"block \(\d")
    with Terminal("--gdb", release("13.2"), dump("fault")[0]) as terminal:
        terminal.see(r"index +\d").send("]").see("lane 1")
        os.kill(
            next(pid for pid in terminal.descendants() if "gdb" in Path(f"/proc/{pid}/comm").read_text()),
            signal.SIGKILL,
        )
        terminal.see("R restart").send("]").see("lane 2").send("R").see("lane 2", r"index +\*?1006")
