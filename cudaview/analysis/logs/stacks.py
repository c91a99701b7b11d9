"""Picks the frames of a Python stack that are worth naming."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.model.claims import Claim, likely, seen
from cudaview.model.facts.cuda_errors import Surfaced, WasLaunching
from cudaview.model.logs.programs import Traceback
from cudaview.model.program import Place

_FRAMEWORKS = "torch|triton|numba|numba_cuda|cupy|cupy_backends|jax|jaxlib|tensorflow|keras|flax|ray|absl|tqdm|IPython"
_STANDARD_LIBRARY = r"/(?:lib(?:64)?/python3[.\d]{0,4}t?|Lib)/(?!site-packages/|dist-packages/)"
_PLUMBING = re.compile(
    rf"(?:-packages/|/pytorch/|^)(?:{_FRAMEWORKS})/|{_STANDARD_LIBRARY}"
    r"|^<(?!ipython|stdin)|/torchinductor_|/torch_compile_cache/|/bin/[^/.]{1,60}$|\.pyx$"
)


def _path(frame: Place) -> str:
    return frame.file.replace("\\", "/")


def telling_frames(frames: Sequence[Place]) -> list[Place]:
    """Leaves out the frames of Python, of frameworks and of generated code."""
    return [frame for frame in frames if not _PLUMBING.search(_path(frame))]


def users_frame(frames: Sequence[Place]) -> Place | None:
    """Gives the user's last frame. For an installed program, such as vLLM, that is the program's own last frame."""
    telling = telling_frames(frames)
    own = [frame for frame in telling if "-packages/" not in _path(frame)]
    return (own or telling)[-1] if telling else None


def where_raised(traceback: Traceback, is_late: bool) -> list[Claim]:
    """Says where a traceback ends, and which kernel it was launching. `is_late` is for a kernel's crash."""
    claims = []
    if place := users_frame(traceback.frames):
        innermost = telling_frames(traceback.frames)[-1]
        surfaced = Surfaced(place, None if innermost == place else innermost, is_late)
        claims.append(likely(surfaced) if traceback.is_mixed else seen(surfaced))
    if traceback.launching:
        claims.append(seen(WasLaunching(traceback.launching, is_late)))
    return claims
