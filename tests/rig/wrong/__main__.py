"""python -m tests.rig.wrong [SEED [ARCH]] scores the planted wrong results. `orders` tries the sound kernels."""

import random
import sys
import time
from collections import Counter

from cudaview.analysis.values.races import race_in
from cudaview.analysis.values.storers import Storers
from cudaview.report.words import worded
from tests.rig.wrong.bugs import BUGS, SOUND

GPUS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_120")


def races_in(kernel, arch: str, count: int, seed: int = 0) -> list:
    """Tries a sound kernel in seeded orders of its warps, with ties, and with any byte in its shared memory."""
    flow, chance = Storers(kernel.launched(arch, seed).captured()).flow(0), random.Random(seed)
    warps = len(flow.recording.block.warps)
    orders = [
        ([chance.randrange(warps) for _ in range(warps)], chance.choice((0x3F, 0xFF, 0x7F))) for _ in range(count)
    ]
    return [found for found in (race_in(flow), race_in(flow, tried=orders)) if found]


def main(words: list[str]) -> None:
    if words == ["orders"]:
        found = {
            (kernel.name, arch): races_in(kernel, arch, 1000) for kernel, arch in zip(SOUND, GPUS * 9, strict=False)
        }
        print(f"{sum(map(bool, found.values()))} of {len(found)} sound kernels get a race in 1,000 orders")
        return
    scores = Counter()
    for bug in (bug.on(words[1]) for bug in BUGS) if words[1:] else BUGS:
        began = time.monotonic()
        found = bug.finding(int(words[0]) if words else 0)
        scores[score := bug.score(found)] += 1
        said = [worded(found).summary, *worded(found).body] if found else []
        print(f"{score} {bug.name} ({time.monotonic() - began:.1f} s)", *said, sep="\n    ", flush=True)
    print(dict(scores))


if __name__ == "__main__":
    main(sys.argv[1:])
