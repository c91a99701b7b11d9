"""The forms in which a log reaches us, and short ways to explain one."""

import json
import re

from cudaview.analysis.logs import diagnose_log
from cudaview.logs.reader import read
from cudaview.report import keys
from cudaview.report.report import Report


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


FORMS = {
    "clean": (str, None),
    "torch": (prefixed("[rank3]: "), 3),
    "slurm": (prefixed(" 3: "), 3),
    "mpi": (prefixed("[1,3]<stdout>:"), 3),
    "vllm": (prefixed("(Worker_TP3 pid=114) ERROR 12-25 10:00:00 [core.py:7] "), 3),
    "compose": (prefixed("trainer-1  | "), None),
    "ci": (prefixed("2026-12-25T10:00:00.1234567Z   "), None),
    "quoted": (prefixed("> > "), None),
    "stacked": (prefixed("> 2026-12-25T10:00:00Z 0: [rank3]: "), 3),
    "grep": (lambda text: "".join(f"{n}:{line}" for n, line in enumerate(text.splitlines(True))), None),
    "colours": (lambda text: re.sub("(?m)^(.{5})(.*)$", "\x1b[1;31m\\1\x1b[0m\\2\x1b[K", text), None),
    "crlf": (lambda text: "\ufeff" + text.replace("\n", "\r\n"), None),
    "progress bar": (lambda text: " 40%|████      | 4/10 [00:01<00:02, 3.1it/s]" + text, None),
    "one line": (lambda text: text.replace("\n", " "), None),
    "one line with ranks": (lambda text: prefixed("[rank3]: ")(text).replace("\n", " "), 3),
    "web page": (lambda text: f"Advertisement\nSign Up\n{prefixed('- ')(re.sub(' +', ' ', text))}Add Comment\n", None),
    "no-break spaces": (lambda text: text.replace(" ", "\u00a0"), None),
    "separators": (lambda text: re.sub(r"(?<=\d),(?=\d{3}\b)", ".", text), None),
}


def findings_in(blocks):
    return diagnose_log(read(block.encode() if isinstance(block, str) else block for block in blocks))


def explained(*lines):
    """The findings of some lines, as their JSON keys."""
    return json.loads(keys.render(Report(findings_in(["\n".join(lines) + "\n"]))))["findings"]


def ids(findings):
    return [finding["id"] for finding in findings]


def said(finding):
    shown = [line for exhibit in finding.get("exhibits", ()) for line in exhibit["lines"]]
    claims = [claim["text"] for claim in finding.get("claims", ())]
    return " ".join([finding["summary"], *claims, *shown, finding.get("fix", "")])
