"""Picks the frames of a Python stack that are worth naming. Stacks run from the outermost frame inwards."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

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


def may_be_a_kernels(lines: Sequence[str], line: int) -> bool:
    """Whether a line of Python is in a function with a decorator that compiles it, as far as its name tells."""
    try:
        functions = [node for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError, RecursionError):
        return True
    around = (function for function in functions if function.lineno <= line <= (function.end_lineno or line))
    return any(
        re.search("jit|kernel|func", ast.unparse(each)) for function in around for each in function.decorator_list
    )
