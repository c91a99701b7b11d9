"""GPU dumps under real cuda-gdb."""

import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest

from cudaview.binary import disassembly
from cudaview.errors import CommandError
from cudaview.mi import code
from cudaview.model.gpu import Dim3, LaneState
from cudaview.model.target import Dump
from cudaview.report.words import worded
from cudaview.session.session import Motion
from tests.conftest import cuda_program, dump, release
from tests.rig import toolchain, zoo


def faulted(snapshot):
    return {(sm.device, sm.index): sm.faulted for sm in snapshot.sms if sm.faulted}


def states(warp):
    return Counter(lane.state for lane in warp.lanes)


async def test_fault(gdb, open_session):
    path, truth = dump("fault")
    session = await open_session(gdb, Dump(path))
    snapshot = session.snapshot
    assert (str(snapshot.stop), hex(snapshot.error_place.pc)) == (
        "Warp Illegal Address at gather.cu:3",
        truth["error_pc"],
    )
    assert faulted(snapshot) == {(0, truth["sm"]): 1 << truth["warp_in_block"]}
    assert (states(snapshot.warps[0]), snapshot.threads) == ({LaneState.WAITING: 32}, ())
    assert (await session.values.in_lanes("index"))[truth["outlier_lane"]].value == str(truth["index"])
    for refused in (session.move(Motion.RUN), session.breakpoints.add("gather"), session.focus.to_host()):
        with pytest.raises(CommandError, match="dump"):
            await refused


async def test_eight_devices(gdb, open_session):
    path, truth = dump("fault-8gpu")
    snapshot = (await open_session(gdb, Dump(path))).snapshot
    assert (len(snapshot.devices), {sm.device for sm in snapshot.sms}) == (8, {truth["device"]})
    assert faulted(snapshot) == {(truth["device"], truth["sm"]): 1 << truth["warp_in_block"]}


async def test_exited_lanes_short_blocks_and_a_second_fault(gdb, open_session):
    session = await open_session(gdb, Dump(dump("ragged")[0]))
    assert faulted(session.snapshot) == {(0, 1): 1 << 1, (0, 3): 1 << 5}
    assert states(session.snapshot.warps[7]) == {LaneState.WAITING: 16, LaneState.UNUSED: 16}
    assert (await session.focus.to_hardware(sm=3, warp=5)).lane == 4
    warp = (await session.settled()).warp
    assert (states(warp), warp.lanes[0].thread) == ({LaneState.EXITED: 4, LaneState.FAULTED: 28}, Dim3(160))
    with pytest.raises(CommandError, match="lane 0"):  # cuda-gdb would go to another warp's
        await session.focus.to_hardware(lane=0)
    assert set(await session.values.in_lanes("index")) == set(range(4, 32))
    assert (await session.focus.to_fault()).sm == 1


async def test_optimised_code_has_the_fault_and_the_frame_on_different_lines(gdb, open_session):
    path, truth = dump("optimised")
    snapshot = (await open_session(gdb, Dump(path))).snapshot
    assert (snapshot.place.line, snapshot.frame.line) == (truth["line"], truth["halt_line"])
    assert "halted at inlined.cu:15" in " ".join(worded(snapshot.findings[0]).evidence)


async def test_without_lines_there_is_sass(gdb, open_session):
    snapshot = (await open_session(gdb, Dump(dump("no-lines")[0]))).snapshot
    assert next(one.text for one in snapshot.instructions if one.place.pc == snapshot.place.pc).startswith("LDG")
    assert "-lineinfo" in worded(snapshot.findings[0]).fix


async def test_an_assert_is_a_fault_though_cuda_gdb_gives_it_no_name(gdb, open_session):
    assert str((await open_session(gdb, Dump(dump("assert")[0]))).snapshot.stop) == "Warp Assert at gather.cu:3"


async def test_a_hang_is_no_fault(gdb, open_session):
    snapshot = (await open_session(gdb, Dump(dump("hang")[0]))).snapshot
    assert (snapshot.fault, states(snapshot.warp)) == (None, {LaneState.WAITING: 16, LaneState.ACTIVE: 16})


async def test_with_a_host_core_in_a_folder_with_spaces(gdb, open_session, tmp_path):
    program, folder = cuda_program("gather"), tmp_path / "my dumps"
    toolchain.run(
        gdb, "-nx", "-batch", "-ex", "break gather.cu:27", "-ex", "run 2", "-ex", f"gcore {tmp_path}/host", program
    )
    folder.mkdir()
    target = Dump(str(shutil.copy(dump("fault")[0], folder)), str(shutil.copy(tmp_path / "host", folder)), program)
    session = await open_session(gdb, target)
    on_device = await session.values.evaluate("index")
    assert session.snapshot.frame.function == "fetch"
    await session.focus.to_host()
    assert ((await session.settled()).frame.function, await session.values.evaluate("n")) == ("main", "512")
    await session.focus.to_hardware()
    assert await session.values.evaluate("index") == on_device


async def test_the_offsets_that_an_old_cuda_gdb_gives_for_pcs_become_addresses(open_session, tmp_path):
    for scenario in ("ragged", "hang"):
        path, image = dump(scenario)[0], bytearray(Path(dump(scenario)[0]).read_bytes())
        for cubin in re.finditer(rb"\x7fELF\x02\x01\x01\x41\x08", image):  # 12.2 knows only the older header
            image[cubin.start() + 7 : cubin.start() + 9] = b"\x33\x07"
            struct.pack_into("<I", image, cubin.start() + 48, 0x500550)
        (tmp_path / scenario).write_bytes(image)
        old = await open_session(release("12.2"), Dump(str(tmp_path / scenario)))
        ours = await open_session(None, Dump(path), own_reader=True)
        assert (await old.diagnose()).groups == (await ours.diagnose()).groups
        assert old.snapshot.warps == ours.snapshot.warps


async def test_the_lane_does_not_depend_on_how_cuda_gdbs_own_disassembler_spells(newest_gdb, open_session, monkeypatch):
    """The code comes from the cubin. So the answer stands even if cuda-gdb cannot disassemble at all."""

    async def refuse(mi, pc):
        raise CommandError("cuobjdump plaintext disassembly failed")

    monkeypatch.setattr(code, "disassemble", refuse)
    path, truth = dump("fault")
    (fault,) = (await (await open_session(newest_gdb, Dump(path))).diagnose()).findings
    assert fault.lanes == (truth["outlier_lane"],)


async def test_without_our_disassembler_cuda_gdbs_is_asked(newest_gdb, open_session, monkeypatch):
    monkeypatch.setattr(disassembly, "DISASSEMBLER", disassembly.Disassembler())
    monkeypatch.setattr(disassembly.shutil, "which", lambda name, path=None: name if name == "nvcc" else None)
    path, truth = dump("fault")
    (fault,) = (await (await open_session(newest_gdb, Dump(path))).diagnose()).findings
    assert fault.lanes == (truth["outlier_lane"],)


async def test_memory_that_a_dump_lacks_is_explained(gdb, open_session, tmp_path):
    zoo.crash(zoo.BUGS["bad_index"], zoo.Variation()).dump.write(tmp_path / "gpu.core")
    session = await open_session(gdb, Dump(str(tmp_path / "gpu.core")), own_reader=True)
    with pytest.raises(CommandError, match="catch --memory"):
        await session.values.evaluate("*(@global int *)0x7f3900000000")


async def test_a_dump_that_is_overwritten_gives_a_message(open_session, tmp_path):
    path = shutil.copy(dump("fault")[0], tmp_path)
    session = await open_session(None, Dump(path), own_reader=True)
    Path(path).write_bytes(b"another")
    with pytest.raises(CommandError, match="overwritten"):
        await session.focus.to_hardware(sm=0)


async def test_a_dump_cannot_show_a_file_that_is_no_source(open_session):
    session = await open_session(None, Dump(dump("fault")[0]), own_reader=True)
    shown = await session.source("/etc/passwd")
    assert not shown.lines and "not a source file" in shown.problem
