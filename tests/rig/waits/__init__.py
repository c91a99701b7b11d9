"""Kernels that hang, with what is true of each, and healthy kernels that only wait.

    for hang in waits.HANGS.values():
        gpu = hang.stuck(Habits(past_barrier=2))
        diagnose(waits.state_of(gpu))  # or captured(gpu).write(path)
        hang.verdict, hang.doubt, hang.roles

    for gpu in waits.snapshots(waits.HEALTHY[name], count=100, seed=1):
        diagnose(waits.state_of(gpu))  # before the loop goes on, since it is the same machine

The truth comes from the planting and is checked against the interpreter, never against the product's analysis.
`python -m tests.rig.waits` lists the kernels and writes their dumps. `ranks` has jobs of several ranks.
"""

from tests.rig.interpreter.habits import Habits
from tests.rig.waits.hangs import HANGS, Hang, Role
from tests.rig.waits.healthy import HEALTHY, drawn_habits, snapshots
from tests.rig.waits.programs import Program
from tests.rig.waits.state import state_of

__all__ = ["HANGS", "HEALTHY", "Habits", "Hang", "Program", "Role", "drawn_habits", "snapshots", "state_of"]
