"""Prints how many reports lead straight to the planted edit, from dumps that have no global memory."""

import argparse
import re
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from tests.rig import scoring, zoo
from tests.rig.real.bugs import BUGS, SET_ASIDE


def crashed(bug, seed: int) -> zoo.Crash:
    """Seed 0 halts at once. The others draw all that hardware may vary, but for a warp that has exited."""
    drawn = zoo.Variation.drawn(1000 * seed + BUGS.index(bug)) if seed else zoo.Variation(BUGS.index(bug))
    return zoo.crash(bug, replace(drawn, kept="no global memory", warp_exits=False))


def leads_to_the_edit(report, marks: scoring.Marks, bug) -> bool:
    first = report.findings[0]
    return not marks.false and marks.right >= {"line", "name"} and bool(re.search(bug.leads, first.fix or ""))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.rig.real", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--part", choices=["set-aside", "rest"])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these bugs, with their reports")
    options, tally = parser.parse_args(), Counter()
    bugs = [bug for bug in BUGS if options.part in (None, "set-aside" if bug in SET_ASIDE else "rest")]
    with tempfile.TemporaryDirectory() as folder:
        for bug in (bug for bug in bugs if bug.name in (options.only or [bug.name])):
            for seed in options.seeds:
                report = scoring.explained(crash := crashed(bug, seed), Path(folder))
                marks = scoring.marks_of(report, crash)
                leads = leads_to_the_edit(report, marks, bug)
                tally.update(dumps=1, leads=leads, false=bool(marks.false))
                if options.only:
                    print(report)
                if not leads:
                    said = "FALSE: " + "; ".join(marks.false) if marks.false else report.findings[0].fix
                    print(f"{bug.name}, seed {seed}, gap {crash.variation.gap}: {said}", flush=True)
    print(f"{tally['leads']} of {tally['dumps']} lead straight to the edit, and {tally['false']} say something false.")
    return int(bool(tally["false"]))


if __name__ == "__main__":
    sys.exit(main())
