"""Colours source code."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePosixPath

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String, _TokenType, is_token_subtype

from cudaview.tui.rows import Row

_LEXERS = {".py": "python", ".rs": "rust", ".f90": "fortran", ".cuf": "fortran", ".ptx": "ptx", ".s": "gas"}
_ROLES = (
    (Comment.Preproc, "keyword"),
    (Comment.PreprocFile, "string"),
    (Comment, "comment"),
    (Keyword.Type, "type"),
    (Keyword, "keyword"),
    (Name.Builtin, "type"),
    (String, "string"),
    (Number, "number"),
)


def highlighted(path: str, lines: Sequence[str]) -> list[Row]:
    """A row for each line. It takes most of a second for 5,000 lines, so it is done once, in a thread."""
    lexer = get_lexer_by_name(_LEXERS.get(PurePosixPath(path).suffix.lower(), "cuda"))
    rows: list[Row] = [[]]
    for _, token, text in lexer.get_tokens_unprocessed("".join(f"{line.expandtabs(4)}\n" for line in lines)):
        role = "keyword" if is_token_subtype(token, Name) and text.startswith("__") else _role(token)
        first, *rest = text.split("\n")
        rows[-1].append((first, role))
        rows += [[(piece, role)] for piece in rest]
    return rows[: len(lines)]


def _role(token: _TokenType) -> str:
    return next((role for kind, role in _ROLES if is_token_subtype(token, kind)), "")
