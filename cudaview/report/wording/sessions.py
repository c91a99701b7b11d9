"""Words for a session whose cuda-gdb has failed."""

from __future__ import annotations

from cudaview.model.facts import sessions as facts
from cudaview.report.wording import says

says(facts.CarryingOut, lambda busy: f"It was carrying out: {busy.command[:200]}")
says(facts.TrafficKept, lambda log: f"For a bug report, the MI traffic is in {log.path}")
