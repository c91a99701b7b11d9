"""Words for the recording of a trace."""

from __future__ import annotations

from cudaview.model.facts import recording as facts
from cudaview.report.wording import says

says(facts.RecordingStopped, lambda stopped: f"The recording has stopped: {stopped.error}")
