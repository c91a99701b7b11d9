from __future__ import annotations

import sys
from argparse import Namespace
from typing import TextIO

from cudaview.report import keys, markdown, plain
from cudaview.report.report import Report


def show(report: Report, options: Namespace, out: TextIO | None = None) -> int:
    """Print a report in the form that was asked for, and give the exit status."""
    if options.json or options.markdown:
        print(keys.render(report) if options.json else markdown.render(report), file=out)
    else:
        plain.write(report, out or sys.stdout)
    return report.status
