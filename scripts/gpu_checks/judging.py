"""Holds a report against what is known of a planted bug, whichever warp a real GPU happened to stop first."""

from __future__ import annotations

from typing import NamedTuple


class Verdict(NamedTuple):
    false: list[str]  # what the report says that is not so
    missing: list[str]  # what it leaves unsaid


def judged(findings: list[dict], planted: dict[str, list]) -> Verdict:
    """`planted` has the values that are true for each key. `access.argument` names a key inside a key."""
    first = next((finding for finding in findings if finding["severity"] == "error"), None)
    if not first:
        return Verdict(["there is no error"], [])
    said = dict(first)
    if "line" in first:  # the user's own line may be one that a header's is inlined into
        said["line"] = [place.get("line") for place in (first, *first.get("inlined_at", ()))]
    verdict = Verdict([], [])
    for key, true in planted.items():
        value = said
        for part in key.split("."):
            value = value.get(part) if value else None
        if value is None:
            verdict.missing.append(key)
        elif not any(each in true for each in (value if key == "line" else [value])):
            verdict.false.append(f"{key} is {value!r}, not {true[0]!r}")
    return verdict
