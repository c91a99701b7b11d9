"""Lists the planted hangs, or writes the dumps of some: python -m tests.rig.waits [FOLDER [NAME...]]"""

import argparse
from pathlib import Path

from tests.rig.interpreter.capture import captured
from tests.rig.waits import HANGS, Habits

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path)
parser.add_argument("names", nargs="*")
parser.add_argument("--past", type=int, default=1, help="how far past its barrier a waiting warp's PC is")
parser.add_argument("--driver", type=int, default=580, choices=(570, 580, 590))
options = parser.parse_args()
for name in options.names or HANGS:
    hang = HANGS[name]
    print(name, hang.verdict or "no verdict", *(f"\n  {role} at line {hang.line(role)}" for role in hang.roles))
    if options.folder:
        options.folder.mkdir(parents=True, exist_ok=True)
        captured(hang.stuck(Habits(options.past, driver=options.driver))).write(options.folder / f"{name}.core")
