"""The demos by name, and how to start the mock."""

import sys
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).resolve().parent / "demos"
BUILT_IN = "/tmp/cudaview-demo"  # where the cubins say that their source is
# Not -m, which would import from whatever folder the user is in.
COMMAND = (sys.executable, "-c", f"import sys; sys.path[0] = {str(FOLDER.parents[2])!r}; import cudaview.mock.__main__")


class Demo(NamedTuple):
    kernel: str
    guidance: str  # shown only on the screen
    is_rewind: bool = False  # it is a saved one, and needs no mock

    @property
    def source(self) -> Path:
        return FOLDER / f"{self.kernel}.cu"

    @property
    def rewind(self) -> Path:
        return self.source.with_suffix(".cudaview")


DEMOS = {
    "illegal-address": Demo("gather", "Press r to run, and e for the lane at fault. Then press w, and type index."),
    "divergent-barrier": Demo(
        "reduce", "Press r, then Ctrl-C for a verdict. Or L, r and A trace a warp; H replays it."
    ),
    "mask-mismatch": Demo("ballot", "Press r, then Ctrl-C for a verdict. Or L, r and A trace a warp; H replays it."),
    "pipeline-deadlock": Demo("pipeline", "Press r, Ctrl-C, c and Ctrl-C for a verdict. V shows who waits for whom."),
    "nan": Demo("standardise", "A rewind. Press n, then O and type y[368] for what made it. N goes back.", True),
}
