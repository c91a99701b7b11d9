"""Facts about the recording of a trace."""

from __future__ import annotations

from cudaview.model.claims import Fact


class RecordingStopped(Fact, frozen=True):
    """The trace's file could not be written. The timeline in memory goes on."""

    error: str  # in the system's words
