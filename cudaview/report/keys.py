"""The report as JSON. Scripts rely on these keys, and traces store them: add keys, and never change one."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from cudaview.model.accesses import Access, AccessCause, IndexFrom
from cudaview.model.census import Group
from cudaview.model.claims import Claim, Sure, likely, seen
from cudaview.model.facts.common import Quoted, QuotedAdvice, QuotedLines
from cudaview.model.findings import Finding, Severity
from cudaview.model.gpu import Dim3, Kernel, LaneSeat, LaneState
from cudaview.model.outcomes import Action
from cudaview.model.program import Place
from cudaview.model.secrets import masked, masked_throughout
from cudaview.model.waits import ExternalReleaser, Releaser, Role, Wait, WaitKind
from cudaview.report.report import Report
from cudaview.report.waits import wait_object
from cudaview.report.words import Face, worded

SCHEMA = 1
Keys = dict[str, Any]


def render(report: Report, **more: object) -> str:
    findings = [of_finding(finding, report.face) for finding in report.findings]
    threads = {"groups": [*map(_of_group, report.groups)], "waits": [*map(_of_role, report.waits)]}
    for_merging = known(time=report.time or None, processes=msgspec.to_builtins(report.processes))
    unread, more = masked_throughout(msgspec.to_builtins(report.unread)), masked_throughout(more)
    outcome = known(outcome=report.outcome and report.outcome.value, job=msgspec.to_builtins(report.job))
    whole = {"schema": SCHEMA, **more, "findings": findings, **outcome, "unread": unread, **threads, **for_merging}
    return json.dumps(whole, indent=2)


def known(**keys: object) -> Keys:
    return {key: value for key, value in keys.items() if value not in (None, "", (), [], {})}


def _hex(number: int | None) -> str | None:
    return None if number is None else hex(number)


def of_place(place: Place) -> Keys:
    return known(function=place.function, file=place.file, line=place.line)


def to_place(keys: Keys) -> Place:
    pc, line = int(keys["pc"], 16) if "pc" in keys else None, int(keys["line"]) if "line" in keys else None
    return Place(pc, str(keys.get("function", "")), str(keys.get("file", "")), line)


def of_finding(finding: Finding, face: Face = Face.REPORT) -> Keys:
    words = worded(finding, face)
    return known(
        id=finding.id,
        key=masked(finding.key),
        severity=finding.severity.value,
        summary=words.summary,
        sure=finding.sure.value,
        fix=words.fix,
        count=finding.count,
        kernel=finding.kernel,
        launch=finding.launch,
        device=finding.device,
        sm=finding.sm,
        warp=finding.warp,
        block=finding.block,
        thread=finding.thread,
        lanes=finding.lanes,
        **of_place(finding.place),
        inlined_at=[of_place(caller) for caller in finding.inlined_at],
        pc=_hex(finding.place.pc),
        address=_hex(finding.address),
        access=known(**msgspec.structs.asdict(finding.access)) if finding.access else None,
        cause=finding.cause.value if finding.cause else None,
        index_from=known(**msgspec.structs.asdict(finding.index_from)) if finding.index_from else None,
        message=masked(finding.message),
        error=finding.error,
        surfaced_at=of_place(finding.surfaced_at) if finding.surfaced_at else None,
        halted_at=of_place(finding.halted_at) if finding.halted_at else None,
        launched_at=of_place(finding.launched_at) if finding.launched_at else None,
        ranks=finding.ranks,
        waiting_ranks=finding.waiting_ranks,
        inputs=finding.inputs,
        hosts=finding.hosts,
        time=finding.time,
        attempt=finding.attempt,
        action=finding.action.value if finding.action else None,
        evidence=words.evidence,
        inferred=words.inferred,
        claims=[{"sure": claim.sure.value, "text": claim.text} for claim in words.claims],
        exhibits=[exhibit._asdict() for exhibit in words.exhibits],
    )


def _stored_claims(keys: Keys) -> list[Claim]:
    if "claims" in keys:
        return [Claim(Quoted(str(claim["text"])), Sure(claim["sure"])) for claim in keys["claims"]]
    # The first traces tell only evidence from inference.
    evidence = [seen(Quoted(str(text))) for text in keys.get("evidence", ())]
    return evidence + [likely(Quoted(str(text))) for text in keys.get("inferred", ())]


def to_finding(keys: Keys) -> Finding:
    """A stored finding, in the words that it had then. Raises ValueError, TypeError or KeyError if it is none."""
    fields: Keys = {
        key: int(keys[key]) for key in ("count", "device", "sm", "warp", "attempt", "launch") if key in keys
    }
    fields |= {key: Dim3(*map(int, keys[key])) for key in ("block", "thread") if key in keys}
    fields |= {key: tuple(map(int, keys.get(key, ()))) for key in ("lanes", "ranks", "waiting_ranks")}
    fields |= {key: str(keys[key]) for key in ("message", "error", "time") if key in keys}
    kinds = {
        "access": Access,
        "cause": AccessCause,
        "index_from": IndexFrom,
        "action": Action,
        "hosts": tuple[str, ...],
    }
    fields |= {key: msgspec.convert(keys[key], kind) for key, kind in kinds.items() if key in keys}
    fields |= {key: to_place(dict(keys[key])) for key in ("surfaced_at", "halted_at", "launched_at") if key in keys}
    exhibits = (QuotedLines(str(shown["title"]), tuple(map(str, shown["lines"]))) for shown in keys.get("exhibits", ()))
    return Finding(
        str(keys["id"]),
        Severity(keys["severity"]),
        Quoted(str(keys["summary"])),
        claims=tuple(_stored_claims(keys)),
        advice=(QuotedAdvice(str(keys["fix"])),) if "fix" in keys else (),
        exhibits=tuple(exhibits),
        sure=Sure(keys.get("sure", "seen")),
        subject="".join(str(keys.get("key", "")).split("|", 3)[3:]),
        kernel=str(keys.get("kernel", "")),
        place=to_place(keys),
        inlined_at=tuple(to_place(dict(caller)) for caller in keys.get("inlined_at", ())),
        address=int(keys["address"], 16) if "address" in keys else None,
        inputs=tuple(map(str, keys.get("inputs", ()))),
        **fields,
    )


def _of_group(group: Group) -> Keys:
    callers = [of_place(caller) for caller in group.callers or ()]
    waits_on = group.waits_on.value if group.waits_on else None
    about = of_place(group.place) | {"kernel": group.kernel, "callers": callers}
    return known(threads=group.threads, state=group.state.value, waits_on=waits_on, **about)


def to_group(keys: Keys) -> Group:
    """A stored group. Which threads it holds is not stored."""
    callers = tuple(to_place(dict(caller)) for caller in keys.get("callers", ()))
    waits_on = WaitKind(keys["waits_on"]) if "waits_on" in keys else None
    state, kernel = LaneState(keys["state"]), str(keys.get("kernel", ""))
    return Group(int(keys["threads"]), state, to_place(keys), callers, kernel, waits_on=waits_on)


def _of_role(role: Role) -> Keys:
    return known(
        kernel=role.kernel.name,
        ranks=role.ranks,
        block=role.blocks[0],
        blocks=len(role.blocks) + role.unnamed_blocks,
        warps=role.warps,
        threads=role.threads,
        waits_on=role.wait.kind.value if role.wait else None,
        object=wait_object(role.wait) if role.wait else None,
        **of_place(role.place),
        callers=[of_place(caller) for caller in role.callers],
        released_by=[known(warps=releaser.warps, **of_place(releaser.place)) for releaser in role.releasers],
        or_by=[releaser.value for releaser in role.external],
        stuck=role.stuck,
        released=role.is_over or None,
    )


def to_role(keys: Keys) -> Role:
    """Reads a stored row of the Waits table. Its threads cannot be gone to."""
    return Role(
        Kernel(0, 0, str(keys.get("kernel", "")), Dim3(1, 1, 1), Dim3(1, 1, 1)),
        (Dim3(*map(int, keys["block"])),),
        tuple(map(int, keys["warps"])),
        int(keys["threads"]),
        Wait(WaitKind(keys["waits_on"]), 0, saved_as=str(keys["object"])) if "waits_on" in keys else None,
        to_place(keys),
        LaneSeat(0, 0, 0, 0, 0),
        tuple(to_place(dict(caller)) for caller in keys.get("callers", ())),
        tuple(Releaser(tuple(map(int, by["warps"])), to_place(by)) for by in keys.get("released_by", ())),
        tuple(map(ExternalReleaser, keys.get("or_by", ()))),
        bool(keys["stuck"]),
        bool(keys.get("released")),
        tuple(map(int, keys.get("ranks", ()))),
        int(keys["blocks"]) - 1,
    )
