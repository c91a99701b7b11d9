"""Findings from Xid incidents. In a burst the first Xid is the cause, unless it cannot cause what comes after it."""

from __future__ import annotations

from collections.abc import Iterator

from cudaview.analysis.logs.events import ILLEGAL_ADDRESS, LAUNCH_FAILURE, Event, EventRole, error_after
from cudaview.catalogue.xids import XidClass, xid
from cudaview.model.claims import likely, seen
from cudaview.model.facts import xids as facts
from cudaview.model.facts.logs import Followed, Rule
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log
from cudaview.model.logs.tools import GpuLost, XidIncident, XidLine
from cudaview.model.outcomes import Action

_ONLY_FOLLOW = (43, 45, 154)  # the driver's own reactions to another Xid
_FOLLOW_A_KERNEL = (109,)
_OFF_THE_BUS, _CONTAINED, _PEER_ACCESS = 79, 94, 137
_MANY_PROGRAMS = 3
_ECC = ("cudaErrorECCUncorrectable", "cudaErrorContained")
_ANY_FAILURE = (LAUNCH_FAILURE, "cudaErrorUnknown")
_RAISES = {
    8: ("cudaErrorLaunchTimeout",),
    13: (ILLEGAL_ADDRESS, "cudaErrorMisalignedAddress", "cudaErrorIllegalInstruction"),
    31: (ILLEGAL_ADDRESS,),
    43: ("cudaErrorAssert",),
    109: ("cudaErrorLaunchTimeout",),
    137: ("cudaErrorContained",),
    **dict.fromkeys((48, 94, 95, 140, 171, 172), _ECC),
    **dict.fromkeys((74, *range(144, 151), 155), ("cudaErrorNvlinkUncorrectable", "cudaErrorContained")),
}
_IDS = {XidClass.ENGINE: "xid-driver"}
_SEVERITIES = {XidClass.NOTE: Severity.NOTE, XidClass.UNKNOWN: Severity.WARNING}


def events(log: Log) -> Iterator[Event]:
    incidents = log.of(XidIncident)
    for entry in incidents:
        programs = _programs_hit(entry.record.gpu, incidents)
        for cause, *effects in _by_cause(entry.record.lines):
            kind = xid(cause.code).kind
            finding = _finding(entry.record, cause, effects, programs)
            role = EventRole.KERNEL if kind is XidClass.KERNEL else EventRole.HARDWARE
            raises = _raises(cause) if finding.severity is Severity.ERROR else ()
            yield Event(finding, entry.trail, role, raises, is_xid=True, is_of_kernel=True)
    codes = {line.code for entry in log.of(XidIncident) for line in entry.record.lines}
    for lost in log.of(GpuLost) if _OFF_THE_BUS not in codes else ():
        claims, advice = (likely(facts.XidBlames(_OFF_THE_BUS)),), (facts.ActOnXid(_OFF_THE_BUS),)
        finding = Finding(
            "xid-hardware", Severity.ERROR, facts.FellOffTheBus(), claims, advice, action=Action.EXCLUDE_NODE
        )
        yield Event(
            finding, lost.trail, EventRole.HARDWARE, _ANY_FAILURE, is_xid=True, is_counted=False, is_of_kernel=True
        )


def _programs_hit(gpu: str, incidents: list[Entry[XidIncident]]) -> tuple[str, ...]:
    """Names the programs under which a GPU failed, if they are many and it has had a fault that no kernel causes."""
    ours = [entry.record for entry in incidents if entry.record.gpu == gpu]
    programs = tuple(dict.fromkeys(incident.program for incident in ours if incident.program))
    kinds = {xid(line.code).kind for incident in ours for line in incident.lines}
    return programs if len(programs) >= _MANY_PROGRAMS and kinds & {XidClass.DRIVER, XidClass.HARDWARE} else ()


def _by_cause(lines: tuple[XidLine, ...]) -> list[list[XidLine]]:
    """Splits an incident into chains, each of a cause and the lines that follow from it."""
    chains: list[list[XidLine]] = []
    for line in sorted(lines, key=lambda line: (line.code in _ONLY_FOLLOW, xid(line.code).kind is XidClass.NOTE)):
        chain = next((chain for chain in chains if _can_cause(chain[0].code, line.code)), None)
        if chain:
            chain.append(line)
        else:
            chains.append([line])
    return chains


def _can_cause(first: int, second: int) -> bool:
    kind = xid(first).kind
    if kind is XidClass.NOTE:
        return False
    if second in _ONLY_FOLLOW or kind in (XidClass.HARDWARE, XidClass.DRIVER):
        return kind is not XidClass.DRIVER or xid(second).kind is not XidClass.HARDWARE
    if kind is XidClass.KERNEL:
        is_usual = second in _FOLLOW_A_KERNEL or (first, second) == (_PEER_ACCESS, _CONTAINED)
        return is_usual or xid(second).kind is XidClass.KERNEL
    return False


def _raises(cause: XidLine) -> tuple[str, ...]:
    named = [error_after(reason) for reason in cause.reasons if error_after(reason) != LAUNCH_FAILURE]
    return (*(named or _RAISES.get(cause.code, ())), *_ANY_FAILURE)


def _finding(incident: XidIncident, cause: XidLine, effects: list[XidLine], programs: tuple[str, ...]) -> Finding:
    kind, claims = xid(cause.code).kind, []
    if incident.pid is not None:
        claims.append(seen(facts.XidProcess(incident.pid, incident.program)))
    if cause.address is not None:
        claims.append(seen(facts.XidAddress(cause.address)))
    # NVLink reports errors that it has recovered from under the same numbers.
    has_recovered = cause.reasons in (("Nonfatal",), ("Non-fatal",)) and not effects
    is_sick = bool(programs) and kind in (XidClass.KERNEL, XidClass.DRIVER)
    if not has_recovered:
        claims.append(likely(facts.FailsUnderMany(programs) if is_sick else facts.XidBlames(cause.code)))
    claims += [likely(Followed(facts.XidLogged(incident.gpu, line), Rule.SAME_INCIDENT)) for line in effects]
    return Finding(
        "xid-hardware" if cause.code == _CONTAINED else _IDS.get(kind, f"xid-{kind.value}"),
        Severity.WARNING if has_recovered else _SEVERITIES.get(kind, Severity.ERROR),
        facts.XidLogged(incident.gpu, cause),
        claims=tuple(claims),
        advice=() if has_recovered else (facts.ActOnXid(_OFF_THE_BUS if is_sick else cause.code),),
        action=Action.EXCLUDE_NODE if is_sick or (kind is XidClass.HARDWARE and not has_recovered) else None,
        subject=f"{incident.gpu} {cause.code}",
        address=cause.address,
    )
