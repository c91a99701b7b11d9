"""Commands that set cuda-gdb up, give it a target and make that run."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections.abc import Mapping, Sequence
from enum import Enum

from cudaview.errors import CommandError
from cudaview.mi import replies
from cudaview.mi.controller import Controller, Reply
from cudaview.mi.syntax import console
from cudaview.model.stops import Stop
from cudaview.model.target import Program

ARGUMENTS = ("-q", "-nx", "--interpreter=mi3")

# A version that lacks one of these answers with an error, which does no harm.
_SETTINGS = (
    "-gdb-set mi-async on",
    "-gdb-set breakpoint pending on",
    "-gdb-set debuginfod enabled off",
    "-gdb-set cuda printf_flushing on",
    # Otherwise an internal error ends cuda-gdb, with no reply.
    console("maint set internal-error quit no"),
    console("maint set internal-error corefile no"),
    console("maint set internal-error backtrace off"),
)


class Motion(Enum):
    RUN = "-exec-run"
    CONTINUE = "-exec-continue"
    NEXT = "-exec-next"
    STEP = "-exec-step"
    INSTRUCTION = "-exec-step-instruction"
    FINISH = "-exec-finish"
    UNTIL = "advance"  # unlike `until`, it also stops in a function that this one calls


def configure(mi: Controller, source_map: Sequence[tuple[str, str]]) -> None:
    for command in _SETTINGS:
        mi.send(command)
    for built_in, now_in in source_map:
        mi.send(console(f"set substitute-path {_word(built_in)} {_word(now_in)}"))


def _word(text: str) -> str:
    """One argument of a console command that splits its line as a shell would."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


async def load_program(mi: Controller, path: str) -> None:
    await mi.call(console(f"file {_word(path)}"), aloud=True)


async def prepare_launch(
    mi: Controller, program: Program, env: Mapping[str, str | None], terminal: str, redirection: str
) -> None:
    """Tells cuda-gdb how to start the program.

    `env` has the program's own variables too, and None unsets one. `redirection` is in the shell's words.
    """
    commands = [f"set args {shlex.join(program.args)}"]
    if program.held:  # once one rank has ended, Open MPI sends this to the rest
        commands.append("handle SIGCONT nostop noprint pass")
    else:
        commands.append(f"set inferior-tty {terminal or '/dev/null'}")
    if program.cwd:
        commands.append(f"set cwd {program.cwd}")
    if program.stdin:
        redirection += f" <{shlex.quote(program.stdin)}"
    exports = ""
    for name, value in env.items():
        if value is None:
            commands.append(f"unset environment {name}")
        elif value == value.strip():
            commands.append(f"set environment {name}={value}")
        else:  # cuda-gdb would drop the spaces at its ends
            exports += f"export {shlex.quote(f'{name}={value}')}; "
    if exports or redirection:
        script = f'{exports}exec "$0" "$@" {redirection}'
        shell = program.held.shell if program.held else "/bin/sh"
        commands.append(f"set exec-wrapper {shlex.join([shell, '-c', script])}")
    await asyncio.gather(*(mi.call(console(command)) for command in commands))


async def open_dump(mi: Controller, path: str, host_core: str = "") -> Stop:
    """Opens a dump. Paths go bare, since quotes would become part of the name."""
    if "\n" in path + host_core or (host_core and re.search(r"\s", path + host_core)):
        raise CommandError("cuda-gdb cannot open a dump by this name. Make a link to it: ln -s DUMP gpu.core")
    target = f"core {host_core} {path}" if host_core else f"cudacore {path}"
    return replies.stop(await mi.call(f"-target-select {target}", aloud=True), mi.process)


async def attach(mi: Controller, pid: int, version: tuple[int, ...]) -> str:
    """What cuda-gdb complained of. 13.2 never answers an attach, so the answer to the next command marks its end."""
    if (12, 0) <= version < (13, 0):
        # 12.9 can crash on a stale token as the driver resumes the program, unless a block keeps the command open.
        attached = mi.send(console("if 1"), aloud=True, body=[f"attach {pid}", "end"])
    else:  # 13.2 crashes on that block
        attached = mi.send(f"-target-attach {pid}", aloud=True)
    probe = await mi.send("-list-features", aloud=True)
    return ((await attached).checked().log + probe.log).strip()


async def has_stopped(mi: Controller) -> bool:
    """Asks, and interrupts a program that has not."""
    if "is running" not in (await mi.send("-stack-info-depth 1")).error:
        return True
    await mi.send("-exec-interrupt")
    return False


async def detach(mi: Controller) -> bool:
    """Says whether it went well. It also tells cuda-gdb to end."""
    detached = await mi.send("-target-detach")
    mi.send("-gdb-exit")
    return not detached.error


def keep_device_stopped(mi: Controller) -> None:
    """A detach calls into the driver. If that call resumes a GPU that has faulted, cuda-gdb kills the process."""
    mi.send("-gdb-set cuda device_resume_on_cpu_dynamic_function_call off")


async def read_devices_again(mi: Controller) -> None:
    """Has cuda-gdb resume and suspend the GPUs, by a call that does nothing. The host's threads stay where they are."""
    await mi.send(console("call (void) getpid()"))


def keep_modules(mi: Controller, version: tuple[int, ...], on: bool) -> None:
    """Has cuda-gdb keep each module in a file, as it did up to 13.2. Left on, it leaves those files behind."""
    if version > (13, 2):
        mi.send(console(f"maint set cuda preserve_tmp_data {'on' if on else 'off'}"))


async def save_dump(mi: Controller, path: str, with_memory: bool) -> str:
    """What cuda-gdb warned of. It reports success either way, so the caller must look for the file."""
    flags = "skip_nonrelocated_elf_images" if with_memory else "skip_nonrelocated_elf_images,skip_global_memory"
    command = f"generate-core-file --no-cpu --cuda-flags {flags} --cuda-core-file {_word(path)}"
    return (await mi.send(console(command), aloud=True)).checked().log.strip()


async def resume(mi: Controller, motion: Motion, location: str = "") -> None:
    if line := re.fullmatch(r"(.+):(\d+)", location):
        # A location has quotes but no escapes. cuda-gdb matches the tail of a path, so a folder can be left out.
        path = re.sub(r'.*"[^/]*/', "", line[1])
        location = f"-source '{path}' -line {line[2]}" if '"' in path else f'-source "{path}" -line {line[2]}'
    await mi.call(console(f"{motion.value} {location}") if motion is Motion.UNTIL else motion.value, aloud=True)


async def interrupt(mi: Controller) -> None:
    await mi.call("-exec-interrupt", aloud=True)


async def execute(mi: Controller, command: str, body: Sequence[str] = ()) -> Reply:
    return (await mi.send(console(command), aloud=True, body=body)).checked()
