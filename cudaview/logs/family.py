"""What the reader asks of each family of lines."""

from __future__ import annotations

from cudaview.logs.lines import Piece
from cudaview.model.logs import Log


class Family:
    """Reads the lines of one tool or program, and adds their records to a log."""

    CUES: tuple[str, ...] = ()  # it is given the lines that hold one of these
    listens_until = 0  # and every line up to this offset, for records that run over several

    def __init__(self, log: Log) -> None:
        self.log = log

    def take(self, piece: Piece) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Adds whatever is still open when the log ends."""
