"""The report as JSON. Scripts rely on these keys, and traces store them: add keys, and never change one."""

from __future__ import annotations

import json
from typing import Any

from cudaview.model.census import Group
from cudaview.model.findings import Exhibit, Finding, Severity
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.report.report import Report

SCHEMA = 1
Keys = dict[str, Any]


def render(report: Report, **more: object) -> str:
    findings, groups = [*map(of_finding, report.findings)], [*map(_of_group, report.groups)]
    return json.dumps({"schema": SCHEMA, **more, "findings": findings, "groups": groups}, indent=2)


def known(**keys: object) -> Keys:
    return {key: value for key, value in keys.items() if value not in (None, "", (), [], {})}


def _hex(number: int | None) -> str | None:
    return None if number is None else hex(number)


def of_place(place: Place) -> Keys:
    return known(function=place.function, file=place.file, line=place.line)


def to_place(keys: Keys) -> Place:
    pc, line = int(keys["pc"], 16) if "pc" in keys else None, int(keys["line"]) if "line" in keys else None
    return Place(pc, str(keys.get("function", "")), str(keys.get("file", "")), line)


def of_finding(finding: Finding) -> Keys:
    same = ("summary", "fix", "count", "kernel", "device", "sm", "warp", "block", "thread", "lanes")
    return known(
        id=finding.id,
        severity=finding.severity.value,
        **{key: getattr(finding, key) for key in same},
        **of_place(finding.place),
        inlined_at=[of_place(caller) for caller in finding.inlined_at],
        pc=_hex(finding.place.pc),
        address=_hex(finding.address),
        **{key: getattr(finding, key) for key in ("ranks", "inputs", "evidence", "inferred")},
        exhibits=[exhibit._asdict() for exhibit in finding.exhibits],
    )


def to_finding(keys: Keys) -> Finding:
    """Raises ValueError, TypeError or KeyError if they are no finding."""
    fields: Keys = {key: str(keys[key]) for key in ("fix", "kernel") if key in keys}
    fields |= {key: int(keys[key]) for key in ("count", "device", "sm", "warp") if key in keys}
    fields |= {key: Dim3(*map(int, keys[key])) for key in ("block", "thread") if key in keys}
    fields |= {key: tuple(map(int, keys.get(key, ()))) for key in ("lanes", "ranks")}
    fields |= {key: tuple(map(str, keys.get(key, ()))) for key in ("inputs", "evidence", "inferred")}
    return Finding(
        str(keys["id"]),
        Severity(keys["severity"]),
        str(keys["summary"]),
        place=to_place(keys),
        inlined_at=tuple(to_place(dict(one)) for one in keys.get("inlined_at", ())),
        address=int(keys["address"], 16) if "address" in keys else None,
        exhibits=tuple(Exhibit(str(one["title"]), tuple(map(str, one["lines"]))) for one in keys.get("exhibits", ())),
        **fields,
    )


def _of_group(group: Group) -> Keys:
    callers = [of_place(caller) for caller in group.callers or ()]
    about = of_place(group.place)
    return known(threads=group.threads, state=group.state.value, **about, kernel=group.kernel, callers=callers)
