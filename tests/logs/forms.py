"""The forms in which a log reaches us, and short ways to explain one."""

import json
import re

from cudaview.analysis.logs import diagnose_run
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
    return list(diagnose_run(read(block.encode() if isinstance(block, str) else block for block in blocks)).findings)


def explained(*lines):
    """The findings of some lines, as their JSON keys."""
    return json.loads(keys.render(Report(findings_in(["\n".join(lines) + "\n"]))))["findings"]


def ids(findings):
    return [finding["id"] for finding in findings]


def said(finding):
    shown = [line for exhibit in finding.get("exhibits", ()) for line in exhibit["lines"]]
    claims = [claim["text"] for claim in finding.get("claims", ())]
    return " ".join([finding["summary"], *claims, *shown, finding.get("fix", "")])


def steps(first, last, line="step {n} loss 1.{n}"):
    return "".join(line.format(n=n) + "\n" for n in range(first, last + 1))


def raised(exception, top="<module>", file="/srv/fit.py", line=12):
    """A traceback, which is of a caught exception unless it starts in `<module>`."""
    return f'Traceback (most recent call last):\n  File "{file}", line {line}, in {top}\n    run()\n{exception}\n'


def torchrun_failed(status, time="0302 10:15:09", launcher=3100, pid=3140):
    return (
        f"E{time}.000000 {launcher} torch/distributed/elastic/multiprocessing/api.py:874] failed (exitcode: {status}) "
        f"local_rank: 0 (pid: {pid}) of binary: /opt/python\n"
    )


def gist(report):
    return report["status"], report["outcome"], [f"{each['severity']} {each['id']}" for each in report["findings"]]
