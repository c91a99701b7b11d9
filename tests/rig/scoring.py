"""Holds what `explain` says of the zoo's dumps against what is true of them.

`python -m tests.rig.scoring [SEEDS]` prints the score over that many variations of each bug.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import cudaview
from cudaview.model.facts.lanes import MayHaveFaultedSooner
from cudaview.report.wording import sentence
from tests.rig import zoo
from tests.rig.zoo import planting, sentences


@dataclass
class Marks:
    """Of the claims that a finding can make, those that it made rightly and those that it made falsely."""

    right: set[str] = field(default_factory=set)
    false: list[str] = field(default_factory=list)

    def note(self, what, said, *true):
        if said in true:  # None is right where there is nothing to say
            self.right.add(what)
        elif said not in (None, "", ()):
            self.false.append(f"{what} is {true[0]!r}, not {said!r}")

    @property
    def is_located(self):
        return self.right >= {"line", "argument", "element"}


def memory_bugs():
    return [bug for bug in zoo.BUGS.values() if bug.finding not in (planting.ASSERT, planting.TRAP)]


def _is_a_later_fault(finding, warp: zoo.FaultedWarp) -> bool:
    """The warp ran on and made another bad access. The finding tells of that one, and says that it may be so."""
    if not finding.lanes or finding.address == warp.addresses.get(finding.lanes[0]):
        return False
    is_true = any(bad.keys() >= set(finding.lanes) and bad[finding.lanes[0]] == finding.address for bad in warp.again)
    return is_true and sentence(MayHaveFaultedSooner()) in finding.evidence


def marked(finding, truth: zoo.Truth) -> Marks:
    marks = Marks()
    marks.note("id", finding.id, truth.finding)
    own = [place.line for place in (finding, *finding.inlined_at) if Path(place.file).name == truth.file]
    marks.note("line", own[0] if own else None, truth.line)
    marks.note("cause", finding.cause, truth.cause, *truth.other_causes)
    warp, access = truth.warp(finding.sm, finding.warp), finding.access
    if access:
        marks.note("argument", access.argument, truth.argument)
        marks.note("name", access.name, truth.name)
    if not warp:
        marks.note("warp", finding.warp, "one that faulted")
        return marks
    if _is_a_later_fault(finding, warp):
        marks.right.add("a later fault")
        return marks
    if finding.lanes:
        marks.note(
            "lanes", finding.lanes, warp.lanes, *([finding.lanes] if set(finding.lanes) <= set(warp.lanes) else [])
        )
        if finding.lanes == warp.lanes:
            marks.right.add("all lanes")
    lane = finding.lanes[0] if finding.lanes else min(warp.addresses)
    marks.note("thread", finding.thread, warp.threads.get(lane, "none"))
    marks.note("address", finding.address, warp.addresses.get(lane, "none"))
    if access:
        marks.note("size", (access.size, access.writes), (warp.size, warp.writes))
        marks.note("offset", access.offset, warp.offsets.get(lane))
        marks.note("element", access.element, warp.elements.get(lane))
        if not truth.name and "address" not in marks.right:  # with no argument, the address stands for it
            marks.right.discard("element")
    source, true = finding.index_from, truth.index_from
    if source:
        marks.note("index's argument", source.argument, true and true.argument)
        marks.note("index's element", source.element, true and true.element)
    return marks


def _read_whole(finding, crash: zoo.Crash) -> Marks:
    """Marks a finding's keys, and then its words."""
    marks, warp = marked(finding, crash.truth), crash.truth.warp(finding.sm, finding.warp)
    if warp and warp.addresses and not marks.false and "a later fault" not in marks.right:
        reader = sentences.Reader(finding, crash, warp)
        marks.false += [f"it says: {sentence}" for sentence in reader.false_sentences()]
        marks.right |= {"formula"} if reader.evaluated else set()
    return marks


def explained(crash: zoo.Crash, folder: Path):
    """The report of a crash."""
    crash.dump.write(folder / "zoo.core")
    return cudaview.explain(folder / "zoo.core")


def score(crash: zoo.Crash, folder: Path) -> Marks:
    return marks_of(explained(crash, folder), crash)


def marks_of(report, crash: zoo.Crash) -> Marks:
    """The marks of the first finding, with the false claims of them all."""
    findings = [finding for finding in report.findings if finding.severity == "error"]
    first, *others = [_read_whole(finding, crash) for finding in findings] or [Marks()]
    return Marks(first.right, [claim for marks in (first, *others) for claim in marks.false])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.rig.scoring", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=20)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these bugs")
    parser.add_argument("--verbose", action="store_true", help="list each dump that is not located")
    parser.add_argument("--arch", help="build every bug for this GPU, such as sm_120")
    parser.add_argument("--debug", action="store_true", help="build those in CUDA C++ with -G, and leave out the rest")
    options = parser.parse_args()
    bugs = [zoo.BUGS[name] for name in options.only] if options.only else memory_bugs()
    bugs = [replace(bug, arch=options.arch or bug.arch) for bug in bugs]
    bugs = [replace(bug, flags=("-G",)) for bug in bugs if not bug.is_triton] if options.debug else bugs
    tallies: dict[str, Counter] = {}
    with tempfile.TemporaryDirectory() as folder:
        for bug in bugs:
            for turn in range(options.first, options.first + options.seeds):
                seed = 1000 * turn + list(zoo.BUGS).index(bug.name)
                crash = zoo.crash(bug, zoo.Variation.drawn(seed))
                marks, kept = score(crash, Path(folder)), crash.variation.kept
                tallies.setdefault(kept, Counter()).update(["dumps", *marks.right])
                tallies[kept].update(located=marks.is_located, false=bool(marks.false))
                if marks.false or (options.verbose and not marks.is_located and kept != "no arguments"):
                    print(
                        f"{bug.name}, seed {seed}, gap {crash.variation.gap}, {kept}:",
                        "; ".join(marks.false) or "not located",
                        flush=True,
                    )
    columns = (
        "dumps",
        "located",
        "argument",
        "lanes",
        "all lanes",
        "cause",
        "formula",
        "index's element",
        "a later fault",
        "false",
    )
    print(f"{'The dump kept':18}", *(f"{column:>9}" for column in columns))
    for kept, tally in sorted(tallies.items()):
        print(f"{kept:18}", *(f"{tally[column]:>{max(9, len(column))}}" for column in columns))
    return int(any(tally["false"] for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
