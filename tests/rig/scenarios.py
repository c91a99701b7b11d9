"""Named GPU states. `python -m tests.rig.scenarios NAME OUT [SEED]` writes one as a dump and prints its truth."""

from __future__ import annotations

import json
import math
import random
import struct
import sys
from pathlib import Path

from tests.rig import libraries
from tests.rig.cubin import CODE_BASE, Cubin
from tests.rig.dumpfile import ROW_SIZES, Block, Dump, Grid, Lane, Warp, extent
from tests.rig.interpreter.capture import captured
from tests.rig.interpreter.machine import Machine
from tests.rig.toolchain import DEMOS, KERNELS

TABLE, INDICES, OUT = 0x7F39_0000_0000, 0x7F39_0100_0000, 0x7F39_0200_0000


def fault(seed: int, blocks: int = 4, source: Path = DEMOS / "gather.cu", **options) -> tuple[Dump, dict]:
    """One warp of `gather` reads far outside `table`; every other warp waits at the barrier."""
    rng, cubin = random.Random(seed), Cubin.compile(source)
    load, back = cubin.pc("fetch", r"LD\.E"), cubin.pc("gather", "CALL", skip=1)
    barrier = cubin.pc("gather", r"BAR\.SYNC")
    bad_block, bad_warp, bad_lane = rng.randrange(blocks), rng.randrange(8), rng.randrange(32)
    n, sms, device = blocks * 256, options.get("gpu", (0, 0, 0, 108))[3], options.get("devices", 1) // 2
    indices = [(7 * i) % 1024 for i in range(n)]
    indices[bad_block * 256 + bad_warp * 32 + bad_lane] = bad = rng.randrange(1 << 29, 1 << 30)
    resident = []
    for b in range(blocks):
        warps = {}
        for w in range(8):
            faulted, lanes = (b, w) == (bad_block, bad_warp), {}
            for ln in range(32):
                i = b * 256 + w * 32 + ln
                regs, address = {18: i, 19: indices[i]}, TABLE + 4 * indices[i]
                if faulted:
                    regs |= {
                        0: indices[i],
                        3: TABLE,
                        6: TABLE >> 32,
                        4: address,
                        5: address >> 32,
                        20: back,
                        21: back >> 32,
                    }
                    lanes[ln] = Lane(load + 16, regs, (back,), exception=14)
                else:
                    lanes[ln] = Lane(barrier, regs, state=7)
            warps[w] = Warp(lanes, error_pc=load) if faulted else Warp(lanes, barrier=3)
        resident.append(Block(b % sms, b, warps, struct.pack("<256f", *range(256)), device))
    memory = {
        TABLE: struct.pack("<1024f", *(i / 2 for i in range(1024))),
        INDICES: struct.pack(f"<{n}i", *indices),
        OUT: bytes(4 * n),
    }
    dump = Dump(cubin, "gather", blocks, 256, resident, struct.pack("<3Qi", TABLE, INDICES, OUT, n), memory, **options)
    return dump, {
        "kernel": "gather",
        "function": "fetch",
        "line": 3,
        "exception": 14,
        "device": device,
        "sm": bad_block % sms,
        "block": bad_block,
        "warp_in_block": bad_warp,
        "outlier_lane": bad_lane,
        "outlier_thread": bad_warp * 32 + bad_lane,
        "index": bad,
        "address": hex(TABLE + 4 * bad),
        "error_pc": hex(load),
        "threads": n,
    }


def hang(seed: int, blocks: int = 2, source: Path = DEMOS / "reduce.cu", **options) -> tuple[Dump, dict]:
    """Even lanes of `reduce` wait at the barrier on line 7 while odd lanes spin on line 10."""
    cubin = Cubin.compile(source)
    wait, spin = cubin.pc("reduce", "WARPSYNC|BAR", line=7), cubin.pc("reduce", r"LD\.E", line=10)
    resident = [
        Block(
            b,
            b,
            {
                w: Warp({ln: Lane(spin) if ln % 2 else Lane(wait, state=7) for ln in range(32)}, active=0xAAAAAAAA)
                for w in range(8)
            },
            bytes(1024),
        )
        for b in range(blocks)
    ]
    dump = Dump(
        cubin,
        "reduce",
        blocks,
        256,
        resident,
        struct.pack("<3Q", TABLE, OUT, INDICES),
        {TABLE: bytes(4096), INDICES: bytes(4), OUT: bytes(4096)},
        **options,
    )
    return dump, {
        "kernel": "reduce",
        "waiting": blocks * 128,
        "waiting_line": 7,
        "spinning": blocks * 128,
        "spinning_line": 10,
    }


def exited(seed: int, **options) -> tuple[Dump, dict]:
    """As `fault`, but the faulting warp has exited: only its SM remembers the exception."""
    dump, truth = fault(seed, **options)
    warp = dump.blocks[truth["block"]].warps[truth["warp_in_block"]]
    warp.lanes, warp.exception = {}, 14
    return dump, {key: truth[key] for key in ("kernel", "function", "line", "exception", "device", "sm", "error_pc")}


def optimised(seed: int, flags: tuple[str, ...] = ("-O3", "-lineinfo"), **options) -> tuple[Dump, dict]:
    """The load on line 3 of `inlined.cu` faults, and the warp halts lines later, as it does in optimised code."""
    cubin = Cubin.compile(KERNELS / "inlined.cu", flags=flags)
    load = max(pc for pc, at in cubin.code.items() if at.text.startswith("LDG"))
    halt = cubin.pc("scale", "STG")
    warp = Warp({lane: Lane(halt, exception=14) for lane in range(32)}, error_pc=load)
    dump = Dump(cubin, "scale", 1, 32, [Block(0, 0, {0: warp})], struct.pack("<3Q", TABLE, INDICES, OUT), **options)
    return dump, {
        "kernel": "scale",
        "line": 3,
        "caller_line": 8,
        "halt_line": cubin.code[halt].line,
        "error_pc": hex(load),
    }


def with_exception(code: int, seed: int, **options) -> tuple[Dump, dict]:
    """As `fault`, with another CUDBGException_t."""
    dump, truth = fault(seed, **options)
    for lane in dump.blocks[truth["block"]].warps[truth["warp_in_block"]].lanes.values():
        lane.exception = code
    return dump, truth | {"exception": code}


def ragged(seed: int, **options) -> tuple[Dump, dict]:
    """As `fault`, but blocks have 240 threads, some lanes have exited, and a second warp has faulted."""
    dump, truth = fault(seed, **options)
    dump.block = 240
    for block in dump.blocks:
        block.warps[7].lanes = {n: lane for n, lane in block.warps[7].lanes.items() if n < 16}
    first = dump.blocks[truth["block"]].warps[truth["warp_in_block"]]
    dump.blocks[3].warps[5] = Warp({n: lane for n, lane in first.lanes.items() if n >= 4}, error_pc=first.error_pc)
    return dump, truth


def standing(cubin: Cubin, kernel: str, pcs: dict[int, list], threads: int = 64, **options) -> Dump:
    """One block. For each warp, each lane's PC or Lane, or None if it has exited. The first lane is active."""
    warps = {}
    for position, listed in pcs.items():
        lanes = {n: at if isinstance(at, Lane) else Lane(at) for n, at in enumerate(listed) if at}
        first = next(iter(lanes.values())).pc
        warps[position] = Warp(lanes, sum(1 << n for n, lane in lanes.items() if lane.pc == first))
    return Dump(cubin, kernel, 1, threads, [Block(0, 0, warps)], **options)


def anything(rng: random.Random) -> Dump:
    """Several devices, contexts, grids and modules, with ragged warps in scattered slots, in any order of sections."""
    grids = []
    for n, name in enumerate(rng.sample(["gather", "reduce", "ballot"], rng.randint(1, 3))):
        cubin = Cubin.compile(DEMOS / f"{name}.cu", base=CODE_BASE + (n << 24))
        sizes = (rng.choice([40, (3, 4, 5)]), rng.choice([96, 70, (8, 4, 3), (5, 5, 3)]))
        grids.append(Grid(cubin, name, *sizes, context=rng.randrange(2) * bool(n)))
    devices, blocks, slots, driver = rng.randint(1, 3), [], {}, rng.choice(list(ROW_SIZES))
    faulted = driver >= 555 and rng.random() < 0.4  # cuda-gdb 13.2 crashes on an older driver's dump with no fault
    for number, grid in enumerate(grids):
        entry, device = grid.cubin.entry(grid.kernel), rng.randrange(devices)
        pcs = [pc for pc, at in grid.cubin.code.items() if grid.cubin.functions[at.function] == entry and at.line][:-24]
        for index in rng.sample(range(40), rng.randint(1, 4)):
            sm, warps = rng.choice([0, 5, 63, 64, 107]), {}
            free = slots.setdefault((device, sm), rng.sample(range(64), 64))
            for position in range(3):
                exist = range(min(32, math.prod(extent(grid.block)) - 32 * position))
                alive, two = sorted(rng.sample(exist, rng.randint(1, len(exist)))), rng.sample(pcs, 2)
                lanes = {n: Lane(rng.choice(two)) for n in alive}
                first = lanes[rng.choice(alive)].pc
                warps[position] = warp = Warp(
                    lanes, sum(1 << n for n in alive if lanes[n].pc == first), slot=free.pop()
                )
                if not faulted:
                    faulted, warp.error_pc = True, first - 16
                    for lane in lanes.values():
                        lane.exception = 14
            blocks.append(Block(sm, index, warps, device=device, grid=number))
    first = grids[0]
    options = {"driver": driver, "compact": rng.random() < 0.5, "shuffle": rng}
    return Dump(
        first.cubin, first.kernel, first.grid, first.block, blocks, devices=devices, more_grids=grids[1:], **options
    )


def long_loop(stages: int) -> Dump:
    """A loop of about 14 instructions for each stage, at whose end thread 37 stores through a bad index."""
    stage = "  v = v * w[(i * {0} + t) & 1023] + {0}.f; u = u * v + w[(i + {0} * t) & 1023];\n"
    text = (
        'extern "C" __global__ void wide(float* w, const int* slot, float* out, int n) {\n'
        " int i = blockIdx.x * blockDim.x + threadIdx.x; float v = 1, u = 2;\n#pragma unroll 1\n"
        f" for (int t = 0; t < n; t++) {{\n{''.join(map(stage.format, range(3, stages + 3)))}"
        "  out[slot[i] * 64 + t] = v + u;\n }\n}\n"
    )
    source = libraries.kept("wide.cu", [text], lambda out: out.write_text(text))
    cubin, gpu, starts = (
        Cubin(libraries.nvcc_file(source, "sm_90").read_bytes()),
        Machine(1),
        [n << 40 for n in (1, 2, 3)],
    )
    slots = struct.pack("<64i", *(9_000_000 if thread == 37 else thread for thread in range(64)))
    gpu.memory |= dict(zip(starts, map(bytearray, (4096, slots, 64 * 256)), strict=True))
    gpu.launch(cubin, cubin.entry("wide"), 1, 64, struct.pack("<3Qi", *starts, 2))
    gpu.run()
    return captured(gpu, ("skip_global_memory",))


SCENARIOS = {
    "optimised": optimised,
    "no-lines": lambda seed, **o: optimised(seed, flags=("-O3",), **o),
    "assert": lambda seed, **o: with_exception(12, seed, **o),
    "mmu-fault": lambda seed, **o: with_exception(30, seed, **o),
    "ragged": ragged,
    "fault": fault,
    "fault-8gpu": lambda seed, **o: fault(seed, blocks=108, devices=8, driver=550, **o),
    "fault-tenth": lambda seed, **o: fault(seed, blocks=86, **o),
    "fault-full": lambda seed, **o: fault(seed, blocks=864, **o),
    "fault-exited": exited,
    "hang": lambda seed, **o: hang(seed, driver=590, **o),
}

if __name__ == "__main__":
    dump, truth = SCENARIOS[sys.argv[1]](int(sys.argv[3]) if len(sys.argv) > 3 else 1)
    dump.write(Path(sys.argv[2]))
    print(json.dumps(truth))
