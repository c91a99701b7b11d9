"""Planted bugs in optimised CUDA C++ and Triton, with what is true of each.

    for bug in zoo.BUGS.values():
        crash = zoo.crash(bug, Variation.drawn(seed))  # or Variation(), the plainest
        crash.dump.write(path)
        crash.truth.line, crash.truth.warps

The truth comes from the planting and from the interpreter's record of the fault, and never from the product's analysis.
`python -m tests.rig.zoo` lists the bugs, writes their dumps, and launches them on a GPU.
"""

from tests.rig.zoo import cuda_bugs, harder_bugs, serving_bugs, subtle_bugs, triton_bugs
from tests.rig.zoo.crashing import Crash, crash
from tests.rig.zoo.planting import Bug
from tests.rig.zoo.truth import FaultedWarp, Truth
from tests.rig.zoo.variation import Variation

BUGS = {bug.name: bug for bug in (*cuda_bugs.BUGS, *triton_bugs.BUGS, *harder_bugs.BUGS, *serving_bugs.BUGS)}
BUGS |= {bug.name: bug for bug in subtle_bugs.BUGS}

__all__ = ["BUGS", "Bug", "Crash", "FaultedWarp", "Truth", "Variation", "crash"]
