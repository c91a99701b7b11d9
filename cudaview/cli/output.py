"""Prints a report in the form that was asked for."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import TextIO

from cudaview.report.report import Report


def show(report: Report, options: Namespace, out: TextIO | None = None) -> int:
    """Gives the exit status. Only the form that is used is imported."""
    if options.json:
        from cudaview.report import keys

        print(keys.render(report), file=out)
    elif options.markdown:
        from cudaview.report import markdown

        print(markdown.render(report), file=out)
    else:
        from cudaview.report import plain

        plain.write(report, out or sys.stdout)
    return report.status
