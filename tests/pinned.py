"""All that a report says, in a few lines, for a test to hold against `__snapshots__`.

The scorers show that nothing false is said. These show that nothing true has been lost.
"""

import json
import re

from cudaview.report import keys
from cudaview.report.report import Report
from cudaview.report.waits import role_lines

_IN_WORDS = ("id", "severity", "summary", "claims", "fix", "evidence", "inferred", "exhibits", "key", "file", "inputs")


def _lines(finding):
    yield f"{finding['severity']}: {finding['summary']} [{finding['id']}]"
    yield from (f"  {claim['sure']}: {claim['text']}" for claim in finding.get("claims", ()))
    yield f"  fix: {finding.get('fix', '')}"
    yield f"  shows: {[(shown['title'], len(shown['lines'])) for shown in finding.get('exhibits', ())]}"
    yield "  " + json.dumps({key: value for key, value in finding.items() if key not in _IN_WORDS}).replace('"', "")


def told(findings):
    """Of findings as their JSON keys. Folders, and nvcc's hash of them, differ from machine to machine."""
    return re.sub(
        r"(?<![\w>])/(?:[\w.+-]+/)+|_INTERNAL_\w+::",
        "",
        "\n".join(line for finding in findings for line in _lines(finding)),
    )


def told_of(diagnosis):
    findings = json.loads(keys.render(Report(diagnosis.findings)))["findings"]
    return "\n".join(filter(None, [told(findings), *(role_lines(diagnosis.waits)[1:] if diagnosis.waits else ())]))
