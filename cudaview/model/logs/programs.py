"""The records that programs and their libraries print when they fail."""

from __future__ import annotations

from cudaview.model.logs import Record


class ReportedError(Record, frozen=True):
    """An error of CUDA or of one of its libraries."""

    error: str  # its name in the table
