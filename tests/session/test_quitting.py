"""Quitting waits for nothing that is stuck."""

import asyncio
import os
import signal
from pathlib import Path

from cudaview.binary import disassembly
from cudaview.binary.elf import Elf
from cudaview.dump.gpu import GpuDump
from cudaview.dump.sections import Sections
from cudaview.machine.debugger import Debugger
from cudaview.machine.link import Link
from cudaview.machine.local import LocalMachine
from cudaview.machine.remote import RemoteMachine
from cudaview.model.target import Dump, Program
from cudaview.session.session import Session, View
from tests.conftest import dump, host_program


async def test_a_disassembler_that_never_ends_is_killed(tmp_path, monkeypatch):
    os.mkfifo(started := tmp_path / "started")
    (tmp_path / "nvdisasm").write_text(f"#!/bin/sh\necho $$ >{started}\nexec sleep 1000\n")
    (tmp_path / "nvdisasm").chmod(0o755)
    path, machine = dump("fault")[0], LocalMachine()
    monkeypatch.setattr(disassembly, "bundled_tools", lambda: [str(tmp_path)])
    monkeypatch.setattr(disassembly, "DISASSEMBLER", disassembler := disassembly.Disassembler())
    session = Session(machine, None, Dump(path), dump=GpuDump(Sections(Elf(machine.open(path)))))
    await session.show(View)
    await session.start()
    pid = int(await asyncio.to_thread(started.read_text))
    assert (await session.answered()).fault.place.line == 3
    await session.close()
    # Python waits for both of these before it exits.
    await asyncio.get_running_loop().shutdown_default_executor()
    disassembler._workers.shutdown()
    assert not Path(f"/proc/{pid}").exists()


async def test_a_far_cuda_gdb_that_is_frozen_is_killed(newest_gdb, server):
    server()
    machine = RemoteMachine(Link("far"))
    session = Session(machine, Debugger((newest_gdb,)), Program(host_program("talker.c")))
    await session.start()
    await session.loaded()
    pid = int(machine.text(f"{machine.scratch()}/debugger"))
    os.kill(pid, signal.SIGSTOP)
    await session.close()
    assert not Path(f"/proc/{pid}").exists()
    machine.close()
