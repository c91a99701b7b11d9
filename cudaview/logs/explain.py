"""Feeds a log to every family, and puts what they find in the order of cause and effect."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from cudaview.logs import asserts, stream, transcript
from cudaview.logs.coredump import Coredump
from cudaview.logs.nvlog import Nvlog
from cudaview.logs.sanitizer import Sanitizer
from cudaview.logs.stream import Origin, Piece
from cudaview.logs.xid import Xid
from cudaview.model.facts.common import Quoted
from cudaview.model.findings import Finding, Severity, errors, worst_first

NOTHING = "nothing-recognised"
_PROGRAM_CUES = ("Debugger back-end", "resources requested", "coredump flag", "collective operation timeout")


def findings_in(blocks: Iterable[str]) -> list[Finding]:
    sanitizer, coredump, xid, nvlog = Sanitizer(), Coredump(), Xid(), Nvlog()
    failed, console = asserts.Asserts(), transcript.Transcript()
    anchored: dict[str, Callable[[Piece], None]] = {
        "sanitizer": sanitizer.take,
        "coredump": coredump.take,
        "xid": xid.take,
    }
    for whole in blocks:
        block = nvlog.take(whole)
        # Most blocks of a long log hold one family or none.
        has_asserts = any(cue in block for cue in asserts.CUES)
        has_console = console.is_listening or any(cue in block for cue in transcript.CUES)
        if any(cue in block for cue in _PROGRAM_CUES):
            console.take_messages(block, Origin(), "program")
        for piece in stream.pieces(block) if has_asserts or has_console or stream.ANCHOR.search(block) else ():
            if piece.family != "text":
                anchored[piece.family](piece)
            # Where newlines were lost, other text trails behind a record.
            if has_asserts:
                failed.take(piece)
            if has_console and (piece.family == "text" or any(cue in piece.text for cue in transcript.CUES)):
                console.take(piece)
    found = [*failed.findings(), *sanitizer.findings(), *coredump.findings(), *console.findings(), *xid.findings()]
    return _related([*found, *nvlog.findings()], console.opened, coredump.paths)


def _related(found: list[Finding], opened: Sequence[str], written: Sequence[str]) -> list[Finding]:
    raised = [one for one in found if one.id == "cuda-error"]
    found = [one for one in found if one not in raised]
    sticky = [
        one
        for one in raised
        if any(word in one.summary for word in ("illegal", "assert", "misaligned", "launch failure"))
    ]
    if sticky and (causes := [one for one in errors(found) if one.kernel or one.block]):
        cause, ranks = causes[0], {rank for one in sticky for rank in one.ranks}
        evidence = (*cause.evidence, f"{sticky[0].summary}. That only follows from this.")
        # An assert has no prefix, but the traceback that follows it has.
        found[found.index(cause)] = replace(
            cause, evidence=evidence, ranks=cause.ranks or tuple(ranks) * (len(ranks) == 1)
        )
        raised = [one for one in raised if one not in sticky]
    cuts = [one for one in found if one.id == "dump-truncated"]
    if len(cuts) == 2:  # the driver's log, and cuda-gdb's crash
        said = cuts[1].fact(Quoted)
        crash = f"cuda-gdb then crashed as it does on a dump that is cut: {said.text if said else cuts[1].evidence[0]}"
        found = [one for one in found if one not in cuts]
        found.append(
            replace(
                cuts[0],
                severity=Severity.ERROR,
                evidence=(*cuts[0].evidence, crash),
                inferred=("That is what crashed cuda-gdb.",),
            )
        )
    names = {posixpath.basename(path) for path in written}
    if written and (other := next((path for path in opened if posixpath.basename(path) not in names), None)):
        evidence = (f"cuda-gdb opened {other}.", f"The driver wrote {written[-1]}.")
        summary, fix = "The file that was opened is not the one that the log names", f"cudaview doctor {written[-1]}"
        found.append(Finding("other-dump-opened", Severity.WARNING, summary, evidence, fix))
    return list(worst_first(sorted([*found, *raised], key=lambda one: one.id != "xid-hardware")))


def nothing_recognised(name: str) -> Finding:
    families = "compute-sanitizer, the driver's dump progress, cuda-gdb, NVLOG, device asserts and Xid lines"
    evidence = ("That does not mean that the run was clean.", f"cudaview reads the output of {families}.")
    return Finding(
        NOTHING,
        Severity.WARNING,
        f"Nothing in {name} was recognised",
        evidence,
        "To get a dump: cudaview catch COMMAND",
    )
