"""Frames, host threads, lines and instructions. None passes --thread or --frame, which would run it on the host."""

from __future__ import annotations

import asyncio
import glob
import re

from cudaview.mi import replies
from cudaview.mi.controller import Controller
from cudaview.mi.syntax import Payload, console, quote
from cudaview.model.program import SASS_BYTES, HostThread, ListedInstruction, Place

DEEPEST_STACK = 256


async def banner(mi: Controller) -> str:
    return (await mi.send("-gdb-version")).checked().console


async def frames(mi: Controller) -> tuple[Place, ...]:
    stack = (await mi.call(f"-stack-list-frames 0 {DEEPEST_STACK - 1}"))["stack"]
    return tuple(map(replies.place, stack))


async def selected_frame(mi: Controller) -> int:
    mi.frame_level = int((await mi.send("-stack-info-frame")).payload.get("frame", {}).get("level", 0))
    return mi.frame_level


async def select_frame(mi: Controller, level: int) -> int:
    """The level that was selected: cuda-gdb takes one past the end to mean the outermost."""
    return (await asyncio.gather(mi.call(f"-stack-select-frame {level}"), selected_frame(mi)))[1]


async def select_thread(mi: Controller, thread: int) -> None:
    await asyncio.gather(mi.call(f"-thread-select {thread}"), select_frame(mi, 0))


async def current_thread(mi: Controller) -> int | None:
    return replies.number((await mi.send("-thread-list-ids")).payload.get("current-thread-id"))


async def threads(mi: Controller) -> tuple[HostThread, ...]:
    listed = (await mi.call("-thread-info"))["threads"]
    return tuple(
        HostThread(int(thread["id"]), thread.get("name") or thread["target-id"], replies.place(thread.get("frame", {})))
        for thread in listed
        if thread["target-id"] != "<main task>"  # a GPU dump's stand-in for a host
    )


async def kernels_id_of(mi: Controller, thread: int) -> int | None:
    listed = (await mi.call(f"-thread-info {thread}"))["threads"]
    named = re.search(r"(?:LWP|process) (\d+)", listed[0]["target-id"]) if listed else None
    return int(named[1]) if named else None


async def locate(mi: Controller, location: str) -> Place:
    """Finds a location's file and line. -cuda-info-line is missing before 12.9, and gives no full path."""
    text = await mi.text(f"with filename-display absolute -- with print asm-demangle on -- info line {location}")
    line = re.match(r'Line (\d+) of "(.*)"', text)
    symbol = re.search(
        r"address (0x[0-9a-f]+)(?: <(.+?)(?:\+\d+)?>(?: and ends| but contains|\.?$))?", text, re.MULTILINE
    )
    return Place(
        pc=replies.number(location[1:] if location.startswith("*") else symbol[1] if symbol else None),
        function=symbol[2] or "" if symbol else "",
        file=line[2] if line else "",
        line=int(line[1]) if line else None,
    )


async def module_file(mi: Controller, pc: int) -> str:
    """Gives a glob pattern for the file in which cuda-gdb keeps the relocated cubin that holds a PC, if it has one."""
    said = (await mi.send(console(f"info symbol {pc:#x}"))).console.strip()
    if in_memory := re.search(r" of <cuda-cubin:0x([0-9a-f]+):0x([0-9a-f]+)>$", said):
        # The newest names a module so unless it is told to keep files, and writes one when it needs one itself.
        folder = (await mi.send(console('shell echo "${TMPDIR:-/tmp}/cuda-dbg/$PPID"'))).console.strip()
        return folder and f"{glob.escape(folder)}/session*/elf.{in_memory[1]}*.{in_memory[2]}.o*"
    found = re.search(r" in section \S+ of (/.*)$", said)
    return glob.escape(found[1]) if found else ""


async def error_pc(mi: Controller) -> int | None:
    return replies.number((await mi.send("-data-evaluate-expression $errorpc")).payload.get("value")) or None


async def opcode(mi: Controller, pc: int) -> str:
    """The text of one device instruction. cuda-gdb can read it only while the focus is on the device."""
    found = (await mi.call(f"-data-disassemble -s {pc:#x} -e {pc + SASS_BYTES:#x} -- 0"))["asm_insns"]
    return _tidy(found[0]["inst"]) if found else ""


async def disassemble(mi: Controller, pc: int) -> tuple[ListedInstruction, ...]:
    """The function that holds `pc`, in address order."""
    reply = await mi.send(f"-data-disassemble -a {pc:#x} -- 4")
    if "No function contains" in reply.error:
        reply = await mi.send(f"-data-disassemble -s {pc:#x} -e {pc + 256:#x} -- 4")
    return tuple(
        ListedInstruction(_instruction_place(line, row), _tidy(row.get("inst", "")))
        for line in reply.checked().payload["asm_insns"]
        for row in line.get("line_asm_insn", [line])
    )


def _tidy(instruction: str) -> str:
    """Versions differ in their spacing."""
    return re.sub(r",\s*", ", ", instruction.strip())


def _instruction_place(line: Payload, row: Payload) -> Place:
    return replies.place(line | {"addr": row["address"], "func": row.get("func-name", "")})


async def source_files(mi: Controller) -> list[str]:
    files = (await mi.call("-file-list-exec-source-files"))["files"]
    return sorted({entry.get("fullname") or entry["file"] for entry in files})


async def complete(mi: Controller, text: str) -> list[str]:
    return list((await mi.send(f"-complete {quote(text)}")).payload.get("matches", []))
