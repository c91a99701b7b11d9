"""What the reader asks of each family of lines."""

from __future__ import annotations

from cudaview.logs.lines import Piece
from cudaview.logs.window import Window
from cudaview.model.logs import Log


class Family:
    """Reads the lines of one tool or program, and adds their records to a log. Its cues are in cues.py."""

    listens_until = 0  # it is also given every line up to this offset, for records that run over several
    window = Window()  # holds the line that it is given
    ends_a_part = False  # it has read a launcher's last word, after which another run may follow

    def __init__(self, log: Log) -> None:
        self.log = log

    def take(self, piece: Piece) -> None:
        raise NotImplementedError

    def take_whole_records(self, block: bytes, start: int, offset: int) -> int:
        """Takes as many lines from `start` on as it can at once, and gives their end."""
        return start

    def goes_on_in(self, log: Log) -> bool:
        """Closes a part of the log, and says whether it will take the next one too."""
        self.finish()
        return False

    def skip(self) -> None:
        """Is told that lines have been left out."""

    def finish(self) -> None:
        """Adds whatever is still open when the log ends."""
