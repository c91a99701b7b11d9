"""The demos by name, and how to start the mock."""

import sys
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).resolve().parent / "demos"
# Not -m, which would import from whatever folder the user is in.
COMMAND = (sys.executable, "-c", f"import sys; sys.path[0] = {str(FOLDER.parents[2])!r}; import cudaview.mock.__main__")


class Demo(NamedTuple):
    kernel: str
    guidance: str

    @property
    def source(self) -> Path:
        return FOLDER / f"{self.kernel}.cu"


DEMOS = {
    "illegal-address": Demo("gather", "Press r to run. At the fault, press w and type index: one lane stands out."),
    "divergent-barrier": Demo("reduce", "Press r; it hangs. Ctrl-C then shows half of each warp at the barrier."),
    "mask-mismatch": Demo("ballot", "Press r; it hangs. Ctrl-C then shows 16 lanes in a ballot that names 32."),
}
