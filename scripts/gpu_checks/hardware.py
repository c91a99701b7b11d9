"""Questions about real GPUs that no manual answers. Each probe gives what it saw, and fails only if it saw nothing."""

from __future__ import annotations

import asyncio
import contextlib
import re
import struct
import time
from collections import Counter
from pathlib import Path

from cudaview.binary.sass.cfg import Cfg
from cudaview.dump.layout import Kind
from cudaview.dump.state import DumpState
from cudaview.guard import trial
from cudaview.guard.targets import running
from cudaview.machine.debugger import Debugger
from cudaview.machine.local import LocalMachine
from cudaview.model.gpu import WarpSeat
from cudaview.model.program import SASS_BYTES
from cudaview.model.state import Read, Unknown
from cudaview.model.target import Program
from cudaview.session.session import Motion
from cudaview.text import ranges
from scripts.gpu_checks.archive import open_dump
from scripts.gpu_checks.bench import SETTLING, Bench, Stage, check, expect, write_to_pipe

MARK = 0x5EEDC0DE  # the last argument of each kernel in probes.cu
PIPE_PATIENCE = 5  # seconds for a dump to begin
STEPS = 5
MOST_STOPS = 40


class Probed:
    """The dump of a kernel of probes.cu, read with as little judgement as possible."""

    def __init__(self, path: Path) -> None:
        self.dump = open_dump(path)
        self.state = DumpState(self.dump)
        if not self.dump.seats:
            raise AssertionError(f"the dump holds no warp; its exceptions are {self.dump.traps}")
        self.entry = int(self.dump.grids["entry"][0])

    def warp(self, position: int = 0) -> WarpSeat:
        """A warp of the first block, by its position there."""
        return next(warp.seat for warp in self.state.warps(list(self.dump.seats)) if warp.thread.x // 32 == position)

    def of_warp(self, field: str, position: int = 0) -> int:
        return int(self.dump.warp_table[field][self.dump.seats[self.warp(position)]])

    def of_lanes(self, field: str) -> dict[int, int]:
        rows = self.dump.lanes_of(self.dump.seats[self.warp()])
        return {lane: int(self.dump.lanes[field][row]) for lane, row in rows.items()}

    def cfg(self) -> Cfg:
        listing = self.state.listings([self.entry])[self.entry]
        if isinstance(listing, Unknown):
            raise AssertionError(f"the kernel's code is not known: {listing}")
        return Cfg(listing)

    def pc_of(self, opcode: str) -> int:
        cfg = self.cfg()
        return next(pc for pc in cfg.text if cfg[pc].opcode == opcode)

    def distances(self, opcode: str) -> dict[str, str]:
        """The lanes of the first warp, by how many instructions they are past the first with some opcode."""
        origin = self.pc_of(opcode)
        return grouped({lane: (pc - origin) // SASS_BYTES for lane, pc in self.of_lanes("pc").items()})

    def shared(self) -> bytes:
        size = max(self.dump.sections.sizes[self.dump.sections.of(Kind.SHARED)].tolist(), default=0)
        (data,) = self.state.memory([Read(self.warp().lane(0), "shared", 0, size)])
        return b"" if isinstance(data, Unknown) else data


def grouped(of_lanes: dict[int, object]) -> dict[str, str]:
    values = dict.fromkeys(of_lanes.values())
    return {str(value): ranges(lane for lane in of_lanes if of_lanes[lane] == value) for value in values}


@check(Stage.HANGS)
async def pc_at_a_barrier_in_a_dump(bench: Bench) -> dict:
    probed = Probed(await bench.snapshot(bench.probe("barrier")))
    return {
        "lanes by instructions past BAR": probed.distances("BAR"),
        "barrier scope": probed.of_warp("barrier"),
        "broken, by warp": [probed.of_warp("is_broken", position) for position in (0, 1)],
    }


@check(Stage.HANGS)
async def pc_at_a_barrier_in_cuda_gdb(bench: Bench) -> dict:
    program, *arguments = bench.probe("barrier")
    session = await bench.open(Program(program, arguments))
    await session.breakpoints.add("barrier")
    await session.move(Motion.RUN)
    await session.resume(Motion.CONTINUE)
    await asyncio.sleep(SETTLING)
    await session.interrupt()
    await session.next_stop()
    census = (await session.diagnose()).census
    waiting = next(cohort for cohort in census.cohorts if cohort.base == 0)
    barrier = next(at.place.pc for at in census.functions[waiting.pc] if at.text.startswith("BAR"))
    return {"instructions past BAR": (waiting.pc - barrier) // SASS_BYTES}


@check(Stage.PROBES)
async def arguments_without_global_memory(bench: Bench) -> dict:
    answers = {}
    for flags in ((), ("skip_constbank_memory",)):
        probed = Probed(await bench.crash(bench.probe("elected"), *flags))
        arguments, sections = probed.state.arguments(0), probed.dump.sections
        answers[" and ".join(["skip_global_memory", *flags])] = {
            "they survive": not isinstance(arguments, Unknown) and arguments[-1].data == struct.pack("<I", MARK),
            "sections": {kind.name: len(sections.filled(kind)) for kind in (Kind.PARAMETERS, Kind.GLOBAL)},
        }
    return answers


@check(Stage.PROBES)
async def result_of_a_faulted_load(bench: Bench) -> dict:
    probed = Probed(await bench.crash(bench.probe("load")))
    result = re.search(r"R\d+", probed.cfg().text[probed.pc_of("LDG")])[0]
    lanes = [probed.warp().lane(lane) for lane in probed.of_lanes("pc")]
    values = {seat.lane: hex(held[result]) for seat, held in probed.state.registers(lanes, [result]).items()}
    return {
        f"lanes by result, which was {MARK:#x}; lane 5 faulted": grouped(values),
        "lanes by instructions past LDG": probed.distances("LDG"),
    }


@check(Stage.PROBES)
async def lanes_after_one_has_faulted(bench: Bench) -> dict:
    probed = Probed(await bench.crash(bench.probe("elected")))
    return {
        "active; lane 7 faulted": hex(probed.of_warp("active")),
        "lanes by exception": grouped(probed.of_lanes("exception")),
        "lanes by instructions past STG": probed.distances("STG"),
    }


@check(Stage.PROBES)
async def lanes_after_an_assert(bench: Bench) -> dict:
    probed = Probed(await bench.crash(bench.probe("asserts")))
    pcs, call = probed.of_lanes("pc"), probed.pc_of("CALL")
    (returns,) = probed.state.returns([probed.warp().lane(5)])
    return {
        "lanes by exception; lane 5 failed": grouped(probed.of_lanes("exception")),
        "lanes by function": grouped(
            {lane: probed.dump.code.function(pc) or "in no module" for lane, pc in pcs.items()}
        ),
        "lanes by instructions past CALL": probed.distances("CALL"),
        "lane 5's returns, in instructions past CALL": [(pc - call) // SASS_BYTES for pc in returns],
        "lanes by depth of system calls": grouped(probed.of_lanes("syscall_depth")),
        **{field: hex(probed.of_warp(field)) for field in ("active", "in_syscall", "is_broken", "has_error_pc")},
    }


@check(Stage.PROBES)
async def lanes_after_a_trap(bench: Bench) -> dict:
    probed = Probed(await bench.crash(bench.probe("traps")))
    return {
        "lanes by exception; lane 5 trapped": grouped(probed.of_lanes("exception")),
        "exceptions of SMs": sorted(set(probed.dump.sections.table(Kind.SM)["exception"].tolist())),
        "lanes by instructions past BPT": probed.distances("BPT"),
        **{field: hex(probed.of_warp(field)) for field in ("active", "is_broken", "has_error_pc")},
    }


@check(Stage.PROBES)
async def warps_that_fault_at_once(bench: Bench) -> dict:
    dump = open_dump(await bench.crash(bench.probe("crowd")))
    return {
        "resident warps": len(dump.seats),
        "warps with an exception": len(dump.trap_of),
        "warps with an error PC": int(dump.warp_table["has_error_pc"].sum()),
        "SMs with an error PC": int(dump.sections.table(Kind.SM)["has_error_pc"].sum()),
        "SMs with an exception and no warp for it": sum(trap.warp is None for trap in dump.traps),
    }


@check(Stage.PROBES)
async def sections_of_neighbouring_arrays(bench: Bench) -> dict:
    probed = Probed(await bench.crash(bench.probe("elected"), memory=True))
    pointers = [int.from_bytes(argument.data, "little") for argument in probed.state.arguments(0)[:3]]
    buffers = probed.state.allocations()
    return {
        f"512 bytes at {pointer:#x}": [
            f"{at.size} bytes at {at.start:#x}" for at in buffers if at.start <= pointer < at.end
        ]
        for pointer in pointers
    }


@check(Stage.PROBES)
async def reserved_shared_memory(bench: Bench) -> dict:
    probed = Probed(await bench.crash(bench.probe("tile")))
    return {
        "the section's size, for an array of 1024 bytes": len(probed.shared()),
        "the size in the warp's row": probed.of_warp("shared_size"),
        "where the array starts": probed.shared().find(struct.pack("<2I", MARK, MARK + 1)),
    }


@check(Stage.HANGS)
async def word_of_an_mbarrier(bench: Bench) -> dict:
    shared = Probed(await bench.snapshot(bench.probe("mbarrier"))).shared()
    (word,) = struct.unpack_from("<Q", shared, shared.index(struct.pack("<Q", MARK)) + 8)
    return {"with 32 of 65 arrivals, and 4096 bytes expected": f"{word:#018x}"}


async def _has_begun(path: str) -> bool:
    deadline = time.monotonic() + PIPE_PATIENCE
    while not Path(path).exists() and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return Path(path).exists()


@check(Stage.HANGS)
async def bytes_that_trigger_a_dump(bench: Bench) -> dict:
    answers = {}
    for flags in ((), ("skip_abort",)):
        env, needed = bench.dump_settings(*flags), None
        process = await bench.start_hanging(*bench.probe("barrier"), **env)
        for size in (1, 2, 1 << 16):
            write_to_pipe(env["CUDA_COREDUMP_PIPE"], size)
            if await _has_begun(env["CUDA_COREDUMP_FILE"]):
                needed = size
                break
        answers["with skip_abort" if flags else "by default"] = {"bytes": needed, "exit status": await _ends(process)}
    return answers


@check(Stage.PROBES)
async def addresses_of_lazy_functions(bench: Bench) -> dict:
    answers = {}
    for mode in ("LAZY", "EAGER"):
        probed = Probed(await bench.crash(bench.probe("elected"), CUDA_MODULE_LOADING=mode))
        cubin = probed.dump.code.home(probed.entry).cubin
        answers[mode] = {
            "modules": len(probed.dump.sections.of(Kind.RELOCATED_CUBIN)),
            "the addresses of each symbol and its section": {
                each.name: f"{each.start:#x} {cubin.elf.section(each.section).address:#x}" for each in cubin.functions
            },
            "most functions at one address": max(Counter(each.start for each in cubin.functions).values()),
        }
    return answers


@check(Stage.HANGS)
async def warning_of_a_failed_call(bench: Bench) -> dict:
    commands = ("-ex", "show cuda api_failures", "-ex", "run")
    argv = (
        "sh",
        "-c",
        'exec "$@" 2>&1',
        "sh",
        bench.gdb,
        "-nx",
        "-batch",
        *commands,
        "--args",
        *bench.probe("failed-call"),
    )
    said = (await (await bench.start(*argv)).communicate())[0].decode(errors="replace")
    print(said)
    return {"cuda-gdb said": [line for line in said.splitlines() if re.search("(?i)api|exited", line)]}


@check(Stage.HANGS)
async def time_to_attach(bench: Bench) -> dict:
    process = await bench.start_hanging(bench.example("spin"))
    began = time.perf_counter()
    session = await bench.open(running(LocalMachine(), process.pid))
    snapshot = await session.until(lambda snapshot: snapshot.complete and snapshot.kernels)
    seconds = round(time.perf_counter() - began, 2)
    await session.close()
    await asyncio.sleep(SETTLING)
    return {"seconds": seconds, "stop": str(snapshot.stop), "the program lives on": process.returncode is None}


@check(Stage.HANGS)
async def time_to_step(bench: Bench) -> dict:
    session, seconds = await bench.launch("saxpy", "saxpy.cu:11"), []
    for _ in range(STEPS):
        began = time.perf_counter()
        stop = await session.move(Motion.STEP)
        seconds.append(round(time.perf_counter() - began, 3))
        if not stop.focus:
            break
    return {"seconds for each step": seconds}


async def _ends(process: asyncio.subprocess.Process) -> int | None:
    """Gives its exit status, or None if it lives on."""
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(process.wait(), PIPE_PATIENCE)
    return process.returncode


@check(Stage.HANGS)
async def error_after_a_dump_with_skip_abort(bench: Bench) -> dict:
    """The program's status is 1 if its synchronisation failed, and 0 if the fault was hidden from it."""
    faults, hangs = bench.dump_settings("skip_abort"), bench.dump_settings("skip_abort")
    faulted = await bench.start(*bench.probe("elected"), **faults)
    await faulted.communicate()
    hung = await bench.start_hanging(*bench.probe("barrier"), **hangs)
    write_to_pipe(hangs["CUDA_COREDUMP_PIPE"], 1 << 16)
    return {
        "after a fault": {"dumped": await _has_begun(faults["CUDA_COREDUMP_FILE"]), "exit status": faulted.returncode},
        "after a trigger": {"dumped": await _has_begun(hangs["CUDA_COREDUMP_FILE"]), "exit status": await _ends(hung)},
    }


@check(Stage.HANGS)
async def dumps_after_a_detach(bench: Bench) -> dict:
    env = bench.dump_settings()
    process = await bench.start_hanging(*bench.probe("barrier"), **env)
    await (await bench.open(running(LocalMachine(), process.pid))).close()
    try:
        write_to_pipe(env["CUDA_COREDUMP_PIPE"], 1 << 16)
    except OSError as error:
        return {"the pipe": error.strerror}
    return {"a trigger gives a dump": await _has_begun(env["CUDA_COREDUMP_FILE"]), "exit status": process.returncode}


@check(Stage.HANGS)
async def warps_at_one_breakpoint(bench: Bench) -> dict:
    """Each warp of the launch comes to the line once. Those that are counted at no stop have passed it unseen."""
    session, stops = await bench.open(Program(bench.example("saxpy"))), []
    await session.breakpoints.add("saxpy.cu:11")
    stop = await session.move(Motion.RUN)
    (kernel,) = (await session.settled()).kernels
    while stop.focus and len(stops) < MOST_STOPS:
        hits = await session.breakpoints.hits(lambda _: True)
        await session.breakpoints.deal_with(hits)
        stops.append(len(hits))
        stop = await session.move(Motion.CONTINUE)
    launched = kernel.grid.volume * -(-kernel.block.volume // 32)
    return {"warps launched": launched, "new warps at each stop": stops, "it ran to its end": stop.ended}


@check(Stage.HANGS)
async def trial_before_an_attach(bench: Bench) -> dict:
    process, machine = await bench.start_hanging(bench.example("spin")), LocalMachine()
    began = time.perf_counter()
    refusals = list(trial.findings(machine, process.pid, machine.environ, Debugger((bench.gdb,))))
    expect([str(finding.claims) for finding in refusals], [])
    return {"seconds": round(time.perf_counter() - began, 2)}


@check(Stage.HANGS)
async def end_of_an_attached_debugger(bench: Bench) -> dict:
    process = await bench.start_hanging(bench.example("spin"))
    commands = ("-ex", f"attach {process.pid}", "-ex", "shell kill -s KILL $PPID")
    await (await bench.start(bench.gdb, "-nx", "-batch", *commands)).wait()
    status = await _ends(process)
    again = await bench.findings("snap", "--attach", "--gdb", bench.gdb, process.pid) if status is None else []
    return {"the program's exit status": status, "a second attach finds": [finding["id"] for finding in again]}
