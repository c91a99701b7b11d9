"""The errors that frameworks raise."""

from __future__ import annotations

import re

from cudaview.catalogue.cuda_errors import all_errors
from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.model.logs.programs import ReportedError


class Raised(Family):
    CUES = ("CUDA error: ", "[CUDA]: ")

    def take(self, piece: Piece) -> None:
        for match in re.finditer(r"(?:CUDA error|\[CUDA\]): ", piece.text):
            for error in all_errors():
                if piece.text.startswith((error.text or error.name, error.name), match.end()):
                    self.log.add(ReportedError(error.name), piece.origin, piece.at + match.start())
                    break
