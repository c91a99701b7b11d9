"""What a job says of its own set-up, so that no advice goes against it."""

from __future__ import annotations

import re

from cudaview.logs.family import Family
from cudaview.logs.lines import Piece
from cudaview.model.logs import Origin
from cudaview.model.logs.programs import CommunicatorSize, Setting, Shown

# A library's advice names a variable too, but never at the start of a line.
_VARIABLE = re.compile(
    r"(?:^\s*(?:\+{1,9} )?(?:export )?|NCCL INFO )((?:NCCL|TORCH|PYTORCH|CUDA)_[A-Z0-9_]{1,60})"
    r"(?:=|: | set by environment to )([\w:,=^]{1,200})\.?\s*$"
)
_SIZE = re.compile(r"NCCL INFO .{0,100}? n[rR]anks (\d{1,6}) ")
_SHOWN = {
    Shown.NETWORK: re.compile(r"NCCL INFO Using network (\w[\w -]{0,40})"),
    Shown.WEIGHTS: re.compile(
        r"(?:Load weight end.{0,200}mem usage=|(?:model weights|Model loading) took )([\d.]{1,12} Gi?B)"
    ),
    Shown.FREE: re.compile(r"(?:Load weight begin\. avail mem=|using device CUDA.{0,100} - )([\d.]{1,12} (?:GB|MiB))"),
    Shown.COMPUTE_BUFFER: re.compile(r"failed to allocate (compute)(?: pp)? buffers"),
}


class Setup(Family):
    def take(self, piece: Piece) -> None:
        text = piece.text[:4000]
        if size := _SIZE.search(text):
            self.log.add(CommunicatorSize(int(size[1])), Origin(), piece.at)
        found = [
            Setting(shown, match[1].strip()) for shown, pattern in _SHOWN.items() if (match := pattern.search(text))
        ]
        switches = [f"{variable[1]}={variable[2]}"] if (variable := _VARIABLE.search(text)) else []
        switches += ["NCCL_DEBUG=INFO"] * ("NCCL INFO" in text) + ["--enforce-eager"] * ("enforce_eager=True" in text)
        for setting in (*found, *(Setting(Shown.SWITCH, switch) for switch in switches)):
            self.log.add(setting, Origin(), piece.at)
